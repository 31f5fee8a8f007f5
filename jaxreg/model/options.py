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
    if table.schema.classes:
        raise ValueError(f"bounds is for regression; {table.schema.targets[0]!r} holds classes")
    for name, y, (low, high) in zip(table.schema.targets, table.rows.y.T, bounds.T, strict=True):
        if np.any(outside := (y < low) | (y > high)):
            rows = named_rows(table.given.labels, table.given.positions(table.rows.number[outside]))
            raise ValueError(f"target {name!r} is outside its bounds, {low:g} to {high:g}: {rows}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Choices):
    sample_weight: Any = None
    y_std: Any = None
    clean: bool = True

    def read(self, x: Any, y: Any) -> Table:
        if self.likelihood is not None:
            choose("likelihood", self.likelihood, {**NOISES, "ordered": None})
        given = (self.likelihood, self.sample_weight, self.y_std, bool(self.clean))
        bounded = self.bounds is not None and np.isfinite(read_bounds(self.bounds)).any()
        table = read_table(x, y, *given, two_are_classes=not (self.classic or bounded))
        if bounded:
            _check_bounds(table, read_bounds(self.bounds, len(table.schema.targets)))
        return table

    def set_up(self, table: Table) -> Setup:
        """The table as plain arrays, and the plan for them."""
        schema, rows, prior = table.schema, table.rows, self.prior
        if isinstance(prior, Sequence | np.ndarray) and not isinstance(prior, str):
            if np.shape(prior) != (len(schema.inputs),):
                raise ValueError(
                    f"prior needs a label for each of {len(schema.inputs)} inputs; got {prior}"
                )
            groups = np.unique(np.asarray(prior), return_inverse=True)[1]
            prior = np.repeat(groups, [column.width for column in schema.inputs])
        sample = Sample(
            rows.x,
            rows.y,
            rows.weight,
            rows.y_std,
            schema.likelihood,
            len(schema.classes),
            rows.group,
        )
        return set_up(sample, dataclasses.replace(self, prior=prior))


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
