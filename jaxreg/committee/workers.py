"""Fitting members side by side."""

import concurrent.futures
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.committee import defaults
from jaxreg.committee.members.base import KINDS, Member, Task
from jaxreg.committee.memory import cores, release_freed
from jaxreg.committee.predictor import Uncertainty
from jaxreg.committee.running import blas_threads, in_blocks, on_device


class Fitted(NamedTuple):
    task: Task
    member: Member
    left_out: np.ndarray  # a mask of the rows that it is tested on
    variance: np.ndarray  # of its outputs, at those rows
    outputs: np.ndarray | None = None  # as in `Trained`


def variance_at(member: Member, z: np.ndarray) -> np.ndarray:
    if len(z) == 0:
        return np.zeros((0, member.posterior.noise_precision.size))
    return in_blocks(on_device(Uncertainty.of(member)).variance, z)


def _fit(task: Task, left_out: np.ndarray, on_steps: Callable[[int], None]) -> Fitted:
    posterior, outputs, variances = KINDS[task.recipe.kind].fit(task, on_steps)
    posterior = jax.tree.map(
        lambda v: np.asarray(v, float if np.asarray(v).dtype.kind == "f" else int), posterior
    )
    member = Member(task.recipe.kind, task.transform, posterior)
    if variances is not None:
        return Fitted(task, member, left_out, variances[left_out], outputs)
    if not task.wants_variance:
        return Fitted(task, member, left_out, np.zeros((left_out.sum(), task.outputs)))
    return Fitted(task, member, left_out, variance_at(member, task.z[left_out]))


def fit_members(
    jobs: Sequence[tuple[Task, np.ndarray]],
    workers: int,
    on_member: Callable[[], Any] = lambda: None,
) -> list[Fitted]:
    """Each job is a task and the rows to test it on. Threads are dealt over the local devices."""
    devices, abandoned = jax.local_devices(), threading.Event()
    chosen = jax.config.jax_default_device  # a thread does not inherit it

    def on_steps(steps: int) -> None:
        if abandoned.is_set():
            raise concurrent.futures.CancelledError

    def run(index: int) -> Fitted:
        task, left_out = jobs[index]
        device = chosen or devices[index % len(devices)]
        with jax.enable_x64(task.solver.float64), jax.default_device(device):
            return _fit(task, left_out, on_steps)

    # LAPACK's threads spin while they wait, and would take the cores from XLA's.
    workers = min(workers, len(jobs))
    spare = max(1, cores() // workers // 2)
    with blas_threads(spare), concurrent.futures.ThreadPoolExecutor(workers) as pool:
        futures = [pool.submit(run, index) for index in range(len(jobs))]
        try:
            running, released = set(futures), time.monotonic()
            while running:
                done, running = concurrent.futures.wait(
                    running, defaults.SECONDS_TO_RELEASE, concurrent.futures.FIRST_COMPLETED
                )
                for future in done:
                    future.result()
                    on_member()
                if time.monotonic() - released >= defaults.SECONDS_TO_RELEASE:
                    release_freed()
                    released = time.monotonic()
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]
