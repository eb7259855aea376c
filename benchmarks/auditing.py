"""An audit without images against the keyframe table, which only has to load each episode."""

import functools

from benchmarks.measure import TOOL, in_turns, report, run
from benchmarks.workspace import Workspace


def audit(space: Workspace) -> None:
    source = space.imageless
    given = (source, *space.settings)
    jobs = {
        "keyframes --summary": functools.partial(run, *TOOL, "keyframes", *given, "--summary"),
        # The corpus repeats its recordings, which is a fault.
        "audit": functools.partial(run, *TOOL, "audit", *given, statuses=(0, 1)),
    }
    found = in_turns(jobs, space.repeats, [source])
    for name, result in found.items():
        report(f"{name}, s", result.seconds)
    table, audited = found.values()
    report("audit over keyframes", audited.seconds / table.seconds)
