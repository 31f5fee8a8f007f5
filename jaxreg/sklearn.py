"""scikit-learn estimators over `jaxreg.fit`. They take numbers; encode categories in a Pipeline."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxreg.model.fit import fit
from jaxreg.model.prediction import Prediction, predict
from jaxreg.tables.containers import as_frame, check_names, column_names, common_index, index_of

__all__ = ["BayesianMLPClassifier", "BayesianMLPRegressor"]


def _named(values: np.ndarray, given: Any) -> Any:
    """The checked values, under the column names that they came with."""
    names = column_names(given)
    if names is None:
        return values
    check_names("X", names)
    return dict(zip(names, values.T, strict=True))


class _BayesianMLP(BaseEstimator):
    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        *,
        members: int | None = None,
        activation: str | None = None,
        prior: Any = "auto",
        likelihood: str | None = None,
        bounds: Any = None,
        method: str = "auto",
        max_steps: int | None = None,
        clean: bool = True,
        random_state: Any = 0,
    ):
        self.hidden = hidden
        self.members = members
        self.activation = activation
        self.prior = prior
        self.likelihood = likelihood
        self.bounds = bounds
        self.method = method
        self.max_steps = max_steps
        self.clean = clean
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    def _check(self, X: Any, y: Any, weight: Any, **options: Any) -> tuple[Any, np.ndarray, Any]:
        common_index({"X": index_of(X), "y": index_of(y), "sample_weight": index_of(weight)})
        values, y = validate_data(
            self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2, **options
        )
        return _named(values, X), y, None if weight is None else np.asarray(weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, likelihood: str | None) -> Self:
        options = self.get_params() | {"likelihood": self.likelihood or likelihood}
        seed = options.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.model_ = fit(X, y, seed=seed, sample_weight=sample_weight, **options)
        self.feature_importances_ = self.model_.relevance
        return self

    def _predict(self, X: Any) -> Prediction:
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        return predict(self.model_, _named(values, X), clean=self.clean)


class BayesianMLPRegressor(RegressorMixin, _BayesianMLP):
    """The parameters are `jaxreg.fit`'s, and `model_` is what it returned."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, sample_weight = self._check(X, y, sample_weight, multi_output=True, y_numeric=True)
        targets = as_frame(y.astype(float), "y")._replace(measured=True)
        return self._fit(X, targets, sample_weight, None)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean or, with `return_std`, also the standard deviation of a new measurement."""
        found = self._predict(X)
        return (found.mean, found.std) if return_std else found.mean


class BayesianMLPClassifier(ClassifierMixin, _BayesianMLP):
    """The parameters are `jaxreg.fit`'s, and `model_` is what it returned."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, sample_weight = self._check(X, y, sample_weight)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        return self._fit(
            X, numbers, sample_weight, "bernoulli" if len(self.classes_) == 2 else "categorical"
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        found = self._predict(X).probabilities
        # A class whose rows all had a weight of 0 is not among the model's.
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, self.model_.classes] = found
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
