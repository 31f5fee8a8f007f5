"""Which rows are left out together, by the committee and by `cross_validate` alike."""

import numpy as np

from jaxreg.tables.repeats import Rows


def deal_folds(rng: np.random.Generator, rows: Rows, count: int, classifier: bool) -> np.ndarray:
    """Each row's fold. A group is never split, and classes and design points are spread evenly."""
    _, first, group = np.unique(rows.group, return_index=True, return_inverse=True)
    rarity = np.zeros(len(first), int)
    if classifier:  # a group goes by its rarest class
        labels = rows.y[:, 0].astype(int)
        np.maximum.at(rarity, group, np.argsort(np.argsort(-np.bincount(labels)))[labels])
    point = rng.permutation(rows.point.max() + 1)[rows.point[first]]
    folds = np.empty(len(first), int)
    folds[np.lexsort((rng.permutation(len(first)), point, rarity))] = np.arange(len(first)) % count
    return folds[group]


def indispensable(rows: Rows, folds: np.ndarray) -> np.ndarray:
    """The groups with a class that is in only one fold, so that no other row could teach it."""
    labels = rows.y[:, 0].astype(int)
    folds_with = np.bincount(np.unique(np.stack([labels, folds]), axis=1)[0])
    return np.isin(rows.group, rows.group[folds_with[labels] == 1])
