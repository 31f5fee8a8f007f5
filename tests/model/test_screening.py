import numpy as np
import pytest

from jaxreg.model.options import Options
from jaxreg.model.screening import screen

RNG = np.random.default_rng(7)
X, NOISE = RNG.uniform(0, 1, (128, 3)), RNG.normal(size=128)
SMOOTH = 5 + np.sin(4 * X[:, 0]) + 0.1 * NOISE
SWEEP = np.column_stack([np.linspace(0, 1, 128), X[:, 1:]])
OFF_PEAK = SWEEP[:, 0] - SWEEP[40, 0]


def set_aside(x, y, **options):
    table = Options(**options).read(x, y)
    return table.given.positions(screen(table, Options(**options)).outliers).tolist()


def test_isolated_mistakes_are_set_aside():
    x, y = X.copy(), SMOOTH.copy()
    x[3, 1], y[20], y[90] = 700, 10 * y[20], -y[90]
    assert set_aside(x, y) == [3, 20, 90]
    assert set_aside(np.tile(x, (2, 1)), np.tile(y, 2)) == [3, 20, 90, 131, 148, 218]
    assert set_aside(x, y, clean=False) == []


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (SWEEP, 1 / np.hypot(OFF_PEAK, 0.001) + 0.02 * NOISE),
        (SWEEP, 80 * np.exp(-((OFF_PEAK / 0.006) ** 2)) + 0.02 * NOISE),
        (X, np.exp(X[:, 0] + 2 * NOISE)),
        (X, np.where(NOISE > 2, 40 * NOISE, 0)),
        (X, np.where(NOISE > 1.3, 40 * NOISE, SMOOTH)),
        (np.vstack([X[1:], [900, 0.5, 0.5]]), np.append(3 * X[1:, 0] + 0.1 * NOISE[1:], 2700)),
    ],
    ids=["resonance", "narrow line", "skewed", "mostly zero", "frequent bursts", "a giant"],
)
def test_peaks_and_tails_are_data(x, y):
    assert set_aside(x, y) == []
