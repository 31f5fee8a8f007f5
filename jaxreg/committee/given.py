"""What a committee is given: the rows, the user's choices, and a recipe for each member."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.bayes.kernel.evidence import Part
from jaxreg.blocks.activations import ACTIVATIONS
from jaxreg.blocks.arguments import choose, count


class Sample(NamedTuple):
    """The training rows, in the user's units."""

    x: np.ndarray  # (rows, inputs), all finite
    y: np.ndarray  # (rows, targets), with NaN for gaps; or class numbers
    weight: np.ndarray  # in independent measurements
    y_std: np.ndarray | None  # known error bars, shaped like y
    likelihood: str
    classes: int  # 0 for regression
    group: np.ndarray  # the same for rows that are left out together


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices:
    """Those of `jaxreg.fit`'s options that shape the committee."""

    seed: int = 0
    hidden: int | Sequence[int] | None = None
    members: int | None = None
    activation: str | None = None
    prior: Any = "auto"
    method: str = "auto"
    max_steps: int | None = None
    dtype: Any = None
    bounds: Any = None
    likelihood: str | None = None
    progress: Callable[[int, int], object] | None = None

    def __post_init__(self) -> None:
        choose("method", self.method, dict.fromkeys(("auto", "exact", "minibatch", "trainbr")))
        count("seed", self.seed, 0)
        if self.activation is not None:
            choose("activation", self.activation, ACTIVATIONS)

    @property
    def classic(self) -> bool:
        return self.method == "trainbr"

    @property
    def own_prior(self) -> bool:
        return not (isinstance(self.prior, str) and self.prior == "auto")

    @property
    def describe_a_network(self) -> bool:
        return self.hidden is not None or self.activation is not None or self.own_prior

    @property
    def single(self) -> bool:
        """Whether there is to be only one member."""
        if self.members is not None:
            return self.members == 1
        return self.classic or (self.hidden is not None and np.size(self.hidden) == 0)


class Problem(NamedTuple):
    """What decides which kinds of member suit."""

    choices: Choices
    likelihood: str  # that members are given
    rows: int
    outputs: int
    minibatch: bool = False

    @property
    def classifier(self) -> bool:
        return self.likelihood in ("bernoulli", "categorical")


class Recipe(NamedTuple):
    """One member, before it is fitted. A kind reads the fields that it needs."""

    kind: str  # its tag
    transform: str = "standardized"  # or "ranks", or "thresholds"
    activation: str = "identity"
    signal_to_noise: float = 1.0  # with `warmup`, as in `fit_posterior`
    warmup: int = 0
    hidden: tuple[int, ...] = ()
    prior: Any = "layer"  # a name, None, or an array of group numbers by input
    parts: tuple[Part, ...] = ()  # of a kernel
    scatter: float = 0.0  # of its start

    @property
    def is_network(self) -> bool:
        return self.kind in ("network", "projected network")


class Solver(NamedTuple):
    """How the members are fitted."""

    method: str  # "peak", "trainbr" or "minibatch"
    max_steps: int  # or epochs
    patience: int | None
    float64: bool
