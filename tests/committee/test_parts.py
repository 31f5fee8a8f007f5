"""Folds, weights and calibration, on plain arrays."""

import threading
import types

import numpy as np
import pytest
from scipy import special, stats

from jaxreg.committee import calibration, defaults, weights, workers
from jaxreg.committee.fit import least_noise
from jaxreg.committee.folds import Groups
from jaxreg.committee.mixture import Mixture, OutOfFold
from jaxreg.committee.reshaping import LEVELS, Reshaped, fit_shape
from jaxreg.committee.student import StudentT
from jaxreg.committee.targets.real import Real


@pytest.mark.parametrize("seed", range(20))
def test_folds_test_each_row_once_and_split_no_group(seed):
    rng = np.random.default_rng(seed)
    group, count = rng.integers(0, rng.integers(2, 40), 100), int(rng.integers(2, 11))
    labels = rng.integers(0, 3, 100) if seed % 2 else None
    folds = Groups(group, group, labels).split(rng, count)
    assert len(folds) == min(count, len(set(group)))
    assert np.all(sum(fold.test.astype(int) for fold in folds) == 1)
    assert np.ptp([len(set(group[fold.test])) for fold in folds]) <= 1
    for train, test in folds:
        assert np.array_equal(train, ~test)
        assert not set(group[train]) & set(group[test])


def test_shares_follow_the_evidence_at_a_temperature():
    evidence, prior = np.array([0, -1, -2]) * defaults.TEMPERATURE, np.log([1, 1, 2])
    np.testing.assert_allclose(
        weights.shares(evidence, 100, prior, None), special.softmax([0, -1, np.log(2) - 2])
    )
    np.testing.assert_allclose(
        weights.shares(evidence + 1e4, 4000, 0 * prior, None), special.softmax([0, -2, -4])
    )


@pytest.mark.parametrize(("others_noise", "least", "most"), [(1, 0.25, 0.35), (30, 0.95, 1)])
def test_out_of_fold_rows_decide_how_far_the_evidence_is_trusted(others_noise, least, most):
    errors = np.random.default_rng(0).normal(size=(2000, 4, 1)) * [[1], *[[others_noise]] * 3]
    rows = OutOfFold(
        np.arange(2000),
        np.zeros((2000, 1)),
        np.ones(2000),
        np.ones((2000, 4), bool),
        errors,
        0 * errors,
        np.ones((1, 4), bool),
    )
    target = Real(np.zeros(1), np.ones(1))
    shares = weights.shares(
        np.array([defaults.TEMPERATURE, 0, 0, 0]),
        1000,
        np.zeros(4),
        lambda choices: target.losses(rows, choices),
    )
    assert shares.sum() == pytest.approx(1)
    assert least <= shares[0] <= most


def test_the_left_out_rows_complete_the_evidence():
    """With an unknown variance and a known mean, p(y) is the same whichever rows come first."""
    y = np.append(np.random.default_rng(0).normal(size=29), 9)

    def evidence(y):
        return special.gammaln(len(y) / 2) - len(y) / 2 * np.log(np.pi * y @ y)

    for seen, unseen in ((y[:25], y[25:]), (y[5:], y[:5])):
        zeros = np.zeros((5, 1, 1))
        rows = OutOfFold(
            np.arange(5),
            unseen[:, None],
            np.ones(5),
            np.ones((5, 1), bool),
            zeros,
            zeros,
            np.ones((1, 1), bool),
        )
        rest = Real(0, 1).log_predictive(rows, "gaussian", np.mean(seen**2), np.array([25]))
        assert evidence(seen) + rest == pytest.approx(evidence(y))


def test_the_least_noise_goes_by_the_best_member_and_not_by_the_hardest_row():
    left_out = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], 3, 0).astype(bool)
    outputs = np.broadcast_to(np.array([0.0, 5, 7, 2])[:, None], (6, 4, 1))
    y = np.array([0, 0, 0, 0, 0, 1e3])[:, None]
    rows = OutOfFold(
        np.arange(6), y, np.ones(6), left_out, outputs, 0 * outputs, np.ones((1, 4), bool)
    )
    assert least_noise(rows) == pytest.approx(defaults.LEAST_NOISE * np.mean([0, 0, 0, 4, 4]))


def two_pools(rows, spread=0.0):
    """Eight members in four folds, with errors shared but for `spread`; and one on all rows."""
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(rows, 2, 1))[:, [0] * 8 + [1]] * np.append([1] * 8, 0.5)[:, None]
    errors[:, :8] += spread * rng.normal(size=(rows, 8, 1))
    second = np.arange(9) == 8
    left_out = (np.arange(rows)[:, None] % 4 == np.arange(9) // 2) | second
    by_row = np.arange(rows), np.zeros((rows, 1)), np.ones(rows), left_out, errors, 0 * errors
    return OutOfFold(*by_row, np.stack([~second, second]))


@pytest.mark.parametrize(("rows", "least", "most"), [(3, 0.4, 0.7), (4000, 0.78, 0.82)])
def test_pools_are_weighed_by_their_precisions_once_the_rows_show_them(rows, least, most):
    held_out, within = two_pools(rows), np.append([1 / 8] * 8, 1)
    target = Real(np.zeros(1), np.ones(1))
    shares = weights.pooled(within, held_out.pools[1], lambda c: target.losses(held_out, c))
    assert shares.sum() == pytest.approx(1)
    assert least < shares[-1] < most


def test_a_far_worse_pool_does_no_harm():
    rows, within = two_pools(4000), np.append([1 / 8] * 8, 1)
    rows.outputs[:, 8] *= 2000
    target = Real(np.zeros(1), np.ones(1))
    shares = weights.pooled(within, rows.pools[1], lambda c: target.losses(rows, c))
    assert np.std(rows.mixture(shares).mean) < 1.01 * np.std(rows.outputs[:, 0])


def test_a_few_members_stand_for_their_pool():
    rows, shares = two_pools(40_000, spread=2), np.append([0.5 / 8] * 8, 0.5)
    everyone = Mixture(rows.outputs, shares[None], 0)
    assert rows.between_all(shares).mean() == pytest.approx(everyone.between.mean(), rel=0.03)
    rows = rows.cancelling_excess(2 * shares)
    squares = np.average(rows.mixture(shares).mean ** 2, 0, rows.weight)
    assert squares == pytest.approx(np.mean(everyone.mean**2), rel=0.05)


def test_a_shape_is_bent_only_where_the_errors_contradict_it():
    rng, base = np.random.default_rng(0), StudentT(*np.full((3, 20_000, 1), [[[0]], [[1]], [[9]]]))
    near = np.linspace(0, 1, 200) ** 1.1  # at most one standard error from even
    np.testing.assert_allclose(fit_shape(near, np.ones(200), 9).knots[:, 0], LEVELS)
    seen, new = rng.normal(size=(2, 20_000, 1)) + 6 * (rng.uniform(size=(2, 20_000, 1)) < 0.1)
    found = Reshaped.of(base, fit_shape(base.cdf(seen)[:, 0], np.ones(20_000), 9))
    for level in (0.025, 0.5, 0.975):
        assert np.mean(new < found.quantile(level)) == pytest.approx(level, abs=0.01)
    assert found.std[0, 0] == pytest.approx(np.sqrt(np.mean(new**2)), rel=0.1)
    grid = np.linspace(-8, 9, 20_000)[:, None]
    area = np.trapezoid(np.exp(found.log_prob(grid)), grid, axis=0)
    assert area == pytest.approx(np.ptp(found.cdf(grid)), abs=1e-3)


def drawn(rows, rng, noise=lambda features, mean: 0.25, within=1, between=1, dof=1e3):
    features, mean = rng.normal(size=(rows, 3)), rng.normal(size=rows)
    variances = rng.lognormal(-2, 1.5, (2, rows))
    scale = np.sqrt(noise(features, mean) + [within, between] @ variances)
    y = mean + scale * rng.standard_t(dof, rows)
    return calibration.Errors(y, mean, *variances, features, np.ones(rows)), scale


def scale_of(bars, errors):
    return np.sqrt(bars.noise(errors.features, errors.mean) + bars.of_the_function(*errors[2:4]))


def test_calibration_finds_the_model_that_made_the_errors():
    def noise(features, mean):
        return 0.25 * np.exp(0.8 * features[:, 0] + np.tanh(mean))

    errors, scale = drawn(20_000, np.random.default_rng(0), noise, 3, 0.3, dof=5)
    bars = calibration.calibrate(calibration.uncalibrated(0.5, 100, 3, 4), errors)
    np.testing.assert_allclose([bars.dof, bars.within, bars.between], [5, 3, 0.3], rtol=0.15)
    np.testing.assert_allclose(bars.by_feature, [0.8, 0, 0], atol=0.07)
    assert np.sqrt(np.mean(np.log(scale_of(bars, errors) / scale) ** 2)) < 0.04


@pytest.mark.parametrize(("rows", "most"), [(5, 1), (20, 0.99), (200, 0.96)])
def test_calibrated_intervals_cover_new_rows(rows, most):
    rng, covered = np.random.default_rng(1), []
    for _ in range(60):
        start = calibration.uncalibrated(0.25 * rng.lognormal(0, 1), rows, 3, 4)
        bars, new = calibration.calibrate(start, drawn(rows, rng)[0]), drawn(300, rng)[0]
        covered.append(
            np.abs(new.y - new.mean) < scale_of(bars, new) * stats.t.ppf(0.975, bars.dof)
        )
    assert 0.93 < np.mean(covered) < most


def test_no_factor_runs_away():
    errors = drawn(300, np.random.default_rng(2))[0]
    exact = errors.features[:, 0] < 0  # as on a plateau
    errors = errors._replace(
        y=np.where(exact, errors.mean, errors.y),
        within=errors.within * 1e-30,
        between=0 * errors.between,
    )
    bars = calibration.calibrate(calibration.uncalibrated(0.01, 100, 3, 4), errors)
    far = errors._replace(features=100 * errors.features, mean=100 * errors.mean)
    assert (
        0
        < scale_of(bars, far).min()
        < scale_of(bars, far).max()
        <= scale_of(bars, errors).max() * (1 + 1e-9)
    )
    assert scale_of(bars, errors).max() < 20 * np.abs(errors.y - errors.mean).max()


def test_memory_is_released_while_members_run_and_finish(monkeypatch):
    released = threading.Semaphore(0)
    monkeypatch.setattr(defaults, "SECONDS_TO_RELEASE", 0.01)
    monkeypatch.setattr(workers, "release_freed", released.release)
    monkeypatch.setattr(workers, "_fit", lambda *_: released.acquire(timeout=30))
    task = types.SimpleNamespace(solver=types.SimpleNamespace(float64=False))
    assert workers.fit_members([(task, None)] * 3, 2) == [True] * 3
