"""A function's arguments, as a list of the real arrays to check and all the rest."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxreg.blocks.trees import module_settings
from jaxreg.gradcheck.programs import Leaves, is_inexact


class StructureError(ValueError):
    """Raised at once, since no other way of running the function would help."""


def _named(number: int, argument: Any) -> Iterator[tuple[str, Any]]:
    name = f"argument {number}" if number else "params"
    return ((name + jax.tree_util.keystr(p), v) for p, v in jax.tree.leaves_with_path(argument))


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
        self._structure, self._all = jax.tree.structure(arguments), dict[str, Any]()
        self._checked: dict[str, np.ndarray] = {}
        self.unchecked: list[str] = []
        for number, argument in enumerate(arguments):
            self._add(number, argument)
        if not self._checked:
            raise StructureError("params has no floating-point leaf to check")
        self.paths, self.leaves = list[str](), list[np.ndarray]()
        for name, leaf in self._checked.items():
            path = name.removeprefix("params") if self._numbers == [0] else name
            parts = (
                {".real": leaf.real, ".imag": leaf.imag} if leaf.dtype.kind == "c" else {"": leaf}
            )
            self.paths += [path + part for part in parts]
            self.leaves += parts.values()

    def _add(self, number: int, argument: Any) -> None:
        leaves = dict(_named(number, argument))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves.values()):
            raise StructureError("a gradient cannot be checked under jit, grad or vmap")
        self._all |= leaves
        if number not in self._numbers:
            if any(map(_is_continuous, leaves.values())):
                self.unchecked.append(next(_named(number, 0))[0])
            return
        for (name, leaf), setting in zip(leaves.items(), module_settings(argument), strict=True):
            if _is_continuous(leaf) and (is_inexact(leaf) or not setting):
                self._checked[name] = np.asarray(leaf)
            elif _is_continuous(leaf) or (type(leaf) is int and not setting):
                self.unchecked.append(name)

    def fill(self, leaves: Leaves) -> tuple[Any, ...]:
        """All the arguments."""
        parts = iter(leaves)
        given = {
            name: next(parts) + 1j * next(parts) if leaf.dtype.kind == "c" else next(parts)
            for name, leaf in self._checked.items()
        }
        return jax.tree.unflatten(self._structure, (self._all | given).values())

    def gather(self, gradient: Any) -> list[Any]:
        """Its part for each checked array."""
        count, by_argument = len(self._numbers), gradient if self._several else [gradient]
        if not isinstance(by_argument, tuple | list) or len(by_argument) != count:
            raise StructureError(f"grad must return a tuple, with a gradient for each of {count}")
        found = {
            name: part if hasattr(part, "shape") else np.asarray(part)
            for pair in zip(self._numbers, by_argument, strict=True)
            for name, part in _named(*pair)
        }
        extra = [name for name, part in found.items() if name not in self._all and is_inexact(part)]
        faults = [f"nothing for {name}" for name in self._checked if name not in found][:3]
        faults += [f"a leaf for {name}, which is not there" for name in extra[:3]]
        if faults:
            raise StructureError(f"the gradient has {', and '.join(faults)}")
        return [found[name] for name in self._checked]

    def is_jacobian(self, parts: Leaves, leading: tuple[int, ...]) -> bool:
        """Whether a gradient's parts have the output's `leading` axes. Other shapes are refused."""
        pairs = list(zip(self._checked.items(), parts, strict=True))
        if all(part.shape == leaf.shape for (_, leaf), part in pairs):
            return False
        for (name, leaf), part in pairs:
            if part.shape != leading + leaf.shape:
                hint = "; is it transposed?" if part.shape == leaf.shape[::-1] else ""
                raise StructureError(
                    f"the gradient for {name} has shape {part.shape}, "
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
