"""A kernel's posterior on a large table, at a cost in proportion to the rows.

Each of many overlapping cells is solved alone, and a prediction blends the nearest few. A cell's
weight falls to nothing as another takes its place, so the mean has no jumps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.bayes.kernel import neighbours, system, whole
from jaxreg.bayes.kernel.matern import Kernel
from jaxreg.bayes.kernel.system import Rows
from jaxreg.bayes.kernel.whole import Figures

CELL_ROWS, OWN_ROWS = 512, 128  # in a cell, and those of them to which it is the nearest
_BLENDED = 3  # cells
_NEAREST_ROWS = 32  # that give the variance
_AT_ONCE = 16  # rows, so that their cells stay in the cache
_ROWS_TO_MATCH = 128  # the variance on
_BOOSTS = 2.0 ** np.arange(0, 9, 2)  # that are tried
_TINY = 1e-12  # keeps a row that is on a centre, or as far from all, from dividing by 0


def _nearest(squares: Array, count: int) -> Array:
    # Only float32 has a quick search, and near ties do not matter.
    return jax.lax.top_k(-jax.lax.stop_gradient(squares).astype(jnp.float32), count)[1]


def _by_row(function: Callable[[Array], Any], warped: Array) -> Any:
    return jax.lax.map(function, warped, batch_size=_AT_ONCE)


class Cells(NamedTuple):
    """The mean."""

    kernel: Kernel
    rows: Any  # warped
    centres: Any  # warped, and times the kernel's metric
    cells: Any  # (cells, rows in each): positions in `rows`, or -1
    coefficients: Any  # like `cells`

    def _blend(self, row: Array) -> tuple[Array, Array]:
        """The nearest cells and their weights: Franke and Nielson's (1980), in squared distance."""
        squares = ((row * self.kernel.metric - self.centres) ** 2).sum(1) + _TINY
        near = _nearest(squares, _BLENDED + 1)
        closeness = squares[near[0]] / squares[near]
        weights = (closeness[:-1] - closeness[-1]) ** 2 + _TINY
        return near[:-1], weights / weights.sum()

    def _mean(self, row: Array) -> Array:
        near, weights = self._blend(row)
        covariances = self.kernel.between(row[None], self.rows[self.cells[near].ravel()])[0]
        return covariances @ (weights[:, None] * self.coefficients[near]).ravel()

    def mean(self, x: Array) -> Array:
        return _by_row(self._mean, self.kernel.warp(x))


class NearestCovariance(NamedTuple):
    """From a few of the nearest rows, which are made more precise to stand for their whole cell."""

    precision: Any  # of each row's noise, with that boost

    def _system(self, fitted: Cells, row: Array, itself: bool = True) -> tuple[Array, Array]:
        """The nearest rows, and their root."""
        kernel, cell = fitted.kernel, fitted.cells[fitted._blend(row)[0][0]]
        squares = (((row - fitted.rows[cell]) * kernel.metric) ** 2).sum(1)
        precision = self.precision[cell] * (cell >= 0) * (itself | (squares > 0))
        near = _nearest(jnp.where(precision > 0, squares, jnp.inf), _NEAREST_ROWS)
        rows = fitted.rows[cell[near]]
        return cell[near], system.root(kernel.between(rows, rows), precision[near])

    def _variance(self, fitted: Cells, warped: Array, itself: bool) -> Array:
        def at(row: Array) -> Array:
            near, root = self._system(fitted, row, itself)
            return whole.variance(fitted.kernel, fitted.rows[near], root, row[None])[0]

        return _by_row(at, warped)

    def variance(self, fitted: Cells, x: Array) -> Array:
        return self._variance(fitted, fitted.kernel.warp(x), itself=True)

    def deviation(self, key: Array, fitted: Cells, x: Array) -> Array:
        key, errors = whole.noise_draw(key, self.precision)

        def at(row: Array) -> Array:
            near, root = self._system(fitted, row)
            rows = fitted.rows[near]
            return whole.deviation(key, fitted.kernel, rows, root, errors[near], row[None])[0]

        return jax.lax.map(at, fitted.kernel.warp(x))


@system.precise
def _blends(fitted: Cells) -> tuple[Array, Array]:
    return _by_row(fitted._blend, fitted.rows)


@system.precise
def _left_out_variance(covariance: NearestCovariance, fitted: Cells, warped: Array) -> Array:
    return covariance._variance(fitted, warped, itself=False)


def _matched(fitted: Cells, rows: Rows, variances: np.ndarray) -> NearestCovariance:
    """With the boost at which left-out rows have, typically, the variances that cells give them."""
    some = np.flatnonzero(variances > 0)
    some = some[np.linspace(0, len(some) - 1, _ROWS_TO_MATCH, dtype=int)]

    def boosted(boost: float) -> NearestCovariance:
        return NearestCovariance(system.precisions(fitted.kernel, 1 / boost, rows.weight))

    ratios = [
        np.median(_left_out_variance(boosted(boost), fitted, rows.x[some]) / variances[some])
        for boost in _BOOSTS
    ]
    return boosted(np.exp(np.interp(-1, np.negative(ratios), np.log(_BOOSTS))))


def condition(
    kernel: Kernel,
    rows: Rows,
    group: np.ndarray,
    rng: np.random.Generator,
    progress: Callable[[int], None],
) -> tuple[Cells, NearestCovariance, Figures]:
    """As `whole.condition`. A row's figures are blended over those of its cells that hold it."""
    real = np.flatnonzero(rows.weight > 0)
    count = max(len(real) // OWN_ROWS, _BLENDED + 1)
    points = rows.x[real] * kernel.metric
    centres, cells = neighbours.overlapping_cells(points, count, CELL_ROWS, rng)
    cells = np.where(cells < 0, -1, real[cells])
    fitted = Cells(kernel, rows.x, centres, cells, np.zeros(cells.shape))
    near, weights = jax.device_get(_blends(fitted))
    sums, total = np.zeros((len(Figures._fields), len(rows.y))), np.zeros(len(rows.y))
    for place, cell in enumerate(cells):
        progress(place)
        _, fitted.coefficients[place], figures = whole.solve(kernel, rows.take(cell), group[cell])
        held = cell[cell >= 0]
        weight = ((near[held] == place) * weights[held]).sum(1) + _TINY
        sums[:, held] += weight * np.array(figures)[:, cell >= 0]
        total[held] += weight
    figures = Figures(*sums / np.maximum(total, _TINY))
    # A crowd of nearly equal rows may overflow every cell. Those left over are new rows.
    if len(missed := real[total[real] == 0]):
        means = system.precise(lambda f, w: _by_row(f._mean, w))(fitted, rows.x[missed])
        figures.errors[missed] = rows.y[missed] - means
        figures.variances[missed] = np.median(figures.variances[total > 0])
    return fitted, _matched(fitted, rows, figures.variances), figures
