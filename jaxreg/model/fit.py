"""`fit`: the steps from a table to a model."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.committee.fit import fit_committee, with_best_scale
from jaxreg.committee.folds import Folds, Groups
from jaxreg.model.assembly import assemble
from jaxreg.model.model import Model
from jaxreg.model.options import Options, taking
from jaxreg.model.screening import Screened, screen
from jaxreg.tables.notes import Note, warn
from jaxreg.tables.table import Table


@taking(Options)
def fit(x: Any, y: Any, **options: Any) -> Model:
    """Fit a committee whose regularization, noise level and error bars tune themselves.

    It has networks, linear models and, for regression, kernel members, which hold the training
    rows. `hidden`, `activation` and `prior` describe networks, and so leave the kernels out.

    Args:
        x, y: arrays or DataFrames, with a row for each example. Text columns are categories, and
            empty cells are allowed.
        seed: the same seed gives the same model.
        hidden: the hidden layers' sizes. `()` is a linear model.
        members: how many networks and linear models. One is a plain network on standardized
            inputs, with the posterior's own error bars.
        activation: any that `init_mlp` takes. By default the members differ.
        prior: "single", "layer", "ard", "laplace", a group label for each input column, or None.
        likelihood: "gaussian", "student", "bernoulli", "categorical" or "ordered". By default a
            target that is text, boolean or two-valued is classified, and an ordered Categorical
            is graded; any other is regressed, with gross outliers set aside.
        bounds: (low, high), which no prediction or interval leaves, with None for an open end; or
            such a pair for each target. By default a target that crowds against zero gets a floor
            there, and False lifts that.
        sample_weight: how many times each row counts. A weight of 3 is the same as three copies.
        y_std: known error bars, by row or shaped like y.
        clean: False keeps every row and column that can be used, and takes values as they stand.
            By default, totals, IDs, codes for missing and the like are dealt with, and each
            raises a `DataWarning`.
        method: "exact" curvature, "minibatch" training, or "trainbr" for MATLAB's classic
            algorithm with its defaults. "auto" picks one of the first two from the sizes.
        max_steps: the most solver steps for each network; in minibatch training, the epochs.
        dtype: "float32" is for GPUs with slow float64. TPUs and minibatches use it by default.
        progress: called with the members fitted so far and their total. An ordered Categorical
            is fitted both as grades and as classes, so it counts up twice.

    >>> x = np.linspace(-3, 3, 60)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 60)
    >>> round(fit(x, y, hidden=8, members=1).noise_std, 1)
    0.1
    """
    settings = Options(**options)
    model, notes = fit_table(settings.read(x, y), settings)
    warn(notes)
    return model


def folds_of(table: Table) -> Folds:
    """Rows with equal inputs share a fold, unless new rows will repeat those inputs."""
    labels = table.rows.y[:, 0].astype(int) if table.schema.classes else None
    return Groups(table.rows.group, table.rows.point, labels)


def fit_table(table: Table, options: Options, screened: bool = False) -> tuple[Model, list[Note]]:
    """`screened` says that gross outliers have already been set aside.

    Grades whose order the inputs do not follow are better fitted as plain classes, so unless the
    user chose, both are tried.
    """
    kept = Screened(table, np.zeros(0, int), None) if screened else screen(table, options)
    fitted = _fit_screened(kept, options)
    if table.schema.likelihood != "ordered" or options.likelihood or np.isnan(fitted[0].errors):
        return fitted
    unordered = kept.table._replace(schema=table.schema._replace(likelihood="categorical"))
    other = _fit_screened(Screened(unordered, kept.outliers, None), options)
    return other if other[0].errors < fitted[0].errors else fitted


def _fit_screened(kept: Screened, options: Options) -> tuple[Model, list[Note]]:
    setup = with_best_scale(kept.setup or options.set_up(kept.table))
    result = fit_committee(setup, folds_of(kept.table))
    model, notes = assemble(kept, setup, result.whole, result.failures)
    if result.without_data is not None:
        data_free = assemble(kept, setup, result.without_data, result.failures)[0]
        model = dataclasses.replace(model, data_free=data_free)
    return model, notes
