"""Rows that repeat: how much they tell, and which must stay together in a fold.

Identical rows become one, with their weights added, so a weight of 3 and three copies are the same
thing. Every row keeps its share of the total weight, and so no mean moves. All that is judged here
is that total: how many independent measurements the table holds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxreg.tables.encoding import Column
from jaxreg.tables.kinds import FEW_LEVELS

_FEW_POINTS = (
    20  # with fewer design points, leaving one out whole tests extrapolation and little else
)
_MOST_PARTS = 40  # a heavy row is then shared evenly by 4, 5, 8 or 10 folds
MOST_PASTES = 5  # that a slip of the hand explains. A larger common factor comes of round counts
_ROWS_TO_TELL_PASTES = 10  # fewer counts have a common factor too often by chance
# Replicates count as independent if they differ at least this often, beside random targets.
_LEAST_DISAGREEMENT = 0.25
_NEGLIGIBLE = 0.1  # a change in the total weight that moves standard errors by under 5%


def group_rows(*parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct row's first position, in sorted order; and each row's place among those."""
    joined = np.column_stack(parts) + 0.0
    joined[np.isnan(joined)] = np.inf
    # Bytes that sort as the numbers do, so that a row is one key however wide it is.
    bits = joined.view(np.int64)
    bits ^= (bits >> 63) | np.iinfo(np.int64).min
    keys = np.ascontiguousarray(bits, ">i8").view(f"V{8 * bits.shape[1]}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


class Rows(NamedTuple):
    """The rows to fit: sorted, with identical ones merged."""

    x: np.ndarray
    y: np.ndarray  # (rows, targets), with NaN for gaps; a classifier's holds class numbers
    weight: np.ndarray  # in independent measurements
    y_std: np.ndarray | None  # shaped like y
    point: np.ndarray  # the design point: the same for equal inputs
    group: np.ndarray  # the same for rows that must share a fold
    confirmed: np.ndarray  # by a second measurement, and so no mistake
    number: np.ndarray  # its place among them all, which `take` keeps

    def take(self, index: np.ndarray) -> "Rows":
        return Rows(*(None if part is None else part[index] for part in self))  # type: ignore[arg-type]


def _is_coarse(x: np.ndarray, y: np.ndarray, classifier: bool) -> bool:
    """Whether every column has so few values that identical rows are to be expected."""
    few = all(len(np.unique(column)) <= FEW_LEVELS for column in (*y.T, *x.T))
    return few and (classifier or 2 * len(group_rows(y)[0]) <= len(y))


def _disagree(y: np.ndarray, weight: np.ndarray, point: np.ndarray) -> bool:
    """Whether equal inputs have different targets about as often as measurements would."""
    commonest = np.bincount(group_rows(y)[1], weight).max() / weight.sum()
    readings = np.bincount(point, weight)
    expected = np.sum(1 - commonest ** readings[readings > 1])
    return bool(np.sum(np.bincount(point) > 1) >= _LEAST_DISAGREEMENT * expected)


def _measurements(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, point: np.ndarray, classifier: bool
) -> tuple[float, bool]:
    """How many there are in these distinct rows, and whether a row's repeats are among them."""
    if weight.sum() <= len(y):
        return weight.sum(), False
    coarse, whole = _is_coarse(x, y, classifier), np.all(weight == np.round(weight))
    pastes = np.gcd.reduce(weight.astype(np.int64)) if whole and weight.max() < 2**53 else 1
    if coarse and (pastes > MOST_PASTES or len(y) < _ROWS_TO_TELL_PASTES):
        pastes = 1
    if coarse or _disagree(y, weight / pastes, point):
        return weight.sum() / pastes, True
    return len(y), False


def _will_recur(points: np.ndarray, columns: Sequence[Column]) -> bool:
    """Whether a new row will have one of these points, so that none should be left out whole."""
    if len(points) < _FEW_POINTS:
        return True
    marked = points > points.min(0)
    if np.mean(marked[:, marked.sum(0) == 1].sum(1) == 1) > 0.5:  # each has its own category
        return True
    only_categories = not np.any(marked & (points < points.max(0)))
    combinations = math.prod(len(c.categories) or 2 for c in columns if c.used)
    return only_categories and 2 * len(points) > combinations


def merge(
    columns: Sequence[Column],
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    y_std: np.ndarray | None,
    classifier: bool,
    clean: bool,
) -> tuple[Rows, np.ndarray, float]:
    """The rows to fit, the number of the one that stands for each row given, and the factor that
    was put on the weights. Without `clean`, every repeat is taken as a measurement.
    """
    first, number = group_rows(x, y, *([] if y_std is None else [y_std]))
    x, y, weight = x[first], y[first], np.bincount(number, weight)
    starts = np.append(True, np.any(x[1:] != x[:-1], 1))
    point = np.cumsum(starts) - 1
    total, independent = _measurements(x, y, weight, point, classifier)
    scale = float(total / weight.sum())
    scale = scale if clean and scale < 1 - _NEGLIGIBLE else 1.0
    parts = np.clip(np.round(weight * scale) * independent, 1, _MOST_PARTS).astype(int)
    y_std = None if y_std is None else y_std[first]
    rows = Rows(x, y, weight * scale, y_std, point, point, parts > 1, np.arange(len(x)))
    if parts.sum() == starts.sum() or not _will_recur(x[starts], columns):
        return rows, number, scale
    # A new row is then a new measurement at a known point. A fold takes a part of each row, since
    # taking all the passes at a point and none of its failures would bias both sides.
    order = np.argsort(number, kind="stable")
    turn = np.empty_like(number)
    turn[order] = np.arange(len(number)) - np.searchsorted(number[order], number[order])
    number = (np.cumsum(parts) - parts)[number] + turn % parts[number]
    rows = rows._replace(weight=rows.weight / parts).take(np.repeat(rows.number, parts))
    alone = np.arange(parts.sum())
    return rows._replace(group=alone, number=alone), number, scale


def factor_to_counts(weight: np.ndarray) -> float:
    """For weights that are too small to be counts of rows, as shares are; otherwise 1."""
    mean = float(weight.mean())
    return 1 / mean if mean < 1 - _NEGLIGIBLE else 1.0
