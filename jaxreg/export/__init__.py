"""A fitted model as a formula that runs elsewhere: Excel, MATLAB, C or ONNX."""

from pathlib import Path

from jaxreg.export import c, excel, matlab, onnx
from jaxreg.export.program import compile_model
from jaxreg.model.model import Model, check_model, data_free_part, left_out_in_words
from jaxreg.model.writing import PathLike, replacing
from jaxreg.tables.notes import Note, warn

__all__ = ["write"]

_WRITERS = {".xlsx": excel.write, ".m": matlab.write, ".c": c.write, ".onnx": onnx.write}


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
        notices.append(f"This export {left_out_in_words(model)}")
    elif model.committee.needs_data:
        notices.append("This export holds the training rows.")
    if not all(m.kind.can_be_exported(m.posterior.params) for m in written.committee.members):
        raise ValueError(
            "on a table this large the kernel members search for each row's neighbours, which no "
            "export can do; export the model without its data"
        )
    program = compile_model(written, notices)
    with replacing(path) as draft:
        _WRITERS[suffix](program, draft, Path(path).stem)
    warn(list(map(Note, notices)))
