"""`as_function`: a model as a pure JAX function. `predict` and every export come from it."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg.committee.predictor import Predictor
from jaxreg.committee.targets.base import Distribution
from jaxreg.model.model import Model, check_model
from jaxreg.tables.containers import column_names
from jaxreg.tables.encoding import Encoder, without_nan

# A row is extrapolated beyond this share of the training range's width. Without a margin, about
# 2 / rows of ordinary new values would be, in every column.
RANGE_MARGIN = 0.1
_COARSEST = 1e-3  # of an input's range: a step between float32 values that would be noticed
_ROUNDING = 1e-9  # by which a constant column may vary


class Reader(NamedTuple):
    """From the user's columns to the committee's inputs."""

    encoder: Encoder
    bounds: np.ndarray  # (2, inputs): beyond which a row is extrapolated
    unknown_if_empty: np.ndarray  # by input
    squared_slopes: np.ndarray  # (inputs, outputs)

    @classmethod
    def of(cls, model: Model) -> "Reader":
        columns, (low, high) = model.schema.inputs, model.limits
        numbers = np.array([column.used and not column.categories for column in columns])
        margin = np.where(numbers, RANGE_MARGIN * (high - low) + _ROUNDING * np.abs(high), np.inf)
        unlearned = np.array([column.gaps < model.gaps_to_learn_from for column in columns])
        bounds = np.stack([low - margin, high + margin])
        return cls(Encoder.of(columns), bounds, unlearned, model.rms_slopes**2)

    @jax.jit
    def read(self, values: Array, empty: Array) -> tuple[Array, Array]:
        """The encoded rows, and the outputs' variance from inputs that could be anywhere."""
        gaps = self.encoder.gaps(values, empty)
        unknown = jnp.where((gaps.empty & self.unknown_if_empty) | gaps.unseen, 1.0, 0.0)
        return self.encoder.apply(values, empty), unknown @ self.squared_slopes

    def extrapolated(self, values: Any, empty: Any) -> Any:
        outside = ~empty & ((values < self.bounds[0]) | (values > self.bounds[1]))
        return (outside | self.encoder.gaps(values, empty).unseen).any(1)


class Moments(NamedTuple):
    """Shaped like y. With two classes, of the second's probability; with more, of all of them."""

    mean: Array
    std: Array  # of a new measurement, so it includes the noise


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ModelFunction:
    """What `as_function` returns. It is a pytree, so it can also be an argument under `jit`."""

    reader: Reader
    predictor: Predictor
    inputs: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    named: bool = dataclasses.field(metadata={"static": True})  # the inputs came with names
    two_classes: bool = dataclasses.field(metadata={"static": True})
    flat: bool = dataclasses.field(metadata={"static": True})  # the result has no axis of outputs
    needs_float64: str = dataclasses.field(metadata={"static": True})  # why, if it does

    def like_y(self, by_output: Any) -> Any:
        shown = by_output[..., 1:] if self.two_classes else by_output
        return shown[..., 0] if self.flat else shown

    def __call__(self, x: ArrayLike, y_std: ArrayLike | None = None) -> Moments:
        """`x` is (rows, inputs), or one row. `y_std` is as in `predict`."""
        if (names := column_names(x)) and self.named and tuple(names) != self.inputs:
            raise ValueError(f"x's columns are taken by position, so they must be {self.inputs}")
        x, inputs = jnp.asarray(x, float), len(self.inputs)
        if x.ndim not in (1, 2) or x.shape[-1] != inputs or x.size == 0:
            raise ValueError(
                f"x must have shape (rows, {inputs}), or ({inputs},) for one row, with a column "
                f"for each of model.inputs; got {x.shape}"
            )
        if self.needs_float64 and x.dtype != np.float64:
            raise ValueError(
                f"this function must be called under jax.enable_x64: {self.needs_float64}"
            )
        if y_std is not None:
            y_std = jnp.asarray(y_std, float)
            y_std = y_std[:, None] if y_std.ndim == 1 and x.ndim == 2 else y_std
            y_std = jnp.broadcast_to(y_std, (x.size // inputs, self.reader.squared_slopes.shape[1]))
        # NumPy's constants broadcast over the rows.
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            found = _copied(self).distribution_at(*without_nan(x.reshape(-1, inputs)), y_std)
            parts = (self.like_y(part) for part in (found.mean, found.std))
            return Moments(*(part[0] if x.ndim == 1 else part for part in parts))

    def mean_at(self, values: Array, empty: Array) -> Array:
        """This and `distribution_at` take rows as `without_nan` gives them."""
        return self.predictor.mean(*self.reader.read(values, empty))

    def distribution_at(
        self, values: Array, empty: Array, y_std: Array | None = None, approximate: bool = False
    ) -> Distribution:
        x, unknown = self.reader.read(values, empty)
        return self.predictor.distribution(x, unknown, y_std, approximate)


def _copied(function: ModelFunction) -> ModelFunction:
    """JAX remembers a NumPy constant in the precision of its first use, even for another one."""
    return jax.tree.map(lambda a: a.copy() if isinstance(a, np.ndarray) else a, function)


def _too_fine_for_float32(model: Model) -> str:
    low, high = model.limits
    step = np.finfo(np.float32).eps * np.maximum(np.abs(low), np.abs(high))
    coarse = np.flatnonzero((high > low) & (step > _COARSEST * (high - low)))
    return (
        f"float32 cannot tell the values of {model.inputs[coarse[0]]!r} apart"
        if len(coarse)
        else ""
    )


def as_function(model: Model) -> ModelFunction:
    """The model as a pure JAX function, for `jit`, `grad` and `vmap`.

    It takes (rows, inputs) in the user's units, in the order of `model.inputs`. A category is its
    index in `model.categories`, or -1 if it is not there, and an empty cell is NaN. It works in
    JAX's precision, and under `jax.enable_x64` gives what `predict` does.

    >>> import jaxreg
    >>> x = np.linspace(0, 1, 30)
    >>> f = as_function(jaxreg.fit(x, 3 * x + 0.01 * np.cos(90 * x), hidden=()))
    >>> round(float(jax.grad(lambda row: f(row).mean)(jnp.array([0.5]))[0]), 1)
    3.0
    """
    schema, committee, reason = (
        check_model(model).schema,
        model.committee,
        _too_fine_for_float32(model),
    )
    # A kernel covariance would cancel to nothing in float32, and the form without rows does not.
    if committee.method == "kernel" and committee.target.uses_variance:
        if jax.config.jax_enable_x64:
            reason = reason or "it was made there"
        else:
            with jax.ensure_compile_time_eval():
                committee = committee.without_data()
    function = ModelFunction(
        reader=Reader.of(model),
        predictor=committee.predictor(),
        inputs=model.inputs,
        named=schema.named,
        two_classes=len(schema.classes) == 2,
        flat=schema.flat and len(schema.classes) <= 2,
        needs_float64=reason,
    )
    return _copied(function)
