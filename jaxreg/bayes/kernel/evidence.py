"""Tuning a kernel and the noise by their evidence, under log-normal priors.

The rows are cut into blocks of neighbours, which are taken as independent. That predicts as well
as the exact evidence does, in a thirteenth of the time at 1,000 rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.bayes.kernel import matern, neighbours, system
from jaxreg.bayes.kernel.matern import Kernel
from jaxreg.bayes.kernel.system import Rows
from jaxreg.bayes.status import History

BLOCK_ROWS = 256
_MOST_BLOCKS = 16  # 4,000 rows settle a few hundred parameters
# Of the evidence. The second run has new blocks, of the neighbours that the first one found.
_EVALUATIONS = (15, 25)
_SETTLED = 1e-5  # a relative change in the cost at which a run ends early
_PIECES = 6  # of each warp, which hold equal numbers of rows
_TREND, _NOISE = 0.1, 0.05  # starting variances, for a standardized target
_LARGEST_SCALE = 200  # beyond it, squared distances lose the digits that the nugget needs
_LARGEST_LOG_FACTOR = 15


class Part(NamedTuple):
    """One kernel of the sum, before it is tuned."""

    smoothness: float  # ν
    length: float  # in units of √inputs, about the distance between two standardized rows
    variance: float


class _Logs(NamedTuple):
    """Of factors on the starting values."""

    slopes: Any  # (pieces, inputs)
    trend: Any  # (inputs,)
    whole_trend: Any
    scales: Any  # (parts, inputs)
    whole_scales: Any  # (parts, 1)
    inputs: Any  # (inputs,): on an input wherever it acts
    variances: Any  # (parts,)
    noise: Any


# The priors' standard deviations. With 0.6 on the slopes, small tables are overfitted. Without
# the factor on each input, those that do not matter stay in, and precise tables lose 5% or more.
_LEEWAY = _Logs(
    slopes=0.3,
    trend=2.0,
    whole_trend=3.0,
    scales=1.0,
    whole_scales=2.0,
    inputs=1.0,
    variances=2.0,
    noise=3.0,
)


class _Start(NamedTuple):
    kernel: Kernel
    noise: Any
    rises: Any  # (pieces, inputs): each piece's share of its warp's range

    def times(self, logs: _Logs) -> tuple[Kernel, Any]:
        """A warp keeps its range, which would only repeat the scales."""
        xp, kernel = logs.slopes.__array_namespace__(), self.kernel
        factors = xp.exp(logs.slopes)
        lengths = xp.exp(-logs.scales - logs.whole_scales - logs.inputs) / kernel.scales
        kernel = kernel._replace(
            slopes=kernel.slopes * factors / (1 + (self.rises * (factors - 1)).sum(0)),
            trend=kernel.trend * xp.exp(logs.trend + logs.whole_trend + 2 * logs.inputs),
            scales=1 / (lengths + 1 / _LARGEST_SCALE),
            variances=kernel.variances * xp.exp(logs.variances),
        )
        return kernel, self.noise * xp.exp(logs.noise)


def _start(x: np.ndarray, parts: Sequence[Part], noise: float) -> _Start:
    """A piece rises by the root of its width: halfway between the input and its rank."""
    marks = np.quantile(x, np.linspace(0, 1, _PIECES + 1), axis=0, method="nearest")
    widths, varies = np.diff(marks, axis=0), marks[-1] > marks[0]
    each = np.full(x.shape[1], 1 / max(1, varies.sum()))
    smoothness, lengths, variances = np.transpose(parts)
    kernel = Kernel(
        knots=marks[1:-1],
        slopes=np.where(widths > 0, widths, 1) ** -0.5,
        trend=_TREND * each,
        scales=np.outer(np.sqrt(2 * smoothness) / lengths, np.sqrt(each)),
        variances=variances,
        polynomials=np.array([matern.POLYNOMIALS[nu] for nu in smoothness]),
    )
    kernel = kernel._replace(slopes=kernel.slopes / np.where(varies, kernel.warp(x).std(0), 1))
    rises = kernel.slopes * widths
    return _Start(kernel, np.array(noise), rises / np.where(varies, rises.sum(0), 1))


@system.precise
def _evidence(logs: _Logs, start: _Start, rows: Rows) -> Array:
    """One block's log evidence, its effective parameters, and the evidence's slopes in `logs`.

    With C the rows' covariance and a = C⁻¹y, its slope in C is W = (a aᵀ - C⁻¹) / 2. So the
    Cholesky factor need not be differentiated.
    """
    real = rows.weight > 0

    def ingredients(logs: _Logs) -> tuple[Array, ...]:
        kernel, noise = start.times(logs)
        warped = kernel.warp(rows.x)
        by_row = 1 / system.precisions(kernel, noise, jnp.where(real, rows.weight, 1))
        return (
            warped * jnp.sqrt(kernel.trend),
            warped * kernel.scales[:, None],
            kernel.variances,
            by_row,
        )

    (trend, points, variances, noise), back = jax.vjp(ingredients, logs)
    squares = [matern.squared_distances(u, u) for u in points]
    each = list(map(matern.correlation, squares, start.kernel.polynomials))
    root = system.root(sum(map(jnp.multiply, variances, each), trend @ trend.T), real / noise)
    inverse = root @ root.T
    a = inverse @ rows.y
    w = (a[:, None] * a - inverse) / 2

    def by_points(u: Array, square: Array, polynomial: Array, variance: Array) -> Array:
        pulls = w * matern.correlation_slope(square, polynomial)
        sums = pulls @ jnp.concatenate([u, jnp.ones_like(u[:, :1])], 1)
        return 4 * variance * (sums[:, -1:] * u - sums[:, :-1])

    by_part = jnp.stack(list(map(by_points, points, squares, start.kernel.polynomials, variances)))
    by_variance = jnp.stack([(w * k).sum() for k in each])
    (slopes,) = back((2 * w @ trend, by_part, by_variance, jnp.diagonal(w)))
    figures = system.log_evidences(root, rows.y), system.leverages(inverse, real / noise)
    return jnp.concatenate([jnp.stack(figures).sum(1), *(part.ravel() for part in slopes)])


def _blocks(rows: Rows, kernel: Kernel, rng: np.random.Generator) -> list[Rows]:
    size, count = len(rows.y), -(-len(rows.y) // BLOCK_ROWS)
    sets = neighbours.split(kernel.warp(rows.x) * kernel.metric, count, rng)
    if count > _MOST_BLOCKS:  # one is of scattered rows, which show the long lengths
        sets = [sets[place] for place in rng.choice(count, _MOST_BLOCKS - 1, replace=False)]
        sets.append(rng.choice(size, size // count, replace=False))
    padded = neighbours.padded(sets, BLOCK_ROWS if count > 1 else None)
    return [jax.device_put(rows.take(index)) for index in padded]


class Tuned(NamedTuple):
    kernel: Kernel
    noise: float  # the variance of a row with a weight of 1
    log_prior: float  # less that at the start
    history: History  # on the blocks


def tune(
    rows: Rows,
    parts: Sequence[Part],
    rng: np.random.Generator,
    *,
    scatter: float = 0.0,
    known_noise: bool = False,
    progress: Callable[[int], None] = lambda evaluations: None,
) -> Tuned:
    """The most probable kernel for standardized rows. Call it under `jax.enable_x64`.

    Args:
        scatter: of the logarithms of the scales, at the start. The evidence has many peaks.
        known_noise: the weights are the rows' precisions, so the noise level is 1.
    """
    from scipy import optimize

    start = _start(rows.x, parts, 1.0 if known_noise else _NOISE)
    kernel, on_device = start.kernel, jax.device_put(start)
    count = len(parts)
    shapes = _Logs(
        kernel.slopes.shape,
        rows.x.shape[1:],
        (),
        kernel.scales.shape,
        (count, 1),
        rows.x.shape[1:],
        (count,),
        (),
    )
    sizes = [int(np.prod(shape)) for shape in shapes]
    leeway, reach = np.repeat(_LEEWAY, sizes), np.full(sum(sizes), _LARGEST_LOG_FACTOR)
    reach[-1] *= not known_noise
    history: list[np.ndarray] = []

    def as_logs(theta: np.ndarray) -> _Logs:
        return _Logs(*map(np.reshape, np.split(theta, np.cumsum(sizes)[:-1]), shapes))

    def cost(theta: np.ndarray, blocks: list[Rows]) -> tuple[float, np.ndarray]:
        progress(len(history))
        logs = as_logs(theta)
        found = np.sum(jax.device_get([_evidence(logs, on_device, b) for b in blocks]), 0)
        history.append(found[:2])
        if not np.isfinite(found).all():  # a step too far, which the line search then shortens
            return np.finfo(np.float32).max.item(), np.zeros_like(theta)
        return np.sum((theta / leeway) ** 2) / 2 - found[0], theta / leeway**2 - found[2:]

    theta = np.zeros(sum(sizes))
    as_logs(theta).scales[:] = scatter * rng.normal(size=kernel.scales.shape)
    for evaluations in _EVALUATIONS if len(rows.y) > BLOCK_ROWS else [sum(_EVALUATIONS)]:
        theta = optimize.minimize(
            cost,
            theta,
            args=(_blocks(rows, start.times(as_logs(theta))[0], rng),),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(-reach, reach),
            options={"maxfun": evaluations, "maxcor": evaluations, "ftol": _SETTLED},
        ).x
    kernel, noise = start.times(as_logs(theta))
    log_prior = -float(np.sum((theta / leeway) ** 2)) / 2
    return Tuned(kernel, float(noise), log_prior, History(*np.transpose(history)))
