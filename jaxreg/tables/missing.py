"""Numbers that stand for an empty cell."""

import numpy as np

from jaxreg.tables.cells import Cells, as_numbers
from jaxreg.tables.notes import Note, listed, named_rows

_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999)
_WELL_LOGS = -999.25
_ALSO_A_SETTING = -200  # a temperature or a voltage, in a table of round settings
_NEGATIVE = (*np.negative(_NINES), -99, -99.9, -99.99, _WELL_LOGS, _ALSO_A_SETTING)
_CODES = np.sort(np.array([*_NINES, *_NEGATIVE], np.float32))

_TIMES_THE_LARGEST = 3  # 999 is also a price, and a skewed column reaches upward


def _codes_among(values: np.ndarray) -> np.ndarray:
    """Each value that is a code, and NaN for the others. float32 does not hold 999.9 exactly."""
    single = np.clip(values, -1e30, 1e30).astype(np.float32)
    return np.where(_CODES[np.searchsorted(_CODES[:-1], single)] == single, single, np.nan)


def _blanked(cells: Cells, values: np.ndarray, found: np.ndarray, notes: list[Note]) -> np.ndarray:
    if not found.any():
        return values
    codes = listed([f"{code:g}" for code in np.unique(values[found])])
    rows = named_rows(cells.rows, np.flatnonzero(found))
    notes.append(Note(f"In column {cells.name!r}, {codes} was read as a code for missing: {rows}."))
    return np.where(found, np.nan, values)


def _far(codes: np.ndarray, low: float, high: float) -> np.ndarray:
    """Farther from the other values than they are from each other."""
    above = (codes - high > high - low) & (codes > _TIMES_THE_LARGEST * high)
    return above | (low - codes > high - low)


def read_numbers(cells: Cells, weight: np.ndarray, clean: bool, notes: list[Note]) -> np.ndarray:
    """With NaN for a code that is repeated, and that lies nowhere near the other values."""
    values = as_numbers(cells, notes)
    codes = _codes_among(values)
    if not clean or np.isnan(codes).all():
        return values
    others = np.unique(values[np.isnan(codes) & ~np.isnan(values)])
    if len(others) < 2:  # with one other value, it is a level like that one
        return values
    found = _far(codes, others[0], others[-1])
    found |= (codes < 0) & (others[0] >= 0)  # a quantity that is never negative
    if np.mean(others % 5 == 0) >= 0.5:
        found &= codes != _ALSO_A_SETTING
    for code in np.unique(codes[found]):
        if np.maximum(weight[codes == code], 1).sum() < 2:
            found &= codes != code
    return _blanked(cells, values, found, notes)


def read_new_numbers(
    cells: Cells, limits: np.ndarray, had_gaps: bool, clean: bool, notes: list[Note]
) -> np.ndarray:
    """The same for new rows, beside the training range. If training had gaps, one is enough."""
    values = as_numbers(cells, notes)
    low, high = limits.tolist()
    if not clean or (low <= values.min() and values.max() <= high):
        return values
    codes = _codes_among(values)
    others = np.append(values[np.isnan(codes) & ~np.isnan(values)], limits)
    found = _far(codes, others.min(), others.max())
    if had_gaps:
        found |= _far(codes, low, high) | ((codes < 0) & (low >= 0))
    else:  # a sweep may well be run at -200 or 999, but not at -999
        found &= codes <= -min(_NINES)
    return _blanked(cells, values, found, notes)
