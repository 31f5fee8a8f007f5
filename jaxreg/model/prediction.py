"""`predict`, and the distribution that it returns for each row."""

import functools
import weakref
from typing import Any, cast

import jax
import numpy as np

from jaxreg.blocks.arguments import count, scalar
from jaxreg.committee import defaults
from jaxreg.committee.mixture import Mixture
from jaxreg.committee.running import in_blocks, in_float64, on_device
from jaxreg.committee.targets.base import Regression
from jaxreg.model.function import ModelFunction, Reader, as_function
from jaxreg.model.model import Model, check_model
from jaxreg.tables import categories
from jaxreg.tables.cells import Cells, as_numbers, spell
from jaxreg.tables.containers import as_frame, as_rows, by_row, common_index, in_order
from jaxreg.tables.encoding import read_values, without_nan
from jaxreg.tables.notes import warn

_ON_DEVICE: "weakref.WeakKeyDictionary[Model, ModelFunction]" = weakref.WeakKeyDictionary()


def _level(name: str, value: Any) -> float:
    return float(scalar(name, value, lambda v: 0 < v < 1, "between 0 and 1, such as 0.95"))


class Prediction:
    """Each figure is worked out when it is first asked for, so `mean` alone is cheap."""

    def __init__(
        self, model: Model, values: np.ndarray, y_std: np.ndarray | None = None, index: Any = None
    ):
        """`values` are as `as_function` takes them."""
        self._model, self._cells, self._y_std, self._index = (
            model,
            without_nan(values),
            y_std,
            index,
        )

    @property
    def _function(self) -> ModelFunction:
        if self._model not in _ON_DEVICE:
            with in_float64():
                _ON_DEVICE[self._model] = on_device(as_function(self._model))
        return _ON_DEVICE[self._model]

    def _like_y(self, by_target: np.ndarray) -> np.ndarray:
        return self._function.like_y(by_target)

    def _require(self, name: str, classifier: bool) -> None:
        if bool(self._model.schema.classes) != classifier:
            kind = "classifiers" if classifier else "regression"
            raise ValueError(f"{name} is for {kind}; this model is {self._model.schema.likelihood}")

    @functools.cached_property
    def _mean(self) -> np.ndarray:
        return in_blocks(self._function.mean_at, *self._cells)

    @functools.cached_property
    def _distribution(self) -> Any:
        return in_blocks(self._function.distribution_at, *self._cells, self._y_std)

    @property
    def probabilities(self) -> np.ndarray:
        """(rows, classes), in the order of `model.classes`."""
        self._require("probabilities", True)
        return self._mean

    @property
    def labels(self) -> np.ndarray:
        """The most probable class of each row."""
        self._require("labels", True)
        return np.array(self._model.schema.classes)[self._mean.argmax(1)]

    @property
    def mean(self) -> np.ndarray:
        """Shaped like y. With two classes, the second's probability; with more, all of them."""
        return self._like_y(self._mean)

    @property
    def std(self) -> np.ndarray:
        """Of a new measurement, so it includes the noise."""
        return self._like_y(self._distribution.std)

    def quantile(self, level: float) -> np.ndarray:
        """The value that a new measurement stays under with probability `level`. Shaped like y."""
        self._require("quantile", False)
        return self._like_y(self._distribution.quantile(_level("level", level)))

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high), which hold a new measurement with probability `level`."""
        self._require("interval", False)
        outside = (1 - _level("level", level)) / 2
        return self.quantile(outside), self.quantile(1 - outside)

    def sample(self, draws: int, seed: int = 0) -> np.ndarray:
        """Joint draws of the underlying function, with no noise: (draws, *y's shape).

        The same `draws` and `seed` give the same functions at any rows. An empty cell or an unseen
        category stands for a value that is not known, and so varies from row to row.
        """
        self._require("sample", False)
        draws, rng = count("draws", draws), np.random.default_rng(count("seed", seed, 0))
        function, at_once = self._function, defaults.BLOCK_ROWS[0]
        seeds = rng.integers(2**32, size=(-(-draws // at_once), at_once, 2), dtype=np.uint32)

        def block(values: jax.Array, empty: jax.Array) -> Any:
            x, unknown = function.reader.read(values, empty)
            deviations = [function.predictor.deviations(some, x) for some in seeds]
            outputs, _, within = function.predictor.mixture(x)
            return x, outputs, within, deviations, unknown

        x, outputs, within, deviations, unknown = in_blocks(block, *self._cells)
        mixture = Mixture(outputs, np.asarray(function.predictor.shares), within)
        deviations = np.concatenate(deviations, 1)[:, :draws].swapaxes(0, 1)
        target = cast(Regression, self._model.committee.target)
        return self._like_y(target.sample(rng, x, mixture, deviations, unknown))

    def _measured(self, y: Any) -> list[Cells]:
        targets, frame = self._model.schema.targets, as_frame(y, "y")
        shape = (frame.size, len(frame.columns))
        if shape != (rows := len(self._cells[0]), len(targets)):
            raise ValueError(
                f"y must have {rows} rows and {len(targets)} columns; got {shape[0]} and {shape[1]}"
            )
        common_index({"x": self._index, "y": frame.index})
        return in_order(frame, targets)

    def _numbers(self, y: Any) -> np.ndarray:
        return np.column_stack(list(map(as_numbers, self._measured(y))))

    def cdf(self, y: Any) -> np.ndarray:
        """The probability that a new measurement is at most `y`. Shaped like y."""
        self._require("cdf", False)
        return self._like_y(self._distribution.cdf(self._numbers(y)))

    def log_prob(self, y: Any) -> np.ndarray:
        """Of each row's targets, jointly. Empty cells are skipped."""
        if labels := self._model.schema.classes:
            (cells,) = self._measured(y)
            y = categories.look_up(cells, list(map(spell, labels)), [])[:, None]
            if np.any(y < 0):
                raise ValueError(f"{cells.where(int(y.argmin()))} is not a known class")
        else:
            y = self._numbers(y)
        logs = np.where(np.isnan(y), 0, self._distribution.log_prob(y))
        return np.where(np.isnan(y).all(1), np.nan, logs.sum(1))

    @property
    def extrapolated(self) -> np.ndarray:
        """Rows with an input well outside the training range, or with an unseen category."""
        return Reader.of(self._model).extrapolated(*self._cells)

    @property
    def imputed(self) -> np.ndarray:
        """Rows with an empty input cell."""
        return Reader.of(self._model).encoder.gaps(*self._cells).empty.any(1)


def predict(model: Model, x: Any, *, y_std: Any = None, clean: bool = True) -> Prediction:
    """One prediction for each row of `x`. Named columns are matched by name, in any order.

    `y_std` gives the new measurements' known error bars, in place of the model's noise level.
    With 0, the error bars are those of the underlying function. With `clean=False`, a number such
    as -999 is never taken for a missing value.
    """
    schema = check_model(model).schema
    frame = as_rows(x, [column.name for column in schema.inputs])
    values, notes = read_values(schema.inputs, schema.named, frame, model.limits, clean)
    warn(notes)
    if y_std is not None:
        y_std = by_row("y_std", y_std, frame, schema.targets)
        if not np.all(np.isfinite(y_std) & (y_std >= 0)):
            raise ValueError("y_std must be finite, and 0 or more")
    return Prediction(model, values, y_std, frame.index)
