"""The default `fit` on the standard benchmark, or scikit-learn's models on its splits."""

import warnings

import common
import numpy as np
from scipy import stats

import jaxreg


def ours(x, y, x_test, y_test, **options):
    model, seconds = common.timed(jaxreg.fit, x, y, **options)
    found = jaxreg.predict(model, x_test)
    covered = np.mean(np.abs(common.quantiles(found, y_test) - 0.5) < 0.475)
    error = common.rmse(found.mean, y_test)
    return (
        error,
        found.log_prob(y_test).mean(),
        100 * covered,
        seconds,
        model.expected_error or np.nan,
        common.rmse(jaxreg.predict(jaxreg.without_data(model), x_test).mean, y_test),
    )


def scored(peer):
    def run(x, y, x_test, y_test):
        (mean, std), seconds = common.timed(peer, x, y, x_test)
        z = (y_test - mean) / std
        log_prob = np.mean(stats.norm.logpdf(z) - np.log(std))
        return (
            common.rmse(mean, y_test),
            log_prob,
            100 * np.mean(abs(z) < 1.96),
            seconds,
            np.nan,
            np.nan,
        )

    return run


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--sets", nargs="+", default=common.SMALL_SETS + common.LARGE_SETS)
    parser.add_argument("--splits", type=int, help="the first so many")
    parser.add_argument(
        "--peers", nargs="+", choices=("gp", "boosting", "mlp"), help="in its place"
    )
    parser.add_argument("--skip", type=int, default=0, help="leave out the first so many")
    parser.add_argument("--each", action="store_true", help="print every split too")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    models = {"jaxreg": ours}
    if args.peers:
        import peers

        known = {"gp": peers.gaussian_process_ard, "boosting": peers.boosting, "mlp": peers.mlp}
        models = {label: scored(known[label]) for label in args.peers}
    common.describe_machine("scikit-learn")
    common.header(
        "Set",
        "Model",
        "Splits",
        "RMSE",
        "Log-likelihood",
        "95% cover",
        "Median s",
        "Expected RMSE",
        "Without data",
        "Peak GB",
    )
    for name in args.sets:
        for label, run in models.items():
            runs = []
            for split in list(common.uci_splits(args.data, name, args.splits))[args.skip :]:
                runs.append(run(*split))
                if args.each:
                    print(f"{name} {len(runs)}:", *(f"{v:.5g}" for v in runs[-1]), flush=True)
            error, log_prob, covered, seconds, expected, bare = np.transpose(runs)
            peak = common.peak_gb()
            scores = (
                common.with_error(error, ".4g"),
                common.with_error(log_prob, ".3f"),
                covered.mean(),
            )
            common.row(
                name,
                label,
                len(runs),
                *scores,
                np.median(seconds),
                expected.mean(),
                f"{bare.mean():.4g}",
                peak,
            )


if __name__ == "__main__":
    main()
