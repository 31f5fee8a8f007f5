"""Splitting any model's pytree into the numbers to fit and all the rest."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.blocks.arguments import PyTree


class _Place:
    """Stands for a leaf that is held elsewhere."""


_FITTED, _FROZEN = _Place(), _Place()


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Skeleton:
    """A tree without its fitted leaves. It passes through `jit` whatever the tree holds."""

    frozen: list[Array]  # arrays that are not fitted, such as keys and counters
    leaves: tuple[Any, ...] = dataclasses.field(metadata={"static": True})
    structure: Any = dataclasses.field(metadata={"static": True})

    def fill(self, fitted: list[Any]) -> PyTree:
        sources = {_FITTED: iter(fitted), _FROZEN: iter(self.frozen)}
        return self.structure.unflatten(
            next(sources[leaf]) if isinstance(leaf, _Place) else leaf for leaf in self.leaves
        )

    def only(self, fitted: list[Any]) -> PyTree:
        """The tree with None for every other leaf, as optimizers expect it."""
        parts = iter(fitted)
        return self.structure.unflatten(
            next(parts) if leaf is _FITTED else None for leaf in self.leaves
        )


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, Array | np.ndarray | np.generic)


def _module_settings(tree: PyTree) -> list[bool]:
    """By leaf, whether it lies in a module, where a plain number (a dropout rate) is a setting."""
    parts = jax.tree.leaves(tree, is_leaf=dataclasses.is_dataclass)
    return [dataclasses.is_dataclass(part) for part in parts for _ in jax.tree.leaves(part)]


def split(tree: PyTree) -> tuple[list[Any], Skeleton]:
    """The floating leaves, and the rest. Plain numbers count, as in `{"slope": 2.0}`."""
    leaves, structure = jax.tree.flatten(tree)
    no_arrays = not any(map(_is_array, leaves))
    fitted, frozen, places = [], [], []
    for leaf, setting in zip(leaves, _module_settings(tree), strict=True):
        # In a plain list of starting values, such as [500, 1e-4], whole numbers are meant too.
        if type(leaf) in (int, float) and (no_arrays or (type(leaf) is float and not setting)):
            leaf = np.float64(leaf)
        if not _is_array(leaf):
            places.append(leaf)
        elif jnp.issubdtype(leaf.dtype, jnp.floating):
            places.append(_FITTED)
            fitted.append(leaf)
        else:
            places.append(_FROZEN)
            frozen.append(leaf)
    if not any(leaf.size for leaf in fitted):
        raise ValueError("params has no floating-point values to fit")
    return fitted, Skeleton(frozen, tuple(places), structure)
