"""The function under test, as one real number of its leaves, with its claimed gradients."""

import contextlib
import functools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.gradcheck.autodiff import Autodiff, differentiate
from jaxreg.gradcheck.layout import Layout, StructureError
from jaxreg.gradcheck.programs import Eager, Leaves, Program, Traced, is_inexact

GIVEN = "given gradient"
Claims = dict[str, list[np.ndarray]]
_MOST_OUTPUTS_APART = 8  # more are checked in so many sets, as each check is compiled
_LONGEST_ERROR = 160  # characters


class Request(NamedTuple):
    """As `check_gradient` was given them."""

    fn: Callable[..., Any]
    grad: Callable[..., Any] | None
    arguments: tuple[Any, ...]
    argnums: int | Sequence[int]
    has_aux: bool


class Subject(NamedTuple):
    paths: list[str]
    point: list[np.ndarray]  # float64
    dtypes: list[Any]  # that the function is given
    value: Program  # the number, and the size of its terms
    random: bool
    mixed: bool  # the number is a random mix of the outputs
    given: Program | None = None
    autodiff: Autodiff | None = None
    refusal: Exception | None = None  # of `jax.grad`, for a function that JAX can trace

    def as_given(self, point: Leaves) -> list[np.ndarray]:
        return [np.asarray(leaf, dtype) for leaf, dtype in zip(point, self.dtypes, strict=True)]

    def claims(self, point: Leaves) -> Claims:
        leaves, found = self.as_given(point), {}
        if self.given:
            found[GIVEN] = [np.asarray(leaf, np.float64) for leaf in self.given(leaves)]
        if self.autodiff:
            found[self.autodiff.name] = self.autodiff(leaves)[1]
        return found

    @property
    def compared(self) -> tuple[str, ...]:
        return (GIVEN,) * bool(self.given) + (self.autodiff.modes if self.autodiff else ())

    @property
    def gradient_eps(self) -> float:
        programs = filter(None, (self.given, self.autodiff and self.autodiff.gradient))
        return max((program.eps for program in programs), default=self.value.eps)


class Subjects(NamedTuple):
    whole: Subject  # of all the outputs
    apart: dict[str, Subject]  # of each, by name, as a large one would hide a small one's fault
    unchecked: list[str]


def first_line(error: Exception) -> str:
    return textwrap.shorten(f"{type(error).__name__}: {error}".splitlines()[0], _LONGEST_ERROR)


def _widened(value: Any) -> Any:
    if not is_inexact(value) or isinstance(value, jax.core.Tracer):
        return value
    wide = np.asarray(value, complex if value.dtype.kind == "c" else float)
    if wide.dtype == value.dtype:
        return value
    return jax.device_put(wide) if isinstance(value, jax.Array) else wide


def _first_that_runs(*attempts: Callable[[], Any]) -> Any:
    """The last attempt is the plainest, so its error is the one that the user would have met."""
    for attempt in attempts[:-1]:
        try:
            return attempt()
        except StructureError:
            raise
        except Exception:
            continue
    return attempts[-1]()


def _program(fn: Callable[[Leaves], Any], leaves: Leaves) -> Program:
    return _first_that_runs(
        lambda: Traced(fn, leaves),
        lambda: Eager(fn, leaves),
        lambda: Eager(lambda leaves: fn(jax.device_put(leaves)), leaves),
    )


def _keeping_state(fn: Callable[[Leaves], Any]) -> Callable[[Leaves], Any]:
    """A function that splits a global key must not be left with a tracer in it."""

    def kept(leaves: Leaves) -> Any:
        with jax.ensure_compile_time_eval():
            return fn(leaves)

    return kept


def _value_program(value: Callable[[Leaves], Any], leaves: Leaves) -> tuple[Program, bool]:
    """Also whether a second call gives another value."""
    program = again = _program(_keeping_state(value), leaves)
    if isinstance(program, Traced):
        again = Traced(_keeping_state(value), leaves)
    (first, size), (second, _) = program(leaves), again(leaves)
    # Sums on a GPU may differ in their order, and so in their last digits.
    return program, abs(float(first) - float(second)) > 100 * program.eps * float(size)


def _weights(output: Any, index: int, summed: bool) -> Any:
    """A fixed random mix of an output, in which no fault can cancel; or one weight for it all."""
    rng, shape = np.random.default_rng(index), () if summed else output.shape
    real, imaginary = (rng.uniform(0.5, 1.5, shape) * rng.choice([-1, 1], shape) for _ in range(2))
    return real + 1j * imaginary if output.dtype.kind == "c" else 1.0 if summed else real


def _outputs(request: Request, layout: Layout, leaves: Leaves) -> dict[str, Any]:
    result = request.fn(*layout.fill(leaves))
    if request.has_aux:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise StructureError("with has_aux=True, fn must return a pair, (output, aux)")
        result = result[0]
    return {
        f"output{jax.tree_util.keystr(path)}": np.asarray(v) if type(v) in (float, complex) else v
        for path, v in jax.tree.leaves_with_path(result)
    }


def _given_parts(request: Request, layout: Layout, leaves: Leaves) -> list[Any]:
    assert request.grad is not None
    gradient = request.grad(*layout.fill(leaves))
    if request.has_aux and isinstance(gradient, tuple) and len(gradient) == 2:
        with contextlib.suppress(StructureError):  # unless it comes with aux, as `jax.grad`'s does
            return layout.gather(gradient)
        gradient = gradient[0]
    return layout.gather(gradient)


def _subject(
    request: Request, layout: Layout, weights: dict[str, Any], given: Callable[..., Any] | None
) -> Subject:
    """Of the sum of some outputs, each times its `weights`."""

    def value(leaves: Leaves) -> tuple[Any, Any]:
        outputs = _outputs(request, layout, leaves)
        terms = [outputs[name] * weight for name, weight in weights.items()]
        return sum(term.sum() for term in terms).real, sum(abs(term).sum() for term in terms)

    leaves = layout.leaves
    point, dtypes = [np.asarray(w, np.float64) for w in leaves], [w.dtype for w in leaves]
    mixed = any(np.any(weight != 1) for weight in weights.values())
    subject = Subject(layout.paths, point, dtypes, *_value_program(value, leaves), mixed)
    if subject.random:
        return subject
    subject = subject._replace(given=given and _program(given, leaves))
    try:
        autodiff = differentiate(lambda leaves: value(leaves)[0], leaves, type(subject.value))
    except Exception as error:
        traced = isinstance(subject.value, Traced)
        if given is not None:
            return subject._replace(refusal=error if traced else None)
        if traced:
            raise
        raise ValueError(
            f"JAX cannot differentiate fn ({first_line(error)}); for NumPy code, pass grad="
        ) from error
    return subject._replace(autodiff=autodiff, refusal=autodiff.refusal)


def _with_given_gradient(request: Request, layout: Layout, name: str, output: Any) -> Subject:
    parts = functools.partial(_given_parts, request, layout)
    jacobian = layout.is_jacobian(
        _program(_keeping_state(parts), layout.leaves).shapes, output.shape
    )
    weights = _weights(output, 0, summed=not jacobian)

    def given(leaves: Leaves) -> list[Any]:
        return layout.slopes(
            [
                jnp.tensordot(weights, p, output.ndim) if jacobian else weights * p
                for p in parts(leaves)
            ]
        )

    return _subject(request, layout, {name: weights}, given)


def _build(request: Request) -> Subjects:
    layout = Layout(request.arguments, request.argnums)
    outputs = functools.partial(_outputs, request, layout)
    found = _program(_keeping_state(outputs), layout.leaves).shapes
    shapes = {name: output for name, output in found.items() if is_inexact(output)}
    unchecked = layout.unchecked + [name for name in found if name not in shapes]
    unchecked += ["aux"] * request.has_aux
    if not shapes:
        raise StructureError(f"fn must return floating-point numbers; got {list(found.values())}")
    if request.grad is not None:
        if len(found) != 1:
            raise StructureError(
                "with grad given, fn must return one number or one array; for more, see has_aux"
            )
        return Subjects(_with_given_gradient(request, layout, *shapes.popitem()), {}, unchecked)
    weights = {
        name: _weights(output, index, summed=len(shapes) == 1 and output.ndim == 0)
        for index, (name, output) in enumerate(shapes.items())
    }
    count = min(len(shapes), _MOST_OUTPUTS_APART)
    sets = [list(shapes)[first::count] for first in range(count)] if count > 1 else []
    apart = {
        " or ".join(names): _subject(request, layout, {n: weights[n] for n in names}, None)
        for names in sets
    }
    return Subjects(_subject(request, layout, weights, None), apart, unchecked)


def make_subjects(request: Request) -> Subjects:
    """In float64 if the function will take it, and otherwise in its own dtypes."""
    wide = request._replace(arguments=jax.tree.map(_widened, request.arguments))
    return _first_that_runs(lambda: _build(wide), lambda: _build(request))
