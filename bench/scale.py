"""Bayesian fits from a thousand rows to a million, on whatever device JAX finds."""

import common
import jax
import numpy as np

import jaxreg
from jaxreg import bayes

KEY, STEPS = jax.random.key(0), 6


def table(rows, inputs=8):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, inputs))
    return x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + 0.1 * rng.normal(size=rows)


def steps(sizes):
    common.header(
        "501 weights: rows",
        "dtype",
        f"ms a step, over {STEPS} steps",
        "Compile, s",
        "Peak GB on the host",
    )
    for rows in sizes:
        for wide in (True, False) if jax.default_backend() != "cpu" else (True,):
            with jax.enable_x64(wide):
                arguments = (jaxreg.forward, jaxreg.init_mlp(KEY, (8, 50, 1)), *table(rows))
                cold, warm = (
                    common.timed(bayes.fit_posterior, *arguments, max_steps=STEPS - 1)[1]
                    for _ in range(2)
                )
            common.row(
                f"{rows:,}",
                "float64" if wide else "float32",
                round(1000 * warm / STEPS, 1),
                cold - warm,
                common.peak_gb(),
            )


def whole_fit(label, rows, **options):
    x, y = table(rows + 2000)
    (_, cold), (model, warm) = (
        common.timed(jaxreg.fit, x[:rows], y[:rows], **options) for _ in range(2)
    )
    error = common.rmse(jaxreg.predict(model, x[rows:]).mean, y[rows:])
    common.row(
        label,
        jax.default_backend() if jax.config.jax_default_device is None else "cpu",
        warm,
        cold - warm,
        f"{error:.4f}",
        common.peak_gb(),
    )


def large():
    """Once each, so compiling is included."""
    common.header("Fit (noise 0.1)", "Method", "Seconds", "RMSE", "Peak GB")
    for label, rows, options in [
        (
            "a million weights, 50,000 rows, 5 epochs",
            50_000,
            {"hidden": (1000, 1000), "max_steps": 5},
        ),
        ("501 weights, a million rows, 15 steps", 10**6, {"hidden": 50, "max_steps": 15}),
    ]:
        x, y = table(rows + 2000)
        model, seconds = common.timed(jaxreg.fit, x[:rows], y[:rows], members=1, **options)
        common.row(
            label,
            model.method,
            seconds,
            common.rmse(jaxreg.predict(model, x[rows:]).mean, y[rows:]),
            common.peak_gb(),
        )


def against_the_cpu():
    common.header(
        "Fit (noise 0.1)", "Device", "Seconds", "Compile, s", "RMSE", "Peak GB on the host"
    )
    for device in dict.fromkeys(
        [jax.config.jax_default_device, *jax.devices("cpu")[: jax.default_backend() != "cpu"]]
    ):
        with jax.default_device(device):
            whole_fit(
                "50 units, 100,000 rows, 30 steps", 100_000, hidden=50, members=1, max_steps=30
            )
            whole_fit("the default, 1,000 rows", 1000)
            whole_fit("the default, 20,000 rows", 20_000)


def main():
    parts = {
        "steps": lambda: steps((10**3, 10**4, 10**5, 10**6)),
        "fits": against_the_cpu,
        "large": large,
    }
    parser = common.parser(__doc__, data=False)
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    chosen = parser.parse_args().parts
    common.describe_machine()
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
