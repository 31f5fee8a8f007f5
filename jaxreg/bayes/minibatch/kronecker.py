"""Curvature for large models: each leaf's block of JᵀJ as a Kronecker product of two small ones."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.bayes.flat import FlatModel, ravel
from jaxreg.bayes.jacobian import Seeded, factors, jacobian
from jaxreg.bayes.rows import map_blocks, sum_blocks

_WIDEST_FACTOR = 2048  # a wider one is taken as diagonal


class Block(NamedTuple):
    """Of one leaf, seen as a matrix: its two factors' eigenvectors, and the block's eigenvalues."""

    left: Array | None  # None is the identity
    right: Array | None
    values: Array

    def rotate(self, matrix: Array) -> Array:
        return _turn(_turn(matrix, self.right).mT, self.left).mT

    def restore(self, matrix: Array) -> Array:
        back = [None if basis is None else basis.T for basis in (self.left, self.right)]
        return Block(back[0], back[1], self.values).rotate(matrix)


def _turn(vectors: Array, basis: Array | None) -> Array:
    return vectors if basis is None else jnp.tensordot(vectors, basis, 1)


def _matrices(model: FlatModel, vectors: Array) -> list[Array]:
    """(..., weights) as a (..., left, right) array for each leaf."""
    shapes = [(math.prod(s.shape[:-1]), math.prod(s.shape[-1:])) for s in model.slots]
    pairs = zip(model.slots, shapes, strict=True)
    return [
        vectors[..., s.start : s.stop].reshape(*vectors.shape[:-1], *shape) for s, shape in pairs
    ]


def _outer_pairs(model: FlatModel, w: Array, rows: Seeded) -> list[tuple[Array, Array]]:
    """An MLP's slope in each leaf is a ⊗ δ: (rows, left) and (rows, seeds, right)."""
    layers = [(f.inputs.T, f.deltas.T) for f in factors(model, w, rows)]
    return [(part, delta) for a, delta in layers for part in (a[:, :-1], a[:, -1:])]


def _moments(vectors: Array) -> Array:
    vectors = vectors.reshape(-1, vectors.shape[-1])
    return vectors.T @ vectors if vectors.shape[1] <= _WIDEST_FACTOR else jnp.sum(vectors**2, 0)


def _spectrum(moments: Array) -> tuple[Array, Array | None]:
    if moments.ndim == 1 or len(moments) == 1:
        return moments.ravel(), None
    values, basis = jnp.linalg.eigh(moments)
    # Eigenvalues below the largest one's rounding are noise, and there can be very many.
    return jnp.where(values > jnp.finfo(values.dtype).eps * values[-1], values, 0), basis


def _row_size(model: FlatModel, w: Array, rows: Seeded) -> int:
    widths = sum(slot.shape[-1] for slot in model.slots) // 2 if model.is_mlp else w.size
    return widths * rows.seeds.shape[1]


def kronecker(model: FlatModel, w: Array, rows: Seeded, scale: Array) -> list[Block]:
    """Of `scale` · JᵀJ. An MLP's factors are aᵀa and δᵀδ; another model's come from its slopes."""

    def block(rows: Seeded) -> list[tuple[Array, Array, Array]]:
        if model.is_mlp:
            return [
                (_moments(a), _moments(delta), jnp.sum(a**2, 1) @ jnp.sum(delta**2, (1, 2)))
                for a, delta in _outer_pairs(model, w, rows)
            ]
        slopes = _matrices(model, jacobian(model, w, rows).T)
        return [(_moments(slope.mT), _moments(slope), jnp.sum(slope**2)) for slope in slopes]

    blocks = []
    for left, right, trace in sum_blocks(block, rows, _row_size(model, w, rows)):
        (first, left), (second, right) = _spectrum(left), _spectrum(right)
        # The factors give the block's shape, and its exact trace gives its size.
        shares = [values / jnp.where(values.any(), values.sum(), 1) for values in (first, second)]
        blocks.append(Block(left, right, scale * trace * jnp.outer(shares[0], shares[1])))
    return blocks


class KroneckerCovariance(NamedTuple):
    """Each block's `values` hold the posterior precision, prior included."""

    blocks: list[Block]

    def variance(self, model: FlatModel, w: Array, rows: Seeded) -> Array:
        def block(rows: Seeded) -> Array:
            if model.is_mlp:
                parts = [
                    jnp.einsum(
                        "ri,ij,rsj->rs",
                        _turn(a, b.left) ** 2,
                        1 / b.values,
                        _turn(delta, b.right) ** 2,
                    )
                    for b, (a, delta) in zip(self.blocks, _outer_pairs(model, w, rows), strict=True)
                ]
            else:
                slopes = _matrices(model, jacobian(model, w, rows).T)
                parts = [
                    jnp.sum(b.rotate(slope) ** 2 / b.values[None], (1, 2))
                    for b, slope in zip(self.blocks, slopes, strict=True)
                ]
            return sum(parts[1:], parts[0]).ravel()

        return map_blocks(block, rows, _row_size(model, w, rows)).reshape(rows.seeds.shape[:2])

    def diagonal(self, model: FlatModel, w: Array) -> Array:
        squared = jax.tree.map(jnp.square, self.blocks)
        parts = [
            square.restore(1 / b.values) for square, b in zip(squared, self.blocks, strict=True)
        ]
        return ravel(parts, w.dtype)

    def draw(self, key: Array, model: FlatModel, w: Array) -> Array:
        normal = _matrices(model, jax.random.normal(key, w.shape, w.dtype))
        pairs = zip(self.blocks, normal, strict=True)
        return ravel([b.restore(part / jnp.sqrt(b.values)) for b, part in pairs], w.dtype)

    def times(self, model: FlatModel, vector: Array) -> Array:
        pairs = zip(self.blocks, _matrices(model, vector), strict=True)
        return ravel([b.restore(b.rotate(part) / b.values) for b, part in pairs], vector.dtype)
