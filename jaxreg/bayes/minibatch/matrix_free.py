"""The effective parameters of any model, from products with its Jacobian alone.

For random signs ε and b = Jᵀε, the mean of bᵀA⁻¹b is tr(A⁻¹JᵀJ), which is γ (Hutchinson 1989).
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.bayes.flat import FlatModel
from jaxreg.bayes.jacobian import Seeded
from jaxreg.bayes.rows import sum_blocks

_STANDARD_ERROR = 0.045  # at most, as a fraction of γ; the bound is seldom near
_MOST_PROBES = 64
_MOST_ITERATIONS = 100
_SETTLED = 0.004  # the last iteration's share of bᵀA⁻¹b
_VALUES_A_ROW = 2**12  # a guess at a model's activations


def _quadratic_form(
    times: Callable[[Array], Array], precondition: Callable[[Array], Array], b: Array
) -> Array:
    """bᵀA⁻¹b by conjugate gradients, which settles long before A⁻¹b itself does."""

    def step(carry: Any) -> Any:
        steps, total, _, residual, direction, size = carry
        image = times(direction)
        length = size / (direction @ image)
        residual -= length * image
        eased = precondition(residual)
        new_size = residual @ eased
        gain = length * size
        return (
            steps + 1,
            total + gain,
            gain,
            residual,
            eased + new_size / size * direction,
            new_size,
        )

    def unsettled(carry: Any) -> Array:
        steps, total, gain, *_, size = carry
        return (steps < _MOST_ITERATIONS) & (gain >= _SETTLED * total) & (size > 0)

    zero, eased = jnp.zeros((), b.dtype), precondition(b)
    return jax.lax.while_loop(unsettled, step, (0, zero, zero, b, eased, b @ eased))[1]


def effective_parameters(
    key: Array,
    model: FlatModel,
    w: Array,
    rows: Seeded,
    prior: Array,
    precondition: Callable[[Array], Array],
) -> Array:
    """γ for A = JᵀJ + diag(prior). `precondition` is any rough A⁻¹."""

    def seeded(rows: Seeded) -> Callable[[Array], Array]:
        return lambda w: jnp.einsum("rso,ro->rs", rows.seeds, model(w, rows.x))

    def times(vector: Array) -> Array:
        def block(rows: Seeded) -> Array:
            push = jax.linearize(seeded(rows), w)[1]
            return jax.linear_transpose(push, w)(push(vector))[0]

        return sum_blocks(block, rows, _VALUES_A_ROW) + prior * vector

    def probe(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        probes, total = carry
        mixed = mix_seeds(jax.random.fold_in(key, probes.astype(jnp.int32)), rows)
        b = sum_blocks(
            lambda rows: jax.grad(lambda w: seeded(rows)(w).sum())(w), mixed, _VALUES_A_ROW
        )
        return probes + 1, total + _quadratic_form(times, precondition, b)

    def unsure(carry: tuple[Array, Array]) -> Array:
        # One probe's variance is under 2γ.
        return (carry[0] < _MOST_PROBES) & (carry[1] < 2 / _STANDARD_ERROR**2)

    probes, total = jax.lax.while_loop(unsure, probe, (jnp.zeros((), w.dtype),) * 2)
    return total / probes


def mix_seeds(key: Array, rows: Seeded) -> Seeded:
    """One seed a row, with the same JᵀJ on average."""
    signs = jnp.where(jax.random.bits(key, rows.seeds.shape[:2], jnp.uint32) >> 31 > 0, 1, -1)
    mixed = jnp.einsum("rs,rso->ro", signs.astype(rows.seeds.dtype), rows.seeds)
    return Seeded(rows.x, mixed[:, None])
