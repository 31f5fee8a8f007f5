"""A model's predictions along one input, with the others held at typical values."""

import numpy as np

from jaxreg.model.model import Model
from jaxreg.model.prediction import Prediction
from jaxreg.tables.cells import find
from jaxreg.tables.encoding import Column, Encoded, places


def column_number(columns: tuple[Column, ...], column: str | int) -> int:
    """From a name, or from a number."""
    names = [each.name for each in columns]
    name = dict(enumerate(names)).get(column, column)  # type: ignore[arg-type]
    return find(names, [str(name)])[0]


def along(
    model: Model, column: str | int, points: int = 128
) -> tuple[Column, np.ndarray, Prediction]:
    """The column, its values, and the predictions there. Other inputs take their median or mode."""
    columns, index = model.schema.inputs, column_number(model.schema.inputs, column)
    varied, place = columns[index], places(columns)[index]
    if not varied.used:
        raise ValueError(f"the model does not use column {varied.name!r}")
    typical = [
        np.eye(c.width)[np.argmax(c.fill)]
        if c.categories
        else np.multiply(c.fill, [1, 0][: c.width])
        for c in columns
    ]
    low, high = model.features.limits[:, place.start]
    values = np.array(varied.categories) if varied.categories else np.linspace(low, high, points)
    x = np.tile(np.concatenate(typical), (len(values), 1))
    if varied.categories:
        x[:, place] = np.eye(varied.width)
    else:
        x[:, place.start] = values
    return varied, values, Prediction(model, Encoded.complete(x, columns))
