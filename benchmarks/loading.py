"""Shuffled batches of 64 against the baseline's loader."""

import functools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import Measured, in_turns, report, run, warm
from benchmarks.workspace import Workspace


def _per_row(job: Callable[..., Measured], *arguments: object) -> Callable[[], Measured]:
    """The job prints rows per second; its time becomes that of one row."""

    def measure() -> Measured:
        warm(*(a for a in arguments if isinstance(a, Path) and ".zarr" in a.suffixes))
        result = job(*arguments)
        return result._replace(seconds=1 / float(result.output))

    return measure


def _rate(python: Path | str, way: str, store: Path, epochs: int = 3) -> Measured:
    return run(python, "-m", "benchmarks.read_rate", way, store, epochs)


def first(space: Workspace) -> None:
    warm(space.many_rows)
    runs = [_rate(sys.executable, "first", space.many_rows) for _ in range(space.repeats)]
    ratio = statistics.median(float(result.output) for result in runs)
    report("first batch over reading every file", ratio, most=0.15)


def load(space: Workspace) -> None:
    store = space.store(space.corpus)
    jobs = {f"baseline, {n} workers": _per_row(space.baseline, "load", store, n) for n in (0, 2)}
    targets = {}
    for zarr, python in (("zarr 2", space.zarr2), ("zarr 3", Path(sys.executable))):
        for way, least in (("make_loader", 4.5), ("DataLoader", 3)):
            jobs[f"{way}, {zarr}"] = _per_row(_rate, python, way, store)
            targets[f"{way}, {zarr}"] = least
    ours = functools.partial(_per_row, _rate, sys.executable)
    jobs["make_loader, packed"] = ours("make_loader", space.packed)
    jobs["bare decompression"] = ours("bare", store)
    for way in ("cached", "clouds", "rigid", "clouds+rigid", "tensorstore"):
        jobs[way] = ours(way, store)
    rates = {name: 1 / r.seconds for name, r in in_turns(jobs, space.repeats).items()}
    for name, rate in rates.items():
        report(f"{name}: rows/s", rate)
    best = max(rate for name, rate in rates.items() if name.startswith("baseline"))
    for name, least in targets.items():
        report(f"{name}: times the better baseline", rates[name] / best, least=least)
    folder = rates["make_loader, zarr 3"]
    report("make_loader: share of bare decompression", folder / rates["bare decompression"])
    report(
        "warm cache: share of bare decompression",
        rates["cached"] / rates["bare decompression"],
        least=0.85,
    )
    report("with point clouds: share of the plain rate", rates["clouds"] / folder, least=0.35)
    report("with RandomRigid: share of the plain rate", rates["rigid"] / folder, least=0.85)
    report("the same, both with point clouds", rates["clouds+rigid"] / rates["clouds"], least=0.85)
    report("make_loader over tensorstore", folder / rates["tensorstore"])
    report("packed over folder", rates["make_loader, packed"] / folder, least=0.9)
    for way in ("make_loader", "DataLoader"):
        few, many = (_rate(sys.executable, way, store, epochs).megabytes for epochs in (2, 20))
        report(f"{way}: peak memory after 2 epochs, MB", few)
        report(f"{way}: peak memory after 20 epochs, MB", many)
