"""`fit`'s options, listed once: those of the committee, and those of the table."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numpy as np

from jaxreg.bayes.noise import NOISES
from jaxreg.blocks.arguments import choose
from jaxreg.committee.fit import Setup, set_up
from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.limits import read_bounds
from jaxreg.tables.notes import named_rows
from jaxreg.tables.table import Table, read_table


def _check_bounds(table: Table, bounds: np.ndarray) -> None:
    names = table.schema.targets
    if table.schema.classes and np.isfinite(bounds).any():
        raise ValueError(f"bounds is for regression; {names[0]!r} holds classes")
    if bounds.ndim == 2 and len(bounds) != len(names):
        raise ValueError(
            f"bounds must be one pair, or one for each target; got {len(bounds)} for {len(names)}"
        )
    pairs = np.broadcast_to(bounds, (len(names), 2))
    for name, y, (low, high) in zip(names, table.rows.y.T, pairs, strict=True):
        if np.any(outside := (y < low) | (y > high)):
            rows = named_rows(table.given.labels, table.given.positions(table.rows.number[outside]))
            raise ValueError(f"target {name!r} is outside its bounds, {low:g} to {high:g}: {rows}")


def sample_of(table: Table) -> Sample:
    rows, likelihood, classes = table.rows, table.schema.likelihood, len(table.schema.classes)
    return Sample(rows.x, rows.y, rows.weight, rows.y_std, likelihood, classes, rows.group)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Choices):
    sample_weight: Any = None
    y_std: Any = None
    clean: bool = True

    def read(self, x: Any, y: Any) -> Table:
        if self.likelihood is not None:
            choose("likelihood", self.likelihood, {**NOISES, "ordered": None})
        given = (self.likelihood, self.sample_weight, self.y_std, bool(self.clean))
        bounds = read_bounds(self.bounds)
        regressed = self.classic or np.isfinite(bounds).any()
        table = read_table(x, y, *given, two_are_classes=not regressed)
        _check_bounds(table, bounds)
        return table

    def set_up(self, table: Table) -> Setup:
        """The table as plain arrays, and the plan for them."""
        schema, prior = table.schema, self.prior
        if isinstance(prior, Sequence | np.ndarray) and not isinstance(prior, str):
            if np.shape(prior) != (len(schema.inputs),):
                raise ValueError(
                    f"prior needs a label for each of {len(schema.inputs)} inputs; got {prior}"
                )
            groups = np.unique(np.asarray(prior), return_inverse=True)[1]
            prior = np.repeat(groups, [column.width for column in schema.inputs])
        return set_up(sample_of(table), dataclasses.replace(self, prior=prior))


class _OfTable[**P, T](Protocol):
    def __call__(self, x: Any, y: Any, *args: P.args, **kwargs: P.kwargs) -> T: ...


def taking[**P, T](options: Callable[P, Any]) -> Callable[[Callable[..., T]], _OfTable[P, T]]:
    """Shows `help` and type checkers what the `**options` of `function(x, y, **options)` are."""

    def decorate(function: Any) -> _OfTable[P, T]:
        own, keywords = inspect.signature(function), inspect.signature(options).parameters
        x, y, _ = own.parameters.values()
        function.__signature__ = own.replace(parameters=[x, y, *keywords.values()])
        return cast(_OfTable[P, T], function)

    return decorate
