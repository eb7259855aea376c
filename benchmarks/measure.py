"""Time commands, and watch their memory."""

import importlib.util
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

TOOL = (sys.executable, "-m", "peract2_zarr")
ROOT = Path(__file__).resolve().parents[1]


class Unavailable(Exception):
    """A benchmark cannot run on this machine, or with this source."""


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # The peak resident size of the largest process.
    output: str = ""
    status: int = 0


def run(*command: object, fresh: Path | None = None, statuses: Sequence[int] = (0,)) -> Measured:
    """Run a whole process. `fresh` is removed first, and earlier writes are flushed.

    Its peak memory starts from the size of this process, which therefore never imports NumPy.
    """
    if shutil.which(str(command[0])) is None:
        sys.exit(f"There is no program {command[0]}. Check the path.")
    if fresh is not None:
        remove(fresh)
    os.sync()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=errors, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode not in statuses:
            last = "".join([*out, *errors][-40:])
            sys.exit(f"{' '.join(map(str, command))} failed. Its output ended with:\n{last}")
        return Measured(seconds, usage.ru_maxrss * 1024 / 1e6, out.read(), process.returncode)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def warm(*paths: Path) -> None:
    """Bring the files into the page cache, so that no contender pays for the disk."""
    seen = set()
    inside = (f"{at}/{name}" for path in paths for at, _, names in os.walk(path) for name in names)
    for file in itertools.chain(map(str, filter(Path.is_file, paths)), inside):
        if (inode := os.stat(file).st_ino) not in seen:
            seen.add(inode)
            with open(file, "rb") as stream:
                while stream.read(1 << 20):
                    pass


def in_turns(
    jobs: Mapping[str, Callable[[], Measured]], repeats: int, inputs: Sequence[Path] = ()
) -> dict[str, Measured]:
    """Each job's median time and highest peak. They take turns, so drift affects all alike."""
    rounds = []
    for _ in range(repeats):
        warm(*inputs)
        rounds.append({name: job() for name, job in jobs.items()})
    return {
        name: Measured(
            statistics.median(results[name].seconds for results in rounds),
            max(results[name].megabytes for results in rounds),
            rounds[-1][name].output,
            rounds[-1][name].status,
        )
        for name in jobs
    }


def report(what: str, value: float) -> None:
    print(f"  {what:<62}{value:>10.2f}", flush=True)


def need(*modules: str) -> None:
    if absent := [module for module in modules if importlib.util.find_spec(module) is None]:
        raise Unavailable(f'it needs {absent[0]}, which `pip install -e ".[dev]"` installs')
