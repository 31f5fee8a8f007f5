"""The default `fit` beside published tabular models, on TabArena's and OpenML's splits."""

import time
import warnings

import common
import numpy as np
import pandas as pd

import jaxreg

TRIALS, TRIAL_FOLDS = 30, 5


def splits(folder, name, count):
    table = pd.read_csv(folder / f"{name}.csv")
    for line in (folder / f"{name}.test_rows.txt").read_text().splitlines()[:count]:
        test = np.isin(np.arange(len(table)), np.array(line.split(), int))
        x, y = table.iloc[:, :-1], table.iloc[:, -1].astype(float)
        yield x[~test], y[~test], x[test], y[test].to_numpy()


def ours(x, y, x_test, y_test):
    """The RMSE, that without the data, the 95% cover in percent, and the seconds."""
    model, seconds = common.timed(jaxreg.fit, x, y)
    found, bare = (jaxreg.predict(each, x_test) for each in (model, jaxreg.without_data(model)))
    covered = np.abs(common.quantiles(found, y_test) - 0.5) < 0.475
    errors = (common.rmse(each.mean, y_test) for each in (found, bare))
    return *errors, 100 * covered.mean(), seconds


def tuned_catboost(x, y, x_test):
    """Optuna's search, with early stopping. The best trial's models are averaged."""
    import catboost
    import optuna
    from sklearn.model_selection import KFold

    text, best = list(x.select_dtypes(exclude="number")), {}
    x, x_test = (part.astype(dict.fromkeys(text, str)) for part in (x, x_test))

    def error(trial):
        options = {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.2, log=True),
            "depth": trial.suggest_int("depth", 4, 8),
            "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 0.1, 10, log=True),
            "random_strength": trial.suggest_float("random_strength", 0.1, 10, log=True),
            "subsample": trial.suggest_float("subsample", 0.6, 1),
            "one_hot_max_size": 10,
        }
        left_out, tests = np.zeros(len(y)), []
        for train, test in KFold(TRIAL_FOLDS, shuffle=True, random_state=0).split(x):
            model = catboost.CatBoostRegressor(
                3000, cat_features=text, verbose=0, allow_writing_files=False, **options
            )
            held_out = (x.iloc[test], y.iloc[test])
            model.fit(x.iloc[train], y.iloc[train], eval_set=held_out, early_stopping_rounds=50)
            left_out[test] = model.predict(held_out[0])
            tests.append(model.predict(x_test))
        best[common.rmse(left_out, y)] = np.mean(tests, 0)
        return common.rmse(left_out, y)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0)).optimize(error, TRIALS)
    return best[min(best)]


def run(folder, names, count):
    """(tables, splits, figures)."""
    common.header(folder.name, "RMSE", "Without data", "95% cover", "Median s", "First split")
    runs = []
    for name in names:
        runs.append(np.array([ours(*split) for split in splits(folder, name, count)]))
        error, bare, covered, _ = runs[-1].mean(0)
        seconds, first = np.median(runs[-1][:, 3]), f"{runs[-1][0, 0]:.4g}"
        common.row(name, f"{error:.4g}", f"{bare:.4g}", covered, seconds, first)
    return np.array(runs)


def ranking(title, errors, published):
    """Each method's RMSE over the first published one's."""
    common.header(title, f"RMSE over {published.columns[0]}'s")
    methods = published.assign(jaxreg=errors[:, 0], **{"jaxreg, without data": errors[:, 1]})
    ratios = methods.div(published.iloc[:, 0], axis=0).apply(common.geometric_mean)
    for method, ratio in ratios.sort_values().items():
        common.row(method, f"{ratio:.3f}")


def tabarena(data, only):
    folder = data / "tabarena"
    first = pd.read_csv(folder / "published_first_split.csv", index_col="table").loc[only]
    every = pd.read_csv(folder / "published_every_split.csv").query("split < 3")
    runs = run(folder, first.index, 3)
    ranking("First split", runs[:, 0], first)
    three = every.drop(columns="split").groupby("table").mean().loc[first.index]
    ranking("First three splits", runs.mean(1), three)


def openml(data, only):
    published = pd.read_csv(data / "openml" / "published.csv", index_col="table").loc[only]
    ranking("Ten folds", run(data / "openml", published.index, 10).mean(1), published)


def against_catboost(data, only):
    folder = data / "tabarena"
    common.header("First split", "RMSE", "CatBoost's", "First fit, s", "Compiled, s", "CatBoost, s")
    for name in (
        pd.read_csv(folder / "published_first_split.csv", index_col="table").loc[only].index
    ):
        x, y, x_test, y_test = split = next(splits(folder, name, 1))
        (*_, cold), (error, *_, warm), start = ours(*split), ours(*split), time.perf_counter()
        theirs = common.rmse(tuned_catboost(x, y, x_test), y_test)
        common.row(name, f"{error:.4g}", f"{theirs:.4g}", cold, warm, time.perf_counter() - start)


def main():
    parts = {"tabarena": tabarena, "openml": openml, "catboost": against_catboost}
    parser = common.parser(__doc__)
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--tables", nargs="+", default=slice(None))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    common.describe_machine()
    for name in args.parts:
        parts[name](args.data, args.tables)


if __name__ == "__main__":
    main()
