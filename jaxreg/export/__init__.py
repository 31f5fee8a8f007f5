"""A fitted model as a formula that runs elsewhere: Excel, MATLAB, C or ONNX."""

from pathlib import Path

import numpy as np

from jaxreg.export import c, excel, matlab, onnx
from jaxreg.export.program import compile_model
from jaxreg.model.model import Model, check_model, data_free_part
from jaxreg.model.writing import PathLike, replacing
from jaxreg.tables.notes import Note, warn

__all__ = ["write"]

_WRITERS = {".xlsx": excel.write, ".m": matlab.write, ".c": c.write, ".onnx": onnx.write}


def _error(model: Model) -> str:
    known = model.expected_error is not None
    return ", ".join(f"{error:.4g}" for error in np.ravel(model.errors)) if known else "not known"


def write(model: Model, path: PathLike, *, with_data: bool = False) -> None:
    """Write the committee, with its scaling and encoding, as `path`'s suffix asks.

    The file holds no training rows: it is the model that `without_data` gives. `with_data` also
    writes any members that need those rows. A `DataWarning` says when the choice matters.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _WRITERS:
        raise ValueError(
            f"the file's name must end in {', '.join(_WRITERS)}; got {Path(path).name!r}"
        )
    written, notices = check_model(model) if with_data else data_free_part(model), []
    if written is not model:
        notices.append(
            "This export leaves out the members that need the training rows. Its expected error is "
            f"{_error(written)}, and the full model's is {_error(model)}."
        )
    elif model.committee.needs_data:
        notices.append("This export holds the training rows.")
    program = compile_model(written, notices)
    with replacing(path) as draft:
        _WRITERS[suffix](program, draft, Path(path).stem)
    warn(list(map(Note, notices)))
