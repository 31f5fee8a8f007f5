import equinox as eqx
import flax.linen as nn
import gradient_cases as cases
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg import assert_gradient, check_gradient

RNG = np.random.default_rng(0)
W, X = RNG.normal(size=(4, 4)), RNG.normal(size=(6, 4))


def loss(w):
    return jnp.sum(jnp.tanh(X @ w) ** 2)


def notes(report):
    return " ".join(note for leaf in report.leaves for note in leaf.notes)


@pytest.mark.parametrize("seed", range(0, 18, 2))
def test_right_gradients_pass(seed):
    case = cases.right_case(seed)
    assert_gradient(case.fn, case.params, *case.args)


@pytest.mark.parametrize("seed", range(6))
def test_planted_faults_are_found_in_their_leaf(seed):
    case = cases.faulty_case(seed)
    report = check_gradient(case.fn, case.params, *case.args, grad=case.grad)
    (failed,) = [leaf for leaf in report.leaves if leaf.verdict == "fail"]
    assert failed.path == case.culprit
    assert failed.culprits == (("jax.grad",) if seed % 2 else ("given gradient",))
    if "entry" in case.name:
        assert [e.index for e in failed.worst] == [tuple(np.argwhere(case.args[2]["w2"] != 1)[0])]


@pytest.mark.parametrize("in_rule", [False, True])
@pytest.mark.parametrize(
    ("slip", "named"),
    [
        (lambda g: 2 * g, "2 times"),
        (lambda g: g / 6, "1/6 times"),
        (lambda g: -g, "sign"),
        (lambda g: g.T, "transposed"),
        (lambda g: 0 * g, "missing"),
        (lambda g: g - 0.01 * W, "off by -0.01 times the leaf"),
    ],
)
def test_slips_are_named(slip, named, in_rule):
    def grad(w):
        return slip(jax.grad(loss)(w))

    report = (
        check_gradient(cases.with_rule(loss, grad), W)
        if in_rule
        else check_gradient(loss, W, grad=grad)
    )
    assert report.verdict == "fail"
    assert named in str(report)


def test_textbook_difference():
    report = check_gradient(loss, W, grad=lambda w: 2 * jax.grad(loss)(w), exhaustive=True)
    assert report.difference == pytest.approx(1 / 3, rel=1e-7)
    assert check_gradient(loss, W, exhaustive=True).difference < 1e-8
    assert check_gradient(loss, W).difference is None


def test_exhaustive_mode_sees_a_fault_in_a_faint_entry():
    weights = np.where(np.arange(16).reshape(4, 4) == 5, 1e-4, 1.0)
    fn = cases.with_rule(
        lambda w: jnp.sum(weights * jnp.sin(w)),
        lambda w: weights * jnp.cos(w) * (1 + 1e-3 * (weights < 1)),
    )
    assert [e.index for e in check_gradient(fn, W, exhaustive=True).leaves[0].worst] == [(1, 1)]


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float16])
def test_narrow_inputs_are_checked_in_float64(dtype):
    w = jnp.asarray(W, dtype)
    assert check_gradient(loss, w).leaves[0].resolution < 1e-5
    assert check_gradient(loss, w, grad=lambda w: 1.001 * jax.grad(loss)(w)).verdict == "fail"
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_rounding_inside_coarsens_the_resolution(dtype):
    def rounded(w):
        return loss(w.astype(dtype).astype(w.dtype)) + 0.1 * jnp.sum(w**2)

    (leaf,) = check_gradient(rounded, W, grad=lambda w: jax.grad(loss)(w) + 0.2 * w).leaves
    assert leaf.verdict != "fail"
    assert leaf.resolution > 1e-5
    assert check_gradient(rounded, W, grad=lambda w: -jax.grad(loss)(w)).verdict == "fail"


@pytest.mark.parametrize("seed", range(3))
def test_a_classifier_in_half_precision_is_no_false_alarm(seed):
    def fn(bias, z):
        logits = (z.astype(jnp.bfloat16) + bias.astype(jnp.bfloat16)).astype(jnp.float32)
        return -jax.nn.log_softmax(logits)[np.arange(4), [0, 1, 2, 1]].mean()

    z = np.random.default_rng(seed).normal(size=(4, 3))
    assert check_gradient(fn, np.zeros(3), z).verdict != "fail"


def test_a_function_that_only_runs_in_float32():
    def fn(w):
        return jax.lax.scan(
            lambda c, _: (jnp.tanh(c @ w), None), jnp.ones(4, jnp.float32), length=3
        )[0].sum()

    assert check_gradient(fn, jnp.asarray(W / 2)).verdict == "pass"


@pytest.mark.parametrize(
    "fn", [lambda w: jnp.abs(w).sum(), lambda w: jnp.sum(jax.nn.relu(w) * W[0])]
)
def test_a_kink_is_reported_and_hides_nothing(fn):
    w = np.array([0.0, 1.0, -2.0, 3.0])
    report = check_gradient(fn, w, exhaustive=True)
    assert report.verdict == "pass"
    assert "kink" in notes(report)
    fault = np.array([1, 1, 1, 1.01])
    fixed = np.asarray(jax.grad(fn)(w)) * fault
    for wrong in (lambda w: jax.grad(fn)(w) * fault, lambda w: fixed):
        assert check_gradient(fn, w, grad=wrong).leaves[0].worst[0].index == (3,)
    assert (
        check_gradient(cases.with_rule(fn, lambda w: jax.grad(fn)(w) * fault), w).verdict == "fail"
    )


def test_only_a_subgradient_passes_on_a_kink():
    w, fn = np.array([0.0, 1.0]), lambda w: jnp.abs(w).sum()
    assert check_gradient(fn, w, grad=jnp.sign).verdict == "pass"
    for slope, verdict in [(-1, "pass"), (0.7, "pass"), (1.001, "fail"), (-9, "fail")]:

        def grad(w, slope=slope):
            return jnp.where(w == 0, slope, jnp.sign(w))

        assert check_gradient(fn, w, grad=grad).verdict == verdict
        assert check_gradient(cases.with_rule(fn, grad), w).verdict == verdict


def test_many_kinks_at_once_are_no_fault():
    """Rows that leave the first layer dead sit on a kink of every unit of the next."""
    net = jaxreg.init_mlp(jax.random.key(0), (4, 2, 8, 8, 1), activation="relu")
    report = check_gradient(lambda net: jaxreg.cost(net, X, X[:, 0], likelihood="gaussian"), net)
    assert report.verdict == "pass"
    assert "kink" in notes(report)


def test_an_edge_is_reported_and_hides_nothing():
    w, fn = np.array([0.0, 1.0, 2.0]), lambda w: jnp.sqrt(w).sum()
    report = check_gradient(fn, w)
    assert report.verdict == "inconclusive"
    assert "edge" in notes(report)
    assert check_gradient(fn, w, grad=lambda w: 1 / jnp.sqrt(w)).verdict == "fail"
    assert_gradient(lambda w: jnp.log(w).sum(), np.array([1e-9, 1.0]))


@pytest.mark.parametrize(
    "fn",
    [
        lambda w: jnp.nan * w.sum(),
        lambda w: w.sum() + jnp.inf,
        lambda w: jnp.linalg.norm(0 * w) ** 2,
    ],
)
def test_non_finite_values_fail(fn):
    with pytest.raises(AssertionError, match=r"nan|inf"):
        assert_gradient(fn, W)


def test_zero_gradients_pass():
    assert_gradient(lambda p: jnp.sum(p["used"] ** 2), {"used": W, "unused": W})
    assert_gradient(lambda w: jnp.sum(w**2), np.zeros(3))
    assert_gradient(lambda w: jnp.sum((w - W) ** 2) + 1, W, grad=lambda w: 2 * w - 2 * W)
    best = np.linalg.lstsq(X, X[:, 0] ** 2)[0]
    assert_gradient(
        lambda w: jnp.sum((X @ w - X[:, 0] ** 2) ** 2),
        best,
        grad=lambda w: 2 * X.T @ X @ w - 2 * X.T @ X[:, 0] ** 2,
    )


def test_a_zero_gradient_hides_no_fault():
    def fn(w):
        return jnp.sum((w - W) ** 2)

    assert "1/2 times" in str(check_gradient(fn, W, grad=lambda w: w - W))
    assert check_gradient(cases.with_vjp(fn, lambda w, g: 2 * (w - W)), W).verdict == "fail"
    assert check_gradient(fn, W, grad=jnp.zeros_like).verdict == "inconclusive"


def test_a_check_that_could_not_fail_is_inconclusive():
    assert check_gradient(jax.nn.softmax, W[0], grad=jnp.zeros_like).verdict == "inconclusive"
    assert check_gradient(lambda w: jnp.round(w).sum(), W).verdict == "inconclusive"


def test_random_functions_are_named():
    key = jax.random.key(0)

    def with_a_new_mask(w):
        nonlocal key
        key, used = jax.random.split(key)
        return jaxreg.dropout(used, w, 0.5).sum()

    for fn, grad in [
        (with_a_new_mask, None),
        (lambda w: float(np.sum(np.asarray(w) * RNG.random(w.shape))), np.ones_like),
    ]:
        report = check_gradient(fn, W, grad=grad)
        assert report.verdict == "inconclusive"
        assert "random" in notes(report)


def test_flax_and_equinox_models():
    key, x = jax.random.key(0), jnp.asarray(X)
    linen = nn.Sequential([nn.Dense(3), nn.LayerNorm(), nn.Dense(1)])
    assert_gradient(lambda p, x: jnp.sum(linen.apply(p, x) ** 2), linen.init(key, x), x)
    model = (eqx.nn.MLP(4, 1, 5, 1, key=key), eqx.nn.Dropout(0.5), key, 3)

    def fn(model):
        return jnp.sum(model[1](jax.vmap(model[0])(x), key=model[2]) ** model[3])

    report = check_gradient(fn, model, grad=eqx.filter_grad(fn))
    assert (report.verdict, len(report.leaves)) == ("pass", 4)


def test_nnx_models():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # it can lag the newest JAX

    def fn(model):
        return jnp.sum(model(X) ** 2)

    assert_gradient(fn, nnx.Linear(4, 2, rngs=nnx.Rngs(0)), grad=nnx.grad(fn))


def test_array_outputs():
    assert_gradient(jnp.sin, W)
    assert_gradient(jnp.sin, W, grad=jnp.cos)
    assert_gradient(jax.nn.softmax, W[0], grad=jax.jacobian(jax.nn.softmax))
    assert not check_gradient(
        jax.nn.softmax, W[0], grad=lambda w: 2 * jax.jacobian(jax.nn.softmax)(w)
    )


def test_numpy_functions():
    def fn(w):
        w *= 2  # writes to its argument
        return float(np.sum(np.sin(np.asarray(w))))

    assert (
        check_gradient(fn, W, grad=lambda w: 2 * np.cos(2 * w), exhaustive=True).difference < 1e-8
    )
    assert "1/2 times" in str(check_gradient(fn, W, grad=lambda w: np.cos(2 * w)))
    assert_gradient(lambda t: t * t if t > 0 else -t, 4.0, grad=lambda t: 2 * t)
    with pytest.raises(ValueError, match="pass grad="):
        check_gradient(fn, W)


@pytest.mark.parametrize(
    ("grad", "message"),
    [
        (lambda p: {"w": p["w"]}, r"nothing for params\['b'\]"),
        (lambda p: {**p, "c": p["b"]}, r"\['c'\]"),
        (lambda p: {"w": p["w"].T, "b": p["b"]}, r"params\['w'\] has shape \(4, 6\).*transposed"),
    ],
)
def test_a_misshapen_gradient_names_its_leaf(grad, message):
    with pytest.raises(ValueError, match=message):
        check_gradient(lambda p: jnp.sum(p["w"] @ p["b"]), {"w": X, "b": W[0]}, grad=grad)


def test_repeats_do_not_compile_but_see_changed_code(compilations):
    factor = [np.full(4, 3.0)]

    def check(w):
        return check_gradient(
            lambda w: jnp.sum(jax.nn.relu(w) ** 3),
            w,
            grad=lambda w: factor[0] * jax.nn.relu(w) ** 2,
        )

    assert check(W[0])
    assert compilations
    compilations.clear()
    assert check(W[1] ** 2)
    factor[0] = np.full(4, 2.0)
    assert not check(W[1] ** 2)
    assert compilations == []
