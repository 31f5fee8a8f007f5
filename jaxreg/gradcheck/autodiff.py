"""JAX's own derivatives of a real number, in reverse and in forward mode."""

import functools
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
    name: str  # the mode that gives the gradient
    gradient: Program  # of the leaves and a seed: the value, and the gradient times that seed
    forward: Program | None  # of the leaves and their tangents: the slope

    @property
    def modes(self) -> tuple[str, ...]:
        return (REVERSE,) * (self.name == REVERSE) + (FORWARD,) * bool(self.forward)

    def __call__(self, leaves: Leaves, seed: float = 1.0) -> tuple[float, list[np.ndarray]]:
        """The value and the gradient. If the rules are right, `seed` changes neither."""
        value, gradient = self.gradient([*leaves, np.float64(seed)])
        return float(value), [np.asarray(leaf, np.float64) / seed for leaf in gradient]


def _backward(number: Number, leaves_and_seed: Leaves) -> Any:
    *leaves, seed = leaves_and_seed
    value, pull = jax.vjp(number, leaves)
    return value, pull(jnp.asarray(seed, value.dtype))[0]


def _forward(number: Number, leaves_and_tangents: Leaves) -> Any:
    half = len(leaves_and_tangents) // 2
    return jax.jvp(number, [leaves_and_tangents[:half]], [leaves_and_tangents[half:]])[1]


def _entry_by_entry(number: Number, leaves_and_seed: Leaves) -> Any:
    *leaves, seed = leaves_and_seed
    flat, unravel = ravel_pytree(leaves)
    places = jnp.arange(flat.size)

    def along(place: Any) -> Any:
        return jax.jvp(number, [leaves], [unravel((seed * (places == place)).astype(flat.dtype))])

    values, slopes = jax.lax.map(along, places, batch_size=_AT_ONCE)
    return values[0], unravel(slopes.astype(flat.dtype))


def differentiate(number: Number, leaves: Leaves, kind: type[Program]) -> Autodiff:
    """A `custom_vjp` has no forward mode, and a `while_loop` no reverse mode."""
    try:
        forward = kind(functools.partial(_forward, number), [*leaves, *leaves])
        forward([*leaves, *leaves])  # a `custom_vjp` is refused only when it is run
    except Exception:
        forward = None
    seeded = [*leaves, np.float64(1)]
    try:
        return Autodiff(REVERSE, kind(functools.partial(_backward, number), seeded), forward)
    except Exception as error:
        if not isinstance(forward, Traced):
            raise
        if (entries := sum(leaf.size for leaf in leaves)) > MOST_FORWARD_ENTRIES:
            raise ValueError(
                f"fn has no reverse mode, and forward mode alone checks at most "
                f"{MOST_FORWARD_ENTRIES:,} entries; got {entries:,}"
            ) from error
    return Autodiff(FORWARD, Traced(functools.partial(_entry_by_entry, number), seeded), forward)
