import os
import tempfile

# Before JAX starts. The command line's cache must not be the user's own, and tests that run in
# other processes share their compiled code through this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name

import jax
import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def onnx_mean():
    """Without onnxruntime, a test is skipped from its first call on."""

    def mean(path, x):
        return pytest.importorskip("onnxruntime").InferenceSession(path).run(["y"], {"x": x})[0]

    return lambda path, x: mean(path, x)[:, 0]


@pytest.fixture
def compilations():
    """A list that grows whenever a program is lowered, which is the first step of compiling it."""
    seen = []

    def listen(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
