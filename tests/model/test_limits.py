"""Targets with limits, and ordered grades."""

import re

import common
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import integrate, stats

import jaxreg
from jaxreg import export
from jaxreg.committee import bent
from jaxreg.committee.limits import Limits, SoftScale, crowds_zero
from jaxreg.committee.student import StudentT

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (250, 2)), RNG.uniform(-1, 1, (2000, 2))
FAR = np.array([[-30.0, 0], [30, 0], [0, -1e3]])
QUICK = {"hidden": 4, "members": 8}
LAWS = {
    "lives": lambda x: stats.lognorm(0.6, scale=np.exp(3 * x[:, 0])),
    "counts": lambda x: stats.poisson(np.exp(1.5 * x[:, 0])),
}


@pytest.mark.parametrize("seed", range(10))
def test_amounts_get_a_floor_and_temperatures_do_not(seed):
    rng, rows = np.random.default_rng(seed), 30 * (seed + 1) ** 2
    amounts = rng.lognormal(0, 1, rows), rng.poisson(2, rows), rng.exponential(1, rows)
    others = rng.normal(22, 4, rows), 15 + rng.gamma(3, 2, rows), rng.normal(1, 1, rows)
    assert all(crowds_zero(y, np.ones(rows)) for y in amounts)
    assert not any(crowds_zero(y, np.ones(rows)) for y in others)


def test_many_rows_do_not_make_a_floor_of_a_thin_tail():
    y = stats.norm.ppf(np.linspace(0.002, 0.998, 20_000), 15, 5)
    assert 0 < y.min() < 1
    assert not crowds_zero(y, np.ones(len(y)))


@pytest.mark.parametrize(("mean", "scale"), [(0.05, 0.3), (0.4, 0.6), (3.3, 0.5), (40.0, 6.0)])
def test_a_count_has_the_mean_and_std_of_its_probabilities(mean, scale):
    limits, bend = Limits(0.0, np.inf, True), SoftScale(-1.0, np.inf, 1.0)
    mean, scale, dof = np.array([[mean]]), np.array([[scale]]), np.array([12.0])
    latent = StudentT(bent.centre_for(mean, scale, dof, bend, limits), scale, dof)
    found, counts = bent.Bent(mean, latent, bend, limits), np.arange(500.0)[:, None]
    masses = np.exp(found.log_prob(counts))
    assert np.sum(masses * counts) == pytest.approx(mean.item(), rel=0.05)
    assert np.sum(masses * (counts - mean) ** 2) ** 0.5 == pytest.approx(found.std.item(), rel=0.05)
    np.testing.assert_array_equal(found.log_prob(counts + 0.4), found.log_prob(counts))


@pytest.mark.parametrize(("high", "margin"), [(np.inf, 0), (np.inf, 1), (6.0, 0), (6.0, 0.5)])
def test_a_bent_distribution_agrees_with_itself(high, margin):
    limits, bend = Limits(0.0, high, False), SoftScale(-margin, high + margin, 2.0)
    mean, scale, dof = np.array([[1.5]]), np.array([[1.2]]), np.array([12.0])
    latent = StudentT(bent.centre_for(mean, scale, dof, bend, limits), scale, dof)
    found = bent.Bent(mean, latent, bend, limits)
    values = np.array([found.quantile(level) for level in (np.arange(4000) + 0.5) / 4000])
    assert values.mean() == pytest.approx(1.5, rel=0.01)
    assert values.std() == pytest.approx(found.std.item(), rel=0.02)
    assert found.cdf(found.quantile(0.7)) == pytest.approx(0.7)
    inside = integrate.quad(lambda y: np.exp(found.log_prob(np.array([[y]]))).item(), 0, 3)[0]
    assert inside + np.exp(found.log_prob(np.zeros((1, 1)))) == pytest.approx(
        found.cdf(3 + 0 * mean), abs=1e-4
    )


@pytest.fixture(scope="module", params=LAWS)
def fitted(request):
    law = LAWS[request.param]
    return jaxreg.fit(X, law(X).rvs(random_state=0), **QUICK), law(NEW)


def test_nothing_is_negative(fitted):
    found = jaxreg.predict(fitted[0], np.vstack([NEW[:61], FAR]))
    for values in (found.mean, found.quantile(1e-9), found.sample(20), found.std):
        assert np.all(np.isfinite(values) & (values >= 0))
    assert np.all(found.cdf(np.full(64, -1e-9)) == 0)
    assert np.all(found.log_prob(np.full(64, -1.0)) == -np.inf)
    assert "y is 0 or more" in fitted[0].summary()


def test_the_distribution_is_close_to_the_true_one(fitted):
    model, law = fitted
    found, y = jaxreg.predict(model, NEW), law.rvs(random_state=1).astype(float)
    true = law.logpmf(y) if hasattr(law.dist, "pmf") else law.logpdf(y)
    assert -0.06 < np.mean(found.log_prob(y) - true) < 0.01
    quantile = common.quantiles(found, y)
    np.testing.assert_allclose(
        [np.mean(quantile < 0.05), np.mean(quantile > 0.95)], 0.05, atol=0.025
    )
    # Beside the noise, as if the rows had been spent on fifteen parameters at most.
    assert np.mean((found.mean - law.mean()) ** 2 / law.var()) < 15 / len(X)


def test_counts_are_whole_and_their_probabilities_add_up():
    model = jaxreg.fit(X, LAWS["counts"](X).rvs(random_state=0), **QUICK)
    found = jaxreg.predict(model, np.zeros((300, 2)))
    masses = np.exp(found.log_prob(np.arange(300)))
    np.testing.assert_allclose(np.cumsum(masses), found.cdf(np.arange(300)), atol=1e-9)
    assert masses @ np.arange(300) == pytest.approx(found.mean[0], rel=0.05)
    assert found.quantile(0.9)[0] == np.searchsorted(np.cumsum(masses), 0.9)


def test_limits_are_saved_and_exported(fitted, tmp_path, onnx_mean):
    jaxreg.save(fitted[0], tmp_path / "m")
    model, x = jaxreg.load(tmp_path / "m"), np.vstack([NEW[:61], FAR])
    in_float32 = jaxreg.as_function(model)(x[:61])
    np.testing.assert_allclose(in_float32.std, jaxreg.predict(model, x[:61]).std, rtol=2e-3)
    export.write(model, tmp_path / "m.onnx")
    mean = onnx_mean(tmp_path / "m.onnx", x)
    np.testing.assert_allclose(mean, jaxreg.predict(fitted[0], x).mean, rtol=1e-8, atol=1e-12)
    assert mean.min() >= 0


@pytest.mark.parametrize("options", [QUICK, {"hidden": ()}])
def test_bounds_hold_each_target(options):
    level = 50 + 70 * X[:, 0] + np.random.default_rng(0).normal(0, 8, 250)
    y = {"percent": np.clip(level, 0, 100), "free": level, "loss": -np.exp(level / 50)}
    model = jaxreg.fit(X, y, bounds=[(0, 100), (None, None), (None, 0)], **options)
    found = jaxreg.predict(model, np.vstack([NEW[:61], FAR]))
    low, high = found.interval(0.999)
    assert (low[:, 0].min(), high[:, 0].max()) == (0, 100)
    assert low[:, 1].min() < 0
    assert high[:, 2].max() <= 0
    assert re.fullmatch("percent is 0 to 100[^;]*; loss is 0 or less[^;]*", model.target_limits)
    np.testing.assert_allclose(found.mean[:61, 1], 50 + 70 * NEW[:61, 0], atol=5)


@pytest.mark.parametrize("seed", range(2))
def test_a_region_of_exact_zeros_is_predicted_as_zeros(seed):
    y = (X[:, 0] > 0.3) * np.random.default_rng(seed).lognormal(3 + 2 * X[:, 1], 0.7)
    found = jaxreg.predict(jaxreg.fit(X, y), NEW[NEW[:, 0] < 0])
    assert np.median(found.mean) < y.mean() / 50
    assert np.mean(found.quantile(0.025) == 0) > 0.95


def test_a_known_error_bar_is_not_lost_at_a_limit():
    y = np.maximum(10 * X[:, 0] + np.random.default_rng(0).normal(size=250), 0)
    model = jaxreg.fit(X, y, bounds=(0, None), hidden=())
    clipped = np.maximum(np.random.default_rng(0).normal(0, 5, 10_000), 0)
    found = jaxreg.predict(model, [[-3.0, 0]], y_std=5.0)
    assert found.std[0] == pytest.approx(np.mean(clipped**2) ** 0.5, rel=0.25)


def test_a_known_error_bar_keeps_its_reach_on_a_logarithmic_scale():
    model = jaxreg.fit(X, LAWS["lives"](X).rvs(random_state=0), **QUICK)
    assert "logarithmic" in model.target_limits
    found = jaxreg.predict(model, [[-1.0, 0]], y_std=2.0)  # forty times the mean
    assert found.quantile(0.975) - found.mean == pytest.approx(1.96 * 2, rel=0.15)


@pytest.mark.parametrize("whole", [False, True])
def test_the_function_is_never_less_sure_than_a_measurement(whole):
    y = np.maximum(10 * X[:, 0] + np.random.default_rng(0).normal(0, 3, 250), 0)
    model, x = jaxreg.fit(X, y.round() if whole else y, **QUICK), np.vstack([NEW[:61], FAR])
    function = jaxreg.predict(model, x, y_std=0)
    assert np.all(function.std < 1.01 * jaxreg.predict(model, x).std)
    upper = np.quantile(function.sample(4000), 0.9, 0)
    assert np.all(np.abs(upper - function.quantile(0.9)) < 0.2 * function.std)


def test_no_fold_finds_a_floor_that_the_table_lacks():
    y = np.append(-0.01, LAWS["lives"](X[1:]).rvs(random_state=0))
    assert np.isfinite(jaxreg.cross_validate(X, y, folds=2, **QUICK).log_prob).all()


def test_a_floor_that_only_an_outlier_crosses_is_lifted_with_a_warning():
    y = np.append(-9876.0, LAWS["lives"](X[1:]).rvs(random_state=0))
    with pytest.warns(jaxreg.DataWarning, match="folds lack the floor"):
        assert np.isfinite(jaxreg.cross_validate(X, y, folds=2, **QUICK).log_prob).all()


def test_open_bounds_leave_classes_alone():
    assert jaxreg.fit(X, 1 * (X[:, 0] > 0), bounds=(None, None), hidden=()).classes is not None


def test_a_floor_can_be_lifted():
    y = LAWS["lives"](X).rvs(random_state=0)
    for bounds in (False, (None, None)):
        model = jaxreg.fit(X, y, bounds=bounds, **QUICK)
        assert jaxreg.predict(model, X).quantile(0.001).min() < 0
        assert "Limits" not in model.summary()


@pytest.mark.parametrize(
    ("y", "bounds", "message"),
    [
        (np.append(X[1:, 0], 7), (-1, 1), "outside its bounds, -1 to 1: .*249"),
        (X[:, 0], (1, -1), "low < high"),
        (X[:, 0], (np.nan, 1), "low < high"),
        (X[:, 0], [(0, 1), (0, 1)], "for each target"),
        (X[:, 0], "positive", "bounds must be"),
        (X[:, 0] > 0, (0, 1), "holds classes"),
    ],
)
def test_bad_bounds_are_named(y, bounds, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(X, y, bounds=bounds)


GRADES, CUTS = np.array(["poor", "fair", "good", "excellent"]), np.array([-2, 0.5, 2])


@pytest.mark.parametrize("container", [pd.Series, pa.array])
def test_grades_keep_their_order_and_get_their_probabilities(container):
    grade = np.digitize(3 * X[:, 0] + np.random.default_rng(0).logistic(size=250), CUTS)
    y = pd.Categorical(GRADES[grade], ["unused", *GRADES], ordered=True)
    model = jaxreg.fit(X, container(y), **QUICK)
    assert list(model.classes) == list(GRADES)
    true = np.diff(stats.logistic.cdf(CUTS - 3 * NEW[:, :1]), prepend=0, append=1)
    found = jaxreg.predict(model, NEW)
    np.testing.assert_allclose(found.probabilities.sum(1), 1)
    unordered = jaxreg.predict(jaxreg.fit(X, grade, likelihood="categorical", **QUICK), NEW)
    ours, theirs = (np.abs(each.probabilities - true).mean() for each in (found, unordered))
    assert ours < theirs
    assert found.labels[NEW[:, 0].argmin()] == "poor"


@pytest.mark.parametrize("cuts", [[-1, 1], [2, 4], [-5, -3.5]])
def test_the_expected_error_of_grades_is_their_log_loss(cuts):
    rng = np.random.default_rng(0)
    y, new = (np.digitize(3 * x[:, 0] + rng.logistic(size=len(x)), cuts) for x in (X, NEW))
    model = jaxreg.fit(X, y, likelihood="ordered", **QUICK)
    loss = -jaxreg.predict(model, NEW).log_prob(new).mean()
    assert model.expected_error == pytest.approx(loss, abs=0.12)  # 2.5 standard errors


def test_grades_that_the_inputs_do_not_follow_are_fitted_as_classes():
    """On one side they are all middling, and on the other either extreme."""
    grade = np.where(X[:, 0] > 0, 1, np.resize([0, 2], 250))
    model = jaxreg.fit(X, pd.Categorical(GRADES[grade], GRADES, ordered=True), **QUICK)
    assert list(model.classes) == list(GRADES[:3])
    found = jaxreg.predict(model, [[0.8, 0], [-0.8, 0]]).probabilities
    np.testing.assert_allclose(found, [[0, 1, 0], [0.5, 0, 0.5]], atol=0.15)


def test_an_unused_grade_may_be_text():
    y = pd.Categorical(np.resize([0, 1, 2], 250), [2, 1, 0, "under 0"], ordered=True)
    assert list(jaxreg.fit(X, y, hidden=()).classes) == [2, 1, 0]


def test_grades_need_an_order():
    with pytest.raises(ValueError, match="have no order"):
        jaxreg.fit(X, np.resize(GRADES, 250), likelihood="ordered")


def test_trainbr_regresses_zeros_and_ones():
    y = (X[:, 0] > 0).astype(int)
    model = jaxreg.fit(X, y, method="trainbr", hidden=())
    line = np.linalg.lstsq(np.column_stack([X, np.ones(250)]), y)[0]
    assert model.classes is None
    np.testing.assert_allclose(jaxreg.predict(model, NEW).mean, NEW @ line[:2] + line[2], atol=0.01)
