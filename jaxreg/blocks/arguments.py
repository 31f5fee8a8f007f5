"""Checks on arguments, made before they reach compiled code."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

PyTree = Any
Scalar = float | jax.Array


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def choose[T](name: str, value: Any, table: Mapping[str, T]) -> T:
    """Look an option up, or say what the choices are."""
    if not isinstance(value, str) or value not in table:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, table))}; got {value!r}")
    return table[value]


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def scalar(name: str, value: Any, valid: Callable[[float], bool], wanted: str) -> Scalar:
    """A traced scalar as it is; a concrete one checked, and made a Python float.

    0, 0.5 and np.float32(0.5) have three types, and each would be compiled for separately.
    """
    if isinstance(value, jax.core.Tracer):
        if value.shape == ():
            return value
    elif isinstance(value, numbers.Real | np.ndarray | jax.Array):
        number = float(value) if getattr(value, "ndim", 0) == 0 else math.nan
        if valid(number):
            return number
    raise ValueError(f"{name} must be {wanted}; got {value!r}")


def strength(name: str, value: Any) -> Scalar:
    return scalar(name, value, lambda v: 0 <= v < math.inf, "a finite number, 0 or more")


def positive(name: str, value: Any) -> Scalar:
    return scalar(name, value, lambda v: 0 < v < math.inf, "a finite number above 0")


def check_positive(name: str, value: Any, zero_too: bool = False) -> Any:
    """The same for an array, or None."""
    if value is None or is_traced(value):
        return value
    value = np.asarray(value, float)
    valid = np.isfinite(value) & ((value >= 0) if zero_too else (value > 0))
    if not valid.all():
        where = f" in row {np.argwhere(~valid)[0, 0]}" if value.ndim else ""
        least = "0 or more" if zero_too else "above 0"
        raise ValueError(f"{name} must be finite and {least}; got {value[~valid][0]}{where}")
    if not value.any():
        raise ValueError(f"{name} is zero in every row")
    return value
