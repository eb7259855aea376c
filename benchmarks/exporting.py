"""Exports against LeRobot's own writer, and their memory at many times the rows."""

import functools

from benchmarks.measure import TOOL, Measured, in_turns, need, report, run
from benchmarks.workspace import Workspace


def export(space: Workspace) -> None:
    need("pyarrow", "av", "fpsample")
    store, out = space.filmed_store, space.folder / "exported"

    def ours(*arguments: object) -> Measured:
        return run(*TOOL, "export", *arguments, "-o", out, fresh=out)

    def theirs(frames: str) -> Measured:
        result = run(
            space.lerobot_python, "-m", "benchmarks.lerobot_writer", store, out, frames, fresh=out
        )
        return result._replace(seconds=float(result.output.split()[-1]))

    kinds = {"video": "video", "h264": "video", "lossless": "lossless"}
    if space.lerobot_python is None:
        print("  Pass --lerobot-python to compare with LeRobot's own writer.")
        kinds = {}
    jobs = {f"LeRobot, {kind}": functools.partial(theirs, kind) for kind in kinds}
    for kind in ("video", "lossless"):
        jobs[f"ours, {kind}"] = functools.partial(ours, "lerobot", store, "--frames", kind)
    found = in_turns(jobs, space.repeats, [store])
    rows = sum(1 for _ in (store / "action").glob("[0-9]*"))
    for name, result in found.items():
        report(f"{name}: rows/s", rows / result.seconds)
    for their, our in kinds.items():
        ratio = found[f"LeRobot, {their}"].seconds / found[f"ours, {our}"].seconds
        report(f"times as fast as LeRobot, {their}", ratio)
    for form in ("lerobot", "dp3"):
        for factor, source in ((1, space.corpus), (space.factor, space.large)):
            short = ("--horizon", 2) if form == "dp3" else ()  # The corpus is of keyframes.
            result = ours(form, space.store(source), *short)
            report(f"{form}, {source.name}: rows/s", factor * rows / result.seconds)
            report(f"{form}, {source.name}: largest process, MB", result.megabytes)
