"""The gradient checker's false alarms, misses and speed, beside JAX's and torch's."""

import collections
import functools
import sys
import warnings

import common
import gradient_cases as cases
import jax
import numpy as np
from jax.test_util import check_grads

import jaxreg

TORCH_MOST_PARAMETERS = 2000  # for its exhaustive mode


def ours(case):
    report = jaxreg.check_gradient(case.fn, case.params, *case.args, grad=case.grad)
    failed = [leaf.path for leaf in report.leaves if leaf.verdict == "fail"]
    elsewhere = case.culprit not in (None, cases.ANY_LEAF) and failed not in ([], [case.culprit])
    return "wrong leaf" if elsewhere else report.verdict


@functools.cache
def compiled(kind):
    """One compiled value and gradient for all the cases of a kind."""
    return {}


def jitted(case):
    grad = case.grad or jax.grad(case.fn)
    kind = (
        case.name,
        tuple((k, v.shape) for k, v in case.params.items()),
        str(jax.make_jaxpr(grad)(case.params, *case.args)),
    )
    return compiled(kind).setdefault("pair", (jax.jit(case.fn), jax.jit(grad)))


def with_jax(case):
    fn = jax.jit(case.fn) if case.name in cases.WRONG_RULES else cases.with_rule(*jitted(case))
    modes = ["rev", "fwd"] if "forward mode" in case.name else ["rev"]
    try:
        check_grads(lambda params: fn(params, *case.args), (case.params,), 1, modes=modes)
    except AssertionError:
        return "fail"
    return "pass"


def with_torch(case, fast):
    import torch

    too_many = not fast and sum(w.size for w in case.params.values()) > TORCH_MOST_PARAMETERS
    if too_many or case.name in cases.WRONG_RULES:
        return "not run"
    fn, grad = jitted(case)
    # A failure in the fast mode would run the slow one too, only to word its message.
    sys.modules["torch.autograd.gradcheck"]._run_slow_mode_and_get_error = lambda *args, **_: ""

    def tree(leaves):
        return {
            name: leaf.detach().numpy().copy()
            for name, leaf in zip(case.params, leaves, strict=True)
        }

    class Bridge(torch.autograd.Function):
        @staticmethod
        def forward(context, *leaves):
            context.params = tree(leaves)
            return torch.tensor(np.asarray(fn(context.params, *case.args)))

        @staticmethod
        def backward(context, g):
            found = grad(context.params, *case.args)
            return tuple(g * torch.tensor(np.asarray(found[name])) for name in case.params)

    leaves = [torch.tensor(w, requires_grad=True) for w in case.params.values()]
    return (
        "pass"
        if torch.autograd.gradcheck(Bridge.apply, leaves, fast_mode=fast, raise_exception=False)
        else "fail"
    )


def accuracy(count, peers):
    checkers = {"jaxreg": ours}
    if peers:
        checkers["check_grads"] = with_jax
        checkers["torch"] = functools.partial(with_torch, fast=False)
        checkers["torch, fast mode"] = functools.partial(with_torch, fast=True)
    tallies = collections.defaultdict(lambda: collections.defaultdict(collections.Counter))
    with jax.enable_x64(True):
        makers = (cases.right_case, cases.faulty_case, cases.wrong_rule_case)
        for case in (make(seed) for make in makers for seed in range(count)):
            for label, check in checkers.items():
                tallies[case.name if case.culprit else "right gradients"][label][check(case)] += 1
    common.header("Cases", *checkers)
    for name, by_checker in tallies.items():
        common.row(
            name, *(", ".join(f"{n} {v}" for v, n in t.most_common()) for t in by_checker.values())
        )


def speed(peers):
    jaxreg.check_gradient(lambda w: (w * w).sum(), np.ones(3))
    jax.jit(jax.grad(lambda w: (w * w).sum()))(np.ones(3))
    common.header("Measure", "jaxreg, s", "Reference, s", "Ratio")

    def line(name, seconds, reference):
        common.row(name, seconds, reference, seconds / reference)

    for depth in (3, 50):
        problem = cases.network((11,) * (depth + 1), 16)
        compiling = common.timed(jax.jit(jax.grad(cases.network_loss)), *problem)[1]
        first = common.timed(jaxreg.check_gradient, cases.network_loss, *problem)[1]
        line(f"first call, {2 * depth} leaves, over one jit(grad)", first, compiling)
        again = common.timed(jaxreg.check_gradient, cases.network_loss, *problem)[1]
        line(f"second call, {2 * depth} leaves, over one jit(grad)", again, compiling)

    params, x = jax.device_put(cases.network((784, 700, 700, 10), 64))
    forward = jax.jit(cases.network_loss)
    check = functools.partial(jaxreg.check_gradient, cases.network_loss, params, x)
    times = common.race({"check": check, "forward": lambda: forward(params, x)}, rounds=3)
    line(
        "a million parameters, a leaf, over one float32 forward pass",
        times["check"] / 6,
        times["forward"],
    )
    if peers:
        import torch

        params, x = cases.network((10, 32, 32, 3), 16)
        leaves = [torch.tensor(leaf, requires_grad=True) for leaf in jax.tree.leaves(params)]
        rows = torch.tensor(x)

        def loss(*leaves):
            return cases.network_loss(
                list(zip(leaves[::2], leaves[1::2], strict=True)), rows, torch.tanh
            )

        check = functools.partial(
            jaxreg.check_gradient, cases.network_loss, params, x, exhaustive=True
        )
        times = common.race(
            {"jaxreg": check, "torch": lambda: torch.autograd.gradcheck(loss, leaves)}
        )
        line("exhaustive, 10-32-32-3, over torch's", *times.values())


def main():
    parser = common.parser(__doc__, data=False)
    parser.add_argument(
        "--cases", type=int, default=200, help="right, faulty and wrong rules, each"
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--no-speed", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    common.describe_machine(*(() if args.no_peers else ("torch",)))
    if not args.no_speed:
        speed(not args.no_peers)
    if args.cases:
        accuracy(args.cases, not args.no_peers)


if __name__ == "__main__":
    main()
