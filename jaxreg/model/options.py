"""`fit`'s options, listed once: those of the committee, and those of the table."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from jaxreg.bayes.noise import NOISES
from jaxreg.blocks.arguments import choose
from jaxreg.committee.fit import Setup, set_up
from jaxreg.committee.given import Choices, Sample
from jaxreg.tables.table import Table, read_table

P = ParamSpec("P")
T = TypeVar("T", covariant=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Choices):
    likelihood: str | None = None
    sample_weight: Any = None
    y_std: Any = None
    clean: bool = True

    def read(self, x: Any, y: Any) -> Table:
        if self.likelihood is not None:
            choose("likelihood", self.likelihood, NOISES)
        return read_table(x, y, self.likelihood, self.sample_weight, self.y_std, bool(self.clean))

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
            rows.x, rows.y, rows.weight, rows.y_std, schema.likelihood, len(schema.classes)
        )
        return set_up(sample, dataclasses.replace(self, prior=prior))


class _OfTable(Protocol[P, T]):
    def __call__(self, x: Any, y: Any, *args: P.args, **kwargs: P.kwargs) -> T: ...


def taking(options: Callable[P, Any]) -> Callable[[Callable[..., T]], _OfTable[P, T]]:
    """Shows `help` and type checkers what the `**options` of `function(x, y, **options)` are."""

    def decorate(function: Any) -> _OfTable[P, T]:
        own, keywords = inspect.signature(function), inspect.signature(options).parameters
        x, y, _ = own.parameters.values()
        function.__signature__ = own.replace(parameters=[x, y, *keywords.values()])
        return cast(_OfTable[P, T], function)

    return decorate
