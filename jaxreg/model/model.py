"""The fitted model."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.bayes import Status
from jaxreg.bayes.curvature import KernelCovariance, WeightCovariance
from jaxreg.bayes.kronecker import KroneckerCovariance
from jaxreg.model.committee import Committee
from jaxreg.model.error_bars import ErrorBars
from jaxreg.model.features import Features
from jaxreg.tables.notes import printable
from jaxreg.tables.table import Schema

_MOST_LISTED = 12
_METHODS = {
    KroneckerCovariance: "minibatch",
    KernelCovariance: "kernel",
    WeightCovariance: "weight-space",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `jaxreg.fit` returns. Its figures are in the user's units."""

    schema: Schema
    features: Features
    target_mean: np.ndarray
    target_scale: np.ndarray
    committee: Committee
    error_bars: tuple[ErrorBars, ...]  # by target; none for a classifier
    sharpness: float  # a classifier's factor on its logits
    slopes: np.ndarray  # (inputs, outputs), standardized
    noise: np.ndarray  # by target
    errors: np.ndarray  # by target; NaN if no rows were left out
    log_evidence: float
    rows: int  # that were learned from
    outliers: np.ndarray  # positions of the rows that were set aside or not believed
    converged: bool
    notes: tuple[str, ...]

    def _like_y(self, by_target: np.ndarray) -> Any:
        return float(by_target[0]) if self.schema.flat or self.schema.classes else by_target

    @property
    def noise_std(self) -> Any:
        """By output, averaged over the training rows. None for a classifier."""
        return None if self.schema.classes else self._like_y(self.noise)

    @property
    def expected_error(self) -> Any:
        """The RMSE, or a classifier's log loss, to expect on new rows. None for one network."""
        return None if np.isnan(self.errors).all() else self._like_y(self.errors)

    @property
    def effective_parameters(self) -> float:
        members = self.committee.members
        return float(self.committee.vote([m.posterior.effective_parameters for m in members]))

    @property
    def parameters(self) -> int:
        """The weights in the largest member."""
        nets = [member.posterior.params for member in self.committee.members]
        return max(sum(w.size + b.size for w, b in net.layers) for net in nets)

    @property
    def relevance(self) -> np.ndarray:
        """By input column: the root-mean-square slope, with inputs and targets standardized."""
        return np.sqrt(np.mean(self.slopes**2, 1))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.schema.inputs)

    @property
    def classes(self) -> np.ndarray | None:
        return np.array(self.schema.classes) if self.schema.classes else None

    @property
    def method(self) -> str:
        """How the posterior was worked out: "weight-space", "kernel" or "minibatch"."""
        kinds = {type(member.posterior.covariance) for member in self.committee.members}
        return next(name for kind, name in _METHODS.items() if kind in kinds)

    @property
    def makeup(self) -> str:
        """The members, counted in words."""
        kinds = ["linear model" if m.is_line else "network" for m in self.committee.members]
        counts = [(kinds.count(kind), kind) for kind in ("network", "linear model")]
        return " and ".join(f"{n} {kind}{'s' * (n > 1)}" for n, kind in counts if n)

    @property
    def stopped(self) -> str:
        """Why the fit stopped."""
        statuses = [Status(int(member.posterior.status)) for member in self.committee.members]
        if len(set(statuses)) == 1:
            return statuses[0].message
        kinds = sorted(set(statuses), key=statuses.count, reverse=True)
        return "; ".join(
            f"{kind.message} ({statuses.count(kind)} of {len(statuses)})" for kind in kinds
        )

    def facts(self) -> list[tuple[str, str]]:
        """The summary's lines, as labels and values."""
        schema = self.schema

        def by_target(values: np.ndarray) -> str:
            names = [f" ({name})" if len(values) > 1 else "" for name in schema.targets]
            return ", ".join(f"{v:.4g}{name}" for v, name in zip(values, names, strict=True))

        task = (
            f"Classification into {len(schema.classes)} classes" if schema.classes else "Regression"
        )
        facts = [
            ("Task", f"{task} of {', '.join(schema.targets)} ({schema.likelihood} likelihood)"),
            ("Data", f"{self.rows:,} rows, {sum(c.used for c in schema.inputs)} inputs"),
            ("Model", f"{self.makeup}, {self.method} method"),
        ]
        if not schema.classes:
            facts.append(("Noise level", by_target(self.noise)))
        if self.expected_error is not None:
            measure = "log loss" if schema.classes else "RMSE"
            facts.append(
                ("Expected error", f"{by_target(self.errors)} {measure}, on held-out rows")
            )
        order = np.argsort(-self.relevance, kind="stable")
        ranked = [f"{self.inputs[i].strip()} {self.relevance[i]:.3f}" for i in order]
        return [
            *facts,
            ("Effective parameters", f"{self.effective_parameters:.1f} of {self.parameters:,}"),
            ("Log evidence", f"{self.log_evidence:.1f}"),
            ("Stopped", self.stopped),
            ("Relevance", ", ".join(ranked[:_MOST_LISTED] + ["..."] * (len(order) > _MOST_LISTED))),
        ]

    def summary(self) -> str:
        lines = [f"{label:<21} {value}" for label, value in self.facts()]
        return "\n".join(map(printable, lines + [f"Note: {note}" for note in self.notes]))

    def __repr__(self) -> str:
        return self.summary()


def check_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise ValueError(f"model must come from jaxreg.fit or jaxreg.load; got {type(model)}")
    return model
