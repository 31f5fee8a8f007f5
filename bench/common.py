"""What every benchmark needs: the data folder, fair timing, and tables that say where they ran."""

import argparse
import importlib.metadata
import os
import platform
import resource
import sys
import time
from pathlib import Path

import jax
import numpy as np

SMALL_SETS = ("yacht", "boston", "energy", "concrete", "wine")
LARGE_SETS = ("kin8nm", "naval", "power", "protein")


def parser(doc, data=True):
    parser = argparse.ArgumentParser(description=doc)
    if data:
        parser.add_argument(
            "data", type=Path, help="the folder that holds uci/, nist/ and the rest"
        )
    return parser


def uci_splits(data, name, count=None):
    """(x, y, x_test, y_test) for the standard splits: 20, or the first 5 of a large set."""
    table = np.loadtxt(data / "uci" / f"{name}.csv", delimiter=",", skiprows=1)
    lines = (data / "uci" / f"{name}.test_rows.txt").read_text().splitlines()
    for line in lines[: count or (5 if name in LARGE_SETS else 20)]:
        rows = np.array(line.split(), int)
        train, test = np.delete(table, rows, 0), table[rows]
        yield train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def finish(result):
    """Wait for the device."""
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        sys.modules["torch"].cuda.synchronize()
    return jax.block_until_ready(result)


def timed(fn, *args, **kwargs):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    result = finish(fn(*args, **kwargs))
    return result, time.perf_counter() - start


def race(contestants, seconds=0.1, rounds=5):
    """Each one's best seconds per call. They take turns, so that all meet the same conditions."""
    calls = {}
    for name, fn in contestants.items():
        timed(fn)
        calls[name] = max(1, int(seconds / timed(fn)[1]))

    def turn(name):
        start = time.perf_counter()
        for _ in range(calls[name]):
            result = contestants[name]()
        finish(result)
        return (time.perf_counter() - start) / calls[name]

    times = [[turn(name) for name in contestants] for _ in range(rounds)]
    return dict(zip(contestants, np.min(times, 0), strict=True))


def rmse(predicted, measured):
    return float(np.sqrt(np.mean((np.ravel(predicted) - np.ravel(measured)) ** 2)))


def quantiles(found, y):
    """Of each value in its prediction. A count spans many, and takes one of them at random."""
    low, high = found.cdf(np.nextafter(y, -np.inf)), found.cdf(y)
    return low + (high - low) * np.random.default_rng(0).uniform(size=np.shape(y))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def with_error(values, spec=".3g"):
    error = f" ± {np.std(values, ddof=1) / len(values) ** 0.5:.1g}" if len(values) > 1 else ""
    return f"{np.mean(values):{spec}}{error}"


def header(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(
        "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def describe_machine(*packages):
    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("jax", *packages)]
    device = jax.devices()[0].device_kind
    print(
        f"{device}, {os.cpu_count()} cores, Python {platform.python_version()}, "
        f"{', '.join(versions)}"
    )


def peak_gb():
    """The most memory that this process has held, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
