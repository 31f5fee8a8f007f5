"""How much each input matters to a fitted model."""

from collections.abc import Callable

import numpy as np

from jaxreg.model.features import Features
from jaxreg.tables.encoding import Column, places

_PAIRS = 1024


def relevance(
    predict: Callable[[np.ndarray], np.ndarray],
    columns: tuple[Column, ...],
    features: Features,
    x: np.ndarray,
) -> np.ndarray:
    """(columns, outputs): the root-mean-square slope of `predict` in each standardized input.

    Slopes are taken between the values of pairs of rows. For a straight line that is its slope,
    and it also has a meaning for categories and for inputs with only a few levels.
    """
    pairs = int(np.clip(20 * _PAIRS // len(columns), 64, _PAIRS))
    rng = np.random.default_rng(0)
    rows, others = (features.views(x[rng.integers(len(x), size=pairs)]) for _ in range(2))
    before = predict(rows)
    slopes = np.zeros((len(columns), before.shape[1]))
    for index, (column, place) in enumerate(zip(columns, places(columns), strict=True)):
        swapped = (features.sources >= place.start) & (features.sources < place.stop)
        moved = np.where(swapped, others, rows)
        if np.any(moved != rows):
            step = np.mean((moved - rows)[:, place.start] ** 2)
            # Two draws of a standardized input lie √2 apart.
            step = 2 if column.categories or step == 0 else step
            slopes[index] = np.sqrt(np.mean((predict(moved) - before) ** 2, 0) / step)
    return slopes
