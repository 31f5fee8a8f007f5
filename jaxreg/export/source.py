"""What the formats share: operators, numbers and the description of a program."""

import itertools
import textwrap
from typing import Any

import numpy as np

from jaxreg.export.program import Program
from jaxreg.model.function import RANGE_MARGIN
from jaxreg.tables.encoding import Column

ARITHMETIC = {"add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})", "div": "({} / {})"}
FUNCTIONS = {
    name: f"{name}({{}})"
    for name in ("abs", "sign", "floor", "exp", "log", "sqrt", "tanh", "asinh")
}
FUNCTIONS |= {"max": "max({}, {})", "min": "min({}, {})"}
OUTSIDE = (
    "A row is outside the training range if it has a category that is not listed, or a number "
    f"beyond its range by over {RANGE_MARGIN:.0%} of that range's width."
)


def number(value: Any) -> str:
    return f"({float(value)!r})" if np.signbit(value) else repr(float(value))


def is_uniform(values: np.ndarray) -> bool:
    return bool(np.all(values == values[0]))


def in_comment(text: str) -> str:
    """A user's text, in characters that can neither end a comment nor continue it."""
    return "".join(c if c.isalnum() or c in " _-+.,:;()[]=<>#$&!^|~@'" else "_" for c in text)


def _held(column: Column, low: float, high: float) -> str:
    if column.categories:
        return f"text: {', '.join(column.categories)}"
    return f"{low:.10g} to {high:.10g}"


def legend(program: Program, first: int) -> list[str]:
    """The inputs and the outputs, numbered from `first`, and what the file must say of itself."""
    inputs = enumerate(zip(program.inputs, program.ranges, strict=True), first)
    lines = ["Inputs, in their own units, with their ranges in training:"]
    lines += [f"  {i}: {column.name} ({_held(column, *ends)})" for i, (column, ends) in inputs]
    lines += ["Outputs:", *(f"  {i}: {name}" for i, (name, _) in enumerate(program.outputs, first))]
    remarks = (textwrap.wrap(text, 92) for text in (OUTSIDE, *program.notices))
    return [*map(in_comment, lines), "", *itertools.chain(*remarks)]
