"""The speed of a subset, and the memory of every edit."""

import sys

from benchmarks.measure import TOOL, Measured, in_turns, remove, report, run
from benchmarks.workspace import Workspace
from peract2_zarr.config.tasks import TASKS

_TIMED_SUBSET = """
import sys, time
from peract2_zarr import subset
import tqdm
start = time.perf_counter()
subset(sys.argv[1], sys.argv[2], tasks=sys.argv[3:])
print(time.perf_counter() - start)
"""


def edit(space: Workspace) -> None:
    store, half, copy = space.store(space.corpus), TASKS[:7], space.folder / "copy.zarr"

    def subset() -> Measured:
        result = run(sys.executable, "-c", _TIMED_SUBSET, store, space.out, *half, fresh=space.out)
        return result._replace(seconds=float(result.output))

    jobs = {"subset": subset, "cp -r": lambda: run("cp", "-r", space.out, copy, fresh=copy)}
    found = in_turns(jobs, 3 * space.repeats, [store])
    for name, result in found.items():
        report(f"7 of the 13 tasks: {name}, s", result.seconds)
    report("subset over a plain copy", found["subset"].seconds / found["cp -r"].seconds, most=1.5)
    remove(copy)

    large = space.store(space.tenfold)
    edits: dict[str, tuple[object, ...]] = {
        "subset": ("out.zarr", "--drop-idle", "--cameras", "front"),
        "merge": ("out.zarr", store),
        "split": ("sides",),
        "rechunk": ("out.zarr", "--shuffle", "--compact", "--zarr-format", 3),
        "pack": ("out.zip",),
    }
    for command, (output, *options) in edits.items():
        out = space.folder / str(output)
        result = run(*TOOL, command, large, *options, "-o", out, fresh=out)
        report(f"tenfold, {command}: peak memory, MB", result.megabytes, most=300)
        remove(out)
