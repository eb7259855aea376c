"""The command that writes other tools' formats."""

import inspect
from collections.abc import Callable
from pathlib import Path

import peract2_zarr
from peract2_zarr.cli.call import TASK_NAMES, Call, shown
from peract2_zarr.cli.options import Option, options_of
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import printable, unknown

_CHOOSING = ("tasks", "variations", "episodes", "exclude", "exclude_file", "cameras")


def export(call: Call) -> None:
    """Write a LeRobot dataset, a DP3 buffer, a JSONL replay or a Rerun recording.

    Name the format first. `peract2-zarr export FORMAT --help` shows its options.

    Example: peract2-zarr export replay data/sample -o data/replay
    """
    name = call.arguments.pop(0) if call.arguments else ""
    if name in ("-h", "--help"):
        print(_usage())
        return
    if name not in FORMATS:
        raise UsageError(f"Name the format first. {unknown('format', name, FORMATS)}")
    call.name += f" {name}"
    print(f"Wrote {printable(FORMATS[name](call))}.")


def _usage() -> str:
    text = f"usage: peract2-zarr export FORMAT [OPTIONS]\n\n{inspect.getdoc(export)}\n\nformats:"
    for name, command in FORMATS.items():
        summary, *_ = (command.__doc__ or "").split("\n")
        text += f"\n  {name:<9}{summary}"
    return text


def replay(call: Call) -> Path:
    """Write the hands' motion as a folder of JSONL files, for Unity and other replay tools.

    Example: peract2-zarr export replay data/sample -o data/replay
    """
    return _for_viewing(call, replay, peract2_zarr.export.export_replay)


def rerun(call: Call) -> Path:
    """Write poses, cameras and depth as a recording for the Rerun viewer.

    Example: peract2-zarr export rerun data/sample.zarr -o data/sample.rrd --per-task 1
    """
    return _for_viewing(call, rerun, peract2_zarr.export.export_rerun)


def _for_viewing(
    call: Call, command: Callable[[Call], object], function: Callable[..., Path]
) -> Path:
    options = options_of(function) | TASK_NAMES
    given = call.parse_with_settings(command, options, source="STORE|SOURCE...")
    return function(**shown(given), progress=call.progress)


def _options(function: Callable[..., Path]) -> dict[str, Option]:
    opening = options_of(peract2_zarr.open_store, "instructions", "task_names")
    own = options_of(function)
    if "fps" in own:  # It is declared, and says nothing of the source.
        own["fps"] = own["fps"]._replace(group=None)
    return own | options_of(peract2_zarr.Store.select, *_CHOOSING) | opening


def lerobot(call: Call) -> Path:
    """Write a store as a LeRobot dataset.

    Example: peract2-zarr export lerobot data/sample.zarr -o data/lerobot
    """
    given = call.parse(lerobot, _options(peract2_zarr.export.export_lerobot), store="STORE")
    return peract2_zarr.export.export_lerobot(**given, progress=call.progress)


def dp3(call: Call) -> Path:
    """Write a store as a replay buffer for DP3 and Diffusion Policy.

    Example: peract2-zarr export dp3 data/sample.zarr -o data/dp3.zarr --horizon 4
    """
    options = _options(peract2_zarr.export.export_dp3)
    corners = tuple[float, float, float, float, float, float] | None
    options["box"] = options["box"]._replace(hint=corners, metavar="X0 Y0 Z0 X1 Y1 Z1")
    given = call.parse(dp3, options, store="STORE")
    return peract2_zarr.export.export_dp3(**given, progress=call.progress)


FORMATS = {command.__name__: command for command in (lerobot, dp3, replay, rerun)}
