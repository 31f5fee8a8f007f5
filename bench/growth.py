"""The default fit as a table grows: the error should fall, and the time rise without a jump."""

import warnings

import common
import numpy as np

import jaxreg

# Each as (rows, inputs, targets).
LADDERS = {
    "wide": [(rows, 200, 1) for rows in (300, 1000, 3000, 3001, 6000)],
    "targets": [(rows, 10, 3) for rows in (1000, 3000, 3001)],
    "inputs": [(300, inputs, 1) for inputs in (48, 49, 300, 3000)],
    "rows": [(rows, 10, 1) for rows in (2048, 2049, 10_000)],
    "large": [(50_000, 10, 1)],  # run it alone for its memory, as the peak is the process's
}


def friedman(rows, inputs, targets, seed):
    """Friedman's first function, of other inputs for each target, with a noise of 1."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, inputs))
    a, b, c, d, e = (x[:, k : k + targets] for k in range(5))
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return x, y + rng.normal(size=y.shape)


def main():
    parser = common.parser(__doc__, data=False)
    parser.add_argument("--ladders", nargs="+", default=LADDERS, choices=LADDERS)
    warnings.simplefilter("ignore")
    common.describe_machine()
    common.header(
        "Rows", "Inputs", "Targets", "RMSE", "95% cover", "Seconds, with compiling", "Peak GB"
    )
    for name in parser.parse_args().ladders:
        for rows, *shape in LADDERS[name]:
            model, seconds = common.timed(jaxreg.fit, *friedman(rows, *shape, seed=0))
            x, y = friedman(2000, *shape, seed=1)
            found = jaxreg.predict(model, x)
            covered = 100 * np.mean(np.abs(found.cdf(y) - 0.5) < 0.475)
            error = f"{common.rmse(found.mean, y):.3f}"
            common.row(f"{rows:,}", *shape, error, covered, seconds, common.peak_gb())


if __name__ == "__main__":
    main()
