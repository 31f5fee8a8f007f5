"""What a plan will need, worked out before any of it is allocated; and giving it back."""

import contextlib
import ctypes
import os
import platform
from pathlib import Path

import jax

from jaxreg.committee.members.base import KINDS
from jaxreg.committee.plan import Plan
from jaxreg.committee.transforms import Inputs


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available() -> float:
    """Bytes: the machine's or, if it has less, the accelerator's."""
    import psutil

    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", float("inf"))
    with contextlib.suppress(OSError, ValueError):  # a container's limit, where there is one
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(psutil.virtual_memory().total, limit)


def release_freed() -> None:
    """XLA's products free aligned scratch arrays, which glibc then keeps but seldom uses again.

    On a large table that would add a gigabyte.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def plan_workers(plan: Plan, inputs: Inputs, outputs: int) -> int:
    """How many members to fit at once. Refuses what cannot fit."""
    rows = len(inputs.x)
    widths = {r.transform: len(inputs.transform(r.transform).sources) for r in plan.recipes}
    needs = [
        KINDS[recipe.kind].memory(recipe, plan.solver, rows, widths[recipe.transform], outputs)
        for recipe in plan.recipes
    ]
    each = max(1, *(need.while_fitting for need in needs))
    # Each transform's values and a copy of them, and each member's row weights, outputs and
    # variances.
    fixed = 8 * rows * (2 * sum(widths.values()) + len(needs) * (1 + 2 * outputs))
    fixed += int(sum(need.once_fitted for need in needs))
    if fixed + each > available():
        minibatch = plan.solver.method == "minibatch"
        change = (
            "fewer members or rows" if minibatch else 'method="minibatch" with the default prior'
        )
        raise ValueError(
            f"this fit needs about {(fixed + each) / 1e9:,.1f} GB of memory, and there are "
            f"{available() / 1e9:,.1f} GB; use smaller hidden layers, or {change}"
        )
    return int(min(len(needs), cores(), max(1, (available() / 2 - fixed) // each)))
