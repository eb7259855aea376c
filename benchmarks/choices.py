"""What the second guard for pickles and the second kind of pool gain over the first alone.

`python -m benchmarks.choices WAY ARGUMENTS` runs the command with one of the two turned off.
"""

import functools
import multiprocessing
import sys

from benchmarks.measure import in_turns, report, run
from benchmarks.workspace import Workspace

_WAYS = ("as it is", "with the opcode check alone", "with spawned workers alone")


def choices(space: Workspace) -> None:
    sources = {"one task": min(space.corpus.iterdir()), "image-less": space.imageless}
    for title, source in sources.items():
        command = ("convert", source, "-o", space.out, "--preset", "3dfa", *space.settings)
        jobs = {}
        for way in _WAYS:
            program = (sys.executable, "-m", "benchmarks.choices", way)
            jobs[way] = functools.partial(run, *program, *command, fresh=space.out)
        usual, *others = in_turns(jobs, space.repeats, [source]).values()
        for way, result in zip(_WAYS[1:], others, strict=True):
            report(f"{title}: the time {way}, over the usual", result.seconds / usual.seconds)


def _run_command(way: str) -> int:
    from peract2_zarr.cli import main
    from peract2_zarr.workers import memory_cap

    if way == "with the opcode check alone":
        memory_cap.claim_process = lambda: None
    if way == "with spawned workers alone":
        multiprocessing.set_start_method("spawn")
    return main()


if __name__ == "__main__":
    sys.exit(_run_command(sys.argv.pop(1)))
