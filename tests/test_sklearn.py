import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxreg
from jaxreg.sklearn import BayesianMLPClassifier, BayesianMLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
X = np.random.default_rng(0).normal(size=(60, 2))
Y = 2 * X[:, 0] + 0.1 * np.random.default_rng(1).normal(size=60)


@pytest.mark.slow
@parametrize_with_checks(
    [kind(hidden=3, members=1) for kind in (BayesianMLPRegressor, BayesianMLPClassifier)],
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_return_std():
    mean, std = BayesianMLPRegressor(hidden=()).fit(X, Y).predict([[1, 0]], return_std=True)
    np.testing.assert_allclose([mean[0], std[0]], [2, 0.1], atol=0.04)


@pytest.mark.slow
def test_pipelines_and_searches_in_parallel():
    pipeline = make_pipeline(StandardScaler(), BayesianMLPClassifier(hidden=()))
    assert cross_val_score(pipeline, X, np.where(Y > 0, "up", "down"), cv=2, n_jobs=2).min() > 0.8
    search = GridSearchCV(BayesianMLPRegressor(members=1), {"hidden": [(), 3]}, cv=2, n_jobs=2)
    assert search.fit(X, np.abs(Y)).best_params_ == {"hidden": 3}


def test_column_names_reach_the_model():
    frame = pd.DataFrame(X, columns=["load", "heat"])
    estimator = BayesianMLPRegressor(hidden=()).fit(frame, Y)
    assert estimator.model_.inputs == ("load", "heat")
    by_name = jaxreg.predict(estimator.model_, frame[["heat", "load"]]).mean
    np.testing.assert_array_equal(estimator.predict(frame), by_name)
    with pytest.raises(ValueError, match="index"):
        estimator.fit(frame, pd.Series(Y)[::-1])


def test_adaboost():
    boosted = AdaBoostClassifier(BayesianMLPClassifier(hidden=()), n_estimators=2, random_state=0)
    assert boosted.fit(X, Y + X[:, 1] ** 2 > 1).score(X, Y + X[:, 1] ** 2 > 1) > 0.75


def test_numbered_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=[400, 500])
    estimator = BayesianMLPRegressor(hidden=()).fit(frame, Y)
    np.testing.assert_array_equal(estimator.predict(frame[[500, 400]]), estimator.predict(X))


def test_the_regressor_never_classifies():
    y = np.where(np.arange(60) < 2, -999, np.where(X[:, 0] > 0, 20, 10))
    assert BayesianMLPRegressor(hidden=()).fit(X, y).predict(X).mean() == pytest.approx(15, abs=1)
