"""JAX's own derivatives of a real number, in reverse and in forward mode."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxreg.gradcheck.programs import Leaves, Program, Traced

REVERSE, FORWARD = "jax.grad", "jax.jvp"
MOST_FORWARD_ENTRIES = 10_000  # with no reverse mode, a gradient takes a pass for each
_AT_ONCE = 32  # of those passes

Number = Callable[[Leaves], Any]


class Autodiff(NamedTuple):
    number: Number
    name: str  # the mode that gives the gradient
    gradient: Program  # of the leaves and a factor: the value, and the gradient times that factor
    forward: Program | None  # of the leaves and their tangents: the slope
    refusal: Exception | None = None  # of reverse mode

    @property
    def modes(self) -> tuple[str, ...]:
        return (REVERSE,) * (self.name == REVERSE) + (FORWARD,) * bool(self.forward)

    def __call__(self, leaves: Leaves, factor: float = 1.0) -> tuple[float, list[np.ndarray]]:
        """The value and the gradient. Under right rules, the cotangent `factor` changes neither."""
        value, gradient = self.gradient([*leaves, np.float64(factor)])
        return float(value), [np.asarray(leaf, np.float64) / factor for leaf in gradient]

    def slope(self, leaves: Leaves, tangents: dict[int, np.ndarray]) -> float:
        """In forward mode, with some of the leaves moving."""
        assert self.forward is not None
        moves = [tangents.get(place, np.zeros(w.shape, w.dtype)) for place, w in enumerate(leaves)]
        slope = float(self.forward([*leaves, *moves]))
        if math.isfinite(slope) or len(tangents) == len(leaves):
            return slope

        # Another leaf's infinite slope spoils even a tangent of zeros, so that leaf must have none.
        def of_some(some: dict[int, Any]) -> Any:
            return self.number([some.get(place, leaf) for place, leaf in enumerate(leaves)])

        return float(
            jax.jvp(of_some, [{place: leaves[place] for place in tangents}], [tangents])[1]
        )


def _backward(number: Number, leaves_and_factor: Leaves) -> Any:
    *leaves, factor = leaves_and_factor
    value, pull = jax.vjp(number, leaves)
    return value, pull(jnp.asarray(factor, value.dtype))[0]


def _forward(number: Number, leaves_and_tangents: Leaves) -> Any:
    half = len(leaves_and_tangents) // 2
    return jax.jvp(number, [leaves_and_tangents[:half]], [leaves_and_tangents[half:]])[1]


def _entry_by_entry(number: Number, leaves_and_factor: Leaves) -> Any:
    *leaves, factor = leaves_and_factor
    flat, unravel = ravel_pytree(leaves)
    places = jnp.arange(flat.size)

    def along(place: Any) -> Any:
        return jax.jvp(number, [leaves], [unravel((factor * (places == place)).astype(flat.dtype))])

    values, slopes = jax.lax.map(along, places, batch_size=_AT_ONCE)
    return values[0], unravel(slopes.astype(flat.dtype))


def differentiate(number: Number, leaves: Leaves, kind: type[Program]) -> Autodiff:
    """A `custom_vjp` has no forward mode, and a `while_loop` no reverse mode."""
    try:
        forward = kind(functools.partial(_forward, number), [*leaves, *leaves])
        forward([*leaves, *leaves])  # a `custom_vjp` is refused only when it is run
    except Exception:
        forward = None
    with_factor = [*leaves, np.float64(1)]
    try:
        gradient = kind(functools.partial(_backward, number), with_factor)
        return Autodiff(number, REVERSE, gradient, forward)
    except Exception as error:
        if not isinstance(forward, Traced):
            raise
        if (entries := sum(leaf.size for leaf in leaves)) > MOST_FORWARD_ENTRIES:
            raise ValueError(
                f"fn has no reverse mode, and forward mode alone checks at most "
                f"{MOST_FORWARD_ENTRIES:,} entries; got {entries:,}"
            ) from error
        gradient = Traced(functools.partial(_entry_by_entry, number), with_factor)
        return Autodiff(number, FORWARD, gradient, forward, error)
