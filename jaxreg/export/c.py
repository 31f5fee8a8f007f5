"""C99, with nothing but the standard library."""

import itertools
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jaxreg.export.program import Assign, Dense, Program, Slots, spell
from jaxreg.export.source import ARITHMETIC, FUNCTIONS, is_uniform, legend, number
from jaxreg.tables.encoding import Column

_MOST_SLOTS = 2**17  # a megabyte of the stack
_OPERATIONS = (
    ARITHMETIC
    | FUNCTIONS
    | {
        "abs": "fabs({})",
        "max": "fmax({}, {})",
        "min": "fmin({}, {})",
        "lt": "(double)({} < {})",
        "le": "(double)({} <= {})",
        "eq": "(double)({} == {})",
        "where": "({} != 0 ? {} : {})",
    }
)
_FILE = """\
/* A model fitted by jaxreg. Link with -lm.
 *
 * Input i is numbers[i] or, if it is text, texts[i], in UTF-8. NAN and NULL are empty cells.
 * `texts` may be NULL if no input is text.
 *
{legend}
 */
#include <math.h>
#include <string.h>

static inline double sign(double z) {{ return (z > 0) - (z < 0); }}

/* The index of a text among the labels, less any white space around it; -1 for any other. */
static inline double category(const char *text, const char *const *labels, int count) {{
    static const char space[] = " \\t\\n\\v\\f\\r";
    if (!text) return NAN;
    text += strspn(text, space);
    size_t length = strlen(text);
    while (length && strchr(space, text[length - 1])) length--;
    if (!length) return NAN;
    for (int k = 0; k < count; k++)
        if (strlen(labels[k]) == length && !memcmp(labels[k], text, length)) return k;
    return -1;
}}

static inline void dense(double *out, int units, const double *in, int inputs, const double *w) {{
    for (int j = 0; j < units; j++) {{
        out[j] = *w++;
        for (int i = 0; i < inputs; i++) out[j] += *w++ * in[i];
    }}
}}

static void run(const double *numbers, const char *const *texts, double *v) {{
    (void)numbers;
    (void)texts;
{reads}
    for (int i = 0; i < {inputs}; i++) {{
        v[{inputs} + i] = isnan(v[i]) != 0;
        if (isnan(v[i])) v[i] = 0;
    }}
{body}
}}

void {name}_predict(const double *numbers, const char *const *texts, double *outputs) {{
    double v[{size}];
    run(numbers, texts, v);
{outputs}
}}

/* 1 if the row is outside the training range, and otherwise 0. */
int {name}_outside(const double *numbers, const char *const *texts) {{
    double v[{size}];
    run(numbers, texts, v);
    return v[{outside}] != 0;
}}
"""


def _literal(text: str) -> str:
    return (
        '"' + "".join(chr(b) if bytes([b]).isalnum() else f"\\{b:03o}" for b in text.encode()) + '"'
    )


def _array(declaration: str, items: Iterable[str]) -> str:
    values = textwrap.fill(", ".join(items), 92, break_long_words=False, break_on_hyphens=False)
    return f"static const {declaration}[] = {{\n{textwrap.indent(values, '    ')}}};"


def _read(place: int, column: Column) -> str:
    if not column.categories:
        return f"v[{place}] = numbers[{place}];"
    labels = _array(f"char *const labels{place}", map(_literal, column.categories))
    return f"{labels}\nv[{place}] = category(texts[{place}], labels{place}, {column.width});"


def _statement(step: Assign | Dense) -> str:
    first, count, lines = step.slots.start, len(step.slots), list[str]()

    def table(kind: str, values: np.ndarray) -> str:
        name = f"t{first}_{len(lines)}"
        lines.append(_array(f"{kind} {name}", map(repr, values.tolist())))
        return name

    def slots(slots: Slots) -> str:
        if is_uniform(slots.places):
            return f"v[{slots.places[0]}]"
        return f"v[{slots.run.start} + i]" if slots.run else f"v[{table('int', slots.places)}[i]]"

    def constant(values: np.ndarray) -> str:
        return number(values[0]) if is_uniform(values) else f"{table('double', values)}[i]"

    if isinstance(step, Dense):
        w = table("double", np.vstack([step.b, step.w]).T.ravel())
        line = f"dense(v + {first}, {count}, v + {step.sources.start}, {len(step.sources)}, {w});"
    else:
        formula = spell(step.formula, _OPERATIONS, slots, constant)
        line = f"for (int i = 0; i < {count}; i++) v[{first} + i] = {formula};"
    return "\n".join([*lines, line])


def _block(lines: Iterable[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def write(program: Program, path: Path, name: str) -> None:
    if program.size > _MOST_SLOTS:
        raise ValueError(
            f"this model needs {program.size:,} values on the stack, and the limit for C is "
            f"{_MOST_SLOTS:,}; export it to ONNX or MATLAB"
        )
    text = _FILE.format(
        legend="\n".join(f" * {line}".rstrip() for line in legend(program, 0)),
        name=re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII),
        inputs=len(program.inputs),
        size=program.size,
        reads=_block(itertools.starmap(_read, enumerate(program.inputs))),
        body=_block(map(_statement, program.statements)),
        outputs=_block(f"outputs[{k}] = v[{slot}];" for k, (_, slot) in enumerate(program.outputs)),
        outside=program.outside,
    )
    path.write_text(text, "utf-8")
