"""Which rows cannot be believed. A gross outlier is an isolated mistake, and nothing else."""

import numpy as np

_GROSS = 20.0  # predictive standard deviations, or times as far out as any other input
_OUTLYING = 5.0  # noise scales: Student's t gives such a row under a fifth of the usual weight
_FEWEST_ROWS = 20  # to judge an input by
_TAIL = 10  # so many of the largest values show how heavy a tail is
_TAIL_GAP = 6.0  # in its own spacings: a tail leaves such a gap with a chance of exp(-6)
# A peak shows in the rows beside it. Of its height: on both sides along an input, or in one row.
_SHOULDER, _LONE_SHOULDER = 0.02, 0.25
_LEAST_VARIED = 0.25  # of a column's rows; with fewer, as for a rare category, it has no scale
_MOST_GROSS, _MOST_GROSS_INPUTS = 0.03, 0.01  # of the rows: any more are not isolated
_MOST_NEIGHBOURS_SOUGHT = 1000


def outlying(residuals: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.abs(residuals) > _OUTLYING * scale


def _beyond_the_tail(sizes: np.ndarray, most: int, least_ratio: float = 1) -> np.ndarray:
    """The largest sizes, up to `most` of them, that stand apart from the tail of the others.

    In a tail that falls as a power, the logarithms of the largest values are spaced exponentially,
    with a mean that Hill's estimator gives. A heavy tail thus explains a wide gap.
    """
    count = min(_TAIL, len(sizes) // 4 + 1)
    top = -np.sort(-sizes)[: most + count + 1]
    logs = np.log(top[top > 0])
    for last in reversed(range(len(logs) - count - 1)):
        tail = logs[last + 1 : last + count + 2]
        spacing = np.mean(tail[:-1] - tail[-1])
        if logs[last] - tail[0] > max(_TAIL_GAP * spacing, np.log(least_ratio)):
            return sizes >= top[last]
    return np.zeros(len(sizes), bool)


def isolated(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Rows with an input so far from all the others that it can only be a mistake."""
    far = np.zeros(len(x), bool)
    for column in x.T if len(x) >= _FEWEST_ROWS else ():
        distance = np.abs(column - np.median(column))
        if np.mean(distance > 0) > _LEAST_VARIED:
            rows = np.flatnonzero(
                _beyond_the_tail(distance, max(1, int(_MOST_GROSS_INPUTS * len(x))), _GROSS)
            )
            # Nobody makes the same mistake again and again.
            _, value, times = np.unique(column[rows], return_inverse=True, return_counts=True)
            far[rows[times[value] == 1]] = True
    if not far.any():
        return far
    # A giant among the rows has a target to match, and a mistyped input has an ordinary one.
    distance = np.nan_to_num(np.abs(y - np.nanmedian(y, 0)))
    return far & ~np.any(distance > 2 * distance[~far].max(0, initial=0), 1)


def _on_a_peak(x: np.ndarray, excess: np.ndarray, row: int) -> np.ndarray:
    """The rows next to this one that rise with it. `excess` is 0 for an ordinary row."""
    share = excess / excess[row]
    distance = ((x - x[row]) ** 2).sum(1)
    distance[row] = np.inf
    nearest = np.argsort(distance)[:2]
    found = [nearest[share[nearest] > _LONE_SHOULDER]]
    # The other inputs may not matter, so each is tried alone: then both sides must rise.
    for offsets in (x - x[row]).T:
        levels = [offsets[side * offsets > 0] * side for side in (-1, 1)]
        if all(map(len, levels)):
            sides = [
                offsets == side * gaps.min() for side, gaps in zip((-1, 1), levels, strict=True)
            ]
            if all(np.median(share[side]) > _SHOULDER for side in sides):
                found += map(np.flatnonzero, sides)
    return np.concatenate(found)


def gross(x: np.ndarray, y: np.ndarray, residuals: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Values of one target so far off that they can only be mistakes."""
    scores = np.nan_to_num(residuals / std)
    in_a_small_table = np.clip(len(y) // 10, 1, 3)
    most = int(max(_MOST_GROSS * len(y), in_a_small_table))
    far = _beyond_the_tail(np.abs(scores), most) & (np.abs(scores) > _GROSS)
    height = np.nan_to_num(y - np.nanmedian(y))
    scatter = 1.4826 * np.nanmedian(np.abs(y - np.nanmedian(y)))  # a Gaussian's standard deviation
    if not far.any() or scatter == 0:
        return np.zeros_like(far)
    # A miss that is small beside the targets' own spread does no harm, and may be a sharp feature.
    # Nor is it absurd that a row which was expected to be extreme is twice as extreme.
    far &= np.abs(residuals) > 2 * np.maximum(np.nanstd(y[~far]), np.abs(height - residuals))
    excess = np.where(np.abs(scores) > _OUTLYING, residuals, 0)
    excess = np.where(outlying(height, scatter), height, excess)
    for row in np.flatnonzero(far)[:_MOST_NEIGHBOURS_SOUGHT].tolist():
        if len(shoulders := _on_a_peak(x, excess, row)):
            far[[row, *shoulders]] = False
    return far
