"""The names under which things are saved, which stay fixed while classes and fields are renamed.

A document is made of dicts, lists, NumPy arrays and JSON's own values. Each dict has a "tag".
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_NAMED = "named"  # the tag of a plain dict
_RECORDS: dict[str, tuple[type, dict[str, str]]] = {}
_TAGS: dict[type, str] = {}


class UnknownKind(LookupError):
    """A tag that this release does not have."""


def saved_as[T: type](tag: str, /, **names: str) -> Callable[[T], T]:
    """Gives a class its tag, and each of its fields a name in the file: `field="name"`."""

    def register(record: T) -> T:
        _RECORDS[tag], _TAGS[record] = (record, names), tag
        return record

    return register


def record_of(tag: str) -> Any:
    if tag not in _RECORDS:
        raise UnknownKind(tag)
    return _RECORDS[tag][0]


def to_document(value: Any) -> Any:
    if tag := _TAGS.get(type(value)):
        names = _RECORDS[tag][1].items()
        return {"tag": tag} | {name: to_document(getattr(value, field)) for field, name in names}
    if isinstance(value, dict):
        return {"tag": _NAMED} | {name: to_document(part) for name, part in value.items()}
    if type(value) in (tuple, list):
        return list(map(to_document, value))
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray | str | int | float | None):
        raise TypeError(f"{type(value).__name__} has no saved form; give it one with `saved_as`")
    return value


def from_document(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(from_document, value))
    if not isinstance(value, dict):
        return value
    if value["tag"] == _NAMED:
        return {name: from_document(part) for name, part in value.items() if name != "tag"}
    record, names = record_of(value["tag"]), _RECORDS[value["tag"]][1].items()
    return record(**{field: from_document(value[name]) for field, name in names})
