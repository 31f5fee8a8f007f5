"""ONNX, in float64 and the standard operators of opset 17."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.export.program import Apply, Dense, Formula, Program, Slots
from jaxreg.export.source import legend

_OPSET, _IR_VERSION = 17, 8  # of 2022, so that runtimes which are not the newest can read it
_OPERATORS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal"}  # the others are only capitalized
_ABOUT = """\
A model fitted by jaxreg. x is (rows, inputs), with NaN for an empty cell. A category is its index
in the metadata's list, or -1 for any other.
"""


class _Nodes:
    def __init__(self, size: int):
        import onnx

        self.onnx, self.nodes, self.constants = onnx, list[Any](), list[Any]()
        self._tensors: list[tuple[str, range]] = []
        self._owners = np.zeros(size, int)  # by slot

    def add(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"n{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, values: np.ndarray) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def as_number(self, truth: str) -> str:
        return self.add("Cast", truth, to=self.onnx.TensorProto.DOUBLE)

    def as_truth(self, number: str, name: str = "") -> str:
        return self.add("Cast", number, name=name, to=self.onnx.TensorProto.BOOL)

    def store(self, slots: range, tensor: str) -> None:
        self._owners[slots] = len(self._tensors)
        self._tensors.append((tensor, slots))

    def fetch(self, places: np.ndarray) -> str:
        names, slots = zip(
            *(self._tensors[n] for n in np.unique(self._owners[places])), strict=True
        )
        joined = names[0] if len(names) == 1 else self.add("Concat", *names, axis=1)
        if np.array_equal(held := np.concatenate(slots), places):
            return joined
        return self.add(
            "Gather", joined, self.constant(np.searchsorted(held, places).astype(np.int64)), axis=1
        )

    def _asinh(self, z: str) -> str:
        """Runtimes have it only in float32."""
        root = self.add("Sqrt", self.add("Add", self.add("Mul", z, z), self.constant(np.ones(1))))
        size = self.add("Log", self.add("Add", self.add("Abs", z), root))
        return self.add("Mul", self.add("Sign", z), size)

    def spell(self, formula: Formula) -> str:
        if not isinstance(formula, Apply):
            return (
                self.fetch(formula.places) if isinstance(formula, Slots) else self.constant(formula)
            )
        operation, operands = formula.operation, list(map(self.spell, formula.operands))
        if operation == "asinh":
            return self._asinh(*operands)
        if operation == "where":
            return self.add("Where", self.as_truth(operands[0]), *operands[1:])
        if operation in _OPERATORS:
            return self.as_number(self.add(_OPERATORS[operation], *operands))
        return self.add(operation.capitalize(), *operands)


def write(program: Program, path: Path, name: str) -> None:
    graph, count = _Nodes(program.size), len(program.inputs)
    helper, types = graph.onnx.helper, graph.onnx.TensorProto
    empty, zero = graph.add("IsNaN", "x"), graph.constant(np.zeros(1))
    graph.store(range(count), graph.add("Where", empty, zero, "x"))
    graph.store(range(count, 2 * count), graph.as_number(empty))
    for step in program.statements:
        if isinstance(step, Dense):
            product = graph.add(
                "MatMul", graph.fetch(np.array(step.sources)), graph.constant(step.w)
            )
            result = graph.add("Add", product, graph.constant(step.b))
        else:
            result = graph.spell(step.formula)
            if isinstance(step.formula, np.ndarray):  # a constant has no rows yet
                result = graph.add(
                    "Add", result, graph.add("Mul", graph.fetch(np.array([count])), zero)
                )
        graph.store(step.slots, result)
    graph.add("Identity", graph.fetch(np.array([slot for _, slot in program.outputs])), name="y")
    graph.as_truth(graph.fetch(np.array([program.outside])), name="outside")
    inputs = [helper.make_tensor_value_info("x", types.DOUBLE, ["rows", count])]
    outputs = [
        helper.make_tensor_value_info("y", types.DOUBLE, ["rows", len(program.outputs)]),
        helper.make_tensor_value_info("outside", types.BOOL, ["rows", 1]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, name, inputs, outputs, graph.constants),
        producer_name="jaxreg",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        doc_string="\n".join([_ABOUT, *legend(program, 0)]),
    )
    columns = [
        {"name": c.name} | ({"categories": c.categories} if c.categories else {"range": ends})
        for c, ends in zip(program.inputs, program.ranges.tolist(), strict=True)
    ]
    names = [name for name, _ in program.outputs]
    helper.set_model_props(model, {"inputs": json.dumps(columns), "outputs": json.dumps(names)})
    path.write_bytes(model.SerializeToString())
