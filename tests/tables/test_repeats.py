import itertools

import numpy as np
import pytest

import jaxreg
from jaxreg.committee.folds import Groups
from jaxreg.tables.repeats import group_rows
from jaxreg.tables.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 40, 2))
Y = X[:, 0] + RNG.normal(0, 0.3, 40)


def rows_of(x, y, weight=None, clean=True):
    return read_table(x, y, None, weight, None, clean).rows


def test_rows_are_grouped_in_the_order_of_their_values():
    x = RNG.choice([-1e300, -2.5, -0.0, 0.0, 1e-300, 3], (500, 3))
    first, group = group_rows(x)
    distinct, expected = np.unique(x, axis=0, return_inverse=True)
    assert (x[first].tolist(), group.tolist()) == (distinct.tolist(), expected.tolist())


@pytest.mark.parametrize("seed", range(40))
def test_weights_are_copies_and_no_mean_moves(seed):
    rng = np.random.default_rng(seed)
    rows, levels = rng.integers(10, 300), rng.choice([2, 5, 1000], 3)
    a, b, y = rng.integers(0, levels, (rows, 3)).T.astype(float)
    y, weight = y * (rng.random(rows) < rng.choice([0.5, 1])), rng.integers(1, seed % 5 + 2, rows)
    x = {"a": np.where(b == 1, np.nan, a), "b": np.array(["p", "q", "r"])[b.astype(int) % 3]}
    copies = rng.permutation(np.repeat(np.arange(rows), weight))
    weighted = rows_of(x, y, weight)
    copied = rows_of({name: column[copies] for name, column in x.items()}, y[copies])
    for one, other in zip(weighted, copied, strict=True):
        np.testing.assert_array_equal(one, other)
    mean = np.average(copied.y[:, 0], weights=copied.weight)
    assert mean == pytest.approx(y[copies].mean() / (y.max() if len(set(y)) == 2 else 1))


@pytest.mark.parametrize("y", [Y, Y > 0])
def test_a_pasted_table_gives_the_original_model(y):
    x = {"a": X[:, 0], "id": np.arange(40), "tag": [f"T{i}" for i in range(40)]}
    once = jaxreg.fit(x, y, hidden=3, members=2)
    with pytest.warns(jaxreg.DataWarning, match="120 counts as 40"):
        thrice = jaxreg.fit(
            {k: np.tile(v, 3) for k, v in x.items()}, np.tile(y, 3), hidden=3, members=2
        )
    for figure in ("mean", "std"):
        found = (
            getattr(jaxreg.predict(model, {"a": NEW[:, 0]}), figure) for model in (once, thrice)
        )
        np.testing.assert_allclose(*found)
    assert (thrice.rows, thrice.expected_error) == (120, pytest.approx(once.expected_error))


def test_how_many_measurements_there_are():
    def count(x, y, weight=None, clean=True):
        return pytest.approx(rows_of(x, y, weight, clean).weight.sum())

    assert count(X, Y, 1 + (np.arange(40) < 20)) == 40  # half of it pasted
    assert count(X, Y, np.full(40, 1 / 40)) == count(X, Y, RNG.uniform(500, 900, 40)) == 40
    assert count(X, Y, 3, clean=False) == 120
    replicated = np.repeat(X[:8], 5, 0)
    rounded = np.round(10 * replicated[:, 0] + Y / 2)
    assert count(replicated, rounded) == count(replicated, rounded, 3) == 40
    corners = np.array(list(itertools.product((0, 1), repeat=4)))
    assert count(corners[:8], [12, 15, 11, 17, 21, 22, 19, 22], 3) == 8
    assert count(corners, corners.sum(1) % 2, 25) == 400
    doses, died = np.repeat(np.arange(1, 10), 2), np.tile([0, 1], 9)
    assert count(doses, died, 10 * np.where(died, doses, 10 - doses)) == 900


def test_rare_events_keep_their_rate_in_a_committee():
    rng = np.random.default_rng(4)
    x = rng.integers(0, 8, (3000, 2))
    faults = (rng.random(3000) < 0.02) * rng.integers(1, 20, 3000)
    model = jaxreg.fit(x, faults, hidden=3, members=6)
    assert (model.rows, len(model.outliers)) == (3000, 0)
    assert jaxreg.predict(model, x).mean.mean() == pytest.approx(faults.mean(), rel=0.1)


def test_counts_of_classes_give_their_frequencies():
    x, y, counts = [0, 0, 1, 1], ["no", "yes"] * 2, [900, 100, 300, 700]
    model = jaxreg.fit(x, y, sample_weight=counts, hidden=3, members=6)
    np.testing.assert_allclose(jaxreg.predict(model, [0, 1]).mean, [0.1, 0.7], atol=0.01)


def test_equal_inputs_share_a_fold_and_classes_are_spread():
    x, y = np.repeat(X, 3, 0), np.repeat(np.arange(40) % 4 == 0, 3).astype(int)
    y[:3] = [0, 2, 2]
    rows = read_table(x, y, "categorical", None, None, True).rows
    groups = Groups(rows.group, rows.point, rows.y[:, 0].astype(int))
    split = groups.split(RNG, 3)
    folds = np.argmax([fold.test for fold in split], 0)
    assert len(np.unique(np.column_stack([rows.x, folds]), axis=0)) == 40
    assert np.bincount(folds[rows.y[:, 0] == 1]).tolist() == [3, 3, 3]
    never_left_out = np.all([groups.with_every_class(fold).train for fold in split], 0)
    assert np.array_equal(never_left_out, np.all(rows.x == X[0], 1))


@pytest.mark.parametrize(
    "x",
    [
        {"heat": np.arange(5)},
        {"variety": [f"v{i}" for i in range(30)], "height": np.arange(30)},
        {"field": np.repeat(list("abcdef"), 5), "crop": np.tile(list("pqrst"), 6)},
    ],
)
def test_settings_that_will_recur_are_in_every_fold(x):
    x = {name: np.repeat(column, 4) for name, column in x.items()}
    rows = rows_of(x, RNG.normal(size=len(next(iter(x.values())))))
    folds = np.argmax([fold.test for fold in Groups(rows.group, rows.point).split(RNG, 4)], 0)
    assert np.all(np.bincount(4 * rows.point + folds) == 1)


def test_replicates_do_not_flatter_the_stated_error():
    x, y = np.repeat(X, 3, 0), np.repeat(Y, 3) + RNG.normal(0, 0.01, 120)
    options = {"hidden": 20, "members": 6}
    checked = jaxreg.cross_validate(x, y, folds=2, **options)
    assert min(jaxreg.fit(x, y, **options).expected_error, checked.error[0]) > 0.2  # truly over 0.3


def test_cross_validation_scores_every_row_given():
    checked = jaxreg.cross_validate(np.tile(X, (2, 1)), np.tile(Y, 2), hidden=())
    assert sorted(checked.measured[:, 0]) == sorted(np.tile(Y, 2))
    assert checked.error == pytest.approx(jaxreg.cross_validate(X, Y, hidden=()).error)


@pytest.mark.parametrize("seed", range(3))
def test_cross_validation_of_a_table_of_counts(seed):
    x, y, counts = np.repeat(range(4), 2), [0, 1] * 4, [50, 10, 40, 20, 20, 40, 8, 40]
    checked = jaxreg.cross_validate(x, y, sample_weight=counts, hidden=(), seed=seed)
    assert checked.weight.sum() == 228
    assert checked.error[0] == pytest.approx(0.555, abs=0.02)  # the entropy of these counts
