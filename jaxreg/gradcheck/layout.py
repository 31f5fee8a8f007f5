"""A function's arguments, as a list of the real arrays to check and all the rest."""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.gradcheck.programs import Leaves, is_inexact


class StructureError(ValueError):
    """Raised at once, since no other way of running the function would help."""


_Key = tuple[int | str, ...]


def _keyed(number: int, tree: Any) -> dict[_Key, Any]:
    """A field has the same key as a dict's entry, which an nnx gradient has in its place."""
    return {
        (number, *(jax.tree_util.keystr((step,), simple=True) for step in path)): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _argument(number: int) -> str:
    return f"argument {number}" if number else "params"


def _names(number: int, tree: Any) -> dict[_Key, str]:
    paths = (jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree))
    return {
        key: _argument(number) + path for key, path in zip(_keyed(number, tree), paths, strict=True)
    }


def _is_whole(leaf: Any) -> bool:
    return type(leaf) is int or (hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.integer))


def _is_continuous(leaf: Any) -> bool:
    return type(leaf) in (float, complex) or (is_inexact(leaf) and np.size(leaf) > 0)


def _read_argnums(argnums: Any, count: int) -> list[int]:
    try:
        numbers = [range(count)[operator.index(number)] for number in np.ravel(argnums)]
    except (TypeError, IndexError):
        numbers = []
    if not numbers or len(set(numbers)) < len(numbers):
        raise StructureError(
            f"argnums must be one or more different positions among {count} arguments, with "
            f"params at 0; got {argnums!r}"
        )
    return numbers


class Layout:
    """A plain float is checked, unless it is a module's setting. A complex leaf counts as two."""

    def __init__(self, arguments: tuple[Any, ...], argnums: int | Sequence[int]):
        self._numbers, self._several = _read_argnums(argnums, len(arguments)), np.ndim(argnums) > 0
        self._structure, self._all = jax.tree.structure(arguments), dict[_Key, Any]()
        self._checked: dict[_Key, np.ndarray] = {}
        self._names: dict[_Key, str] = {}
        self.unchecked: list[str] = []
        for number, argument in enumerate(arguments):
            self._add(number, argument)
        if not self._checked:
            chosen = " and ".join(map(_argument, self._numbers))
            raise StructureError(f"there is no floating-point leaf to check in {chosen}")
        self.paths, self.leaves = list[str](), list[np.ndarray]()
        for key, leaf in self._checked.items():
            path = self._names[key].removeprefix("params" * (self._numbers == [0]))
            parts = (
                {".real": leaf.real, ".imag": leaf.imag} if leaf.dtype.kind == "c" else {"": leaf}
            )
            self.paths += [path + part for part in parts]
            self.leaves += parts.values()

    def _add(self, number: int, argument: Any) -> None:
        leaves = _keyed(number, argument)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves.values()):
            raise StructureError("a gradient cannot be checked under jit, grad or vmap")
        self._all |= leaves
        self._names |= _names(number, argument)
        if number not in self._numbers:
            if any(map(_is_continuous, leaves.values())):
                self.unchecked.append(_argument(number))
            return
        parts = jax.tree.leaves(argument, is_leaf=dataclasses.is_dataclass)
        settings = [dataclasses.is_dataclass(p) for p in parts for _ in jax.tree.leaves(p)]
        for (key, leaf), setting in zip(leaves.items(), settings, strict=True):
            if _is_continuous(leaf) and (is_inexact(leaf) or not setting):
                self._checked[key] = np.asarray(leaf)
            elif _is_continuous(leaf) or (_is_whole(leaf) and not setting):
                self.unchecked.append(self._names[key])

    def fill(self, leaves: Leaves) -> tuple[Any, ...]:
        """All the arguments."""
        parts = iter(leaves)
        given = {
            key: next(parts) + 1j * next(parts) if leaf.dtype.kind == "c" else next(parts)
            for key, leaf in self._checked.items()
        }
        return jax.tree.unflatten(self._structure, (self._all | given).values())

    def gather(self, gradient: Any) -> list[Any]:
        """Its part for each checked array."""
        count, by_argument = len(self._numbers), gradient if self._several else [gradient]
        if not isinstance(by_argument, tuple | list) or len(by_argument) != count:
            raise StructureError(f"grad must return a tuple, with a gradient for each of {count}")
        found, names = dict[_Key, Any](), dict[_Key, str]()
        for pair in zip(self._numbers, by_argument, strict=True):
            found |= _keyed(*pair)
            names |= _names(*pair)
        extra = [key for key, part in found.items() if key not in self._all and is_inexact(part)]
        faults = [f"nothing for {self._names[key]}" for key in self._checked if key not in found][
            :3
        ]
        faults += [f"a leaf for {names[key]}, which is not there" for key in extra[:3]]
        if faults:
            raise StructureError(f"the gradient has {', and '.join(faults)}")
        parts = (found[key] for key in self._checked)
        return [part if hasattr(part, "shape") else np.asarray(part) for part in parts]

    def is_jacobian(self, parts: Leaves, leading: tuple[int, ...]) -> bool:
        """Whether a gradient's parts have the output's `leading` axes. Other shapes are refused."""
        pairs = list(zip(self._checked.items(), parts, strict=True))
        if all(part.shape == leaf.shape for (_, leaf), part in pairs):
            return False
        for (key, leaf), part in pairs:
            if part.shape != leading + leaf.shape:
                hint = "; is it transposed?" if part.shape == leaf.shape[::-1] else ""
                raise StructureError(
                    f"the gradient for {self._names[key]} has shape {part.shape}, "
                    f"but the leaf has shape {leaf.shape}{hint}"
                )
        return True

    def slopes(self, parts: Leaves) -> list[Any]:
        """In `leaves`. The gradient in z = x + iy is JAX's: ∂/∂x - i ∂/∂y."""
        return [
            slope
            for leaf, part in zip(self._checked.values(), parts, strict=True)
            for slope in ((part.real, -part.imag) if leaf.dtype.kind == "c" else (part.real,))
        ]
