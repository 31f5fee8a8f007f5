"""A model's predictions along one input, with the others held at typical values."""

import numpy as np

from jaxreg.model.model import Model
from jaxreg.model.prediction import Prediction
from jaxreg.tables.cells import find
from jaxreg.tables.encoding import Column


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
    varied = columns[index]
    if not varied.used:
        raise ValueError(f"the model does not use column {varied.name!r}")
    typical = [np.argmax(c.fill) if c.categories else c.fill[0] if c.used else 0 for c in columns]
    labels, (low, high) = np.array(varied.categories), model.limits[:, index]
    grid = np.arange(len(labels)) if len(labels) else np.linspace(low, high, points)
    values = np.tile(np.array(typical, float), (len(grid), 1))
    values[:, index] = grid
    return varied, labels if len(labels) else grid, Prediction(model, values)
