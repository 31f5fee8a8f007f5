"""Running pure JAX functions on NumPy rows, in float64 and in blocks of a few fixed sizes."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.blocks.arguments import PyTree
from jaxreg.committee import defaults


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    # TPUs have no float64.
    device = jax.devices("cpu")[0] if jax.default_backend() == "tpu" else None
    with jax.enable_x64(True), jax.default_device(device or jax.config.jax_default_device):
        yield


def blas_threads(most: int) -> contextlib.AbstractContextManager[Any]:
    import scipy.linalg  # noqa: F401  JAX's LAPACK, which must be loaded before it is limited
    from threadpoolctl import threadpool_limits

    return threadpool_limits(most, "blas")


def on_device(tree: PyTree) -> PyTree:
    with in_float64():
        return jax.device_put(tree)


def evenly(rows: int, most: int) -> slice:
    """At most so many of the rows, spread over them all."""
    return slice(None, None, max(1, -(-rows // most)))


def in_blocks(fn: Callable[..., PyTree], *rows: PyTree) -> Any:
    """`fn(*rows)`, where every array that goes in or comes out has a first axis of rows."""
    count, (few, many) = len(jax.tree.leaves(rows)[0]), defaults.BLOCK_ROWS
    size = 1 if count == 1 else few if 2 * count <= many else many

    def block(array: np.ndarray, start: int) -> np.ndarray:
        part = array[start : start + size]
        if len(part) == size:
            return part
        return np.concatenate([part, np.zeros((size - len(part), *part.shape[1:]), part.dtype)])

    with in_float64():
        parts = [
            jax.device_get(fn(*jax.tree.map(lambda array, s=start: block(array, s), rows)))
            for start in range(0, max(count, 1), size)
        ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)
