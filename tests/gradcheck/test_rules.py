"""Custom rules, complex numbers, and the choice of arguments and outputs."""

import equinox as eqx
import gradient_cases as cases
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gradient_cases import squares, with_jvp, with_vjp
from jax.experimental.ode import odeint

from jaxreg import assert_gradient, check_gradient

W, V = np.random.default_rng(0).normal(size=(2, 4))
Z = W + 1j * V


def verdicts(report):
    return {leaf.path: leaf.verdict for leaf in report.leaves}


@pytest.mark.parametrize("seed", range(2 * len(cases.WRONG_RULES), 3 * len(cases.WRONG_RULES)))
def test_planted_rules_are_found_in_their_leaf(seed):
    case = cases.wrong_rule_case(seed)
    found = verdicts(check_gradient(case.fn, case.params, *case.args))
    failed = [path for path, verdict in found.items() if verdict == "fail"]
    assert failed == (list(found) if case.culprit == cases.ANY_LEAF else [case.culprit])


@pytest.mark.parametrize("use", [jnp.ones_like, abs, jnp.square, jnp.sign, lambda g: g.clip(-9, 9)])
@pytest.mark.parametrize("grad", [None, lambda w: 2 * w])
def test_a_misused_cotangent_is_named(use, grad):
    (leaf,) = check_gradient(with_vjp(squares, lambda w, g: 2 * w * use(g)), W, grad=grad).leaves
    assert (leaf.verdict, leaf.culprits) == ("fail", ("jax.grad",))
    assert "cotangent" in leaf.notes[0]


def test_a_rule_with_another_value_is_named():
    twice = jax.custom_jvp(jnp.sin)
    twice.defjvp(lambda w, t: (2 * jnp.sin(*w), jnp.cos(*w) * t[0]))
    for fn in (twice, with_vjp(jnp.sin, lambda w, g: g * jnp.cos(w), lambda w: 2 * jnp.sin(w))):
        for w in (W, 0 * W + np.pi / 2):
            assert "another value" in str(check_gradient(fn, w))


def test_an_adaptive_adjoint_is_linear_enough():
    def end(rates):
        times = jnp.array([0.0, 1.0])
        return odeint(lambda y, _, k: -k * y, jnp.ones(4), times, rates, rtol=1e-10, atol=1e-10)[1]

    assert_gradient(end, abs(W))


def test_forward_mode_is_checked_where_there_is_one():
    assert check_gradient(jnp.sin, W).compared == ("jax.grad", "jax.jvp")
    assert check_gradient(with_vjp(squares, lambda w, g: 2 * w * g), W).compared == ("jax.grad",)
    (leaf,) = check_gradient(lambda w: jnp.sqrt(jnp.where(w > 0, w, 0)).sum(), W).leaves
    assert leaf.culprits == ("jax.jvp",)


@pytest.mark.parametrize(
    ("use", "verdict"),
    [(lambda t: t, "pass"), (lambda t: 2 * t, "fail"), (abs, "fail"), (lambda t: t**3, "fail")],
)
def test_a_loop_is_checked_in_forward_mode_alone(use, verdict):
    sine = with_jvp(jnp.sin, lambda w, t: jnp.cos(w) * use(t))

    def iterated(w):
        return jax.lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, sine(s[1])), (0, w))[1]

    report = check_gradient(iterated, W)
    assert (report.verdict, report.compared) == (verdict, ("jax.jvp",))
    with pytest.raises(ValueError, match="at most 10,000 entries"):
        check_gradient(iterated, np.ones(10_001))


@pytest.mark.parametrize("z", [Z, Z.astype(np.complex64), 0.3 + 0.4j])
def test_complex_leaves_follow_jaxs_convention(z):
    def size(z):
        return squares(abs(z))

    assert_gradient(size, z, grad=lambda z: 2 * np.conj(z), exhaustive=True)
    assert verdicts(check_gradient(size, z, grad=lambda z: 2 * z)) == {
        ".real": "pass",
        ".imag": "fail",
    }


def test_complex_outputs():
    assert_gradient(jnp.fft.fft, Z)
    assert_gradient(np.sin, Z, grad=np.cos)
    assert_gradient(np.sin, Z, grad=lambda z: np.diag(np.cos(z)))
    assert_gradient(lambda w: np.exp(1j * w), W, grad=lambda w: 1j * np.exp(1j * w))
    assert not check_gradient(lambda w: np.exp(1j * w), W, grad=lambda w: -np.sin(w))
    assert not check_gradient(with_vjp(jnp.sin, lambda z, g: jnp.conj(g) * jnp.cos(z)), Z)


def test_a_large_output_does_not_hide_a_small_ones_fault():
    wrong = with_vjp(jnp.sin, lambda w, g: 1.01 * g * jnp.cos(w))
    report = check_gradient(lambda w: {"large": 1e8 * w, "small": wrong(w)}, W)
    assert report.verdict == "fail"
    assert "in output['small']" in report.leaves[0].notes


def product(a, b, power):
    return jnp.sum(a * b["v"] ** power), {"steps": 3, "text": "any"}


@pytest.mark.parametrize("argnums", [0, 1, -2, (0, 1), (1,)])
@pytest.mark.parametrize("with_aux", [False, True])
def test_grad_returns_what_jaxs_would(argnums, with_aux):
    def grad(*args):
        found = jax.grad(lambda *args: product(*args)[0], argnums)(*args)
        return (found, "aux") if with_aux else found

    assert_gradient(product, W, {"v": V}, 2, grad=grad, argnums=argnums, has_aux=True)


def test_a_fault_names_its_argument():
    def grad(a, b, _):
        return b["v"] ** 2, {"v": a * b["v"]}

    report = check_gradient(product, W, {"v": V}, 2, grad=grad, argnums=(0, 1), has_aux=True)
    assert verdicts(report) == {"params": "pass", "argument 1['v']": "fail"}


def test_what_was_not_checked_is_named():
    params = {"w": W, "start": 2, "dropout": eqx.nn.Dropout(0.5)}
    report = check_gradient(
        lambda p, v, count: ((p["w"] @ v, p["w"].argmax()), v), params, V, 3, has_aux=True
    )
    named = ("params['dropout'].p", "params['start']", "argument 1", "output[1]", "aux")
    assert (report.verdict, report.unchecked) == ("pass", named)
    assert f"Not checked: {', '.join(named)}." in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"argnums": 2}, "among 2 arguments"),
        ({"argnums": (0, 0)}, "different positions"),
        ({"argnums": "w"}, "argnums must be"),
        ({"has_aux": True}, "must return a pair"),
        ({"argnums": (0, 1), "grad": lambda w, v: v}, "must return a tuple"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        check_gradient(jnp.dot, W, V, **options)
