"""Members of a wide table: each sees a few projections of the inputs, found from its own rows."""

from collections.abc import Callable
from typing import Any, ClassVar

from jax import Array

from jaxreg.bayes import Posterior
from jaxreg.committee import defaults
from jaxreg.committee.given import Recipe, Solver
from jaxreg.committee.members.base import KINDS, Kind, Memory, Task, Trained, register
from jaxreg.committee.members.kernel import KernelMember
from jaxreg.committee.members.network import Linear, Network
from jaxreg.committee.projections import find_projections


def _inner(posterior: Posterior) -> Posterior:
    return posterior._replace(params=posterior.params["inner"])


class Projected(Kind):
    inner_tag: ClassVar[str]
    selects_inputs = True

    @property
    def inner(self) -> Kind:
        return KINDS[self.inner_tag]

    def fit(self, task: Task, on_steps: Callable[[int], None]) -> Trained:
        classes = task.outputs if task.likelihood == "categorical" else 0
        matrix, z = find_projections(task.z, task.y, task.weight, classes, task.seed)
        trained = self.inner.fit(task._replace(z=z), on_steps)
        params = {"projections": matrix, "inner": trained.posterior.params}
        return trained._replace(posterior=trained.posterior._replace(params=params))

    def outputs(self, params: Any, z: Array) -> Array:
        return self.inner.outputs(params["inner"], z @ params["projections"])

    def variance(self, posterior: Posterior, z: Array) -> Array:
        return self.inner.variance(_inner(posterior), z @ posterior.params["projections"])

    def deviation(self, key: Array, posterior: Posterior, z: Array) -> Array:
        return self.inner.deviation(key, _inner(posterior), z @ posterior.params["projections"])

    def parameters(self, params: Any) -> int:
        return self.inner.parameters(params["inner"])

    def can_be_exported(self, params: Any) -> bool:
        return self.inner.can_be_exported(params["inner"])

    def memory(
        self, recipe: Recipe, solver: Solver, rows: int, inputs: int, outputs: int
    ) -> Memory:
        inner = self.inner.memory(recipe, solver, rows, defaults.PROJECTIONS, outputs)
        search = 8 * defaults.COPIES_OF_CURVATURE * min(rows, defaults.ROWS_TO_PROJECT) * inputs
        return inner._replace(while_fitting=max(inner.while_fitting, search))

    def method(self, posterior: Posterior) -> str | None:
        return self.inner.method(_inner(posterior))

    def without_data(self, posterior: Posterior) -> Posterior:
        return self.inner.without_data(_inner(posterior))._replace(params=posterior.params)


@register
class ProjectedNetwork(Projected):
    tag, inner_tag, noun = "projected network", Network.tag, Network.noun


@register
class ProjectedLinear(Projected):
    tag, inner_tag, noun = "projected linear", Linear.tag, Linear.noun


@register
class ProjectedKernel(Projected):
    tag, inner_tag, noun = "projected kernel", KernelMember.tag, KernelMember.noun
    needs_data = True
