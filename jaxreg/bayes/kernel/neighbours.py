"""Dividing rows into sets of neighbours. NumPy's arrays in and out; an index of -1 is padding."""

import numpy as np

from jaxreg.bayes.rows import capacity

_POWER_STEPS = 2  # toward the principal axis. So few leave it partly random, so members differ
_LLOYD_STEPS = 2  # of k-means, which round the cells off
_CELLS_SOUGHT = 12  # a row may join so many of the nearest; it is in about four


def split(points: np.ndarray, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows in `count` equal sets, by cutting across the longest axis again and again."""

    def cut(rows: np.ndarray, count: int) -> list[np.ndarray]:
        if count == 1:
            return [rows]
        centred, axis = points[rows] - points[rows].mean(0), rng.normal(size=points.shape[1])
        for _ in range(_POWER_STEPS):
            axis = centred.T @ (centred @ axis)
        half, rows = count // 2, rows[np.argsort(centred @ axis, kind="stable")]
        middle = len(rows) * half // count
        return cut(rows[:middle], half) + cut(rows[middle:], count - half)

    return cut(np.arange(len(points)), count)


def padded(sets: list[np.ndarray], size: int | None = None) -> np.ndarray:
    size = size or capacity(max(map(len, sets)))
    return np.stack([np.pad(rows, (0, size - len(rows)), constant_values=-1) for rows in sets])


def overlapping_cells(
    points: np.ndarray, count: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`count` centres, and (count, size) rows in random order: for each centre, those to which it
    is the nearest, and then those to which it is most nearly so.
    """
    from scipy.spatial import KDTree

    centres = np.stack([points[rows].mean(0) for rows in split(points, count, rng)])
    for _ in range(_LLOYD_STEPS):
        owner = KDTree(centres).query(points)[1]
        totals = centres.copy()  # which also keeps a centre that has no rows
        np.add.at(totals, owner, points)
        centres = totals / (1 + np.bincount(owner, minlength=count))[:, None]
    distances, cells = KDTree(centres).query(points, min(_CELLS_SOUGHT, count))
    order = np.lexsort(((distances - distances[:, :1]).ravel(), cells.ravel()))
    ends = np.cumsum(np.bincount(cells.ravel(), minlength=count))[:-1]
    by_cell = np.split(order // cells.shape[1], ends)
    return centres, padded([rng.permutation(rows[:size]) for rows in by_cell], size)
