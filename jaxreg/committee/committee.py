"""A fitted committee. Its arrays are NumPy's."""

import dataclasses
from typing import Any

import numpy as np

from jaxreg.committee.members.base import Member
from jaxreg.committee.predictor import Predictor, Uncertainty, families_of, stack_families
from jaxreg.committee.running import in_float64
from jaxreg.committee.schema import saved_as
from jaxreg.committee.targets.base import Target


@saved_as(
    "committee",
    members="members",
    target="target",
    typical_variance="typical_variance",
    method="method",
)
@dataclasses.dataclass(frozen=True, eq=False)
class Committee:
    members: tuple[Member, ...]
    target: Target
    typical_variance: np.ndarray  # within members, by output, at a new row
    method: str  # by which the posteriors were worked out

    @property
    def shares(self) -> np.ndarray:
        return np.array([member.share for member in self.members])

    @property
    def needs_data(self) -> bool:
        return any(member.kind.needs_data for member in self.members)

    def average(self, by_member: Any) -> Any:
        return self.shares @ np.asarray(by_member, float)

    @property
    def effective_parameters(self) -> float:
        return float(self.average([m.posterior.effective_parameters for m in self.members]))

    def predictor(self) -> Predictor:
        families = families_of(self.members)
        chosen = {
            family: self.members[place]
            for family, places in enumerate(families)
            for place in places
            if self.target.uses_variance and self.members[place].variance_share > 0
        }
        return Predictor(
            stack_families(self.members, families),
            self.shares[np.concatenate(families)][None],
            {family: Uncertainty.of(member) for family, member in chosen.items()},
            {family: np.array(member.variance_share) for family, member in chosen.items()},
            self.typical_variance[None],
            self.target,
        )

    def without_data(self) -> "Committee":
        """The same predictions, with no training rows but in members that need them."""
        with in_float64():
            members = [m._replace(posterior=m.kind.without_data(m.posterior)) for m in self.members]
        return dataclasses.replace(self, members=tuple(members))
