"""What the formats share: operators, numbers and the description of a program."""

import textwrap
from typing import Any

import numpy as np

from jaxreg.export.program import Program
from jaxreg.model.function import RANGE_MARGIN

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


def legend(program: Program, first: int) -> list[str]:
    """The inputs and the outputs, numbered from `first`."""
    lines = ["Inputs, in their own units, with their ranges in training:"]
    for index, (column, (low, high)) in enumerate(zip(program.inputs, program.ranges, strict=True)):
        held = (
            f"text: {', '.join(column.categories)}"
            if column.categories
            else f"{low:.10g} to {high:.10g}"
        )
        lines.append(f"  {first + index}: {column.name} ({held})")
    lines += ["Outputs:", *(f"  {i}: {name}" for i, (name, _) in enumerate(program.outputs, first))]
    return [
        *map(in_comment, lines),
        "",
        *textwrap.wrap(OUTSIDE, 92),
        *(line for notice in program.notices for line in textwrap.wrap(in_comment(notice), 92)),
    ]
