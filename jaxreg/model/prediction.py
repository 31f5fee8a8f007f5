"""`predict`, and the distribution that it returns for each row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.blocks.arguments import scalar
from jaxreg.model import classes
from jaxreg.model.error_bars import Opinion
from jaxreg.model.features import View
from jaxreg.model.model import Model, check_model
from jaxreg.tables import categories
from jaxreg.tables.cells import Cells, as_numbers, spell
from jaxreg.tables.containers import as_frame, as_rows, by_row, common_index, in_order
from jaxreg.tables.encoding import Encoded, encode_new, places
from jaxreg.tables.notes import warn

_VALUES_AT_ONCE = 2**17
_GAPS_TO_LEARN_FROM = 20


class Prediction:
    """Each figure is worked out when it is first asked for, so `mean` alone is cheap."""

    def __init__(
        self, model: Model, encoded: Encoded, y_std: np.ndarray | None = None, index: Any = None
    ):
        self._model, self._encoded, self._y_std, self._index = model, encoded, y_std, index

    def _in_blocks(self, fn: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        x, model = self._encoded.x, self._model
        size = max(1024, _VALUES_AT_ONCE // max(model.slopes.shape[1], x.shape[1]) // 1024 * 1024)
        blocks = (x[start : start + size] for start in range(0, len(x), size))
        return np.concatenate([fn(model.features.views(block)) for block in blocks])

    def _like_y(self, by_target: np.ndarray) -> np.ndarray:
        return by_target[:, 0] if self._model.schema.flat else by_target

    def _require(self, name: str, classifier: bool) -> None:
        if bool(self._model.schema.classes) != classifier:
            kind = "classifiers" if classifier else "regression"
            raise ValueError(f"{name} is for {kind}; this model is {self._model.schema.likelihood}")

    @functools.cached_property
    def _mean(self) -> np.ndarray:
        model, committee = self._model, self._model.committee
        standard = self._in_blocks(lambda views: committee.vote(committee.outputs(views)))
        return standard * model.target_scale + model.target_mean

    @functools.cached_property
    def _scale(self) -> np.ndarray:
        model, committee = self._model, self._model.committee

        def block(views: np.ndarray) -> np.ndarray:
            outputs = committee.outputs(views)
            mean = committee.vote(outputs)
            parts = (
                mean,
                committee.function_variance(views),
                committee.vote((outputs - mean) ** 2),
            )
            even = views[:, model.features.place(View.EVEN)]
            return np.column_stack(
                [
                    bars.squared_scale(
                        even, Opinion(*(part[:, k] for part in parts)), self._y_std is None
                    )
                    for k, bars in enumerate(model.error_bars)
                ]
            )

        # An input that is not known could be anywhere in its range.
        unlearned = np.array([column.gaps < _GAPS_TO_LEARN_FROM for column in model.schema.inputs])
        unknown = (self._encoded.empty & unlearned) | self._encoded.unseen
        squared = self._in_blocks(block) + unknown @ model.slopes**2
        if self._y_std is not None:
            squared += (self._y_std / model.target_scale) ** 2
        return np.sqrt(squared) * model.target_scale

    @property
    def _dof(self) -> np.ndarray:
        return np.array([bars.dof for bars in self._model.error_bars])

    @functools.cached_property
    def probabilities(self) -> np.ndarray:
        """(rows, classes), in sorted label order."""
        self._require("probabilities", True)
        committee, sharpness = self._model.committee, self._model.sharpness
        return self._in_blocks(
            lambda views: committee.vote(classes.probabilities(committee.outputs(views), sharpness))
        )

    @property
    def labels(self) -> np.ndarray:
        """The most probable class of each row."""
        self._require("labels", True)
        return np.array(self._model.schema.classes)[self.probabilities.argmax(1)]

    @property
    def mean(self) -> np.ndarray:
        """Shaped like y. With two classes, the second's probability; with more, all of them."""
        count = len(self._model.schema.classes)
        if count > 2:
            return self.probabilities
        return self._like_y(self.probabilities[:, 1:] if count else self._mean)

    @property
    def std(self) -> np.ndarray:
        """Of a new measurement, so it includes the noise."""
        if self._model.schema.classes:
            return np.sqrt(np.maximum(self.mean * (1 - self.mean), 0))
        return self._like_y(self._scale * np.sqrt(self._dof / (self._dof - 2)))

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high), which hold a new measurement with probability `level`."""
        from scipy import special

        self._require("interval", False)
        level = float(scalar("level", level, lambda v: 0 < v < 1, "between 0 and 1, such as 0.95"))
        half = self._scale * special.stdtrit(self._dof, (1 + level) / 2)
        return self._like_y(self._mean - half), self._like_y(self._mean + half)

    def _measured(self, y: Any) -> list[Cells]:
        targets, frame = self._model.schema.targets, as_frame(y, "y")
        shape = (frame.size, len(frame.columns))
        if shape != (len(self._encoded.x), len(targets)):
            raise ValueError(
                f"y must have {len(self._encoded.x)} rows and {len(targets)} columns; "
                f"got {shape[0]} and {shape[1]}"
            )
        common_index({"x": self._index, "y": frame.index})
        return in_order(frame, targets)

    def _scores(self, y: Any) -> np.ndarray:
        return (
            np.column_stack(list(map(as_numbers, self._measured(y)))) - self._mean
        ) / self._scale

    def cdf(self, y: Any) -> np.ndarray:
        """The probability that a new measurement is at most `y`. Shaped like y."""
        from scipy import special

        self._require("cdf", False)
        return self._like_y(special.stdtr(self._dof, self._scores(y)))

    def log_prob(self, y: Any) -> np.ndarray:
        """Of each row's targets, jointly. Empty cells are skipped."""
        from scipy import special

        if labels := self._model.schema.classes:
            (cells,) = self._measured(y)
            found = categories.look_up(cells, list(map(spell, labels)), [])
            if np.any(found < 0):
                raise ValueError(f"{cells.where(int(found.argmin()))} is not a known class")
            return classes.log_of(self.probabilities[np.arange(len(found)), found])
        z, dof = self._scores(y), self._dof
        peak = -special.betaln(dof / 2, 0.5) - np.log(dof) / 2 - np.log(self._scale)
        density = peak - (dof + 1) / 2 * np.log1p(z * z / dof)
        return np.where(np.isnan(z).all(1), np.nan, np.nansum(density, 1))

    @property
    def extrapolated(self) -> np.ndarray:
        """Rows with an input well outside the training range, or with an unseen category."""
        columns = self._model.schema.inputs
        pairs = zip(columns, places(columns), strict=True)
        numbers = [place.start for column, place in pairs if column.used and not column.categories]
        outside = self._model.features.outside(self._encoded.x)[:, numbers]
        return outside.any(1) | self._encoded.unseen.any(1)

    @property
    def imputed(self) -> np.ndarray:
        """Rows with an empty input cell."""
        return self._encoded.empty.any(1)


def predict(model: Model, x: Any, *, y_std: Any = None, clean: bool = True) -> Prediction:
    """One prediction for each row of `x`. Named columns are matched by name, in any order.

    `y_std` gives the new measurements' known error bars, in place of the model's noise level.
    With 0, the error bars are those of the underlying function. With `clean=False`, a number such
    as -999 is never taken for a missing value.
    """
    schema = check_model(model).schema
    frame = as_rows(x, [column.name for column in schema.inputs])
    encoded, notes = encode_new(schema.inputs, schema.named, frame, model.features.limits, clean)
    warn(notes)
    if y_std is not None:
        y_std = by_row("y_std", y_std, frame, schema.targets)
        if not np.all(np.isfinite(y_std) & (y_std >= 0)):
            raise ValueError("y_std must be finite, and 0 or more")
    return Prediction(model, encoded, y_std, frame.index)
