"""`save` and `load`: a zip file of JSON and plain NumPy arrays, from which no code is ever run.

The JSON is the document of `committee/schema.py`, with {"array": a file's name} for each array.
"""

import functools
import hashlib
import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from jaxreg.committee import members, targets  # noqa: F401  which register their kinds
from jaxreg.committee.schema import UnknownKind, from_document, saved_as, to_document
from jaxreg.model.migrations import MIGRATIONS
from jaxreg.model.model import Model, check_model
from jaxreg.model.writing import PathLike, replacing
from jaxreg.tables.encoding import Column
from jaxreg.tables.table import Schema

FORMAT_VERSION = 2

_INDEX = "jaxreg.json"
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
)

saved_as(
    "model",
    schema="table",
    limits="limits",
    committee="committee",
    rms_slopes="rms_slopes",
    gaps_to_learn_from="gaps_to_learn_from",
    noise="noise_std",
    noise_was_given="noise_was_given",
    errors="expected_error",
    log_evidence="log_evidence",
    rows="rows",
    outliers="outliers",
    converged="converged",
    notes="notes",
    data_free="without_data",
)(Model)
saved_as(
    "table",
    inputs="inputs",
    named="named",
    targets="targets",
    flat="flat",
    likelihood="likelihood",
    classes="classes",
)(Schema)
saved_as("column", name="name", fill="fill", categories="categories", gaps="gaps", used="used")(
    Column
)


def save(model: Model, path: PathLike) -> None:
    """Write the model to one file. An existing file is replaced only once the new one is whole."""
    document, names = to_document(check_model(model)), dict[bytes, str]()
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:

        def put(array: np.ndarray) -> dict[str, str]:
            """Equal arrays, such as the members' transforms, share a file."""
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            if (digest := hashlib.sha256(content.getbuffer()).digest()) not in names:
                names[digest] = f"{len(names)}.npy"
                archive.writestr(names[digest], content.getbuffer())
            return {"array": names[digest]}

        index = {"version": FORMAT_VERSION, "model": document}
        archive.writestr(_INDEX, json.dumps(index, default=put))


def _read_index(archive: zipfile.ZipFile) -> Any:
    @functools.cache
    def array(name: str) -> np.ndarray:
        with archive.open(name) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def resolve(entry: dict[str, Any]) -> Any:
        return array(entry["array"]) if entry.keys() == {"array"} else entry

    return json.loads(archive.read(_INDEX), object_hook=resolve)


def load(path: PathLike) -> Model:
    """Read a model that `save` wrote, in this release or any earlier one."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                index = _read_index(archive)
            if (version := index["version"]) <= FORMAT_VERSION:
                document = index["model"]
                for older in range(version, FORMAT_VERSION):
                    document = MIGRATIONS[older](document)
                model = check_model(from_document(document))
                model.summary()  # which asks each member for its kind
                return model
            novelty = f"is in format {version}, and this one reads formats up to {FORMAT_VERSION}"
        except UnknownKind as error:
            novelty = f"has a part of the kind {error.args[0]!r}, which this one does not know"
        except _SIGNS_OF_DAMAGE as error:
            raise ValueError(
                f"{path} is not a jaxreg model, or it is cut short or damaged"
            ) from error
    raise ValueError(f"{path} is from a newer jaxreg, so upgrade: it {novelty}")
