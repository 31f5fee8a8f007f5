"""Which rows are left out together, by the committee and by `cross_validate` alike."""

from typing import NamedTuple, Protocol

import numpy as np


class Fold(NamedTuple):
    """Two masks over the rows, which never overlap."""

    train: np.ndarray
    test: np.ndarray


class Folds(Protocol):
    def split(self, rng: np.random.Generator, count: int) -> list[Fold]:
        """At most `count` folds, none with an empty side. No row is tested twice."""

    def with_every_class(self, fold: Fold) -> Fold:
        """The fold as a member takes it, which must have seen every class."""


class Groups(NamedTuple):
    """A group is never split, and classes and design points are spread evenly over the folds.

    Independent rows are groups of one.
    """

    group: np.ndarray
    point: np.ndarray  # the same for rows with equal inputs
    labels: np.ndarray | None = None  # class numbers

    def split(self, rng: np.random.Generator, count: int) -> list[Fold]:
        _, first, group = np.unique(self.group, return_index=True, return_inverse=True)
        rarity = np.zeros(len(first), int)
        if self.labels is not None:  # a group goes by its rarest class
            rank = np.argsort(np.argsort(-np.bincount(self.labels)))
            np.maximum.at(rarity, group, rank[self.labels])
        point = rng.permutation(self.point.max() + 1)[self.point[first]]
        dealt = np.empty(len(first), int)
        dealt[np.lexsort((rng.permutation(len(first)), point, rarity))] = np.arange(len(first))
        tests = (dealt[group] % count == fold for fold in range(min(count, len(first))))
        return [Fold(~test, test) for test in tests if not test.all()]

    def with_every_class(self, fold: Fold) -> Fold:
        """With the groups moved to training whose class no other training row has."""
        if self.labels is None:
            return fold
        unmatched = fold.test & ~np.isin(self.labels, self.labels[fold.train])
        moved = np.isin(self.group, self.group[unmatched])
        return Fold(fold.train | moved, fold.test & ~moved)
