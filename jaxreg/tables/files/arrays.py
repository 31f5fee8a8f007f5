"""Files that hold typed arrays: Parquet, and MATLAB's .mat."""

import contextlib
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from jaxreg.tables.cells import loose
from jaxreg.tables.containers import as_cells
from jaxreg.tables.files.source import Block, Contents, Source, rows_at_once
from jaxreg.tables.notes import Note, listed


def _block(start: int, columns: list[np.ndarray], last: bool) -> Block:
    size = len(columns[0])
    return Block(start + 1 + np.arange(size), columns, np.zeros(size, bool), last)


def read_parquet(source: Source, wanted: Sequence[str], stack: contextlib.ExitStack) -> Contents:
    import pyarrow
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(stack.enter_context(source.path.open("rb")))
    except pyarrow.ArrowInvalid as error:
        raise ValueError(f"{source.path} cannot be read as Parquet: {error}") from None
    schema, rows = file.schema_arrow, file.metadata.num_rows
    nested = [field.name for field in schema if pyarrow.types.is_nested(field.type)]
    names = [n for n in schema.names if not n.startswith("__index_level_") and n not in nested]
    if not (rows and names):
        raise ValueError(f"{source.path} has no rows of data")

    def blocks() -> Iterator[Block]:
        size, start, batches = rows_at_once(len(names)), 0, []
        for batch in file.iter_batches(size, columns=names):
            batches.append(batch)
            end = start + sum(map(len, batches))
            if end == rows or rows - end >= size:
                columns = pyarrow.Table.from_batches(batches).columns
                yield _block(start, [as_cells("", c).values for c in columns], end == rows)
                start, batches = end, []

    note = Note(f"Columns left out, as they hold lists or records: {listed(nested)}.")
    return Contents(names, blocks(), [note] * bool(nested))


def _columns(variables: dict[str, np.ndarray], examples: int) -> dict[str, np.ndarray]:
    """A vector keeps its name. The inputs of a matrix x are x_1, x_2 and so on."""
    # A square matrix lies as the others do.
    across = [v.shape[1] == examples for v in variables.values() if v.shape.count(examples) == 1]
    columns: dict[str, np.ndarray] = {}
    for name, value in variables.items():
        if value.shape == (examples, examples) and examples > 1 and len(set(across)) != 1:
            raise ValueError(
                f"{name} is square, so its examples could be its rows or its columns; "
                "save a vector beside it that lies the same way"
            )
        if examples in value.shape:
            by_column = value.shape[0] != examples or (value.shape[1] == examples and all(across))
            parts = value if by_column else value.T
            names = [f"{name}_{k + 1}" for k in range(len(parts))] if len(parts) > 1 else [name]
            columns.update(zip(names, parts, strict=True))
    return columns


def _examples(variables: dict[str, np.ndarray], wanted: Sequence[str]) -> int:
    """The length that gives the wanted columns, that most variables share, and then the longest."""

    def rank(length: int) -> tuple[int, ...]:
        sizes = {loose(n): v.size // length for n, v in variables.items() if length in v.shape}
        found = exact = 0
        for name in map(loose, wanted):
            stem, _, number = name.rpartition("_")
            in_a_matrix = number.isdigit() and sizes.get(stem, 0) >= max(2, int(number))
            found += name in sizes or in_a_matrix
            exact += sizes.get(name) == 1
        return found, exact, len(sizes) * (length > 1), length

    return max({length for value in variables.values() for length in value.shape}, key=rank)


def read_matlab(source: Source, wanted: Sequence[str], stack: contextlib.ExitStack) -> Contents:
    from scipy import io

    try:
        saved = io.loadmat(stack.enter_context(source.path.open("rb")))
    except (ValueError, NotImplementedError, IndexError, zlib.error, io.matlab.MatReadError) as e:
        cause = "it is in version 7.3" if isinstance(e, NotImplementedError) else e
        raise ValueError(
            f"{source.path} cannot be read as a MATLAB file ({cause}); write it with save -v7"
        ) from None
    saved = {name: value for name, value in saved.items() if not name.startswith("__")}
    variables = {
        name: value
        for name, value in saved.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        if value.ndim == 2 and value.size
    }
    others = [name for name in saved if name not in variables]
    if not variables or set(wanted) & set(others):
        raise ValueError(
            f"{source.path} must hold vectors or matrices of real numbers, not tables, structs, "
            f"cells or text; convert {listed(others)}, or write a CSV file with writetable"
        )
    examples = _examples(variables, wanted)
    columns = _columns(variables, examples)
    others += [name for name, value in variables.items() if examples not in value.shape]
    note = Note(f"Variables left out, as not numbers for {examples:,} examples: {listed(others)}.")
    block = _block(0, list(columns.values()), True)
    matrices = {
        name: [f"{name}_{k + 1}" for k in range(value.size // examples)]
        for name, value in variables.items()
        if examples in value.shape and value.size > examples
    }
    return Contents(list(columns), iter([block]), [note] * bool(others), None, matrices)
