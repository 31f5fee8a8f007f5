"""A few directions that hold what a wide table has to tell. Plain arrays in and out.

They are the inputs that matter most, for a sparse signal; the principal components, for spectra;
and ridge regression's weights, for a signal that is spread thinly over many inputs.
"""

import numpy as np

from jaxreg.committee import defaults

_ROUNDING = 1e-10  # of the largest eigenvalue
_RIDGES = np.logspace(-8, 2, 21)  # that are tried, times the largest eigenvalue


def _unit(columns: np.ndarray) -> np.ndarray:
    """Along the first axis. A column of rounding errors becomes 0."""
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > _ROUNDING**0.5, lengths, np.inf)


def _polynomials(z: np.ndarray) -> np.ndarray:
    """(powers, rows, inputs): orthonormal, in each input with its tails drawn in."""
    tamed = np.tanh(z / 2)
    basis = [_unit(np.ones_like(z))]
    for _ in range(defaults.SCREENING_POWERS):
        new = basis[-1] * tamed
        basis.append(_unit(new - sum(old * (old * new).sum(0) for old in basis)))
    return np.stack(basis[1:])


def _selected(z: np.ndarray, y: np.ndarray, most: int) -> list[int]:
    """Forward selection, while an input explains more than the best of so many would by chance.

    One that acts only together with another shows in the size of the residuals, not in their sign.
    """
    from scipy import special

    basis, chosen, residuals = _polynomials(z), list[int](), y
    beyond_chance = special.chdtri(len(basis) * y.shape[1], defaults.FALSE_INPUTS / z.shape[1])
    while len(chosen) < most:
        sizes = np.abs(residuals) - np.abs(residuals).mean(0)
        by_sign, by_size = (
            len(z) * ((_unit(part).T @ basis) ** 2).sum((0, 1)) for part in (residuals, sizes)
        )
        by_sign[chosen] = by_size[chosen] = 0
        scores = by_sign if by_sign.max() > beyond_chance else by_size
        if scores.max() <= beyond_chance:
            break
        chosen.append(int(scores.argmax()))
        terms = np.hstack(list(basis[:, :, chosen]))
        residuals = y - terms @ np.linalg.lstsq(terms, y)[0]
    return chosen


def _principal(z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """u, s and v, where z = u diag(s) vᵀ and s falls. It is several times as quick as an SVD."""
    tall = len(z) >= z.shape[1]
    values, vectors = np.linalg.eigh(z.T @ z if tall else z @ z.T)
    kept = np.flatnonzero(values > _ROUNDING * values[-1])[::-1]
    s, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return (z @ vectors / s, s, vectors) if tall else (vectors, s, z.T @ vectors / s)


def _ridge(u: np.ndarray, s: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights on the components, and each row's prediction by the others, at the best ridge."""
    kept = s**2 / (s**2 + _RIDGES[:, None] * s.max(initial=0) ** 2)
    free = 1 - kept @ (u**2).T - 1 / len(y)
    errors = (y - (kept * (y @ u)) @ u.T) / np.maximum(free, _ROUNDING)
    best = np.argmin(np.where(free.min(1) > _ROUNDING, (errors**2).sum(1), np.inf))
    return kept[best] * (y @ u) / s, y - errors[best]


def find_projections(
    z: np.ndarray, y: np.ndarray, weight: np.ndarray, classes: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (inputs, projections) matrix, from rows with a weight; and the rows to fit a member to.

    Those are `z` times the matrix, except that no row's ridge prediction has seen its own value.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
    rows = rows[: defaults.ROWS_TO_PROJECT]
    y = np.eye(classes)[y[rows, 0].astype(int)] if classes else y[rows]
    y = np.ma.masked_invalid(y).anom(0).filled(0)
    centre = z[rows].mean(0)
    u, s, v = _principal(centred := z[rows] - centre)
    ridges = [_ridge(u, s, column) for column in y.T[: defaults.MOST_RIDGES]]
    directions = [v @ weights for weights, _ in ridges]
    directions += list((v / s * len(rows) ** 0.5).T[: defaults.COMPONENTS])
    matrix = np.zeros((z.shape[1], defaults.PROJECTIONS))
    matrix[:, : len(directions)] = np.transpose(directions)
    chosen = _selected(centred, y, defaults.PROJECTIONS - len(directions))
    matrix[chosen, len(directions) + np.arange(len(chosen))] = 1
    projected = z @ matrix
    for place, (_, left_out) in enumerate(ridges):
        projected[rows, place] = left_out + centre @ matrix[:, place]
    return matrix, projected
