"""Converting a LeRobot dataset against decoding it, and loading it against LeRobot's own reader."""

import sys
from pathlib import Path

from benchmarks.measure import TOOL, Measured, Unavailable, in_turns, need, report, run
from benchmarks.workspace import Workspace

_TOOLS = ("-m", "benchmarks.video_tools")


def video(space: Workspace) -> None:
    if space.dataset is None or space.robot is None:
        raise Unavailable("it needs a LeRobot 2.x dataset with video: pass --dataset and --robot")
    need("pyarrow", "av", "mujoco")
    corpus, out = _corpus(space, space.episodes), space.out

    def convert(source: Path) -> Measured:
        return run(*TOOL, "convert", source, "-o", out, "--robot", space.robot, fresh=out)

    large = convert(_corpus(space, space.factor * space.episodes))
    jobs = {
        "decode": lambda: run(sys.executable, *_TOOLS, "decode", corpus),
        "convert": lambda: convert(corpus),
    }
    found = in_turns(jobs, space.repeats, [corpus])
    for name, result in found.items():
        report(f"{name}: seconds", result.seconds)
    report("times as fast as decoding", found["decode"].seconds / found["convert"].seconds)
    report("largest process, MB", found["convert"].megabytes)
    report(f"the same at {space.factor} times the episodes", large.megabytes)

    ours = float(run(sys.executable, "-m", "benchmarks.read_rate", "make_loader", out, 5).output)
    report("make_loader: rows/s", ours)
    if space.lerobot_python is None:
        print("  Pass --lerobot-python to compare with LeRobotDataset.")
        return
    copy = space.folder / "for-lerobot"
    theirs = run(space.lerobot_python, *_TOOLS, "load", corpus, copy, fresh=copy)
    rate = float(theirs.output.split()[-1])
    report("LeRobotDataset: rows/s", rate)
    report("times as fast as LeRobotDataset", ours / rate)


def _corpus(space: Workspace, episodes: int) -> Path:
    assert space.dataset is not None
    command = (sys.executable, *_TOOLS, "repeat", space.dataset)
    name = f"{space.dataset.name}-{episodes}"
    return space.built(name, lambda path: run(*command, path, episodes))
