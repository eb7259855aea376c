"""The `peract2-zarr` command. Each subcommand is a function, whose docstring heads its help."""

import gc
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import peract2_zarr
from peract2_zarr.messages.errors import Peract2ZarrError
from peract2_zarr.messages.options import speaking_in, worded
from peract2_zarr.messages.text import printable, unknown

_MODULES = {
    "converting": ("sample", "robot", "convert"),
    "inspecting": ("info", "validate", "audit", "stats", "keyframes", "view"),
    "editing": ("subset", "merge", "split", "rechunk", "pack", "annotate"),
    "exporting": ("export",),
}
COMMANDS = {name: module for module, names in _MODULES.items() for name in names}


def _load(name: str) -> Callable[[Any], int | None]:
    return getattr(importlib.import_module(f"{__name__}.{COMMANDS[name]}"), name)


def _usage() -> str:
    text = "usage: peract2-zarr COMMAND [OPTIONS]\n\n"
    text += "Turn RLBench, PerAct2, LeRobot and HDF5 demonstrations into keyframe Zarr datasets.\n"
    for module, names in _MODULES.items():
        text += f"\n{module}:\n"
        for name in names:
            summary, *_ = (_load(name).__doc__ or "").split("\n")
            text += f"  {name:<11}{summary}\n"
    return (
        f"{text}\nExample: peract2-zarr convert data/sample -o data/mine.zarr\n\n"
        "`peract2-zarr COMMAND --help` shows a command's options."
    )


def _run(name: str, arguments: list[str], own_process: bool) -> int:
    if own_process:
        # Start faster: no matrix here needs BLAS threads, and imports leave no garbage to look for.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.disable()
    from peract2_zarr.cli.call import Call

    call = Call(name, arguments, own_process)
    with speaking_in(call.flags):
        try:
            return _load(name)(call) or 0
        except Peract2ZarrError as error:
            print(f"error: {worded(str(error))}", file=sys.stderr)
            return error.exit_status


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a problem with the data, 2 a wrong call, 130 interrupted."""
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or [""]
    if name in ("-h", "--help", "--version"):
        print(peract2_zarr.__version__ if name == "--version" else _usage())
        return 0
    if name not in COMMANDS:
        print(unknown("command", name, COMMANDS) if name else _usage(), file=sys.stderr)
        return 2
    try:
        status = _run(name, rest, own_process=arguments is None)
        sys.stdout.flush()
    except KeyboardInterrupt:
        more = " Run the same command to carry on." if name == "convert" else ""
        print(f"Interrupted.{more}", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As after `| head`.
        _discard_output()
        return 0
    except OSError as error:
        cause = printable(error)
        print(f"error: {cause}. Check the path, its rights and the free space.", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # It is the output that is full; Python would try it again on leaving.
            _discard_output()
        return 1
    except MemoryError:
        print("error: out of memory. Choose less data, or smaller chunks.", file=sys.stderr)
        return 1
    return status
