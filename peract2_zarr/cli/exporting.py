"""The command that writes other tools' formats."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import peract2_zarr
from peract2_zarr.cli.call import Call, shown
from peract2_zarr.cli.options import REQUIRED, Option, options_of
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import printable

_FORMAT = Option(
    Literal["replay", "rerun", "lerobot", "dp3"],
    REQUIRED,
    "replay writes a folder of JSONL files for Unity and other tools. rerun writes an .rrd file "
    "with cameras and depth.",
)
_CHOOSING = ("tasks", "variations", "episodes", "exclude", "exclude_file", "cameras")


def export(call: Call) -> None:
    """Write a LeRobot dataset, a DP3 buffer, a JSONL replay or a Rerun recording.

    Name the format first. `peract2-zarr export FORMAT --help` shows its options, and those below
    are the ones of replay and rerun.

    Example: peract2-zarr export replay data/sample -o data/replay
    """
    if call.arguments and call.arguments[0] in FORMATS:
        name = call.arguments.pop(0)
        call.name += f" {name}"
        path = FORMATS[name](call)
    else:
        path = _for_viewing(call, export)
    print(f"Wrote {printable(path)}.")


def replay(call: Call) -> Path:
    """Write the hands' motion as a folder of JSONL files, for Unity and other replay tools.

    Example: peract2-zarr export replay data/sample -o data/replay
    """
    return _for_viewing(call, replay)


def rerun(call: Call) -> Path:
    """Write poses, cameras and depth as a recording for the Rerun viewer.

    Example: peract2-zarr export rerun data/sample.zarr -o data/sample.rrd --per-task 1
    """
    return _for_viewing(call, rerun)


def _for_viewing(call: Call, command: Callable[[Call], object]) -> Path:
    """These two share their options, so their name may also come after some of them."""
    options = options_of(peract2_zarr.export.export_replay)
    options["out"] = options["out"]._replace(help="The replay's folder, or Rerun's .rrd file.")
    options |= options_of(peract2_zarr.open_store, "task_names")
    positional = {"source": "STORE|SOURCE..."}
    if command is export:
        options = {"format": _FORMAT} | options
        positional["format"] = "{replay,rerun,lerobot,dp3}"
    given = call.parse_with_settings(command, options, False, **positional)
    name, overwrite = given.pop("format", command.__name__), given.pop("overwrite")
    given = shown(given) | {"progress": call.progress}
    if name == "replay":
        return peract2_zarr.export.export_replay(**given, overwrite=overwrite)
    if name == "rerun":
        return peract2_zarr.export.export_rerun(**given)
    raise UsageError(f"Name the format first: peract2-zarr export {name} STORE ...")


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

    Example: peract2-zarr export dp3 data/sample.zarr -o data/dp3.zarr
    """
    options = _options(peract2_zarr.export.export_dp3)
    corners = tuple[float, float, float, float, float, float] | None
    options["box"] = options["box"]._replace(hint=corners, metavar="X0 Y0 Z0 X1 Y1 Z1")
    given = call.parse(dp3, options, store="STORE")
    return peract2_zarr.export.export_dp3(**given, progress=call.progress)


FORMATS = {command.__name__: command for command in (lerobot, dp3, replay, rerun)}
