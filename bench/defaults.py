"""What each of the committee's defaults is worth: the same fits again, with one of them changed.

A change is written as Python, such as "TEMPERATURE=1" or "NOISE_LEVELS=0, FEATURE_EFFECT=1e-6".
"""

import tempfile
import warnings
from pathlib import Path
from unittest import mock

import common
import jax
import joblib
import numpy as np
import tuning_tables

import jaxreg
from jaxreg.committee import defaults, workers


def remembering(folder):
    """Most changes leave the members as they were, so each is fitted only once."""
    fit = workers._fit

    def remembered(task, left_out, on_steps):
        # The transform is in `z`, and the last field changes no fit.
        parts = (*task[:3], *task[4:-1], left_out)
        if task.solver.method == "minibatch":
            parts += (defaults.LEARNING_RATE, defaults.BATCH_SIZES)
        path = folder / joblib.hash([joblib.hash(part) for part in parts])
        if not path.exists():
            fitted = fit(task, left_out, on_steps)
            joblib.dump((fitted.member.posterior, fitted.variance, fitted.outputs), path)
        posterior, *tested = joblib.load(path)
        member = workers.Member(task.recipe.kind, task.transform, posterior)
        return workers.Fitted(task, member, left_out, *tested)

    return mock.patch.object(workers, "_fit", remembered)


def scores(x, y, x_test, y_test, **options):
    """The log of the RMSE, the log-likelihood, the 95% cover, and the log of expected over real."""
    model = jaxreg.fit(x, y, **options)
    found = jaxreg.predict(model, x_test)
    log_prob = found.log_prob(y_test).mean()
    if model.classes is not None:
        return np.nan, log_prob, np.nan, np.log(model.expected_error / -log_prob)
    error, covered = (
        common.rmse(found.mean, y_test),
        np.abs(common.quantiles(found, y_test) - 0.5) < 0.475,
    )
    return np.log(error), log_prob, covered.mean(), np.log((model.expected_error or np.nan) / error)


def main():
    parser = common.parser(__doc__, data=False)
    parser.add_argument("changes", nargs="*")
    parser.add_argument(
        "--groups", nargs="+", default=("noisy", "precise"), help="see tuning_tables.py"
    )
    parser.add_argument("--options", default="", help="for `fit`, such as members=1")
    parser.add_argument("--keep", type=Path, help="a private folder, for members between runs")
    parser.add_argument("--save", help="a prefix, for the scores of each split")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    changes = [eval(f"dict({text})", {**vars(defaults)}) for text in ("", *args.changes)]
    options = eval(f"dict({args.options})")
    with tempfile.TemporaryDirectory() as spare, remembering(args.keep or Path(spare)):
        for group in args.groups:
            runs, last = [], None
            for name, *split in tuning_tables.splits(group):
                if name != last:
                    jax.clear_caches()  # each table has its own shape
                runs.append([])
                last = name
                for change in changes:
                    with mock.patch.dict(vars(defaults), change):
                        runs[-1].append(scores(*split, **options))
            if args.save:
                np.save(f"{args.save}{group}", runs)
            error, log_prob, covered, expected = np.transpose(runs)
            common.header(group, "RMSE, %", "Log-likelihood", "95% cover", "Expected over real")
            for k, text in enumerate(("as they are", *args.changes)):
                common.row(
                    text,
                    common.with_error(100 * (error[k] - error[0]), "+.1f"),
                    common.with_error(log_prob[k] - log_prob[0], "+.3f"),
                    100 * covered[k].mean(),
                    np.exp(expected[k].mean()),
                )


if __name__ == "__main__":
    main()
