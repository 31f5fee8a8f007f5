"""The fitted model."""

import collections
import dataclasses
from typing import Any

import numpy as np

from jaxreg.bayes import Status
from jaxreg.committee.committee import Committee
from jaxreg.tables.notes import printable
from jaxreg.tables.table import Schema

_MOST_LISTED = 12


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `jaxreg.fit` returns. Its figures are in the user's units."""

    schema: Schema
    limits: np.ndarray  # (2, inputs): the range of each column of numbers, in training
    committee: Committee
    rms_slopes: np.ndarray  # (inputs, outputs), standardized
    gaps_to_learn_from: int  # after fewer empty cells in training, a new one is an unknown value
    noise: np.ndarray  # by target
    noise_was_given: bool  # as known error bars
    errors: np.ndarray  # by target; NaN if no rows were left out
    log_evidence: float
    rows: int  # that were learned from
    outliers: np.ndarray  # positions of the rows that were set aside or not believed
    converged: bool
    notes: tuple[str, ...]
    data_free: "Model | None" = None  # of the members that need no training rows, if some do

    def _like_y(self, by_target: np.ndarray) -> Any:
        return float(by_target[0]) if self.schema.flat or self.schema.classes else by_target

    @property
    def noise_std(self) -> Any:
        """By target: the root-mean-square noise over the training rows. None for a classifier.

        A committee's is the calibrated noise that `predict` adds to the function, and one
        network's is its posterior's. With Student noise it is the scale.
        """
        return None if self.schema.classes else self._like_y(self.noise)

    @property
    def expected_error(self) -> Any:
        """The out-of-fold RMSE, or a classifier's log loss. None for one network."""
        return None if np.isnan(self.errors).all() else self._like_y(self.errors)

    @property
    def effective_parameters(self) -> float:
        return self.committee.effective_parameters

    @property
    def parameters(self) -> int:
        """In the largest member: a network's weights, or one for each row that a kernel holds."""
        return max(m.kind.parameters(m.posterior.params) for m in self.committee.members)

    @property
    def relevance(self) -> np.ndarray:
        """By input column: the root-mean-square slope, with inputs and targets standardized."""
        return np.sqrt(np.mean(self.rms_slopes**2, 1))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.schema.inputs)

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """Of each input that has them, in the order of the indices that `as_function` takes."""
        return {
            column.name: column.categories for column in self.schema.inputs if column.categories
        }

    @property
    def classes(self) -> np.ndarray | None:
        return np.array(self.schema.classes) if self.schema.classes else None

    @property
    def method(self) -> str:
        """How the networks' posteriors were worked out: "weight-space", "kernel" or "minibatch"."""
        return self.committee.method

    @property
    def makeup(self) -> str:
        """The members, counted in words."""
        counts = collections.Counter(member.kind.noun for member in self.committee.members)
        *others, last = (f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.most_common())
        return f"{', '.join(others)} and {last}" if others else last

    @property
    def target_limits(self) -> str:
        """Those that were found or given, in words."""
        by_target = zip(self.schema.targets, self.committee.target.facts(), strict=False)
        return "; ".join(f"{name} is {text}" for name, text in by_target if text)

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
        if self.target_limits:
            facts.append(("Limits", self.target_limits))
        if self.committee.needs_data:
            facts.append(("Training rows", "held in the kernel members; without_data drops those"))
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


def data_free_part(model: Model) -> Model:
    """The model of those members whose outputs need no training rows."""
    model = check_model(model).data_free or model
    if model.committee.needs_data:
        raise ValueError("every member of this model needs the training rows")
    return model


def left_out_in_words(model: Model) -> str:
    """What the data-free part loses, to follow the name of the file that holds it."""
    bare, full = (
        "not known" if each.expected_error is None else ", ".join(f"{e:.4g}" for e in each.errors)
        for each in (data_free_part(model), model)
    )
    return (
        "leaves out the members that need the training rows. Its expected error is "
        f"{bare}, and the full model's is {full}."
    )


def without_data(model: Model) -> Model:
    """The model with no training rows in it, and none of the notes that may name them.

    It has its own shares, error bars and `expected_error` if some members cannot do without those
    rows. Otherwise it predicts as `model` does.
    """
    model = data_free_part(model)
    return dataclasses.replace(model, committee=model.committee.without_data(), notes=())
