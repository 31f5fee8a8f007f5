"""Every public function and command, on a small and a large input: cold, warm and peak memory."""

import os
import subprocess
import sys
import tempfile
import threading
import warnings
from functools import partial
from pathlib import Path

import common
import jax
import jax.numpy as jnp
import optax
import psutil
from sklearn.datasets import make_friedman1
from sklearn.neural_network import MLPRegressor

import jaxreg
from jaxreg import bayes, export, report
from jaxreg.sklearn import BayesianMLPClassifier, BayesianMLPRegressor

KEY, ADAM = jax.random.key(0), optax.adam(1e-2)


def with_peak(fn, process):
    """Seconds, and the most megabytes that `process()` held meanwhile."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            try:
                peak.append(process().memory_info().rss)
            except (psutil.Error, IndexError):
                continue

    threading.Thread(target=watch).start()
    try:
        return common.timed(fn)[1], max(peak) / 1e6
    finally:
        done.set()


def warm(fn, seconds):
    return common.race({"": fn}, 0.02, 3)[""] if seconds < 0.02 else seconds


def measure(name, fn, baseline="", rival=None):
    cold, peak = with_peak(fn, psutil.Process)
    ours, ratio = warm(fn, common.timed(fn)[1]), ""
    if rival is not None:
        common.timed(rival)
        ratio = warm(rival, common.timed(rival)[1]) / ours
    peak = max(peak, psutil.Process().memory_info().rss / 1e6)
    common.row(name, cold, f"{1000 * ours:,.3f}", round(peak), baseline, ratio)


def plain_forward(net, x):
    for w, b in net.layers[:-1]:
        x = jnp.tanh(x @ w + b)
    return x @ net.layers[-1].w + net.layers[-1].b


def squares(net, batch, key=None):
    return jnp.mean((plain_forward(net, batch[0])[:, 0] - batch[1]) ** 2) / 2


def blocks(rows, width):
    x, y = jax.device_put(make_friedman1(rows, noise=1, random_state=0))
    y, sizes, gaussian = y / 10, (10, width, width, 1), {"likelihood": "gaussian"}
    net, bare = jaxreg.init_mlp(KEY, sizes), "bare jit"
    measure("init_mlp", partial(jaxreg.init_mlp, KEY, sizes))
    measure(
        "forward", partial(jaxreg.forward, net, x), bare, partial(jax.jit(plain_forward), net, x)
    )
    measure(
        "dropout",
        partial(jaxreg.dropout, KEY, x, 0.8),
        "bernoulli",
        partial(jax.jit(lambda k, x: x * jax.random.bernoulli(k, 0.8, x.shape) / 0.8), KEY, x),
    )
    measure("mc_dropout", partial(jaxreg.mc_dropout, KEY, net, x, keep_prob=0.8, samples=10))
    measure(
        "cost",
        partial(jaxreg.cost, net, x, y, **gaussian),
        bare,
        partial(jax.jit(squares), net, (x, y)),
    )
    measure(
        "backprop",
        partial(jaxreg.backprop, net, x, y, **gaussian),
        "jit(grad)",
        partial(jax.jit(jax.grad(squares)), net, (x, y)),
    )
    measure(
        "l2_penalty",
        partial(jaxreg.l2_penalty, net, 0.1),
        "optax's norm",
        partial(optax.tree.norm, net),
    )
    for fn in (jaxreg.l1_penalty, jaxreg.l2_grad, jaxreg.l1_grad):
        measure(fn.__name__, partial(fn, net, 0.1))
    measure("weight_mask", partial(jaxreg.weight_mask, net))
    measure(
        "fit_scaler", partial(jaxreg.fit_scaler, x), "mean and std", lambda: (x.mean(0), x.std(0))
    )
    measure("gradient_flow", partial(jaxreg.gradient_flow, net, x))
    measure("bias_variance", partial(jaxreg.bias_variance, 0.1, 0.2))
    train = partial(jaxreg.train, KEY, squares, net, (x, y), epochs=10, batch_size=64)
    peer = MLPRegressor(
        hidden_layer_sizes=(width, width), activation="tanh", batch_size=64, max_iter=10
    )
    measure("train", partial(train, optimizer=ADAM), "MLPRegressor", partial(peer.fit, x, y))
    for name, optimizer in {
        "decay_weights": optax.chain(jaxreg.decay_weights(1e-3), ADAM),
        "proximal_sgd": jaxreg.proximal_sgd(1e-3, l1=1e-3),
        "proximal_adam": jaxreg.proximal_adam(1e-3, l1=1e-3),
    }.items():
        measure(
            f"train, {name}",
            partial(train, optimizer=optimizer),
            "Adam",
            partial(train, optimizer=ADAM),
        )
    measure(
        "learning_curve",
        partial(jaxreg.learning_curve, KEY, lambda key, data: net, squares, (x, y), (x, y)),
    )
    measure("check_gradient", partial(jaxreg.check_gradient, squares, net, (x[:256], y[:256])))
    tuned = partial(
        bayes.train,
        KEY,
        jaxreg.forward,
        net,
        (x, y),
        optimizer=ADAM,
        epochs=10,
        batch_size=64,
        **gaussian,
    )
    measure("bayes.train", tuned, "train", partial(train, optimizer=ADAM))
    state = bayes.self_tuning_decay().init(net)
    measure(
        "bayes.update_decay",
        partial(bayes.update_decay, state, jaxreg.forward, net, (x, y), **gaussian),
    )
    fit = partial(bayes.fit_posterior, jaxreg.forward, jaxreg.init_mlp(KEY, (10, 20, 1)), x, y)
    measure("bayes.fit_posterior", fit)
    measure("bayes.predict", partial(bayes.predict, posterior := fit(), jaxreg.forward, x))
    measure("bayes.standard_errors", partial(bayes.standard_errors, posterior, jaxreg.forward))


def tables(rows, folder):
    (x, y), one, kept = (
        make_friedman1(rows, noise=1, random_state=0),
        {"hidden": 20, "members": 1},
        [],
    )
    measure("fit", lambda: kept.append(jaxreg.fit(x, y)))
    model, peer = kept[0], MLPRegressor(max_iter=200, random_state=0)
    measure(
        "BayesianMLPRegressor, one network",
        partial(BayesianMLPRegressor(**one).fit, x, y),
        "MLPRegressor",
        partial(peer.fit, x, y),
    )
    measure(
        "BayesianMLPClassifier, one network", partial(BayesianMLPClassifier(**one).fit, x, y > 14)
    )
    measure(
        "predict, one row's mean",
        lambda: jaxreg.predict(model, x[:1]).mean,
        "MLPRegressor",
        partial(peer.predict, x[:1]),
    )
    measure("predict, one row's std", lambda: jaxreg.predict(model, x[:1]).std)
    measure("predict, all intervals", lambda: jaxreg.predict(model, x).interval())
    measure("predict, 100 joint draws", lambda: jaxreg.predict(model, x).sample(100))
    f = jaxreg.as_function(model)
    measure("as_function, all slopes", partial(jax.jit(jax.grad(lambda x: f(x).mean.sum())), x))
    measure("without_data", partial(jaxreg.without_data, model))
    measure("compare", partial(jaxreg.compare, x, y, hidden=[(), 20], members=1))
    measure("cross_validate", lambda: kept.append(jaxreg.cross_validate(x, y, **one)))
    measure("save", partial(jaxreg.save, model, folder / "model"))
    measure("load", partial(jaxreg.load, folder / "model"))
    for suffix in ("c", "m", "onnx", "xlsx"):
        measure(
            f"export.write, .{suffix}", partial(export.write, model, folder / f"model.{suffix}")
        )
    measure(
        "report.write, with its plots", partial(report.write, model, kept[-1], folder / "r.html")
    )


def commands(data, folder):
    common.header("Command", "First run, s", "Second run, s", "Peak MB")
    concrete, many = data / "uci" / "concrete.csv", folder / "many.csv"
    header, *lines = concrete.read_text().splitlines(keepends=True)
    many.write_text(header + "".join(lines) * (10**6 // len(lines) + 1))
    model, target = folder / "model", header.strip().split(",")[-1]
    fit = ["-m", "jaxreg", "fit", concrete, "--target", target, "--out", model]
    for name, arguments in {
        "import jax, optax": ["-c", "import jax, optax"],
        "and every public name": ["-c", "from jaxreg import *"],
        "--help": ["-m", "jaxreg", "--help"],
        "demo": ["-m", "jaxreg", "demo"],
        "fit, concrete": fit,
        "predict, concrete": [
            "-m",
            "jaxreg",
            "predict",
            model,
            concrete,
            "--out",
            folder / "p.csv",
        ],
        "predict, a million rows": [
            "-m",
            "jaxreg",
            "predict",
            model,
            many,
            "--out",
            folder / "p.csv",
        ],
        "export, .xlsx": ["-m", "jaxreg", "export", model, "--out", folder / "model.xlsx"],
    }.items():
        environment = os.environ | {"XDG_CACHE_HOME": str(folder / name)}
        run = partial(
            subprocess.run,
            [sys.executable, *arguments],
            env=environment,
            check=True,
            capture_output=True,
        )
        runs = [
            with_peak(run, lambda: psutil.Process().children()[0])
            for _ in range(1 if "million" in name else 2)
        ]
        common.row(name, runs[0][0], runs[1][0] if runs[1:] else "", round(runs[0][1]))


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=("commands", "small", "large"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    common.describe_machine("scikit-learn")
    with tempfile.TemporaryDirectory() as name:
        if "commands" in args.parts:
            commands(args.data, Path(name))
        for part, rows, width, table_rows in (
            ("small", 200, 16, 200),
            ("large", 20_000, 256, 2000),
        ):
            if part in args.parts:
                title = f"{rows:,} rows and {width} units; tables of {table_rows:,} rows"
                common.header(
                    title,
                    "Cold, s",
                    "Warm, ms",
                    "Process's peak MB",
                    "Baseline",
                    "Its time over ours",
                )
                blocks(rows, width)
                tables(table_rows, Path(name))


if __name__ == "__main__":
    main()
