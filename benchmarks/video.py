"""Converting a LeRobot dataset against decoding it, and loading it against LeRobot's own reader."""

import sys
from pathlib import Path

from benchmarks.loading import per_row, rate_of
from benchmarks.measure import TOOL, Measured, Unavailable, in_turns, need, report, run, warm
from benchmarks.workspace import Workspace

_TOOLS = ("-m", "benchmarks.video_tools")
_PEERS = ("-m", "benchmarks.lerobot_loaders")
_JPEG = ("--preset", "dense", "--frames", "jpeg")


def video(space: Workspace) -> None:
    """Keyframes, and the audit of every step."""
    if space.dataset is None or space.robot is None:
        raise Unavailable("it needs a LeRobot 2.x dataset with video: pass --dataset and --robot")
    need("pyarrow", "av", "mujoco")
    _converting(space, space.episodes, "--robot", space.robot)
    corpus = _corpus(space, space.episodes)
    jobs = {
        "decode": lambda: run(sys.executable, *_TOOLS, "decode", corpus),
        "audit": lambda: run(*TOOL, "audit", corpus, statuses=(0, 1)),
    }
    found = in_turns(jobs, space.repeats, [corpus])
    report("audit over decoding", found["audit"].seconds / found["decode"].seconds)


def dense(space: Workspace) -> None:
    """Every step, with JPEG frames."""
    if space.dataset is None:
        raise Unavailable("it needs a LeRobot 2.x dataset with video: pass --dataset")
    need("pyarrow", "av", "torch")
    episodes = max(space.episodes // 5, 1)
    _converting(space, episodes, *_JPEG)
    corpus = _corpus(space, episodes)

    def store(name: str, *options: object) -> Path:
        command = (*TOOL, "convert", corpus, "--preset", "dense", *options, "-o")
        return space.built(f"{corpus.name}-{name}.zarr", lambda path: run(*command, path))

    jpeg, blosc = store("jpeg", "--frames", "jpeg"), store("blosc")
    small = store("small", "--frames", "jpeg", "--size", 240, 320)
    for name, path in (("source", corpus), ("JPEG", jpeg), ("Blosc", blosc)):
        report(f"{name}: MB", _megabytes(path))
    report("JPEG over the source", _megabytes(jpeg) / _megabytes(corpus))
    report("JPEG: dB", float(run(sys.executable, *_TOOLS, "psnr", jpeg, corpus).output))

    jobs = {
        "JPEG": per_row(rate_of, "dense", jpeg),
        "Blosc": per_row(rate_of, "dense", blosc),
        "bare JPEG": per_row(rate_of, "bare jpeg", jpeg),
        "ours, augmented": per_row(rate_of, "augmented", small),
    }
    if space.lerobot_python is None:
        print("  Pass --lerobot-python to compare with LeRobot's loaders.")
    else:
        peers = (space.lerobot_python, *_PEERS)
        copy = space.built(
            f"{corpus.name}-peers", lambda path: run(*peers, "prepare", corpus, path)
        )
        report("Lance: MB", _megabytes(copy / "lance"))
        warm(copy)
        jobs |= {
            way: per_row(run, *peers, way, copy) for way in ("torchcodec", "lance", "augmented")
        }
    rates = {name: 1 / own.seconds for name, own in in_turns(jobs, space.repeats).items()}
    for name, rate in rates.items():
        report(f"{name}: rows/s", rate)
    report("JPEG over bare JPEG", rates["JPEG"] / rates["bare JPEG"])
    if space.lerobot_python is not None:
        report(
            "JPEG over the faster peer", rates["JPEG"] / max(rates["torchcodec"], rates["lance"])
        )
        report("augmented, ours over LeRobot's", rates["ours, augmented"] / rates["augmented"])


def _converting(space: Workspace, episodes: int, *options: object) -> None:
    corpus, out = _corpus(space, episodes), space.out

    def convert(source: Path) -> Measured:
        return run(*TOOL, "convert", source, "-o", out, *options, fresh=out)

    large = convert(_corpus(space, space.factor * episodes))
    jobs = {
        "decode": lambda: run(sys.executable, *_TOOLS, "decode", corpus),
        "convert": lambda: convert(corpus),
    }
    found = in_turns(jobs, space.repeats, [corpus])
    for name, result in found.items():
        report(f"{name}: seconds", result.seconds)
    report("converting over decoding", found["convert"].seconds / found["decode"].seconds)
    report("largest process, MB", found["convert"].megabytes)
    report(f"the same at {space.factor} times the episodes", large.megabytes)
    report("its time over that of the first", large.seconds / found["convert"].seconds)


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def _corpus(space: Workspace, episodes: int) -> Path:
    assert space.dataset is not None
    command = (sys.executable, *_TOOLS, "repeat", space.dataset)
    name = f"{space.dataset.name}-{episodes}"
    return space.built(name, lambda path: run(*command, path, episodes))
