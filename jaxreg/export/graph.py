"""One row's arithmetic, as a graph of vectors. Equal nodes are one, and constants are folded."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

# What each format must spell, with "where" besides. A truth value is 1 or 0.
OPERATIONS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "asinh": np.asinh,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
}
# The second operand that changes nothing. All but "sub" and "div" may have it first.
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1, "max": -np.inf, "min": np.inf}
_OF_EQUALS = {"sub": 0, "lt": 0, "le": 1, "eq": 1}  # no value is ever NaN


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """`kind` is "input", "pick", "dense", "where" or one of the `OPERATIONS`.

    An input's `data` is its slots; a pick's, its places among its sources laid end to end; and a
    dense node's, a row of biases above the weights.
    """

    kind: str
    size: int
    sources: tuple["Vector", ...] = ()
    data: Any = None


Vector = Node | np.ndarray  # an array is a constant


def _all(vector: Vector, value: Any) -> bool:
    return isinstance(vector, np.ndarray) and bool(np.all(vector == value))


def _parts(vector: Vector) -> tuple[Sequence[Any], np.ndarray]:
    """The vectors that its elements really are in, and their places there."""
    if isinstance(vector, Node) and vector.kind == "pick":
        return vector.sources, vector.data
    return [vector], np.arange(vector.size)


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[Any, Node] = {}

    def _node(self, kind: str, size: int, sources: Sequence[Vector], data: Any = None) -> Node:
        parts = (
            part.tobytes() if isinstance(part, np.ndarray) else part for part in (*sources, data)
        )
        return self._nodes.setdefault((kind, size, *parts), Node(kind, size, tuple(sources), data))

    def pick(self, sources: Sequence[Vector], places: np.ndarray) -> Vector:
        """Elements of the `sources`, laid end to end."""
        flat, index = list[Any](), []  # so that no pick has another as its source
        for source in sources:
            parts, own_places = _parts(source)
            index.append(sum(part.size for part in flat) + own_places)
            flat += parts
        places, sizes = np.concatenate(index)[places], np.array([part.size for part in flat])
        owners = np.searchsorted(np.cumsum(sizes), places, "right")
        used = np.isin(np.arange(len(flat)), owners)
        places = places - np.cumsum(sizes * ~used)[owners]
        flat = [part for part, needed in zip(flat, used, strict=True) if needed]
        if all(isinstance(part, np.ndarray) for part in flat):
            return np.concatenate([np.zeros(0), *flat])[places]
        if len(flat) == 1 and np.array_equal(places, np.arange(flat[0].size)):
            return flat[0]
        return self._node("pick", len(places), flat, places)

    def dense(self, source: Vector, weights: np.ndarray) -> Vector:
        if isinstance(source, np.ndarray):
            return source @ weights
        if not weights.any():
            return np.zeros(weights.shape[1])
        return self._node("dense", weights.shape[1], [source], np.pad(weights, ((1, 0), (0, 0))))

    def _with_biases(self, node: Vector, biases: np.ndarray) -> Vector | None:
        """The sum, if it can be had by changing dense nodes' biases. That saves a slot a unit."""
        layers, places = _parts(node)
        ends = np.cumsum([layer.size for layer in layers])
        if not np.array_equal(np.sort(places), np.arange(ends[-1])):
            return None
        if not all(isinstance(layer, Node) and layer.kind == "dense" for layer in layers):
            return None
        parts = zip(layers, np.split(biases[np.argsort(places)], ends[:-1]), strict=True)
        changed = [
            self._node(
                "dense", layer.size, layer.sources, np.vstack([layer.data[0] + b, layer.data[1:]])
            )
            for layer, b in parts
        ]
        return self.pick(changed, places)

    def where(self, condition: Vector, yes: Vector, no: Vector) -> Vector:
        if isinstance(condition, np.ndarray):
            return self.pick([yes, no], np.arange(no.size) + no.size * (condition == 0))
        return self._node("where", no.size, [condition, yes, no])

    def apply(self, name: str, *operands: Vector) -> Vector:
        """One of the `OPERATIONS`, on vectors of one size."""
        first, last = operands[0], operands[-1]
        if all(isinstance(operand, np.ndarray) for operand in operands):
            with np.errstate(all="ignore"):
                return np.asarray(OPERATIONS[name](*operands), float)
        if name in _OF_EQUALS and first is last:
            return np.full(first.size, float(_OF_EQUALS[name]))
        if name in ("add", "mul", "max", "min") and isinstance(first, np.ndarray):
            first, last = last, first
        if name in _NEUTRAL and _all(last, _NEUTRAL[name]):
            return first
        if name == "mul" and _all(last, 0):
            return last
        if name == "div" and isinstance(last, np.ndarray) and np.isinf(last).any():
            return self.apply("mul", first, 1 / last)  # a spreadsheet has no infinity
        biased = (
            self._with_biases(first, last)
            if name == "add" and isinstance(last, np.ndarray)
            else None
        )
        return self._node(name, first.size, operands) if biased is None else biased

    def combine(self, name: str, vectors: Sequence[Vector]) -> Vector:
        """By halves, so that no formula nests deeply."""
        if len(vectors) == 1:
            return vectors[0]
        halves = (vectors[: len(vectors) // 2], vectors[len(vectors) // 2 :])
        return self.apply(name, *map(functools.partial(self.combine, name), halves))
