"""The training table's input columns: each one's values, or why it is left out."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg.tables import categories, kinds, missing, numerals
from jaxreg.tables.cells import Cells, as_text
from jaxreg.tables.notes import Note
from jaxreg.tables.repeats import MOST_PASTES, group_rows
from jaxreg.tables.summaries import is_total

MAX_CATEGORIES = 200
_EMPTY = "it is empty in all the rows that are used"
_NEARLY_ALL = 0.9  # of the rows have their own text, in a column of IDs: a few may be retests
_RATIO = re.compile(r"[\d.,]+( ?: ?[\d.,]+)+")
# An input is the target in other units if a line through it leaves no more of the variance than
# this; or, up to the second figure, no more than the two columns' rounding.
_SAME_QUANTITY, _SAME_BUT_ROUNDED = 1e-5, 1e-2
_ROWS_TO_COMPARE = (8, 2000)  # the fewest and the most


class Input(NamedTuple):
    name: str
    values: np.ndarray  # numbers, or places among the labels
    labels: tuple[str, ...] = ()
    fault: str | None = None  # why it is left out


def _read(cells: Cells, weight: np.ndarray, clean: bool, notes: list[Note]) -> Input:
    kind = kinds.kind_of(cells)
    if kind == "date":
        fault = "it holds dates or times; convert them to numbers to use them"
        return Input(cells.name, np.unique(as_text(cells), return_inverse=True)[1], (), fault)
    if kind == "number":
        values = missing.read_numbers(cells, weight, clean, notes)
        return Input(cells.name, values, (), _EMPTY if np.isnan(values).all() else None)
    labels = categories.learn(cells, weight, clean)
    words = [label for label in labels if numerals.plain_number(label) is None]
    if not cells.declared and 0 < 2 * len(words) <= sum(not numerals.is_empty(t) for t in labels):
        text = f"Column {cells.name!r} was read as categories, since it holds {words[0]!r}."
        notes.append(Note(text))
    return Input(cells.name, categories.look_up(cells, labels, notes), labels)


def _measured_again(first: np.ndarray, targets: dict[str, np.ndarray], weight: np.ndarray) -> bool:
    """Whether rows are identical because the target has few values, and not because of pasting."""
    values = max(len(np.unique(y[first])) for y in targets.values())
    return bool(weight.sum() > MOST_PASTES * len(first) and 2 * values <= len(first))


def _as_identifier(column: Input, distinct: Callable[[], np.ndarray], named: bool) -> str | None:
    """`distinct` picks one of each set of identical rows, so a pasted table is judged alike."""
    if not column.labels:
        if not named or np.any(column.values % 1 > 0):
            return None
        values = column.values[distinct()]
        return kinds.as_identifier(column.name, values[~np.isnan(values)])
    if len(column.labels) <= kinds.ROWS_TO_TELL_AN_ID:
        return None
    first = distinct()
    filled = np.sum(np.array(column.labels)[column.values[first]] != "")
    if len(column.labels) <= _NEARLY_ALL * max(int(filled), len(first) // 2):
        return None
    if all(_RATIO.fullmatch(label) for label in column.labels if label):
        raise ValueError(
            f"column {column.name!r} holds ratios such as {column.labels[-1]!r}, too many for "
            "categories; write them as numbers, or leave the column out"
        )
    return "plainly"


def _other_units(x: np.ndarray, y: np.ndarray) -> bool:
    fewest, most = _ROWS_TO_COMPARE
    pairs = np.stack([x, y])[:, :: -(-len(x) // most)]
    pairs = pairs[:, ~np.isnan(pairs).any(0)]
    if pairs.shape[1] < fewest:
        return False
    with np.errstate(all="ignore"):
        unexplained = 1 - np.corrcoef(pairs)[0, 1] ** 2
        if not unexplained < _SAME_BUT_ROUNDED or min(len(set(v)) for v in pairs) < fewest:
            return False
        # Rounding to a step h adds a variance of h²/12; twice that allows for chance.
        rounding = np.sum(numerals.last_place(pairs).min(1) ** 2 / 6 / pairs.var(1))
    return bool(unexplained < max(_SAME_QUANTITY, rounding))


def read_inputs(
    columns: list[Cells],
    named: bool,
    targets: dict[str, np.ndarray],
    weight: np.ndarray,
    clean: bool,
    notes: list[Note],
) -> list[Input]:
    inputs = [_read(cells, weight, clean, notes) for cells in columns]
    whole_rows = [*(column.values for column in inputs), *targets.values()]
    distinct = functools.cache(lambda: np.sort(group_rows(*whole_rows)[0]))
    for place, column in enumerate(inputs):
        name, labels = column.name, column.labels
        optional = (clean and len(inputs) > 1) or len(labels) > MAX_CATEGORIES
        verdict = _as_identifier(column, distinct, named) if optional and not column.fault else None
        if verdict and 0 < len(labels) <= MAX_CATEGORIES:
            verdict = None if _measured_again(distinct(), targets, weight) else verdict
        if verdict == "perhaps":
            text = f"Column {name!r} could be a row number or an ID, and was used as an input."
            notes.append(Note(text))
        elif verdict and labels:
            column = column._replace(fault="nearly every row has its own text, like an ID")
        elif verdict:
            column = column._replace(fault="it looks like a row number or an ID")
        if column.fault:
            notes.append(Note(f"Column {name!r} was left out: {column.fault}."))
        elif len(labels) > MAX_CATEGORIES:
            raise ValueError(
                f"column {name!r} has {len(labels):,} categories, and the limit is "
                f"{MAX_CATEGORIES}; group them or leave the column out"
            )
        elif totals := list(filter(is_total, labels)):
            text = f"Rows with {totals[0]!r} in column {name!r} were used as data."
            notes.append(Note(f"{text} If they only add up other rows, remove them."))
        elif len(inputs) > 1 and not labels:
            for target in (t for t, y in targets.items() if _other_units(column.values, y)):
                text = f"Column {name!r} looks like the target {target!r} in other units."
                notes.append(Note(f"{text} If so, leave it out; it was used as an input."))
        inputs[place] = column
    if all(column.fault for column in inputs):
        causes = "; ".join(f"{column.name!r}: {column.fault}" for column in inputs[:5])
        raise ValueError(f"no input column can be used ({causes}); turn cleaning off to keep an ID")
    return inputs
