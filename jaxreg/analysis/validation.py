"""Real cross-validation: the whole fit, repeated without the rows that are scored."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.blocks.arguments import count
from jaxreg.committee.limits import find_limits
from jaxreg.committee.reshaping import randomized_quantiles
from jaxreg.model.fit import fit_table, folds_of
from jaxreg.model.options import Options, sample_of
from jaxreg.model.prediction import Prediction
from jaxreg.model.screening import screen
from jaxreg.tables.encoding import UNSEEN, Column, decode
from jaxreg.tables.notes import Note, warn
from jaxreg.tables.table import Table

_ENOUGH_TEST_ROWS = 4000  # they measure an RMSE to about 1%


@dataclasses.dataclass(frozen=True)
class CrossValidation:
    """Each row, as predicted by a model that was fitted without it. Arrays are (rows, targets)."""

    folds: int
    folds_run: int
    measured: np.ndarray  # a classifier's holds class numbers
    predicted: np.ndarray  # a classifier's holds the probability of each class
    quantile: np.ndarray | None  # of the measurement in its predicted distribution
    log_prob: np.ndarray  # by row
    weight: np.ndarray  # by row

    def _mean(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        return self.weight @ np.where(known, values, 0) / (self.weight @ known)

    @property
    def error(self) -> np.ndarray:
        """The RMSE by target, or a classifier's log loss."""
        if self.quantile is None:
            return -np.average(self.log_prob, weights=self.weight, keepdims=True)
        return np.sqrt(self._mean((self.predicted - self.measured) ** 2, ~np.isnan(self.measured)))

    def coverage(self, level: float = 0.95) -> np.ndarray:
        """By target, the share of measurements inside their intervals."""
        if self.quantile is None:
            raise ValueError("coverage is for regression")
        return self._mean(np.abs(self.quantile - 0.5) < level / 2, ~np.isnan(self.measured))

    @property
    def accuracy(self) -> float:
        if self.quantile is not None:
            raise ValueError("accuracy is for classifiers")
        return float(
            np.average(self.predicted.argmax(1) == self.measured[:, 0], weights=self.weight)
        )

    def reliability(self) -> tuple[np.ndarray, np.ndarray]:
        """A classifier's probabilities in ten bins: each one's mean, and how often it held."""
        stated, came = self.predicted.ravel(), self.measured == np.arange(self.predicted.shape[1])
        bins = np.unique(np.minimum(stated // 0.1, 9), return_inverse=True)[1]
        return np.bincount(bins, stated) / np.bincount(bins), np.bincount(
            bins, came.ravel()
        ) / np.bincount(bins)


def _as_new(columns: tuple[Column, ...], x: np.ndarray) -> np.ndarray:
    """The values of scored rows. A category that only they have is unseen."""
    values = decode(columns, x)
    for value, column in zip(values.T, columns, strict=True):
        if column.categories:
            value[np.take(column.fill, value.astype(int)) == 0] = UNSEEN
    return values


def _with_limits_of(table: Table, settings: Options) -> Options:
    """Those that `fit` would find, less any that an outlier lies under, since it will be scored."""
    if table.schema.classes or settings.bounds is not None:
        return settings
    limits = find_limits(sample_of(screen(table, settings).table), settings)
    crossed = np.nanmin(table.rows.y, 0) < limits.low
    warn(
        [
            Note(
                f"Cross-validation scores a negative outlier of {name!r}, so its folds lack the "
                "floor at zero that `fit` sets. Correct or remove that value."
            )
            for name in itertools.compress(table.schema.targets, crossed)
        ]
    )
    low = np.where(crossed, -np.inf, limits.low)
    return dataclasses.replace(settings, bounds=np.column_stack([low, limits.high]))


def cross_validate(
    x: Any, y: Any, *, folds: int = 5, on_fold: Callable[[], object] | None = None, **options: Any
) -> CrossValidation:
    """Run `fit`, with its options, once for each fold.

    The cells are read, and any floor is found, once. All else, imputation and the screening for
    outliers included, is learned again without the rows that are scored, and no row escapes being
    scored for being an outlier. It stops early once it has scored 4,000 distinct rows.
    """
    settings = Options(**options)
    table = settings.read(x, y)
    warn(table.notes)
    rows, given, classifier = table.rows, table.given, bool(table.schema.classes)
    groups = len(np.unique(rows.group))
    if len(rows.x) < 2 * count("folds", folds, 2) or groups < folds:
        raise ValueError(
            f"{folds}-fold cross-validation needs {2 * folds} distinct rows, with {folds} distinct "
            f"sets of inputs; got {len(rows.x)} and {groups}"
        )
    settings = _with_limits_of(table, settings)
    parts: list[tuple[np.ndarray, ...]] = []
    scored, rng = 0, np.random.default_rng(settings.seed)
    for fold in folds_of(table).split(rng, folds):
        positions = given.positions(rows.number[fold.test])
        # A fold may hold only parts of weighted rows that other folds score.
        if len(positions) == 0 or scored >= _ENOUGH_TEST_ROWS:
            continue
        model, scored = fit_table(table.of_rows(fold.train), settings)[0], scored + fold.test.sum()
        test = rows.take(np.searchsorted(rows.number, given.row[positions]))
        weight = given.weight[positions]
        found = Prediction(model, _as_new(model.schema.inputs, test.x), test.y_std)
        if classifier:
            labels = np.array(table.schema.classes, object)[test.y[:, 0].astype(int)]
            parts.append((test.y, found.probabilities, test.y, found.log_prob(labels), weight))
        else:
            mean = found.mean.reshape(test.y.shape)
            quantile = randomized_quantiles(found.cdf, test.y, rng)
            parts.append((test.y, mean, quantile, found.log_prob(test.y), weight))
        if on_fold is not None:
            on_fold()
    measured, predicted, quantile, *rest = map(np.concatenate, zip(*parts, strict=True))
    return CrossValidation(
        folds, len(parts), measured, predicted, None if classifier else quantile, *rest
    )
