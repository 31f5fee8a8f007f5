"""Functions of a list of arrays, traced afresh on every check but compiled only when they change.

`jax.jit` would remember a function's first trace, and go on checking the code as it was before
the user fixed a helper or changed a global.
"""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

EXACT = float(np.finfo(np.float64).eps)
_SMALL = 2**20  # bytes
Leaves = Sequence[Any]


def is_inexact(value: Any) -> bool:
    """Whether it is an array of floating-point numbers, real or complex."""
    return hasattr(value, "dtype") and jnp.issubdtype(value.dtype, jnp.inexact)


def coarsest(values: Any) -> float:
    """The largest relative rounding among floating arrays."""
    dtypes = {value.dtype for value in values if is_inexact(value)}
    return max((float(jnp.finfo(dtype).eps) for dtype in dtypes), default=EXACT)


def _fingerprint(value: Any) -> Hashable:
    """Equal for two traces only if they compute the same thing."""
    if hasattr(value, "eqns"):
        return _structure(value), _fingerprint(getattr(value, "consts", ()))
    if isinstance(value, tuple | list):
        return tuple(map(_fingerprint, value))
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if hasattr(value, "__array__") and not isinstance(value, type):
        return value.dtype, value.shape, np.asarray(value).tobytes()
    try:
        hash(value)
    except TypeError:
        return object()
    return value


def _structure(jaxpr: Any) -> Hashable:
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    numbers: dict[Any, int] = {}

    def name(var: Any) -> Hashable:
        if isinstance(var, Literal):
            return _fingerprint(var.val), var.aval
        return numbers.setdefault(var, len(numbers)), var.aval

    def step(eqn: Any) -> Hashable:
        # A custom rule is new on every trace, and plays no part once the tracing is done.
        custom = eqn.primitive.name.startswith(("custom_jvp", "custom_vjp"))
        params = [eqn.params["call_jaxpr"]] if custom else list(eqn.params.items())
        return eqn.primitive, _fingerprint(params), tuple(map(name, [*eqn.invars, *eqn.outvars]))

    inputs = tuple(map(name, [*jaxpr.constvars, *jaxpr.invars]))
    return inputs, tuple(map(step, jaxpr.eqns)), tuple(map(name, jaxpr.outvars))


def _inner(eqn: Any) -> list[Any]:
    values = [v for p in eqn.params.values() for v in (p if isinstance(p, tuple) else (p,))]
    return [getattr(value, "jaxpr", value) for value in values if hasattr(value, "eqns")]


def _moving(jaxpr: Any, moves: Sequence[bool]) -> list[Any]:
    """The shapes and dtypes of all the floating values that depend on the marked inputs."""
    moves = moves if len(moves) == len(jaxpr.invars) else [True] * len(jaxpr.invars)
    live, nested = {var for var, move in zip(jaxpr.invars, moves, strict=True) if move}, []
    for eqn in jaxpr.eqns:
        marks = [not isinstance(var, Literal) and var in live for var in eqn.invars]
        if any(marks):
            live.update(var for var in eqn.outvars if is_inexact(var.aval))
            nested += [value for inner in _inner(eqn) for value in _moving(inner, marks)]
    return [var.aval for var in live] + nested


def _iterates(jaxpr: Any) -> bool:
    """Whether it has a loop that runs until some test is met, as solvers do."""
    return any(e.primitive.name == "while" or any(map(_iterates, _inner(e))) for e in jaxpr.eqns)


@functools.lru_cache(64)
def _compiled_by_structure(structure: Hashable) -> dict[str, Any]:
    return {}


class Traced:
    """`fn(leaves)`, compiled."""

    def __init__(self, fn: Callable[[Leaves], Any], leaves: Leaves):
        closed, shapes = jax.make_jaxpr(lambda leaves: fn(leaves), return_shape=True)(list(leaves))
        self.shapes, self._outputs = shapes, jax.tree.structure(shapes)
        self._jaxpr, self._consts = closed.jaxpr, jax.device_put(list(closed.consts))
        self._compiled = _compiled_by_structure(_structure(closed))
        values = _moving(self._jaxpr, ())
        self.eps = coarsest([*values, *jax.tree.leaves(shapes)])
        self.iterates = _iterates(self._jaxpr)
        self.bytes = sum(8 * math.prod(value.shape) for value in values)

    def variant(
        self, name: str, wrap: Callable[..., Any], hasty: bool = False
    ) -> Callable[..., Any]:
        """`wrap(fn, *args)`, compiled once for each name."""
        jaxpr = self._jaxpr

        def run(consts: Leaves, *args: Any) -> Any:
            return wrap(lambda leaves: jax.core.eval_jaxpr(jaxpr, consts, *leaves), *args)

        options = {"xla_backend_optimization_level": 0} if hasty else None
        return functools.partial(
            self._compiled.setdefault(name, jax.jit(run, compiler_options=options)), self._consts
        )

    @functools.cached_property
    def _plain(self) -> Callable[..., Any]:
        # A small program takes longer to optimize than all its runs would save.
        return self.variant("plain", lambda fn, leaves: fn(leaves), self.bytes < _SMALL)

    def __call__(self, leaves: Leaves) -> Any:
        return jax.tree.unflatten(self._outputs, self._plain(list(leaves)))


class Eager:
    """`fn(leaves)` as it is, for NumPy code and for Python branches on the values."""

    iterates = False  # as far as can be seen

    def __init__(self, fn: Callable[[Leaves], Any], leaves: Leaves):
        self._fn = fn
        self.shapes = self(leaves)
        self.eps = coarsest([*leaves, *jax.tree.leaves(self.shapes)])

    def __call__(self, leaves: Leaves) -> Any:
        # Copies, because NumPy code may write to its arguments or hand back a buffer of its own.
        with np.errstate(all="ignore"):
            result = self._fn([np.array(leaf) for leaf in leaves])
        return jax.tree.map(lambda v: np.array(v) if is_inexact(v) else v, result)


Program = Traced | Eager
