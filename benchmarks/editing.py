"""The speed of a subset, and the memory of every edit."""

import sys

from benchmarks.measure import TOOL, Measured, in_turns, remove, report, run
from benchmarks.workspace import Workspace

_TIMED_SUBSET = """
import sys, time
from peract2_zarr import subset
import tqdm
start = time.perf_counter()
subset(sys.argv[1], sys.argv[2], tasks=sys.argv[3:])
print(time.perf_counter() - start)
"""


def edit(space: Workspace) -> None:
    store, copy = space.store(space.corpus), space.folder / "copy.zarr"
    info = space.info(store)
    half = list(info["tasks"])[::2]

    def subset() -> Measured:
        result = run(sys.executable, "-c", _TIMED_SUBSET, store, space.out, *half, fresh=space.out)
        return result._replace(seconds=float(result.output))

    jobs = {"subset": subset, "cp -r": lambda: run("cp", "-r", space.out, copy, fresh=copy)}
    found = in_turns(jobs, 3 * space.repeats, [store])
    for name, result in found.items():
        report(f"half of the tasks: {name}, s", result.seconds)
    report("subset over a plain copy", found["subset"].seconds / found["cp -r"].seconds)
    remove(copy)

    large = space.store(space.large)
    edits: dict[str, tuple[object, ...]] = {
        "subset": (
            "out.zarr",
            "--drop-idle",
            *(["--cameras", *info["cameras"][:1]] * bool(info["cameras"])),
        ),
        "merge": ("out.zarr", store),
        "split": ("sides",),
        "rechunk": ("out.zarr", "--shuffle", "--compact", "--zarr-format", 3),
        "pack": ("out.zip",),
    }
    for command, (output, *options) in edits.items():
        out = space.folder / str(output)
        result = run(*TOOL, command, large, *options, "-o", out, fresh=out)
        report(f"{space.large.name}, {command}: peak memory, MB", result.megabytes)
        remove(out)
