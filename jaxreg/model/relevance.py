"""How much each input matters to a committee."""

import functools

import numpy as np

from jaxreg.committee.committee import Committee
from jaxreg.committee.mixture import Mixture
from jaxreg.committee.predictor import run_families
from jaxreg.committee.running import in_blocks, on_device
from jaxreg.committee.transforms import Inputs
from jaxreg.tables.encoding import places
from jaxreg.tables.table import Schema

# 1,024 pairs give a slope to about 2%. A wide table has fewer for each column, to bound the time.
_PAIRS, _FEWEST_PAIRS, _PAIRS_IN_ALL = 1024, 64, 20 * 1024
# Kernel members take time in proportion to their rows, up to this many, where they get 256 pairs.
_KERNEL_ROWS, _PAIRS_BY_KERNEL_ROWS = 1024, 256 * 1024


def relevance(committee: Committee, schema: Schema, inputs: Inputs) -> np.ndarray:
    """(columns, outputs): the root-mean-square slope in each standardized input, of the members'
    mean output or, for a classifier, of each probability.

    Slopes are taken between the values of pairs of rows. For a straight line that is its slope,
    and it also has a meaning for categories and for inputs with only a few levels.
    """
    predictor, columns = committee.predictor(), schema.inputs
    run = functools.partial(run_families, on_device(predictor.families))
    transforms = [family.transform for family in predictor.families]

    def predict(by_family: list[np.ndarray]) -> np.ndarray:
        mixture = Mixture(in_blocks(run, by_family), predictor.shares, 0)
        if schema.classes:
            return committee.target.distribution(None, mixture, 0, None).mean
        return mixture.mean

    pairs = int(np.clip(_PAIRS_IN_ALL // len(columns), _FEWEST_PAIRS, _PAIRS))
    if committee.needs_data:
        pairs = min(pairs, _PAIRS_BY_KERNEL_ROWS // min(len(inputs.x), _KERNEL_ROWS))
    chosen = np.random.default_rng(0).integers(len(inputs.x), size=(2, pairs))
    # Values are swapped once transformed, since transforming them anew would be most of the work.
    rows, others = ([transform.apply(x) for transform in transforms] for x in inputs.x[chosen])
    changes = np.diff(inputs.values("standardized")[chosen], axis=0)[0]
    before = predict(rows)
    slopes = np.zeros((len(columns), before.shape[1]))
    for slope, column, place in zip(slopes, columns, places(columns), strict=True):
        if changes[:, place].any():
            swapped = ((t.sources >= place.start) & (t.sources < place.stop) for t in transforms)
            moved = [np.where(s, o, r) for s, o, r in zip(swapped, others, rows, strict=True)]
            step = np.mean(changes[:, place.start] ** 2)
            # Two draws of a standardized input lie √2 apart.
            step = 2 if column.categories or step == 0 else step
            slope[:] = np.sqrt(np.mean((predict(moved) - before) ** 2, 0) / step)
    return slopes
