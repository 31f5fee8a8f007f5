"""`jax.jit` for programs that run too briefly to repay a search for a GPU's fastest products."""

import functools

import jax

# The library's own products are used, untimed. Inside a caller's `jit`, these have no effect.
_NO_SEARCH = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_autotune_level": 0}

brief_jit = functools.partial(jax.jit, compiler_options=_NO_SEARCH)
