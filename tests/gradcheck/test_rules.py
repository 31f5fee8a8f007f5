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


@pytest.mark.parametrize("use", [jnp.ones_like, abs, jnp.square, jnp.sign, lambda g: g.clip(max=9)])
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


def test_solvers_pass_at_their_own_tolerances():
    def swing(k):
        times = jnp.array([0.0, 5.0])
        return odeint(lambda y, _, k: jnp.array([y[1], -k * jnp.sin(y[0])]), W[:2], times, k)[1]

    root = np.random.default_rng(0).normal(size=(30, 30))
    matrix = root @ root.T / 30 + np.eye(30)
    for fn, w in [(swing, 2.0), (lambda b: jax.scipy.sparse.linalg.cg(matrix, b)[0], root[0])]:
        assert "iterates" in str(report := check_gradient(fn, w))
        assert report.verdict == "pass"
    assert not check_gradient(lambda k: swing(1.001 * k - jax.lax.stop_gradient(k) / 1000), 2.0)


def test_a_start_of_zeros_hides_no_missing_factor():
    scaled = jax.custom_vjp(lambda p: p["x"] * jnp.exp(p["log"]))
    scaled.defvjp(lambda p: (scaled(p), scaled(p)), lambda y, g: ({"x": g, "log": g * y},))
    found = verdicts(check_gradient(scaled, {"x": W, "log": 0 * W}))
    assert found == {"['x']": "fail", "['log']": "pass"}


@pytest.mark.parametrize(
    ("shares", "verdict"),
    [((1, 0), "pass"), ((0.5, 0.5), "pass"), ((1, 1), "fail"), ((0, 0), "fail")],
)
def test_tied_maxima_share_one_slope(shares, verdict):
    def backward(w, g):
        return g * jnp.where(w[1] == w[2], jnp.array([0.0, *shares, 0]), w == w.max())

    assert check_gradient(with_vjp(jnp.max, backward), np.array([1.0, 3, 3, -2])).verdict == verdict


def test_a_broken_reverse_mode_is_named():
    broken = jax.custom_vjp(squares)
    broken.defvjp(lambda w: (squares(w), w), lambda w, g: 2 * w * g)  # not a tuple
    assert "jax.grad, which raised" in str(check_gradient(broken, W, grad=lambda w: 2 * w))


def test_forward_mode_is_checked_where_there_is_one():
    assert check_gradient(jnp.sin, W).compared == ("jax.grad", "jax.jvp")
    assert check_gradient(with_vjp(squares, lambda w, g: 2 * w * g), W).compared == ("jax.grad",)
    report = check_gradient(lambda p: jnp.sqrt(jax.nn.relu(p[0])) + p[1] ** 2, (W, V))
    assert [leaf.culprits for leaf in report.leaves] == [("jax.jvp",), ()]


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
    assert_gradient(lambda p: (1e12 + p[0], 1e-9 * jnp.sin(p[1])), (1e12 * W, V))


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
    params = {"w": W, "start": 2, "steps": np.arange(2), "dropout": eqx.nn.Dropout(0.5)}
    report = check_gradient(
        lambda p, v, count: ((p["w"] @ v, p["w"].argmax()), v), params, V, 3, has_aux=True
    )
    named = (
        "params['dropout'].p",
        "params['start']",
        "params['steps']",
        "argument 1",
        "output[1]",
        "aux",
    )
    assert (report.verdict, report.unchecked) == ("pass", named)
    assert f"Not checked: {'; '.join(named)}." in str(report)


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
