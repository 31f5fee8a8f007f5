"""Error bars and the summary's figures, where they are easily wrong."""

import numpy as np
import pytest

import jaxreg
from jaxreg.committee import defaults

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
AWKWARD = {
    "plateaus": lambda x, noise: np.floor(3 * x[:, 0]) + (x[:, 1] > 0.5),
    "saturating counts": lambda x, noise: (
        5 * np.round(np.clip(60 * x[:, 0] * x[:, 1] + noise, 0, 12))
    ),
    "mostly zero": lambda x, noise: np.maximum(x[:, 0] - 0.7 + 0.05 * noise, 0),
    "a step": lambda x, noise: np.where(x[:, 0] > 0.5, 7 + 1e-9 * noise, 0),
    "skewed": lambda x, noise: np.exp(3 * x[:, 0] + noise),
    "rounded": lambda x, noise: np.round(3 * x[:, 0] + 0.2 * noise),
    "by setting": lambda x, noise: np.round(4 * x[:, 2]) ** 2,
}


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def draw(formula, rng, rows):
    x = rng.uniform(size=(rows, 3))
    x[:, 2] = np.round(4 * x[:, 2]) / 4
    return x, formula(x, rng.normal(size=rows))


@pytest.mark.parametrize("seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2, 3))])
@pytest.mark.parametrize("name", AWKWARD)
def test_intervals_are_near_the_held_out_error(name, seed):
    rng = np.random.default_rng(seed)
    (x, y), (new, measured) = (draw(AWKWARD[name], rng, rows) for rows in (60, 1000))
    model = jaxreg.fit(x, y, likelihood="gaussian")
    found = jaxreg.predict(model, new)
    low, high = found.interval(0.95)
    # Below a thousandth of the targets' spread, a bar that is too wide misleads nobody.
    error = max(rms(found.mean - measured), 1e-3 * y.std())
    assert model.expected_error < 4 * error
    assert np.isfinite(found.log_prob(measured)).all()
    assert np.mean((low <= measured) & (measured <= high)) > 0.8
    assert np.mean(high - low) < 2 * 2 * 1.96 * error
    assert np.max(high - low) < 100 * error
    noises = [member.posterior.noise_precision**-0.5 for member in model.committee.members]
    assert max(min(noises), 1e-6) * y.std() > 0.01 * np.median(np.abs(found.mean - measured))


def test_one_row_that_cannot_be_foreseen_widens_no_other_bars():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.integers(0, 2, 120), np.arange(120) == 7])
    model = jaxreg.fit(
        x,
        x @ [1, 10] + rng.normal(0, 0.01, 120),
        hidden=(),
        members=20,
        likelihood="gaussian",
    )
    for member in model.committee.members:
        noise = member.posterior.noise_precision**-0.5 * model.committee.target.scale
        assert noise == pytest.approx(0.01, rel=0.15)


def test_no_row_is_judged_by_a_linear_model_alone():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 120)
    model = jaxreg.fit(x, np.sin(3 * x) + rng.normal(0, 0.01, 120), members=3)
    assert 0.007 < model.noise_std < 0.014
    assert 0.007 < model.expected_error < 0.025


@pytest.mark.parametrize("options", [{"likelihood": "student"}, {"y_std": 0.5}])
def test_a_committee_of_equal_members_has_the_evidence_of_one(options):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (150, 6))
    y = x[:, 0] + rng.normal(0, 0.3, 150) + 2 * (np.arange(150) % 10 == 0) * rng.normal(size=150)
    one, many = (jaxreg.fit(x, y, hidden=(), prior="single", members=n, **options) for n in (1, 20))
    assert many.log_evidence == pytest.approx(one.log_evidence, abs=1)


def test_a_member_gains_nothing_by_leaving_out_a_hard_row():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (40, 1))  # which every transform leaves alike
    y = x[:, 0] + rng.normal(0, 0.1, 40) + (np.arange(40) == 7)
    model = jaxreg.fit(x, y, hidden=(), members=20, likelihood="gaussian")
    own = np.array([member.posterior.log_evidence for member in model.committee.members])
    assert np.ptp(own) > 10
    assert model.committee.shares[own.argmax()] < 1.2 * np.median(model.committee.shares)
    assert model.log_evidence == pytest.approx(jaxreg.fit(x, y, hidden=()).log_evidence, abs=3)


def test_the_expected_error_is_that_of_held_out_rows(monkeypatch):
    """Ten folds of ten rows leave out one at a time, which least squares does in closed form."""
    monkeypatch.setattr(defaults, "FOLDS", 10)
    monkeypatch.setattr(defaults, "LEAST_FOLD_SHARE", 1e-9)  # so that every fold counts alike
    rng = np.random.default_rng(1)
    x = np.unpackbits(np.arange(3, 13, dtype=np.uint8)[:, None], 1)[:, 4:]
    y = x[:, 0] + rng.normal(0, 0.3, 10)
    model = jaxreg.fit(x, y, hidden=(), members=20, prior=None, likelihood="gaussian")
    design = np.column_stack([x, np.ones(10)])
    hat = design @ np.linalg.pinv(design)
    assert model.expected_error == pytest.approx(rms((y - hat @ y) / (1 - np.diag(hat))), rel=1e-5)


def test_the_noise_level_is_what_predict_adds_on_the_training_rows():
    rng = np.random.default_rng(2)
    x = rng.uniform(size=(600, 1))
    noise = 0.05 * 10 ** x[:, 0]
    model = jaxreg.fit(x, np.sin(5 * x[:, 0]) + noise * rng.normal(size=600), hidden=6, members=20)
    measured, function = (jaxreg.predict(model, x, y_std=y_std).std for y_std in (None, 0))
    assert model.noise_std == pytest.approx(np.sqrt(np.mean(measured**2 - function**2)))
    assert model.noise_std == pytest.approx(rms(noise), rel=0.15)


def test_a_minibatch_fit_knows_whether_it_converged():
    x = np.random.default_rng(3).uniform(-2, 2, (400, 3))
    y, options = (
        np.sin(2 * x[:, 0]) + 0.1 * np.cos(99 * x[:, 1]),
        {"method": "minibatch", "members": 1},
    )
    with pytest.warns(jaxreg.DataWarning, match="not converged"):
        assert not jaxreg.fit(x, y, max_steps=1, **options).converged
    assert jaxreg.fit(x, y, **options).converged
