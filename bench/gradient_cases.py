"""Seeded functions whose gradients are right, and faults to plant in them."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg

ANY_LEAF = "any leaf"


class Case(NamedTuple):
    name: str
    fn: Any
    params: dict
    args: tuple
    grad: Any = None
    culprit: str | None = None


def dense(p, x, activation, between=lambda h: h):
    hidden = between(activation(x @ p["w1"] + p["b1"]))
    return jnp.mean((activation(hidden @ p["w2"] + p["b2"]) @ p["w3"] - 1) ** 2)


def relu(p, x):
    return dense(p, x, jax.nn.relu)


def tanh(p, x):
    return dense(p, x, jnp.tanh)


def dropout(p, x):
    return dense(p, x, jax.nn.relu, lambda h: jaxreg.dropout(jax.random.key(0), h, 0.7))


def l1_with_zeros(p, x):
    return tanh(p, x) + jaxreg.l1_penalty(p, 0.01)


def attention(p, x):
    scores = jax.nn.softmax((x @ p["q"]) @ (x @ p["k"] + p["k_bias"]).T / 3)
    return jnp.mean((scores @ x @ p["v"]) ** 2)


def layer_norm(p, x):
    return jnp.mean(jnp.sin(jax.nn.standardize(x @ p["w"]) * p["scale"] + p["shift"]))


def convolution(p, x):
    maps = jax.nn.relu(jax.lax.conv(x.reshape(4, 2, 4, 4), p["first"], (1, 1), "SAME"))
    return jnp.mean(jax.lax.conv(maps, p["second"], (1, 1), "VALID") ** 2)


def ode(p, x):
    def slope(state):
        return jnp.tanh(state @ p["a"]) + p["drive"]

    def midpoint(state, _):
        return state + 0.05 * slope(state + 0.025 * slope(state)), None

    return jnp.mean(jax.lax.scan(midpoint, x, length=20)[0] ** 2)


def layers(width):
    return {
        "w1": (8, width),
        "b1": (width,),
        "w2": (width, width),
        "b2": (width,),
        "w3": (width, 1),
    }


KINDS = {
    "relu": (relu, layers(16)),
    "wide relu": (relu, layers(256)),
    "tanh": (tanh, layers(16)),
    "dropout": (dropout, layers(16)),
    "l1 with zeros": (l1_with_zeros, layers(16)),
    "attention": (attention, {"q": (8, 8), "k": (8, 8), "k_bias": (8,), "v": (8, 8)}),
    "layer norm": (layer_norm, {"w": (8, 12), "scale": (12,), "shift": (12,)}),
    "convolution": (convolution, {"first": (3, 2, 3, 3), "second": (2, 3, 3, 3)}),
    "ode": (ode, {"a": (8, 8), "drive": (8,)}),
}


def right_case(seed, kind=None):
    """Each leaf is given in units of its own, from 1e-6 to 1e6, and so is the result."""
    rng, kind = np.random.default_rng(seed), kind or list(KINDS)[seed % len(KINDS)]
    (inner, shapes), dtype = KINDS[kind], (np.float32, np.float64)[seed // len(KINDS) % 2]
    units = {name: dtype(10.0 ** rng.integers(-6, 7)) for name in [*shapes, "result"]}
    params = {}
    for name, shape in shapes.items():
        w = rng.normal(size=shape) / np.sqrt(shape[0]) * units[name]
        params[name] = (w * (rng.random(shape) < 0.7 if "zeros" in kind else 1)).astype(dtype)

    def fn(params, x, units):
        return units["result"] * inner({name: w / units[name] for name, w in params.items()}, x)

    return Case(kind, fn, params, (rng.normal(size=(16, 8)).astype(dtype), units))


def with_rule(fn, grad):
    """`fn`, with `grad` as its custom_vjp."""

    def wrapped(params, *args):
        ruled = jax.custom_vjp(lambda params, args: fn(params, *args))
        ruled.defvjp(
            lambda params, args: (fn(params, *args), (params, args)),
            lambda kept, g: (jax.tree.map(lambda leaf: g * leaf, grad(kept[0], *kept[1])), None),
        )
        return ruled(params, args)

    return wrapped


def faulty_case(seed):
    """The fault is in the given gradient or, for odd seeds, in a custom_vjp."""
    rng, fault = np.random.default_rng([seed, 1]), seed // 2 % 3
    case = right_case(seed, "wide relu" if fault == 1 else None)
    fn, params, (x, units) = case.fn, dict(case.params), case.args
    factors = {name: np.ones(w.shape) for name, w in params.items()}
    if fault == 0:
        name, leaf = "a leaf 0.01% wrong", rng.choice([name for name in params if name != "k_bias"])
        factors[leaf] *= 1.0001
    elif fault == 1:
        name, leaf = "one entry of 65,536 wrong by 10%", "w2"
        sizes = np.abs(jax.grad(fn)(params, x, units)[leaf]).ravel()
        factors[leaf].flat[rng.choice(np.flatnonzero(sizes > np.median(sizes[sizes > 0])))] = 1.1
    else:
        name, leaf = "a flipped sign in a tiny leaf", "tiny"
        params[leaf], factors[leaf] = (1e-6 * rng.normal(size=5)).astype(x.dtype), -np.ones(5)
        units = units | {"result": x.dtype.type(1)}

        def fn(params, x, units):
            others = {name: w for name, w in params.items() if name != "tiny"}
            return case.fn(others, x, units) + jnp.sum(params["tiny"] ** 2)

    def grad(params, x, units, factors):
        right = jax.grad(fn)(params, x, units)
        return {name: (g * factors[name]).astype(g.dtype) for name, g in right.items()}

    def value(params, x, units, factors):
        return fn(params, x, units)

    functions = (with_rule(value, grad), None) if seed % 2 else (value, grad)
    return Case(name, functions[0], params, (x, units, factors), functions[1], f"['{leaf}']")


def with_vjp(fn, backward, forward=None):
    """`fn` of one array, whose rule is `backward(w, cotangent)`."""
    ruled = jax.custom_vjp(lambda w: fn(w))
    ruled.defvjp(lambda w: ((forward or fn)(w), w), lambda w, g: (backward(w, g),))
    return ruled


def with_jvp(fn, tangent):
    """`fn` of one array, whose rule is `tangent(w, t)`."""
    ruled = jax.custom_jvp(lambda w: fn(w))
    ruled.defjvp(lambda primals, tangents: (fn(*primals), tangent(*primals, *tangents)))
    return ruled


def squares(w):
    return jnp.sum(w**2)


def _solved_wrongly_forward(w):
    """The solve for a tangent is stopped short, and the transposed one is not."""
    matrix = 2 + jnp.arange(w.size, dtype=w.dtype)
    solve, transposed = (lambda _, b: 0.99 * b / matrix), (lambda _, b: b / matrix)
    solution = jax.lax.custom_linear_solve(lambda v: matrix * v, w, solve, transposed)
    return jnp.sum(solution + jax.lax.stop_gradient(w / matrix - solution))


# Each is a term of one more leaf.
WRONG_RULES = {
    "a rule that ignores its cotangent": with_vjp(squares, lambda w, g: 2 * w),
    "a rule that drops its cotangent's sign": with_vjp(squares, lambda w, g: 2 * w * abs(g)),
    "a forward rule whose value is 1% out": with_vjp(
        squares, lambda w, g: 2 * w * g, lambda w: 1.01 * squares(w)
    ),
    "a slope of 1.5 on the kink of abs": with_vjp(
        lambda w: jnp.abs(w).sum(), lambda w, g: g * jnp.where(w == 0, 1.5, jnp.sign(w))
    ),
    "a complex rule with no conjugate": with_vjp(lambda z: squares(abs(z)), lambda z, g: 2 * z * g),
    "a solve that is 1% out in forward mode": _solved_wrongly_forward,
}


def wrong_rule_case(seed):
    name, rule = list(WRONG_RULES.items())[seed % len(WRONG_RULES)]
    case, rng = right_case(seed // len(WRONG_RULES)), np.random.default_rng([seed, 2])
    (x, units), real = case.args, rng.normal(size=5) * (np.arange(5) > 0)
    leaf = real.astype(x.dtype)
    if "complex" in name:
        leaf = leaf + 1j * rng.normal(size=5).astype(x.dtype)

    def fn(params, x, units):
        others = {name: w for name, w in params.items() if name != "ruled"}
        return case.fn(others, x, units) + rule(params["ruled"])

    # A wrong value is no one leaf's fault.
    culprit = ANY_LEAF if "value" in name else "['ruled']" + ".imag" * ("complex" in name)
    args = (x, units | {"result": x.dtype.type(1)})
    return Case(name, fn, case.params | {"ruled": leaf}, args, culprit=culprit)


def network(sizes, rows):
    rng = np.random.default_rng(0)
    shapes = itertools.pairwise(sizes)
    params = [(rng.normal(size=s) / s[0] ** 0.5, rng.normal(size=s[1]) / 10) for s in shapes]
    return params, rng.normal(size=(rows, sizes[0]))


def network_loss(params, x, tanh=jnp.tanh):
    for w, b in params[:-1]:
        x = tanh(x @ w + b)
    return ((x @ params[-1][0] + params[-1][1] - 1) ** 2).mean()
