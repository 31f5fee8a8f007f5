"""One function for MATLAB and Octave, with no toolbox."""

import re
import textwrap
from pathlib import Path

import numpy as np

from jaxreg.export.program import Assign, Dense, Program, Slots, spell
from jaxreg.export.source import ARITHMETIC, FUNCTIONS, is_uniform, legend, number
from jaxreg.tables.encoding import Column

_OPERATIONS = (
    ARITHMETIC
    | FUNCTIONS
    | {
        "mul": "({} .* {})",
        "div": "({} ./ {})",
        "lt": "double({} < {})",
        "le": "double({} <= {})",
        "eq": "double({} == {})",
        "where": "either({}, {}, {})",
    }
)
_FILE = """\
function [y, outside] = {name}(x)
% A model fitted by jaxreg. x and y have a row for each example, and `outside` is true for those
% outside the training range.
%
% x is a matrix or, if any input is text, a cell array. NaN, [] and '' are empty cells.
%
{legend}
  if size(x, 2) ~= {inputs}
    error('x must have {inputs} columns, and a row for each example');
  end
  given = zeros(size(x));
{reads}
  empty = isnan(given);
  given(empty) = 0;
  v = zeros(size(x, 1), {size});
  v(:, 1:{inputs} * 2) = [given, empty];
{body}
  y = v(:, [{outputs}]);
  outside = v(:, {outside}) ~= 0;
end

function values = read_numbers(column)
  if iscell(column)
    column(cellfun('isempty', column)) = {{NaN}};
    if ~all(cellfun(@(c) isnumeric(c) || islogical(c), column))
      error('a column of numbers holds text');
    end
    column = cellfun(@double, column);
  end
  values = double(column);
end

function index = read_category(column, labels)
  if ~iscell(column)
    column = num2cell(column);
  end
  column(cellfun(@(c) isnumeric(c) && all(isnan(c)), column)) = {{''}};
  texts = cellfun(@(c) strtrim(num2str(c)), column, 'UniformOutput', false);
  index = -ones(size(texts));
  for k = find(~cellfun('isempty', labels))
    index(strcmp(texts, native2unicode(uint8(labels{{k}}), 'UTF-8'))) = k - 1;
  end
  index(cellfun('isempty', texts)) = NaN;
end

function values = either(condition, yes, no)
  values = no + zeros(size(condition));
  yes = yes + zeros(size(condition));
  values(condition ~= 0) = yes(condition ~= 0);
end
"""
# MATLAB's keywords are among Octave's, which are these.
_KEYWORDS = """
    arguments break case catch classdef continue do else elseif end end_try_catch end_unwind_protect
    endarguments endclassdef endenumeration endevents endfor endfunction endif endmethods endparfor
    endproperties endspmd endswitch endwhile enumeration events for function global if methods
    otherwise parfor persistent properties return spmd switch try until unwind_protect
    unwind_protect_cleanup while
"""
# A function of one of the other names would call itself.
_TAKEN = {*_KEYWORDS.split(), *FUNCTIONS, "NaN", "false", "isempty"}
_TAKEN |= set(re.findall(r"[A-Za-z]\w*(?=\()", _FILE))


def _slots(slots: Slots | range) -> str:
    if isinstance(slots, range):
        return f"v(:, {slots.start + 1}:{slots.stop})"
    return _slots(slots.run) if slots.run else f"v(:, {_matrix(slots.places[None] + 1)})"


def _matrix(values: np.ndarray) -> str:
    return "[" + "\n    ".join(" ".join(map(repr, row)) for row in values.tolist()) + "]"


def _constant(values: np.ndarray) -> str:
    return number(values[0]) if is_uniform(values) else _matrix(values[None])


def _read(place: int, column: Column) -> str:
    if not column.categories:
        return f"given(:, {place}) = read_numbers(x(:, {place}));"
    labels = ", ".join(str(list(label.encode())) for label in column.categories)
    return f"given(:, {place}) = read_category(x(:, {place}), {{{labels}}});"


def _statement(step: Assign | Dense) -> str:
    if isinstance(step, Dense):
        formula = f"{_matrix(step.b[None])} + {_slots(step.sources)} * {_matrix(step.w)}"
    else:
        formula = spell(step.formula, _OPERATIONS, _slots, _constant)
        if isinstance(step.formula, np.ndarray):  # a constant has no rows yet
            formula = f"{_slots(step.slots)} + {formula}"
    return f"{_slots(step.slots)} = {formula};"


def write(program: Program, path: Path, name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]\w{0,62}", name, re.ASCII) or name in _TAKEN:
        raise ValueError(
            f"MATLAB calls a function by its file's name, and cannot call {name!r}; use letters, "
            "digits and underscores, a letter first, and no keyword or function that the file uses"
        )
    text = _FILE.format(
        name=name,
        legend="\n".join(f"% {line}".rstrip() for line in legend(program, 1)),
        inputs=len(program.inputs),
        size=program.size,
        reads="\n".join(f"  {_read(*each)}" for each in enumerate(program.inputs, 1)),
        body=textwrap.indent("\n".join(map(_statement, program.statements)), "  "),
        outside=program.outside + 1,
        outputs=" ".join(str(slot + 1) for _, slot in program.outputs),
    )
    path.write_text(text, "utf-8")
