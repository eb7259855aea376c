"""Measure speed, memory and task success, on a Linux machine that is doing nothing else."""

import argparse
import compileall
import platform
import sys
from pathlib import Path

from benchmarks import (
    auditing,
    choices,
    conversion,
    editing,
    exporting,
    loading,
    remote,
    replay,
    shared_files,
    video,
)
from benchmarks.measure import ROOT, Unavailable, run
from benchmarks.workspace import Workspace
from peract2_zarr.workers.pool import usable_cores

BENCHMARKS = {
    "convert": conversion.convert,
    "bounded": conversion.bounded,
    "scale": conversion.scale,
    "archives": conversion.archives,
    "remote": remote.remote,
    "load": loading.load,
    "augment": loading.augment,
    "first": loading.first,
    "edit": editing.edit,
    "export": exporting.export,
    "audit": auditing.audit,
    "stages": conversion.stages,
    "committer": conversion.committer,
    "choices": choices.choices,
    "video": video.video,
    "dense": video.dense,
    "shared": shared_files.shared,
    "replay": replay.replay,
}
QUICK = ("convert", "remote", "load", "augment", "first", "edit", "audit")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="Example: python -m benchmarks convert load --source downloads/",
    )
    add = parser.add_argument
    add("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; by default all")
    add("--source", nargs="+", default=[], help="folders or archives; by default a sample is made")
    add("--config", type=Path, help="a TOML file with the settings that the source needs")
    add("--quick", action="store_true", help=f"a small corpus, one run, and {', '.join(QUICK)}")
    add("--episodes", type=int, help="the size of the corpus; by default 156, or 24 if quick")
    add("--repeats", type=int, help="runs of each measurement; by default 3, or 1 if quick")
    add("--work", type=Path, default=ROOT / "data/benchmarks", help="where to keep the inputs")
    add("--baseline-python", default=sys.executable, help="the Python that runs the baseline")
    add("--lerobot-python", help="a Python with LeRobot, as docs/performance.md describes it")
    add("--aloha", type=Path, help="recordings of ACT's cube transfer, to replay in gym-aloha")
    add("--dataset", type=Path, help="a LeRobot 2.x dataset with video, for video and dense")
    add("--robot", type=Path, help="its robot file")
    options = parser.parse_args()
    if strange := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(strange)}; choose from {', '.join(BENCHMARKS)}")
    if any(count is not None and count < 1 for count in (options.episodes, options.repeats)):
        parser.error("--episodes and --repeats have to be 1 or more")
    return options


def main() -> None:
    options = parse()
    space = Workspace(
        work=options.work.absolute(),
        sources=tuple(s if "://" in s else str(Path(s).absolute()) for s in options.source),
        config=options.config and options.config.absolute(),
        episodes=options.episodes or (24 if options.quick else 156),
        factor=2 if options.quick else 10,
        repeats=options.repeats or (1 if options.quick else 3),
        baseline_python=options.baseline_python,
        lerobot_python=options.lerobot_python,
        aloha=options.aloha,
        dataset=options.dataset and options.dataset.absolute(),
        robot=options.robot and options.robot.absolute(),
    )
    compileall.compile_dir(ROOT / "peract2_zarr", quiet=2)  # As installing it does.
    zarr = run(space.baseline_python, "-c", "import zarr; print(zarr.__version__)").output.strip()
    print(f"{usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(f"The baseline uses zarr {zarr}. The inputs are kept in {space.folder}.", flush=True)
    if not options.names or set(options.names) - {
        "replay",
        "video",
        "dense",
    }:  # Those need no corpus.
        print(space.describe())
    if options.quick:
        print("On so small a corpus the times are mostly start-up, so the ratios are rough.")
    for name in options.names or (QUICK if options.quick else BENCHMARKS):
        print(name, flush=True)
        try:
            BENCHMARKS[name](space)
        except Unavailable as reason:
            print(f"  Not measured: {reason}.")


if __name__ == "__main__":
    main()
