"""What a check found."""

import dataclasses
import math
from typing import NamedTuple

PASS, INCONCLUSIVE, FAIL = "pass", "inconclusive", "fail"
_MOST_LISTED = 30


@dataclasses.dataclass(frozen=True)
class Entry:
    index: tuple[int, ...]
    claimed: float
    expected: float


class LeafReport(NamedTuple):
    path: str
    verdict: str
    error: float = math.nan  # relative to the size of the leaf's gradient
    resolution: float = math.inf  # the smallest such error that the check could have seen
    culprits: tuple[str, ...] = ()  # among "given gradient", "jax.grad" and "jax.jvp"
    notes: tuple[str, ...] = ()
    worst: tuple[Entry, ...] = ()
    level: bool = False  # the gradient is zero, to rounding

    @property
    def name(self) -> str:
        return "params" + self.path if self.path in ("", ".real", ".imag") else self.path

    def noting(self, note: str) -> "LeafReport":
        return self._replace(notes=(*self.notes, note))


def gravity(leaf: LeafReport) -> int:
    return (PASS, INCONCLUSIVE, FAIL).index(leaf.verdict)


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    leaves: tuple[LeafReport, ...]
    compared: tuple[str, ...]
    difference: float | None = None  # ‖g − ĝ‖ / (‖g‖ + ‖ĝ‖), in the exhaustive mode
    unchecked: tuple[str, ...] = ()  # arguments, leaves, outputs and modes

    @property
    def verdict(self) -> str:
        return max(self.leaves, key=gravity).verdict

    def __bool__(self) -> bool:
        """So that `assert check_gradient(...)` means what it seems to."""
        return self.verdict == PASS

    def __repr__(self) -> str:
        shown = list(self.leaves)
        if len(shown) > _MOST_LISTED:
            shown = [leaf for leaf in shown if leaf.verdict != PASS or leaf.notes]
        width = max([6, *(len(leaf.name) for leaf in shown)])
        compared = f" ({', '.join(self.compared)} and finite differences)"
        lines = [
            f"Gradient check: {self.verdict}" + compared * bool(self.compared),
            f"{'leaf':<{width}}  {'verdict':<12}  {'error':>7}  resolution",
        ]
        for leaf in shown:
            error, resolution = (
                f"{v:.1e}" if math.isfinite(v) else "-" for v in (leaf.error, leaf.resolution)
            )
            lines.append(f"{leaf.name:<{width}}  {leaf.verdict:<12}  {error:>7}  {resolution:>10}")
            lines += [f"    {note}" for note in leaf.notes]
            lines += [
                f"    at {list(e.index) or 'this point'}: {e.claimed:.7g}, "
                f"but should be {e.expected:.7g}"
                for e in leaf.worst
            ]
        if len(shown) < len(self.leaves):
            lines.append(f"{len(self.leaves) - len(shown)} more leaves pass.")
        if self.unchecked:
            lines.append(f"Not checked: {'; '.join(self.unchecked)}.")
        if self.difference is not None:
            lines.append(f"Textbook difference: {self.difference:.4g}")
        return "\n".join(lines)
