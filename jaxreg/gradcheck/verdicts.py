"""Each leaf's verdict, with kinks, domain edges and rounding told apart from faults."""

import functools
import math

import numpy as np

from jaxreg.gradcheck import slips
from jaxreg.gradcheck.differences import Site, norm, random_signs
from jaxreg.gradcheck.kinks import fault_on_kink
from jaxreg.gradcheck.programs import EXACT
from jaxreg.gradcheck.report import FAIL, INCONCLUSIVE, PASS, LeafReport
from jaxreg.gradcheck.rules import Rules
from jaxreg.gradcheck.subject import GIVEN
from jaxreg.gradcheck.trials import Trial, directions, disagreement, try_direction

_COARSEST_PASS = 0.2
_START = "that is just beside this point, where a leaf of zeros or ones hides it"
_LEVEL = "the gradient is zero here, so it was checked just beside"
_FIXED = "the given gradient does not follow the point, so a missing one would look the same"
_KINK = "on a kink, where there is no one derivative, so it was checked just beside it"


def blame(site: Site, culprits: set[str]) -> tuple[tuple[str, ...], str]:
    wrong = tuple(name for name in site.claims if name in culprits)
    others = " and ".join(
        [*(name for name in site.claims if name not in wrong), "finite differences"]
    )
    solver = ", or a solver's loose tolerance" * site.subject.value.iterates
    hint = f"; look for a wrong custom rule or a stop_gradient{solver}" * (wrong != (GIVEN,))
    return wrong, f"{' and '.join(wrong)} disagree{'s' * (len(wrong) == 1)} with {others}{hint}"


def _failure(
    site: Site, leaf: int, claims: dict[str, np.ndarray], trials: list[Trial]
) -> LeafReport:
    culprits, note = blame(site, set().union(*(trial.culprits for trial in trials)))
    trial = max(trials, key=lambda t: t.errors[culprits[0]] / t.resolution)
    claim, step = claims[culprits[0]], trial.estimate.step
    truth = next((value for name, value in claims.items() if name not in culprits), None)
    resolution = min(t.resolution for t in trials)
    if truth is None:
        error = trial.errors[culprits[0]]
        worst = slips.bisect(site, leaf, claim, trial.line.direction, step)
    else:
        error = norm(claim - truth) / max(norm(claim), norm(truth))
        worst = slips.furthest(claim, truth, 1e-4)
    slip = slips.name_slip(
        site, leaf, claim, truth, step, site.tolerance if truth is not None else resolution
    )
    notes = (note, slip) if slip else (note,)
    return LeafReport(site.subject.paths[leaf], FAIL, error, resolution, culprits, notes, worst)


def _settle(
    site: Site, leaf: int, claims: dict[str, np.ndarray], trials: list[Trial]
) -> LeafReport:
    """The verdict at a smooth point."""
    if any(trial.culprits for trial in trials) and site.subject.gradient_eps < 1e-5:
        # At a minimum a gradient is all rounding, and that is no fault.
        trials = [trial.allowing(10 * site.jitter(leaf)) for trial in trials]
    gap = disagreement(site, claims)
    if gap is not None and norm(gap) > 10 * site.jitter(leaf):
        direction = gap / np.abs(gap).max() * site.scales[leaf]
        decider = try_direction(site, leaf, claims, direction)
        if not decider.culprits and not any(trial.culprits for trial in trials):
            # One of the two is wrong, though finite differences are too coarse to say which.
            error = norm(gap) / max(map(norm, claims.values()))
            decider = decider._replace(
                errors=dict.fromkeys(claims, 0.0) | {GIVEN: error}, resolution=error / 2
            )
        trials = [*trials, decider]
    if any(trial.culprits for trial in trials):
        return _failure(site, leaf, claims, trials)

    best = min(trials, key=lambda trial: trial.resolution)
    report = LeafReport(site.subject.paths[leaf], PASS, max(best.errors.values()), best.resolution)
    if best.resolution <= _COARSEST_PASS:
        if site.subject.value.eps > EXACT or site.subject.gradient_eps > EXACT:
            return report.noting("coarser, as the code rounds below float64")
        iterates = site.subject.value.iterates
        return report.noting("coarser, as the code iterates to a tolerance") if iterates else report
    # A gradient of zero has no size of its own, so the whole function's is the yardstick.
    found, typical = trials[0].estimate, trials[0].line.typical
    faint = abs(found.slope) + found.error + typical <= max(
        site.tolerance * max(site.size, *site.reach), 1e-12
    )
    if faint and (typical == 0 or typical <= 30 * site.jitter(leaf) * site.scales[leaf]):
        report = report._replace(error=0.0, resolution=site.tolerance, level=True)
        return report.noting("the gradient is zero, to rounding")
    note = "finite differences find no steady slope above the function's rounding"
    return report._replace(verdict=INCONCLUSIVE).noting(note)


def _edges(site: Site, leaf: int) -> np.ndarray:
    """Entries that cannot move both ways. They are sought at 0 and at the leaf's extremes."""
    point, edges = site.point[leaf], np.zeros(site.point[leaf].shape, bool)
    step = site.subject.value.eps**0.6 * site.scales[leaf]
    for value in (0, point.min(), point.max()):
        if not np.isfinite(site.pair(leaf, step * (point == value))).all():
            edges |= point == value
    return edges


class Judge:
    def __init__(self, site: Site):
        self.site = site
        self._rules: dict[Site, Rules] = {}

    @functools.cached_property
    def _beside(self) -> tuple[Site, Site]:
        """Points just off this one, on opposite sides of any kink."""
        site, rng = self.site, np.random.default_rng(1)
        size = min(0.02, 30 * site.subject.value.eps ** (1 / 3))
        # A leaf at a domain's edge stays where it is.
        moves = [
            random_signs(rng, w.shape, size * scale)
            for w, scale in zip(site.point, site.scales, strict=True)
        ]
        moves = [move * np.isfinite(site.pair(leaf, move)).all() for leaf, move in enumerate(moves)]
        first, second = (
            Site(site.subject, [w + sign * move for w, move in zip(site.point, moves, strict=True)])
            for sign in (1, -1)
        )
        return first, second

    def _with_rules(self, site: Site, leaf: int, report: LeafReport) -> LeafReport:
        if site.subject.autodiff is None:
            return report
        if site not in self._rules:
            self._rules[site] = Rules(site, site.subject.autodiff)
        return self._rules[site].review(leaf, report)

    def _given_is_fixed(self, leaf: int) -> bool:
        """A gradient that was worked out beforehand does not follow the point."""
        here = self.site.claims.get(GIVEN)
        return here is not None and all(
            np.array_equal(here[leaf], side.claims[GIVEN][leaf]) for side in self._beside
        )

    def _check_beside(self, leaf: int, without_given: bool = False) -> LeafReport:
        beside = self._beside[0]
        claims = beside.claims_for(leaf)
        if without_given:
            claims.pop(GIVEN, None)
        trials = [try_direction(beside, leaf, claims, d) for d in directions(beside, leaf, None)]
        return self._with_rules(beside, leaf, _settle(beside, leaf, claims, trials))

    def _on_kink(self, leaf: int) -> LeafReport:
        site = self.site
        fixed = self._given_is_fixed(leaf) and bool(site.claims[GIVEN][leaf].any())
        report = self._check_beside(leaf, fixed and len(site.claims) > 1).noting(_KINK)
        if fixed and len(site.claims) == 1 and report.verdict == FAIL:
            return LeafReport(report.path, INCONCLUSIVE, notes=(_KINK,))
        if report.verdict != PASS:
            return report
        sides = np.array([side.guide[leaf] for side in self._beside])
        return fault_on_kink(site, leaf, sides) or report

    def _where_level(self, leaf: int, report: LeafReport) -> LeafReport:
        """Any multiple of a gradient of zero is right, so it is tried just beside as well."""
        beside = self._check_beside(leaf)
        if beside.culprits == (GIVEN,) and self._given_is_fixed(leaf):
            return report._replace(verdict=INCONCLUSIVE).noting(_FIXED)
        return report if beside.verdict == INCONCLUSIVE or beside.level else beside.noting(_LEVEL)

    @functools.cached_property
    def _at_a_start(self) -> bool:
        """A leaf of zeros or ones, as layers start with, hides a missing term or factor."""
        return any(np.all(leaf == value) for leaf in self.site.point for value in (0, 1))

    def leaf(self, leaf: int) -> LeafReport:
        report = self._by_differences(leaf)
        if report.verdict == PASS and report.level:
            report = self._where_level(leaf, report)
        elif report.verdict == PASS and self.site.subject.autodiff and self._at_a_start:
            # Not the given gradient, which may use a forward pass that was saved at this point.
            beside = self._check_beside(leaf, without_given=True)
            report = beside.noting(_START) if beside.verdict == FAIL else report
        return self._with_rules(self.site, leaf, report)

    def _by_differences(self, leaf: int) -> LeafReport:
        site, path = self.site, self.site.subject.paths[leaf]
        claims = site.claims_for(leaf)
        broken = {name: ~np.isfinite(c) for name, c in claims.items() if not math.isfinite(norm(c))}
        if not broken:
            trials = [try_direction(site, leaf, claims, d) for d in directions(site, leaf, None)]
            if math.isfinite(trials[0].estimate.slope) or not _edges(site, leaf).any():
                suspect = [trials[0], *(trial for trial in trials[1:] if trial.culprits)]
                if any(trial.line.is_kinked(trial.estimate.step) for trial in suspect):
                    return self._on_kink(leaf)
                return _settle(site, leaf, claims, trials)

        edges = _edges(site, leaf)
        for name, entries in broken.items():
            if np.any(entries & ~edges):
                first = slips.entry(claims[name], int(np.argmax(entries & ~edges)), math.nan)
                note = f"{name} is {first.claimed} at {list(first.index)}"
                return LeafReport(path, FAIL, culprits=tuple(broken), notes=(note,))
        report = LeafReport(path, INCONCLUSIVE)
        if not edges.all():
            claims = {name: np.where(edges, 0, claim) for name, claim in claims.items()}
            trials = [try_direction(site, leaf, claims, d) for d in directions(site, leaf, ~edges)]
            report = _settle(site, leaf, claims, trials)
        note = f"{edges.sum()} of {edges.size} entries lie at the edge of the function's domain"
        if report.verdict == PASS:
            report, note = report._replace(verdict=INCONCLUSIVE), f"{note}; the others pass"
        return report.noting(note)
