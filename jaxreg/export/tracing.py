"""From a JAX function of one row to a graph, by what each primitive does to the elements."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from jaxreg.export.graph import OPERATIONS, Graph, Vector


class Tensor(NamedTuple):
    vector: Vector  # its elements, row by row
    shape: tuple[int, ...]

    @property
    def places(self) -> np.ndarray:
        return np.arange(self.vector.size).reshape(self.shape)


def _constant(value: Any) -> Tensor:
    return Tensor(np.asarray(value, float).ravel(), np.shape(value))


def _broadcast(places: np.ndarray, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(places, new_axes), shape)


def _slice(places: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return places[tuple(map(slice, start_indices, limit_indices, strides or [1] * places.ndim))]


# Primitives that only move elements about. Run on the elements' places, they say where each goes.
_MOVES: dict[str, Callable[..., np.ndarray]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *places, dimension: np.concatenate(places, dimension),
    "reshape": lambda places, dimensions, **_: places.transpose(dimensions or range(places.ndim)),
    "slice": _slice,
    "squeeze": lambda places, **_: places,
    "transpose": lambda places, permutation: places.transpose(permutation),
}
_REDUCTIONS = {"reduce_sum": "add", "reduce_max": "max", "reduce_min": "min", "reduce_or": "max"}


def _elementwise(
    graph: Graph, size: int, params: dict[str, Any]
) -> dict[str, Callable[..., Vector]]:
    """Each primitive, in the graph's operations."""
    do, zero, one = graph.apply, np.zeros(size), np.ones(size)

    def power(x: Vector) -> Vector:
        product = graph.combine("mul", [one, *[x] * abs(params["y"])])
        return product if params["y"] >= 0 else do("div", one, product)

    def either(a: Vector, b: Vector) -> Vector:
        never = [isinstance(truth, np.ndarray) and not truth.any() for truth in (a, b)]
        return b if never[0] else a if never[1] else do("max", a, b)

    return {name: functools.partial(do, name) for name in OPERATIONS} | {
        "and": lambda a, b: do("mul", a, b),
        "copy": lambda x: x,
        "expm1": lambda x: do("sub", do("exp", x), one),
        "ge": lambda a, b: do("le", b, a),
        "gt": lambda a, b: do("lt", b, a),
        "integer_pow": power,
        "log1p": lambda x: do("log", do("add", x, one)),
        "logistic": lambda x: do("mul", do("add", do("tanh", do("mul", x, one / 2)), one), one / 2),
        "ne": lambda a, b: do("sub", one, do("eq", a, b)),
        "neg": lambda x: do("sub", zero, x),
        "not": lambda a: do("sub", one, a),
        "or": either,
        "select_n": lambda condition, no, yes: graph.where(condition, yes, no),
        "square": lambda x: do("mul", x, x),
        "stop_gradient": lambda x: x,
    }


def _product(graph: Graph, left: Tensor, right: Tensor, dimension_numbers: Any) -> Vector | None:
    """A dense node for each batch and each free index, if one side is constant."""
    sides = []
    for tensor, summed, batch in zip((left, right), *dimension_numbers, strict=True):
        free = [axis for axis in range(len(tensor.shape)) if axis not in (*summed, *batch)]
        sizes = [math.prod(tensor.shape[a] for a in axes) for axes in (batch, free, summed)]
        sides.append(
            (tensor.vector, tensor.places.transpose(*batch, *free, *summed).reshape(sizes))
        )
    swapped = not isinstance(right.vector, np.ndarray)
    (vector, places), (constant, weights) = reversed(sides) if swapped else sides
    if not isinstance(constant, np.ndarray):
        return None
    layers = [
        graph.dense(graph.pick([vector], row), constant[matrix].T)
        for rows, matrix in zip(places, weights, strict=True)
        for row in rows
    ]
    order = np.arange(sum(layer.size for layer in layers)).reshape(*places.shape[:2], -1)
    return graph.pick(layers, (order.swapaxes(1, 2) if swapped else order).ravel())


def _evaluate(graph: Graph, equation: Any, operands: list[Tensor]) -> Vector | None:
    """None if no export can spell it."""
    name, params, shape = equation.primitive.name, equation.params, equation.outvars[0].aval.shape
    vectors, first = [operand.vector for operand in operands], operands[0] if operands else None
    if math.prod(shape) == 0:
        return np.zeros(0)
    if first is None:  # such as an iota
        return _constant(equation.primitive.bind(**params)).vector
    if name in _MOVES:
        starts = np.cumsum([0, *(vector.size for vector in vectors[:-1])])
        places = (start + operand.places for start, operand in zip(starts, operands, strict=True))
        return graph.pick(vectors, _MOVES[name](*places, **params).ravel())
    if name == "gather" and isinstance(vectors[1], np.ndarray):
        indices = vectors[1].astype(int).reshape(operands[1].shape)
        moved = equation.primitive.bind(first.places, indices, **params)
        return graph.pick(vectors[:1], np.asarray(moved).ravel())
    if name == "convert_element_type":
        if isinstance(first.vector, np.ndarray):
            return first.vector.astype(params["new_dtype"]).astype(float)
        return first.vector if params["new_dtype"] == np.float64 else None
    if name in _REDUCTIONS:
        axes = params["axes"]
        terms = np.moveaxis(first.places, axes, range(len(axes))).reshape(-1, math.prod(shape))
        parts = [graph.pick(vectors, term) for term in terms] or [np.zeros(math.prod(shape))]
        return graph.combine(_REDUCTIONS[name], parts)
    if name == "dot_general":
        return _product(graph, first, operands[1], params["dimension_numbers"])
    if rule := _elementwise(graph, math.prod(shape), params).get(name):
        return rule(
            *(graph.pick([x.vector], np.broadcast_to(x.places, shape).ravel()) for x in operands)
        )
    return None


def _run(graph: Graph, closed: Any, arguments: Sequence[Tensor]) -> list[Tensor]:
    jaxpr = closed.jaxpr
    given = [*map(_constant, closed.consts), *arguments]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atom: Any) -> Tensor:
        return _constant(atom.val) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        operands, name = list(map(read, equation.invars)), equation.primitive.name
        if name in ("jit", "custom_jvp_call"):
            inner = equation.params["jaxpr" if name == "jit" else "call_jaxpr"]
            values.update(zip(equation.outvars, _run(graph, inner, operands), strict=True))
        elif (vector := _evaluate(graph, equation, operands)) is not None:
            values[equation.outvars[0]] = Tensor(vector, equation.outvars[0].aval.shape)
        else:
            raise ValueError(f"this model cannot be exported: no format can spell its {name!r}")
    return list(map(read, jaxpr.outvars))


def trace(graph: Graph, function: Callable[..., Any], arguments: Sequence[Vector]) -> list[Vector]:
    """The results of `function`, which takes each argument as a table of one row."""
    tensors = [Tensor(vector, (1, vector.size)) for vector in arguments]
    closed = jax.make_jaxpr(function)(*(np.zeros(tensor.shape) for tensor in tensors))
    return [tensor.vector for tensor in _run(graph, closed, tensors)]
