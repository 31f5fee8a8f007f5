"""`check_gradient` and `assert_gradient`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxreg.gradcheck.autodiff import REVERSE
from jaxreg.gradcheck.differences import Site
from jaxreg.gradcheck.exhaustive import check_every_entry
from jaxreg.gradcheck.report import FAIL, INCONCLUSIVE, PASS, LeafReport, Report
from jaxreg.gradcheck.subject import Request, Subject, first_line, make_subjects
from jaxreg.gradcheck.verdicts import Judge

_MIXED = "these entries are slopes of a fixed random mix of the outputs"
_NO_CHANGE = (
    "no fault could show, as fn is constant about this point; if only the sum of its outputs is, "
    "give their Jacobian"
)


def _obstacle(site: Site) -> tuple[str, str] | None:
    """A verdict and its reason, if there is no sense in taking differences at all."""
    if not math.isfinite(site.value):
        return FAIL, f"the function's value is {'inf or nan' if site.subject.mixed else site.value}"
    if site.subject.random:
        return (
            INCONCLUSIVE,
            "the function is random: two calls differ, so hold its key or seed fixed",
        )
    return None


def _check(subject: Subject, exhaustive: bool) -> tuple[list[LeafReport], float | None]:
    """Each leaf's report, and the textbook difference."""
    site = Site(subject, subject.point)
    if obstacle := _obstacle(site):
        leaves = [LeafReport(path, obstacle[0], notes=obstacle[1:]) for path in subject.paths]
        return leaves, math.nan if exhaustive else None
    leaves = list(map(Judge(site).leaf, range(len(subject.paths))))
    leaves, difference = check_every_entry(site, leaves) if exhaustive else (leaves, None)
    return [
        leaf.noting(_MIXED) if leaf.worst and subject.mixed else leaf for leaf in leaves
    ], difference


def _over_outputs(whole: LeafReport, apart: dict[str, LeafReport]) -> LeafReport:
    """One leaf's report, from those for all the outputs together and for each alone."""
    for name, alone in apart.items():
        if alone.verdict == FAIL:
            return alone.noting(f"in {name}")
    if whole.verdict == INCONCLUSIVE and {alone.verdict for alone in apart.values()} == {PASS}:
        return max(apart.values(), key=lambda alone: (not alone.level, alone.resolution))
    return whole


def check_gradient(
    fn: Callable[..., Any],
    params: Any,
    *args: Any,
    grad: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    exhaustive: bool = False,
) -> Report:
    """Compare `grad(params, *args)`, `jax.grad(fn)` and finite differences of `fn(params, *args)`.

    Each floating leaf of `params` is judged on its own scale, in float64, along a few random
    directions; `exhaustive` checks every coordinate too. `fn` may be NumPy code if `grad` is
    given. If `fn` returns an array, `grad` is either its Jacobian or the gradient of its sum.
    `argnums` and `has_aux` are as for `jax.grad`. Custom rules are also tried in forward mode,
    with another cotangent, and for their value.

    >>> import jax.numpy as jnp
    >>> report = check_gradient(lambda w: jnp.sum(w**2), jnp.arange(3.0), grad=lambda w: w)
    >>> report.verdict, report.leaves[0].notes[-1]
    ('fail', 'it is 1/2 times the right value: a constant factor')
    """
    if not callable(fn) or not (grad is None or callable(grad)):
        raise ValueError("fn and grad must be functions of (params, *args)")
    with jax.enable_x64(True), jax.default_matmul_precision("highest"), np.errstate(all="ignore"):
        whole, apart, unchecked = make_subjects(
            Request(fn, grad, (params, *args), argnums, bool(has_aux))
        )
        leaves, difference = _check(whole, exhaustive)
        by_output = {name: _check(subject, exhaustive)[0] for name, subject in apart.items()}
    leaves = [
        _over_outputs(leaf, {name: each[place] for name, each in by_output.items()})
        for place, leaf in enumerate(leaves)
    ]
    if whole.refusal is not None:
        unchecked.append(f"{REVERSE}, which raised {first_line(whole.refusal)}")
    if all(leaf.verdict == PASS and leaf.level for leaf in leaves):
        leaves = [leaf._replace(verdict=INCONCLUSIVE).noting(_NO_CHANGE) for leaf in leaves]
    return Report(tuple(leaves), whole.compared, difference, tuple(unchecked))


def assert_gradient(
    fn: Callable[..., Any],
    params: Any,
    *args: Any,
    grad: Callable[..., Any] | None = None,
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    exhaustive: bool = False,
) -> None:
    """Raise an AssertionError with `check_gradient`'s report, unless its verdict is "pass"."""
    report = check_gradient(
        fn, params, *args, grad=grad, argnums=argnums, has_aux=has_aux, exhaustive=exhaustive
    )
    if not report:
        raise AssertionError(str(report))
