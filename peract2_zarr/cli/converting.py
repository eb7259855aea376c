"""The commands that make a source, and a store of it."""

import peract2_zarr
from peract2_zarr.cli.call import Call
from peract2_zarr.cli.options import Option, options_of
from peract2_zarr.config.marks import Group
from peract2_zarr.messages.text import printable


def sample(call: Call) -> None:
    """Write a small synthetic source to try things on.

    Two arms reach, grasp and lift in front of three cameras.

    Example: peract2-zarr sample data/demo --episodes 1 --size 64
    """
    options = options_of(peract2_zarr.make_sample)
    options = {name: option._replace(group=None) for name, option in options.items()}
    path = peract2_zarr.make_sample(**call.parse(sample, options, out="OUT"))
    print(f"The sample is in {printable(path)}.")


def robot(call: Call) -> None:
    """Write the draft of a robot file, for a LeRobot dataset or HDF5 files.

    It lists the source's columns and cameras, and marks what you have to fill in.

    Example: peract2-zarr robot data/lerobot -o data/robot.toml
    """
    options = options_of(peract2_zarr.draft_robot)
    print(peract2_zarr.draft_robot(**call.parse(robot, options, source="SOURCE")))


def convert(call: Call) -> int:
    """Turn demonstrations into a keyframe store.

    It reads RLBench and PerAct2 as they are, and LeRobot datasets and HDF5 files with --robot.

    If a run is interrupted, the same command carries on where it stopped.

    Example: peract2-zarr convert data/sample -o data/train.zarr --preset waypoints
    """
    options = options_of(peract2_zarr.convert)
    options["scheduler"] = options["scheduler"]._replace(hint=str | None, metavar="ADDRESS")
    options["quiet"] = Option(bool, False, "Show no progress bar.", Group.RUNNING)
    given = call.parse_with_settings(convert, options, writes=True, source="SOURCE...")
    report = peract2_zarr.convert(progress=not given.pop("quiet"), **given)
    print(report.summary(warnings=False))
    return 0 if report.ok else 1
