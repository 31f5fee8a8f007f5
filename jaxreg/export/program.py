"""A model's function as statements on numbered slots, which each format then spells.

With n inputs, the first n slots hold their numbers, or the indices of their categories (-1 for any
other). The next n hold 1 where a cell is empty, and its own slot then holds 0.
"""

import collections
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxreg.committee.running import in_float64
from jaxreg.export.graph import Graph, Node, Vector
from jaxreg.export.tracing import trace
from jaxreg.model.function import as_function
from jaxreg.model.model import Model
from jaxreg.tables.encoding import Column

_LONGEST_FORMULA = 40  # operations: well inside a spreadsheet's 8,192 characters and 64 levels
_HUGE = 1e300  # for a limit that is infinite, which a spreadsheet cannot write


class Slots(NamedTuple):
    places: np.ndarray

    @property
    def run(self) -> range | None:
        """The same slots, if each follows the last."""
        first = int(self.places[0])
        return range(first, first + len(self.places)) if np.all(np.diff(self.places) == 1) else None


class Apply(NamedTuple):
    operation: str  # "where", or one of `graph.OPERATIONS`
    operands: tuple["Formula", ...]


Formula = Slots | np.ndarray | Apply  # element by element; an array is a constant


class Assign(NamedTuple):
    slots: range
    formula: Formula


class Dense(NamedTuple):
    slots: range
    sources: range
    w: np.ndarray
    b: np.ndarray


class Program(NamedTuple):
    inputs: list[Column]
    ranges: np.ndarray  # (inputs, 2), of those that are numbers
    outputs: list[tuple[str, int]]  # name and slot
    outside: int  # the slot that is 1 for a row outside the training range
    statements: list[Assign | Dense]
    size: int  # slots
    notices: list[str]  # what the file must say of itself


def spell(
    formula: Formula,
    operations: Mapping[str, str],
    slots: Callable[[Slots], str],
    constant: Callable[[np.ndarray], str],
) -> str:
    """`operations` has a format string for each."""
    if isinstance(formula, Apply):
        operands = (spell(operand, operations, slots, constant) for operand in formula.operands)
        return operations[formula.operation].format(*operands)
    return slots(formula) if isinstance(formula, Slots) else constant(formula)


def _length(formula: Formula) -> int:
    return 1 + sum(map(_length, formula.operands)) if isinstance(formula, Apply) else 0


class _Writer:
    """A node gets slots if it is used twice or its elements are picked. Others join a formula."""

    def __init__(self, results: list[Vector], size: int):
        self.statements: list[Assign | Dense] = []
        self.size, self._formulas = size, dict[Node, Formula]()
        self._uses = collections.Counter[Node]()
        waiting = list(results)
        while waiting:
            if isinstance(node := waiting.pop(), Node):
                self._uses[node] += 1
                waiting += node.sources if self._uses[node] == 1 else ()

    def _reserve(self, count: int) -> range:
        self.size += count
        return range(self.size - count, self.size)

    def _assign(self, formula: Formula, count: int) -> Slots:
        self.statements.append(Assign(self._reserve(count), formula))
        return Slots(np.array(self.statements[-1].slots))

    def slots(self, vector: Vector) -> Slots:
        formula = self._formula(vector)
        return formula if isinstance(formula, Slots) else self._assign(formula, vector.size)

    def _formula(self, vector: Vector) -> Formula:
        if isinstance(vector, np.ndarray):
            return np.clip(vector, -_HUGE, _HUGE)
        if vector not in self._formulas:
            self._formulas[vector] = self._write(vector)
        return self._formulas[vector]

    def _write(self, node: Node) -> Formula:
        if node.kind == "input":
            return Slots(node.data)
        if node.kind == "pick":
            return Slots(np.concatenate([self.slots(s).places for s in node.sources])[node.data])
        if node.kind == "dense":
            sources = self.slots(node.sources[0])
            run = sources.run or self._assign(sources, len(sources.places)).run
            assert run is not None
            self.statements.append(
                Dense(self._reserve(node.size), run, node.data[1:], node.data[0])
            )
            return Slots(np.array(self.statements[-1].slots))
        formula = Apply(node.kind, tuple(map(self._formula, node.sources)))
        if self._uses[node] > 1 or _length(formula) > _LONGEST_FORMULA:
            return self._assign(formula, node.size)
        return formula


def _output_names(model: Model) -> list[str]:
    schema = model.schema
    if schema.classes:
        return [f"{schema.targets[0]}_p_{label}" for label in schema.classes]
    return [f"{name}_{figure}" for figure in ("mean", "approx_std") for name in schema.targets]


def compile_model(model: Model, notices: list[str]) -> Program:
    used = np.array([column.used for column in model.schema.inputs])
    count, among_used = int(used.sum()), np.maximum(np.cumsum(used) - 1, 0)

    def figures(values: Any, empty: Any) -> list[Any]:
        function, values, empty = (
            as_function(model),
            values[:, among_used],
            empty[:, among_used] > 0,
        )
        found = function.distribution_at(values, empty, approximate=True)
        outputs = [found.mean] if model.schema.classes else [found.mean, found.std]
        return [*outputs, function.reader.extrapolated(values, empty)]

    with in_float64():
        cells = [Node("input", count, data=start + np.arange(count)) for start in (0, count)]
        results = trace(Graph(), figures, cells)
    writer = _Writer(results, 2 * count)
    *outputs, outside = np.concatenate([writer.slots(result).places for result in results]).tolist()
    return Program(
        inputs=[column for column in model.schema.inputs if column.used],
        ranges=model.limits.T[used],
        outputs=list(zip(_output_names(model), outputs, strict=True)),
        outside=outside,
        statements=writer.statements,
        size=writer.size,
        notices=notices,
    )
