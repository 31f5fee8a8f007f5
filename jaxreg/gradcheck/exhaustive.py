"""Central differences in every coordinate, many at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.gradcheck import slips
from jaxreg.gradcheck.differences import Site, norm, rms
from jaxreg.gradcheck.programs import Leaves, Traced
from jaxreg.gradcheck.report import FAIL, PASS, LeafReport
from jaxreg.gradcheck.verdicts import blame

_MOST_BYTES = 2**25
_MOST_AT_ONCE = 256
_MOST_SUSPECTS = 32


def _shifted(fn: Callable[[Leaves], Any], leaves: Leaves, places: Any, shifts: Any) -> Any:
    """The function with one coordinate moved, for each of `places`, counted through all leaves."""

    def one(place: Any, shift: Any) -> Any:
        moved = []
        for leaf in leaves:
            hit = (jnp.arange(leaf.size) == place).reshape(leaf.shape)
            moved.append(jnp.where(hit, leaf.astype(shift.dtype) + shift, leaf).astype(leaf.dtype))
            place -= leaf.size
        return fn(moved)[0]

    return jax.vmap(one)(places, shifts)


def _batched(site: Site, program: Traced, steps: np.ndarray) -> np.ndarray:
    places, shifts = np.tile(np.arange(len(steps)), 2), np.concatenate([steps, -steps])
    size = int(np.clip(_MOST_BYTES // program.bytes, 1, min(_MOST_AT_ONCE, len(places))))
    run = program.variant("exhaustive", _shifted)
    values = [
        run(
            site.leaves,
            np.resize(places[i : i + size], size),
            np.resize(shifts[i : i + size], size),
        )
        for i in range(0, len(places), size)
    ]
    return np.concatenate(values, dtype=float)[: len(places)].reshape(2, -1)


def _one_by_one(site: Site, steps: list[float]) -> np.ndarray:
    pairs = [
        site.pair(leaf, step * np.eye(1, w.size, place).reshape(w.shape))
        for leaf, (w, step) in enumerate(zip(site.point, steps, strict=True))
        for place in range(w.size)
    ]
    return np.array(pairs).T


def _review(
    site: Site, leaf: int, report: LeafReport, numeric: np.ndarray, step: float
) -> LeafReport:
    """Entries that one step does not bear out get the whole search, and `numeric` is corrected."""
    claims = site.claims_for(leaf)
    slack = site.tolerance * (np.abs(numeric) + 1e-3 * rms(numeric)) + 30 * site.rounding / step
    excess = np.max(
        [np.abs(claim - numeric) / (slack + 1e-300) for claim in claims.values()], 0
    ).ravel()
    suspects = np.argsort(-np.nan_to_num(excess, nan=np.inf))[:_MOST_SUSPECTS]
    for place in suspects[~(excess[suspects] <= 1)] if report.verdict == PASS else ():
        trial, slope = slips.try_entry(site, leaf, claims, place)
        numeric.flat[place] = slope if trial.resolution < 1 else numeric.flat[place]
        # An entry that is all but zero is judged against the leaf, or its rounding would fail it.
        matters = (
            max(abs(claim.flat[place] - slope) for claim in claims.values()) > slack.flat[place]
        )
        if trial.culprits and matters and not trial.line.is_kinked(trial.estimate.step):
            culprits, note = blame(site, trial.culprits)
            worst = (slips.entry(claims[culprits[0]], place, slope),)
            error = trial.errors[culprits[0]]
            return LeafReport(report.path, FAIL, error, trial.resolution, culprits, (note,), worst)
    return report


def check_every_entry(site: Site, reports: list[LeafReport]) -> tuple[list[LeafReport], float]:
    """The reports, made stricter where an entry fails, and the textbook difference."""
    program, sizes = site.subject.value, [leaf.size for leaf in site.point]
    steps = [program.eps**0.36 * scale for scale in site.scales]
    each = np.repeat(steps, sizes)
    up, down = (
        _batched(site, program, each) if isinstance(program, Traced) else _one_by_one(site, steps)
    )
    numeric = (up - down) / 2 / each
    parts = np.split(numeric, np.cumsum(sizes)[:-1])
    reports = [
        _review(site, leaf, reports[leaf], part.reshape(site.point[leaf].shape), steps[leaf])
        for leaf, part in enumerate(parts)
    ]
    claimed = np.concatenate([leaf.ravel() for leaf in next(iter(site.claims.values()))])
    return reports, norm(claimed - numeric) / (norm(claimed) + norm(numeric) or 1)
