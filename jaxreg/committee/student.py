"""Student's t, which a new measurement follows."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.committee import defaults


class StudentT(NamedTuple):
    """Each field is (rows, targets)."""

    mean: Any
    scale: Any
    dof: Any

    @property
    def std(self) -> Any:
        return self.scale * self.dof.__array_namespace__().sqrt(self.dof / (self.dof - 2))

    def quantile(self, level: float) -> np.ndarray:
        from scipy import special

        # The inverse is slow, and the rows nearly always share their degrees of freedom.
        dof = self.dof[:1] if np.all(self.dof == self.dof[:1]) else self.dof
        return self.mean + self.scale * special.stdtrit(dof, level)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        from scipy import special

        return special.stdtr(self.dof, (y - self.mean) / self.scale)

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        from scipy import special

        z, dof = (y - self.mean) / self.scale, self.dof
        peak = -special.betaln(dof / 2, 0.5) - np.log(dof) / 2 - np.log(self.scale)
        return peak - (dof + 1) / 2 * np.log1p(z * z / dof)

    def plus_gaussian(self, std: Any) -> "StudentT":
        """The sum's exact variance, with Welch and Satterthwaite's degrees of freedom."""
        xp = self.scale.__array_namespace__()
        total = xp.hypot(self.std, std)
        own_share = (self.std / total) ** 2
        dof = self.dof / xp.maximum(own_share**2, self.dof / defaults.GAUSSIAN_DOF)
        return StudentT(self.mean, total * xp.sqrt((dof - 2) / dof), dof)

    def log_mass(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Between two values. It is taken in the lower tail, where no digits are lost."""
        from scipy import special

        low, high = ((end - self.mean) / self.scale for end in (low, high))
        low, high = np.where(low > -high, (-high, -low), (low, high))
        mass = special.stdtr(self.dof, high) - special.stdtr(self.dof, low)
        return np.log(np.maximum(mass, np.finfo(float).tiny))
