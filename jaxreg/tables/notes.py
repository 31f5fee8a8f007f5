"""Telling the user what was done with their data."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_MOST_LISTED = 20


class DataWarning(UserWarning):
    """Something about the data or the fit that changes what the results mean."""


class Note(NamedTuple):
    """A line of a model's summary."""

    text: str
    warn: bool = True


def warn(notes: Iterable[Note]) -> None:
    """Each warning points at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == "jaxreg":
        frame, level = frame.f_back, level + 1
    for note in notes:
        if note.warn:
            warnings.warn(printable(note.text), DataWarning, stacklevel=level)


def listed(items: Sequence[Any] | Any) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more


def named_rows(labels: Sequence[Any], positions: Sequence[int] | Any) -> str:
    return f"row{'s' * (len(positions) > 1)} {listed([labels[p] for p in positions])}"


def left_out(labels: Sequence[Any] | Any, positions: Sequence[int] | Any, what: str) -> list[Note]:
    """A note, if there are any such rows."""
    if len(positions) == 0:
        return []
    return [Note(f"Row{named_rows(labels, positions).removeprefix('row')} left out, as {what}.")]


def printable(text: Any) -> str:
    """With its control characters spelled out, so that a terminal cannot act on them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
