"""Whatever holds a table in Python (arrays, lists, any library's frames), as a `Frame`."""

import collections
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxreg.tables.cells import Cells, Frame, as_numbers, as_values, check_size, loose


def as_frame(table: Any, name: str) -> Frame:
    """The columns of a plain array are called x0, x1 and so on, after the argument's `name`."""
    if isinstance(table, Frame):
        check_names(name, [cells.name for cells in table.columns])
        return table
    if hasattr(table, "toarray"):
        raise ValueError(f"{name} is a sparse matrix; pass {name}.toarray()")
    if hasattr(type(table), "collect"):
        raise ValueError(f"{name} is a lazy table; pass {name}.collect()")
    if isinstance(table, list | tuple) and table and all(map(_is_record, table)):
        rows = [row._asdict() if hasattr(row, "_asdict") else dict(row.items()) for row in table]
        keys = dict.fromkeys(key for row in rows for key in row)
        table = {key: [row.get(key) for row in rows] for key in keys}
    keys = column_names(table)
    if keys is not None:
        check_names(name, keys)
        columns = {str(key): table[key] for key in keys}
        if isinstance(table, Mapping | np.void) and all(map(_is_scalar, columns.values())):
            columns = {key: [value] for key, value in columns.items()}
        index = index_of(table)
        if index is None:
            index = common_index({f"{name}[{k!r}]": index_of(v) for k, v in columns.items()})
        named, flat = list(keys) != list(range(len(keys))), False
    elif _is_library_column(table):
        own = getattr(table, "name", None)
        named, flat, index = bool(own), True, index_of(table)
        columns = {str(own) if named else name: table}
    else:
        array = _as_array(table, name)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must be (rows,) or (rows, columns); got shape {array.shape}")
        named, flat, index = False, array.ndim == 1, None
        check_size(name, len(array), 1 if flat else array.shape[1])
        columns = {name: array} if flat else {f"{name}{i}": v for i, v in enumerate(array.T)}
        if array.dtype.kind in "biuf":
            labels = range(len(array))
            return Frame([Cells(key, v, labels) for key, v in columns.items()], named, flat)
    found = [as_cells(key, column, index) for key, column in columns.items()]
    lengths = {len(cells.values) for cells in found}
    if len(lengths) > 1:
        raise ValueError(f"the columns of {name} differ in length: {sorted(lengths)}")
    check_size(name, lengths.pop(), len(found))
    return Frame(found, named, flat, index)


def with_names(frame: Frame, name: str) -> Frame:
    """pandas' default columns 0, 1 and so on are no names, so they are called as an array's are."""
    if frame.named or not frame.columns[0].name.isdigit():
        return frame
    return frame._replace(columns=[c._replace(name=name + c.name) for c in frame.columns])


def as_rows(table: Any, inputs: Sequence[str]) -> Frame:
    """The same as `as_frame`, but a Series that cannot be the one input column is one row."""
    index = None if hasattr(table, "columns") else index_of(table)
    names = (loose(label) for label in (() if index is None else index) if isinstance(label, str))
    if index is not None and (len(inputs) > 1 or loose(inputs[0]) in names):
        check_names("x", list(index))
        table = dict(table.items())
    return as_frame(table, "x")


def _is_record(row: Any) -> bool:
    """A dict, a Series or a named tuple."""
    return hasattr(row, "items") or hasattr(row, "_asdict")


def column_names(table: Any) -> Any:
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray | np.void):
        return table.dtype.names
    if index_of(table) is not None and table.ndim == 1:  # its attributes may be its labels
        return None
    keys = getattr(
        table, "column_names" if hasattr(type(table), "column_names") else "columns", None
    )
    return None if keys is None else list(keys)


def index_of(table: Any) -> Any:
    """Of a pandas Series or DataFrame."""
    return table.index if hasattr(table, "iloc") else None


def _is_scalar(value: Any) -> bool:
    sized = hasattr(value, "__len__") and not isinstance(value, str | bytes)
    return isinstance(value, numbers.Number) or not sized or getattr(value, "ndim", 1) == 0


def _is_arrow(column: Any) -> bool:
    """pandas is left to NumPy, since its columns may mix types."""
    exported = hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__")
    return exported and not hasattr(column, "isna")


def _is_library_column(table: Any) -> bool:
    return _is_arrow(table) or (hasattr(table, "isna") and table.ndim == 1)


def _as_array(table: Any, name: str) -> np.ndarray:
    try:
        if isinstance(table, list | tuple) and table and np.ma.isMaskedArray(table[0]):
            table = np.ma.stack(table)
        array = np.asarray(table)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length") from None
    if isinstance(table, list | tuple) and array.dtype.kind in "SU":
        return np.array(table, object)  # NumPy would spell the numbers and NaN among the text
    if isinstance(table, np.ma.MaskedArray) and table.mask.any():
        kind = array.dtype.kind
        empty: Any = (
            np.nan if kind in "fiu" else np.array("NaT", array.dtype) if kind in "mM" else None
        )
        return np.where(table.mask, empty, array)
    return array


def as_cells(name: str, column: Any, index: Any = None) -> Cells:
    dtype = getattr(column, "dtype", None)
    declared = not isinstance(dtype, np.dtype) and str(dtype).startswith(("category", "dictionary"))
    order = list(dtype.categories) if getattr(dtype, "ordered", False) else []  # type: ignore[union-attr]
    if _is_arrow(column):
        import pyarrow

        own = isinstance(column, pyarrow.Array | pyarrow.ChunkedArray)
        chunks = column if hasattr(column, "__arrow_c_stream__") else [pyarrow.array(column)]
        column = pyarrow.chunked_array(chunks)
        if declared := pyarrow.types.is_dictionary(column.type):
            if own and column.type.ordered:  # polars marks every Enum so
                order = column.combine_chunks().dictionary.to_pylist()
            column = column.to_pylist()
    array = _as_array(column, f"column {name!r}")
    if array.ndim != 1:
        raise ValueError(f"column {name!r} must be one-dimensional; got shape {array.shape}")
    try:
        values = as_values(array)
    except (TypeError, UnicodeDecodeError) as error:
        raise ValueError(f"column {name!r} cannot be read: {error}") from None
    rows = range(len(values)) if index is None else index
    return Cells(name, values, rows, declared, tuple(as_values(np.array(order, object))))


def check_names(name: str, keys: Sequence[Any]) -> None:
    check_size(name, 1, len(keys))
    key, times = collections.Counter(map(str, keys)).most_common(1)[0]
    if times > 1:
        raise ValueError(f"{name} has more than one column named {key!r}")


def common_index(indexes: Mapping[str, Any]) -> Any:
    """Rows are paired by position, which is right only if the pandas indexes, by name, agree."""
    given = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in given[1:]:
        first, expected = given[0]
        if len(index) == len(expected) and not index.equals(expected):
            shuffled = set(index) == set(expected)
            cause = "the same index in different orders" if shuffled else "different indexes"
            raise ValueError(
                f"{first} and {name} have {cause}; align them with .loc or, if their rows "
                f"match as they stand, pass {name}.to_numpy()"
            )
    return given[0][1] if given else None


def by_row(name: str, value: Any, x: Frame, targets: Sequence[str]) -> np.ndarray:
    """A number for each row of `x` and each target, from one in all, one a row, or one for each."""
    shape = (x.size, len(targets))
    if _is_scalar(value):
        return np.full(shape, value, float)
    frame = as_frame(value, name)
    if frame.size != x.size or len(frame.columns) not in (1, len(targets)):
        raise ValueError(
            f"{name} must have a value for each of {x.size} rows; "
            f"got {frame.size} rows and {len(frame.columns)} columns"
        )
    common_index({"x": x.index, name: frame.index})
    return np.broadcast_to(np.column_stack(list(map(as_numbers, in_order(frame, targets)))), shape)


def in_order(frame: Frame, names: Sequence[str]) -> list[Cells]:
    """By name if it has just these columns, and otherwise as they stand."""
    by_name = {cells.name: cells for cells in frame.columns}
    return [by_name[name] for name in names] if by_name.keys() == set(names) else frame.columns
