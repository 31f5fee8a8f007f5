"""`save` and `load`: a zip file of JSON and plain NumPy arrays, from which no code is ever run.

The JSON names these records and their fields, so renaming either needs a new format version and
a migration.
"""

import dataclasses
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from jaxreg.bayes.curvature import ByInput, KernelCovariance, WeightCovariance
from jaxreg.bayes.jacobian import Seeded
from jaxreg.bayes.kronecker import Block, KroneckerCovariance
from jaxreg.bayes.noise import AdditiveNoise, Noise
from jaxreg.bayes.posterior import Posterior
from jaxreg.bayes.solver import History
from jaxreg.blocks.mlp import MLP, Layer
from jaxreg.model.committee import Committee, Member
from jaxreg.model.error_bars import ErrorBars
from jaxreg.model.features import Features, Steps
from jaxreg.model.model import Model, check_model
from jaxreg.model.writing import PathLike, replacing
from jaxreg.tables.encoding import Column
from jaxreg.tables.table import Schema

FORMAT_VERSION = 1

_INDEX = "jaxreg.json"
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Model, Schema, Column, Features, Steps, ErrorBars, Committee, Member),
        *(Posterior, History, MLP, Layer, Noise, AdditiveNoise, Seeded, Block),
        *(WeightCovariance, KernelCovariance, KroneckerCovariance),
    )
}
_PLAIN: dict[str, Any] = {
    "tuple": tuple,
    "list": list,
    "range": lambda ends: range(*ends),
    "ByInput": lambda flag: ByInput(*flag),
}


def _field_names(record: Any) -> Any:
    if dataclasses.is_dataclass(record):
        return [field.name for field in dataclasses.fields(record)]
    return ("members",) if isinstance(record, Committee) else record._fields


def _pack(value: Any, archive: zipfile.ZipFile) -> Any:
    kind = type(value).__name__
    if isinstance(value, np.ndarray):
        name = f"{len(archive.filelist)}.npy"
        with archive.open(name, "w", force_zip64=True) as file:
            np.save(file, value, allow_pickle=False)
        return {"array": name}
    if kind in _RECORDS:
        return {kind: {name: _pack(getattr(value, name), archive) for name in _field_names(value)}}
    if kind in _PLAIN:
        parts = (
            [value.start, value.stop]
            if kind == "range"
            else [int(value)]
            if kind == "ByInput"
            else value
        )
        return {kind: [_pack(part, archive) for part in parts]}
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        with archive.open(content) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    if kind in _PLAIN:
        return _PLAIN[kind]([_unpack(part, archive) for part in content])
    return _RECORDS[kind](**{name: _unpack(part, archive) for name, part in content.items()})


def save(model: Model, path: PathLike) -> None:
    """Write the model to one file. An existing file is replaced only once the new one is whole."""
    check_model(model)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        index = {"version": FORMAT_VERSION, "model": _pack(model, archive)}
        archive.writestr(_INDEX, json.dumps(index))


def load(path: PathLike) -> Model:
    """Read a model that `save` wrote, in this release or any earlier one."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                index = json.loads(archive.read(_INDEX))
                if index["version"] <= FORMAT_VERSION:
                    return check_model(_unpack(index["model"], archive))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            RuntimeError,
        ) as error:
            raise ValueError(
                f"{path} is not a jaxreg model, or it is cut short or damaged"
            ) from error
    raise ValueError(
        f"{path} is in format {index['version']}, from a newer jaxreg; "
        f"this one reads formats up to {FORMAT_VERSION}, so upgrade it"
    )
