"""`fit`: the steps from a table to a model."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxreg.bayes.noise import NOISES
from jaxreg.blocks.arguments import choose, count
from jaxreg.model import outliers
from jaxreg.model.assembly import assemble
from jaxreg.model.model import Model
from jaxreg.model.plan import Options
from jaxreg.model.rounds import Setting, fit_committee, screen, set_up
from jaxreg.tables.notes import Note, named_rows, warn
from jaxreg.tables.table import Table, read_table

Progress = Callable[[int, int], object]


def fit(
    x: Any,
    y: Any,
    *,
    seed: int = 0,
    hidden: int | Sequence[int] | None = None,
    members: int | None = None,
    activation: str | None = None,
    prior: Any = "auto",
    likelihood: str | None = None,
    sample_weight: Any = None,
    y_std: Any = None,
    clean: bool = True,
    method: str = "auto",
    max_steps: int | None = None,
    dtype: str | None = None,
    progress: Progress | None = None,
) -> Model:
    """Fit a committee of networks whose regularization, noise level and error bars tune themselves.

    Args:
        x, y: arrays or DataFrames, with a row for each example. Text columns are categories, and
            empty cells are allowed.
        seed: the same seed gives the same model.
        hidden: the hidden layers' sizes. `()` is a linear model.
        members: how many networks. One is a plain network on standardized inputs, with the
            posterior's own error bars.
        activation: any that `init_mlp` takes. By default the members differ.
        prior: "single", "layer", "ard", "laplace", a group label for each input column, or None.
        likelihood: "gaussian", "student", "bernoulli" or "categorical". By default a target that
            is text, boolean or two-valued is classified; any other is regressed, with gross
            outliers set aside.
        sample_weight: how many times each row counts. A weight of 3 is the same as three copies.
        y_std: known error bars, by row or shaped like y.
        clean: False keeps every row and column that can be used, and takes values as they stand.
            By default, totals, IDs, codes for missing and the like are dealt with, and each
            raises a `DataWarning`.
        method: "exact" curvature, "minibatch" training, or "trainbr" for MATLAB's classic
            algorithm with its defaults. "auto" picks one of the first two from the sizes.
        max_steps: the most solver steps for each network; in minibatch training, the epochs.
        dtype: "float32" is for GPUs with slow float64. TPUs and minibatches use it by default.
        progress: called with the networks fitted so far and their total.

    >>> x = np.linspace(-3, 3, 60)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 60)
    >>> round(fit(x, y, hidden=8, members=1).noise_std, 1)
    0.1
    """
    model, notes = fit_table(*prepare(**locals()), progress)
    warn(notes)
    return model


def prepare(x: Any, y: Any, **given: Any) -> tuple[Table, Options]:
    """`fit`'s arguments, read and checked. Those that are not given take `fit`'s defaults."""
    bound = inspect.signature(fit).bind(x, y, **given)
    bound.apply_defaults()
    chosen: dict[str, Any] = bound.arguments | {"screened": False}
    options = Options(*(chosen[name] for name in Options._fields))
    choose("method", options.method, dict.fromkeys(("auto", "exact", "minibatch", "trainbr")))
    count("seed", options.seed, 0)
    if not isinstance(options.dtype, str | None):
        options = options._replace(dtype=np.dtype(options.dtype).name)
    likelihood, clean = chosen["likelihood"], bool(chosen["clean"])
    if likelihood is not None:
        choose("likelihood", likelihood, NOISES)
    screened = clean and likelihood is None and not (options.single or options.classic)
    table = read_table(x, y, likelihood, chosen["sample_weight"], chosen["y_std"], clean)
    return table, options._replace(screened=screened)


def without_slips(table: Table, options: Options) -> tuple[Table, np.ndarray, Setting | None]:
    """The table less its gross outliers, their rows, and its setting if one was made on the way."""
    if not options.screened:
        return table, np.zeros(0, int), None
    far = outliers.isolated(table.rows.x, table.rows.y) & ~table.rows.confirmed
    table, slips = table._replace(rows=table.rows.take(~far)), table.rows.number[far]
    setting = None
    if not table.schema.classes and table.rows.y_std is None:
        setting = set_up(table, options)
        table, absurd = screen(setting, np.random.default_rng([options.seed, 1]))
        slips = np.union1d(slips, absurd)
    if len(slips) == 0:
        return table, slips, setting
    rows = named_rows(table.given.labels, table.given.positions(slips))
    note = Note(f"Set aside as gross outliers, so check their values: {rows}.")
    return table._replace(notes=[*table.notes, note]), slips, None


def fit_table(
    table: Table, options: Options, progress: Progress | None = None
) -> tuple[Model, list[Note]]:
    table, slips, setting = without_slips(table, options)
    setting, done = setting or set_up(table, options), itertools.count()

    def on_member() -> None:
        if progress is not None:
            progress(next(done), len(setting.plan.recipes))

    on_member()
    verdict = fit_committee(setting, np.random.default_rng(options.seed), on_member)
    return assemble(setting, verdict, slips)
