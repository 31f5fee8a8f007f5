"""A model's prediction as a list of statements on numbered slots, which each format then spells.

Formulas use + - * /, brackets, and abs, asinh, exp, log, max, min, sign, sqrt and tanh. They name
a slot as {12}, and the slot that a `Map` is at as {z}.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.model.features import FENCE_SOFTNESS, Features, View
from jaxreg.model.model import Model
from jaxreg.tables.encoding import Column


class Read(NamedTuple):
    """An input's number, or `fill` if it is empty. With `gap`, whether it is empty instead."""

    slot: int
    column: int
    fill: float
    gap: bool = False


class Match(NamedTuple):
    """1 if an input's text is `label`, and otherwise 0."""

    slot: int
    column: int
    label: str


class Formula(NamedTuple):
    slot: int
    text: str


class Map(NamedTuple):
    slots: range
    sources: range
    text: str


class Dense(NamedTuple):
    slots: range
    sources: range
    w: np.ndarray
    b: np.ndarray


Statement = Read | Match | Formula | Map | Dense


class Program(NamedTuple):
    inputs: list[Column]
    outputs: list[tuple[str, int]]  # name and slot
    statements: list[Statement]
    size: int  # slots


_SIGMOID = "(0.5 + 0.5 * tanh({z} / 2))"
_ACTIVATIONS = {
    "tanh": "tanh({z})",
    "sigmoid": _SIGMOID,
    "relu": "max({z}, 0)",
    "leaky_relu": "max({z}, 0.01 * {z})",
    "elu": "max({z}, 0) + exp(min({z}, 0)) - 1",
    "gelu": "{z} / 2 * (1 + tanh(0.7978845608028654 * {z} * (1 + 0.044715 * {z} * {z})))",
    "silu": "{z} * " + _SIGMOID,
    "softplus": "max({z}, 0) + log(1 + exp(0 - abs({z})))",
    "identity": "{z}",
}


def number(value: Any) -> str:
    return f"({float(value)!r})" if np.signbit(value) else repr(float(value))


def _at(slot: int) -> str:
    return f"{{{slot}}}"


class _Builder:
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.size = 0

    def reserve(self, count: int) -> range:
        self.size += count
        return range(self.size - count, self.size)

    def one(self, kind: Any, *details: Any) -> str:
        self.statements.append(kind(self.reserve(1)[0], *details))
        return _at(self.size - 1)

    def formulas(self, texts: Sequence[str]) -> range:
        slots = self.reserve(len(texts))
        self.statements += map(Formula, slots, texts)
        return slots

    def dense(
        self, sources: range, w: np.ndarray, b: np.ndarray, slots: range | None = None
    ) -> range:
        slots = slots or self.reserve(len(b))
        self.statements.append(Dense(slots, sources, w, b))
        return slots

    def map(self, sources: range, text: str) -> range:
        slots = self.reserve(len(sources))
        self.statements.append(Map(slots, sources, text))
        return slots


def _encode(code: _Builder, columns: list[Column]) -> list[str]:
    encoded = []
    for index, column in enumerate(columns):
        if column.categories:
            hits = [code.one(Match, index, label) for label in column.categories]
            unseen = code.one(Formula, f"1 - ({' + '.join(hits)})")
            encoded += [
                f"{h} + {unseen} * {number(f)}" for h, f in zip(hits, column.fill, strict=True)
            ]
        else:
            encoded += [code.one(Read, index, f, gap == 1) for gap, f in enumerate(column.fill)]
    return encoded


def _step(value: str, centre: float, width: float) -> str:
    return f"tanh(({value} - {number(centre)}) / {number(width)})" if np.isfinite(width) else "0"


def _plain(code: _Builder, value: str, mean: float, scale: float, low: float, high: float) -> str:
    if np.isinf(scale):
        return "0"
    z = inside = code.one(Formula, f"({value} - {number(mean)}) / {number(scale)}")
    for clip, fence in (("max", low), ("min", high)):
        inside = f"{clip}({inside}, {number(fence)})" if np.isfinite(fence) else inside
    if inside == z:
        return z
    beyond = code.one(Formula, f"({z} - {inside}) / {FENCE_SOFTNESS}")
    return f"{inside} + {FENCE_SOFTNESS} * sign({beyond}) * log(1 + abs({beyond}))"


def _views(code: _Builder, f: Features, encoded: list[str]) -> range:
    """What `Features.views` computes."""
    parts = zip(encoded, f.mean, f.scale, *f.fences, strict=True)
    slots = code.formulas([_plain(code, *part) for part in parts])
    plain, even = list(map(_at, slots)), []
    for i, z in enumerate(plain):
        ranks = " + ".join(
            _step(z, c, w) for c, w in zip(f.centres[:, i], f.widths[:, i], strict=True)
        )
        even.append(
            f"{number(f.offset[i])} + {number(f.tail[i])} * asinh({z})"
            f" + {number(f.bulk[i])} * ({ranks})"
        )
    steps = [
        f"{_step(plain[i], c, w)} - {number(offset)}"
        for i, c, w, offset in zip(*f.steps, strict=True)
    ]
    return range(slots.start, code.formulas(even + steps).stop)


def _members(code: _Builder, model: Model, views: range) -> tuple[range, int]:
    """All the members' outputs, side by side, and how many each has."""
    members = model.committee.members
    count = len(members[0].posterior.params.layers[-1].b)
    outputs = code.reserve(count * len(members))
    for index, member in enumerate(members):
        net, values = member.posterior.params, views[member.reads.start : member.reads.stop]
        for layer in net.layers[:-1]:
            values = code.map(code.dense(values, *layer), _ACTIVATIONS[net.activation])
        w, b = net.layers[-1]
        code.dense(values, w, b, outputs[index * count : (index + 1) * count])
    return outputs, count


def _vote(code: _Builder, model: Model, by_member: range) -> range:
    shares = model.committee.shares
    count = len(by_member) // len(shares)
    return code.dense(by_member, np.kron(shares[:, None], np.eye(count)), np.zeros(count))


def _largest(values: list[str]) -> str:
    half = len(values) // 2
    return f"max({_largest(values[:half])}, {_largest(values[half:])})" if half else values[0]


def _classify(code: _Builder, model: Model, outputs: range, count: int) -> list[tuple[str, int]]:
    shares = []
    for start in outputs[::count]:
        logits = ["0"] * (count == 1) + [_at(start + k) for k in range(count)]
        top = code.one(Formula, _largest(logits))
        odds = [
            code.one(Formula, f"exp({number(model.sharpness)} * ({z} - {top}))") for z in logits
        ]
        total = code.one(Formula, " + ".join(odds))
        shares += [f"{part} / {total}" for part in odds]
    names = [f"{model.schema.targets[0]}_p_{label}" for label in model.schema.classes]
    return list(zip(names, _vote(code, model, code.formulas(shares)), strict=True))


def _regress(
    code: _Builder, model: Model, views: range, outputs: range, count: int
) -> list[tuple[str, int]]:
    mean = _vote(code, model, outputs)
    gaps = code.formulas(
        [f"{_at(slot)} - {_at(mean[i % count])}" for i, slot in enumerate(outputs)]
    )
    dissent = _vote(code, model, code.map(gaps, "{z} * {z}"))
    place = model.features.place(View.EVEN)
    even = code.map(views[place.start : place.stop], "min(max({z}, -2.5), 2.5)")
    # The covariances are too large to write out, so their part takes its mean over the table.
    doubt = model.committee.noise_variance * model.effective_parameters / count / model.rows
    means, spreads = [], []
    for k, (name, bars) in enumerate(zip(model.schema.targets, model.error_bars, strict=True)):
        level, scale = _at(mean[k]), number(model.target_scale[k])
        terms = [_at(code.dense(even, bars.by_input[:, None], np.array([bars.log_noise]))[0])]
        steps = zip(bars.by_level, bars.centres, bars.widths, strict=True)
        terms += [f"{number(effect)} * {_step(level, c, w)}" for effect, c, w in steps]
        unsure = f"{number(bars.doubt * doubt[k])} + {number(bars.dissent)} * {_at(dissent[k])}"
        variance = f"{number(bars.dof / (bars.dof - 2))} * (exp({' + '.join(terms)}) + {unsure})"
        slots = code.formulas(
            [f"{number(model.target_mean[k])} + {scale} * {level}", f"{scale} * sqrt({variance})"]
        )
        means.append((f"{name}_mean", slots[0]))
        spreads.append((f"{name}_approx_std", slots[1]))
    return means + spreads


def compile_model(model: Model) -> Program:
    code, columns = _Builder(), [column for column in model.schema.inputs if column.used]
    views = _views(code, model.features, _encode(code, columns))
    outputs = _members(code, model, views)
    named = (
        _classify(code, model, *outputs)
        if model.schema.classes
        else _regress(code, model, views, *outputs)
    )
    return Program(columns, named, code.statements, code.size)
