"""A committee's prediction, as pure JAX functions of a pytree.

Each stage is jitted by itself, so that committees which differ in one stage share the others.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.bayes import Posterior
from jaxreg.bayes.compiling import brief_jit
from jaxreg.blocks.arguments import PyTree
from jaxreg.committee.members.base import KINDS, Member
from jaxreg.committee.mixture import Mixture
from jaxreg.committee.targets.base import Distribution, Target
from jaxreg.committee.transforms import Transform


def families_of(members: Sequence[Member]) -> list[list[int]]:
    """The places of members that have one kind, one transform and parameters of one shape."""
    alike: dict[Any, list[int]] = {}
    for place, member in enumerate(members):
        leaves, structure = jax.tree.flatten(member.posterior.params)
        transform = tuple(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(member.transform))
        key = (member.tag, transform, structure, tuple(leaf.shape for leaf in leaves))
        alike.setdefault(key, []).append(place)
    return list(alike.values())


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Family:
    """Members that run as one."""

    tag: str = dataclasses.field(metadata={"static": True})
    transform: Transform
    params: PyTree  # stacked


def stack_families(members: Sequence[Member], families: list[list[int]]) -> list[Family]:
    def stacked(family: list[int]) -> Family:
        params = jax.tree.map(
            lambda *p: np.stack(p), *(members[m].posterior.params for m in family)
        )
        return Family(members[family[0]].tag, members[family[0]].transform, params)

    return list(map(stacked, families))


@brief_jit
def transformed(families: list[Family], x: Array) -> list[Array]:
    return [family.transform.apply(x) for family in families]


@brief_jit
def run_families(families: list[Family], inputs: list[Array]) -> Array:
    """(rows, members, outputs), from each family's transformed inputs."""
    with jax.default_matmul_precision("highest"):
        outputs = [
            jax.vmap(KINDS[family.tag].outputs, (0, None), 1)(family.params, z)
            for family, z in zip(families, inputs, strict=True)
        ]
    return jnp.concatenate(outputs, 1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Uncertainty:
    """What one member's variance needs."""

    tag: str = dataclasses.field(metadata={"static": True})
    posterior: Posterior

    @classmethod
    def of(cls, member: Member) -> "Uncertainty":
        needed = ("params", "noise_precision", "covariance", "noise")
        blanks: Any = {name: None for name in Posterior._fields if name not in needed}
        return cls(member.tag, member.posterior._replace(**blanks))

    @brief_jit
    def variance(self, z: Array) -> Array:
        return KINDS[self.tag].variance(self.posterior, z)

    @brief_jit
    def deviations(self, seeds: Array, stream: int, z: Array) -> Array:
        def draw(seed: Array) -> Array:
            key = jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), stream)
            return KINDS[self.tag].deviation(key, self.posterior, z)

        return jax.vmap(draw, out_axes=1)(seeds)


@brief_jit
def _weighted_sum(weights: list[Array], parts: list[Array]) -> Array:
    return jnp.asarray(sum(weight * part for weight, part in zip(weights, parts, strict=True)))


@brief_jit
def _distribution(target: Target, *details: Any) -> Distribution:
    with jax.default_matmul_precision("highest"):
        return target.distribution(*details)


@brief_jit
def _mean(target: Target, x: Array, mixture: Mixture, unknown: Array) -> Array:
    return _distribution(target, x, mixture, unknown, None).mean


class Predictor(NamedTuple):
    families: list[Family]
    shares: Any  # (1, members), in the families' order
    uncertainties: dict[int, Uncertainty]  # by family, of those whose variance counts
    variance_shares: dict[int, Any]
    typical_variance: Any  # (1, outputs)
    target: Target

    def mixture(self, x: Array, approximate: bool = False) -> Mixture:
        """`approximate` gives every row the typical within-member variance, at far less cost."""
        inputs = transformed(self.families, x)
        outputs = run_families(self.families, inputs)
        if approximate or not self.uncertainties:
            return Mixture(outputs, self.shares, self.typical_variance)
        parts = [each.variance(inputs[family]) for family, each in self.uncertainties.items()]
        within = _weighted_sum([self.variance_shares[f] for f in self.uncertainties], parts)
        return Mixture(outputs, self.shares, within)

    def mean(self, x: Array, unknown: Array) -> Array:
        """That of `distribution`, without the work for the rest."""
        return _mean(self.target, x, self.mixture(x, approximate=True), unknown)

    def distribution(self, x: Array, unknown: Array, y_std: Any, approximate: bool) -> Distribution:
        return _distribution(self.target, x, self.mixture(x, approximate), unknown, y_std)

    def deviations(self, seeds: Any, x: Array) -> Array:
        """(rows, draws, outputs), with the within-member variance. A seed is two uint32 words."""
        inputs = transformed(self.families, x)
        parts = [each.deviations(seeds, f, inputs[f]) for f, each in self.uncertainties.items()]
        return _weighted_sum([self.variance_shares[f] ** 0.5 for f in self.uncertainties], parts)
