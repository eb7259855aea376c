"""Shuffled batches of 64 against the baseline's loader."""

import itertools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import Measured, in_turns, need, report, run, warm
from benchmarks.workspace import Workspace
from peract2_zarr.workers.pool import usable_cores


def per_row(job: Callable[..., Measured], *arguments: object) -> Callable[[], Measured]:
    """The job prints rows per second; its time becomes that of one row."""

    def measure() -> Measured:
        warm(*(a for a in arguments if isinstance(a, Path) and ".zarr" in a.suffixes))
        result = job(*arguments)
        return result._replace(seconds=1 / float(result.output.split()[-1]))

    return measure


def rate_of(way: str, store: Path, epochs: int = 3) -> Measured:
    return run(sys.executable, "-m", "benchmarks.read_rate", way, store, epochs)


def first(space: Workspace) -> None:
    need("torch")
    warm(store := space.many_rows)
    ratio = statistics.median(float(rate_of("first", store).output) for _ in range(space.repeats))
    report(f"first batch of {space.info(store)['rows']:,} rows, over reading every file", ratio)


def augment(space: Workspace) -> None:
    need("torch")
    ways = (
        "normalise",
        "rigid",
        "clouds",
        "clouds+rigid",
        "zoom",
        "colour",
        "points",
        "four steps",
    )
    jobs = {way: per_row(rate_of, way, space.filmed_store, 2) for way in ("make_loader", *ways)}
    rates = {way: 1 / result.seconds for way, result in in_turns(jobs, space.repeats).items()}
    report("make_loader: rows/s", rates["make_loader"])
    for way in ways:
        report(f"{way} over make_loader", rates[way] / rates["make_loader"])


def load(space: Workspace) -> None:
    need("torch", "PIL", "tensorstore")
    store, jobs = space.filmed_store, {}
    for workers in (0, usable_cores()):
        jobs[f"baseline, {workers} workers"] = per_row(space.baseline, "load", store, workers)
    for way in ("make_loader", "DataLoader", "bare", "cached", "tensorstore"):
        jobs[way] = per_row(rate_of, way, store)
    jobs["packed"] = per_row(rate_of, "make_loader", space.packed)
    rates = {name: 1 / r.seconds for name, r in in_turns(jobs, space.repeats).items()}
    for name, rate in rates.items():
        report(f"{name}: rows/s", rate)
    rates["the better baseline"] = max(r for n, r in rates.items() if n.startswith("baseline"))
    for name, other in (
        ("make_loader", "the better baseline"),
        ("DataLoader", "the better baseline"),
        ("make_loader", "tensorstore"),
        ("make_loader", "bare"),
        ("cached", "bare"),
        ("packed", "make_loader"),
    ):
        report(f"{name} over {other}", rates[name] / rates[other])
    for way, epochs in itertools.product(("make_loader", "DataLoader"), (2, 2 * space.factor)):
        megabytes = rate_of(way, store, epochs).megabytes
        report(f"{way}: peak memory after {epochs} epochs, MB", megabytes)
