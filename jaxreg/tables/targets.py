"""The training table's targets: numbers to regress, or classes."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.tables import categories, kinds, missing
from jaxreg.tables.cells import Cells, Frame, as_text, parse
from jaxreg.tables.notes import Note

MAX_CLASSES = 100
_CLASSIFIERS = ("bernoulli", "categorical", "ordered")
_MOST_NUMBERED_LABELS = 20
_NO_CLASS = ("NA", "N/A", "#N/A", "NaN", "nan", "n/a")


class Targets(NamedTuple):
    likelihood: str
    classes: tuple[Any, ...]  # sorted, or in their declared order; none for regression
    values: np.ndarray  # (rows, targets), with NaN for gaps; a classifier's holds class numbers


def _has_labels(cells: Cells, likelihood: str | None, from_file: bool) -> bool:
    """Whether its cells are to be told apart as text, and not as numbers."""
    kind = kinds.kind_of(cells)
    if kind == "date":
        raise ValueError(f"target {cells.name!r} holds dates or times; convert them to numbers")
    if not cells.is_text:
        return False
    texts = set(cells.values) - {""}
    if cells.declared or likelihood:  # "none" and "3+" are then classes as much as "1" is
        worded = np.isnan(parse(cells)[0]) & ~np.isin(cells.values, ("", *_NO_CLASS))
        return cells.declared or bool(worded.any())
    if kind == "text" and kinds.is_measured(cells):
        raise ValueError(
            f"target {cells.name!r} holds measurements such as "
            f"{cells.values[parse(cells)[1].argmax()]!r}, which are not plain numbers; correct "
            'them or, if they are classes, choose the likelihood "categorical"'
        )
    # A few strings such as "0", "1" and "2" are labels, except in a file, where all numbers are so.
    numbered = 1 < len(texts) <= _MOST_NUMBERED_LABELS and all(map(str.isdigit, texts))
    return kind == "text" or (numbered and not from_file)


def _text_classes(
    cells: Cells, weight: np.ndarray, clean: bool, notes: list[Note]
) -> tuple[list[Any], np.ndarray]:
    texts = as_text(cells)
    # Among other codes of two capitals, "NA" is North America.
    codes = all(len(text) == 2 and text.isupper() for text in set(texts) - {""})
    if clean and not (cells.declared or codes):
        texts = np.where(np.isin(texts, _NO_CLASS), "", texts)
    cells = cells._replace(values=texts)
    labels = [label for label in categories.learn(cells, weight, clean) if label]
    found = categories.look_up(cells, labels, notes)
    return labels, np.where(found < 0, np.nan, found)


def _in_declared_order(
    cells: Cells, classes: list[Any], values: np.ndarray
) -> tuple[list[Any], np.ndarray]:
    known = ~np.isnan(values)
    dtype = object if isinstance(cells.order[0], str) else cells.values.dtype
    declared = Cells(cells.name, np.array(cells.order, dtype), range(len(cells.order)))
    ranks = {text: rank for rank, text in enumerate(as_text(declared))}
    examples = as_text(cells)[known][np.unique(values[known], return_index=True)[1]]
    order = np.argsort([ranks[text] for text in examples])
    values[known] = np.argsort(order)[values[known].astype(int)]
    return [classes[place] for place in order], values


def read_targets(
    frame: Frame,
    likelihood: str | None,
    weight: np.ndarray,
    clean: bool,
    notes: list[Note],
    two_are_classes: bool,
) -> Targets:
    """`two_are_classes` is of a column of numbers that has only two values."""
    cells, classifier = frame.columns[0], likelihood in _CLASSIFIERS
    if classifier and len(frame.columns) > 1:
        raise ValueError(f"a classifier takes one target column; got {len(frame.columns)}")
    if len(frame.columns) > 1 or ((likelihood or frame.measured) and not classifier):
        columns = [missing.read_numbers(cells, weight, clean, notes) for cells in frame.columns]
        return Targets(likelihood or "gaussian", (), np.column_stack(columns))

    if _has_labels(cells, likelihood, frame.from_file):
        classes, values = _text_classes(cells, weight, clean, notes)
    else:
        values = missing.read_numbers(cells, weight, clean and not cells.declared, notes)
        known = ~np.isnan(values)
        levels, first, places = np.unique(values[known], return_index=True, return_inverse=True)
        two = two_are_classes and len(levels) == 2
        if not (classifier or cells.declared or cells.values.dtype == bool or two):
            return Targets("gaussian", (), values[:, None])
        own = values if cells.values.dtype.kind == "m" else cells.values
        classes, values[known] = own[known][first].tolist(), places
    if cells.order:
        classes, values = _in_declared_order(cells, classes, values)
    elif likelihood == "ordered" and isinstance(classes[0], str):
        raise ValueError(
            f"the grades of target {cells.name!r} have no order; number them, or in Python give "
            "an ordered Categorical"
        )
    count = len(classes)
    if not 2 <= count <= (2 if likelihood == "bernoulli" else MAX_CLASSES):
        raise ValueError(
            f"target {cells.name!r} has {count:,} class{'' if count == 1 else 'es'}; "
            f'a classifier needs 2 to {MAX_CLASSES}, and "bernoulli" exactly 2'
        )
    usual = "bernoulli" if count == 2 else "ordered" if cells.order else "categorical"
    return Targets(likelihood or usual, tuple(classes), values[:, None])
