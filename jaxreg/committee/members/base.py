"""What a kind of member must answer, and a member once it is fitted."""

import abc
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxreg.bayes import Posterior
from jaxreg.bayes.noise import AdditiveNoise, Noise
from jaxreg.bayes.status import History
from jaxreg.blocks.arguments import PyTree
from jaxreg.committee.given import Problem, Recipe, Solver
from jaxreg.committee.schema import UnknownKind, saved_as
from jaxreg.committee.transforms import Transform

_BY_ROW = ("z", "y", "weight", "full_weight", "group", "y_std")


class Task(NamedTuple):
    """One member's fit."""

    recipe: Recipe
    solver: Solver
    seed: int
    transform: Transform
    z: np.ndarray  # the inputs, transformed
    y: np.ndarray  # as the target prepared them
    weight: np.ndarray  # 0 for the rows that it must not see
    full_weight: np.ndarray  # with those rows
    group: np.ndarray  # the same for rows that are left out together
    y_std: np.ndarray | None  # if given, the noise must be held at this
    likelihood: str
    outputs: int
    wants_variance: bool  # at the rows that it leaves out

    def take(self, rows: np.ndarray) -> "Task":
        by_row = {name: getattr(self, name) for name in _BY_ROW}
        return self._replace(**{name: v[rows] for name, v in by_row.items() if v is not None})


class Trained(NamedTuple):
    """A member may go on to learn every row, if it can still predict each as if left out."""

    posterior: Posterior  # its `params` and `covariance` hold arrays, in records with a saved form
    outputs: np.ndarray | None = None  # then (rows, outputs): each without the row's group
    variances: np.ndarray | None = None


class Memory(NamedTuple):
    """In bytes."""

    while_fitting: float
    once_fitted: float


class Kind(abc.ABC):
    """A subclass is decorated with `register`. `z` is always the transformed inputs.

    `outputs`, `variance` and `deviation` are pure JAX. The last two are given a posterior with only
    its `params`, `covariance`, `noise` and `noise_precision`.
    """

    tag: ClassVar[str]  # in recipes and in saved files
    noun: ClassVar[str]  # in the summary
    needs_data: ClassVar[bool] = False  # its outputs are worked out from the training rows
    selects_inputs: ClassVar[bool] = False  # by its own rows, which it then fits flatteringly well

    def suits(self, problem: Problem) -> bool:
        """Whether a committee has it. By default, not if the user described a network."""
        return not problem.choices.describe_a_network

    @abc.abstractmethod
    def fit(self, task: Task, on_steps: Callable[[int], None]) -> Trained:
        """`on_steps` raises if the fit is no longer wanted, so call it now and then."""

    @abc.abstractmethod
    def outputs(self, params: PyTree, z: Array) -> Array:
        """(rows, outputs)."""

    @abc.abstractmethod
    def variance(self, posterior: Posterior, z: Array) -> Array:
        """Of the outputs, from the uncertainty in the parameters."""

    @abc.abstractmethod
    def deviation(self, key: Array, posterior: Posterior, z: Array) -> Array:
        """A joint draw of the outputs, less their mean. One key is one function, at any rows."""

    def parameters(self, params: PyTree) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(params))

    def can_be_exported(self, params: PyTree) -> bool:
        return True

    def memory(
        self, recipe: Recipe, solver: Solver, rows: int, inputs: int, outputs: int
    ) -> Memory:
        return Memory(0, 0)

    def method(self, posterior: Posterior) -> str | None:
        """How its covariance was worked out, if `Model.method` has a name for that."""
        return None

    def without_data(self, posterior: Posterior) -> Posterior:
        """The same distribution, held without the training rows unless it `needs_data`."""
        return posterior


KINDS: dict[str, Kind] = {}


def register[K: Kind](kind: type[K]) -> type[K]:
    if kind.tag in KINDS:
        raise ValueError(f"the tag {kind.tag!r} is taken")
    KINDS[kind.tag] = kind()
    return kind


@saved_as(
    "member",
    tag="kind",
    transform="transform",
    posterior="posterior",
    share="share",
    variance_share="variance_share",
)
class Member(NamedTuple):
    tag: str  # of its kind
    transform: Transform
    posterior: Posterior  # of NumPy arrays, in standardized units
    share: float = 1.0  # of the committee's mean
    variance_share: float = 1.0  # of the within-member variance; at 0 it keeps no covariance

    @property
    def kind(self) -> Kind:
        if self.tag not in KINDS:
            raise UnknownKind(self.tag)
        return KINDS[self.tag]


saved_as(
    "posterior",
    params="params",
    prior_precision="prior_precision",
    noise_precision="noise_precision",
    effective_parameters="effective_parameters",
    log_likelihood="log_likelihood",
    log_prior="log_prior",
    log_evidence="log_evidence",
    status="status",
    steps="steps",
    history="history",
    covariance="covariance",
    noise="noise",
)(Posterior)
saved_as("history", log_evidence="log_evidence", effective_parameters="effective_parameters")(
    History
)
saved_as("class noise", likelihood="likelihood")(Noise)
saved_as("additive noise", likelihood="likelihood", tail="tail", log_height="log_height")(
    AdditiveNoise
)
