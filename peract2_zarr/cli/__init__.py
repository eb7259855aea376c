"""The `peract2-zarr` command. Each subcommand is a dataclass, imported only when it is needed."""

import gc
import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import peract2_zarr
from peract2_zarr.messages.errors import Peract2ZarrError, UsageError
from peract2_zarr.messages.options import speaking_in, worded
from peract2_zarr.messages.text import printable, unknown

_MODULES = {
    "converting": ("sample", "robot", "convert"),
    "describing": ("info", "validate", "stats"),
    "inspecting": ("audit", "keyframes", "view"),
    "editing": ("subset", "merge", "split", "rechunk", "pack", "annotate", "mend"),
    "exporting": ("export lerobot", "export dp3", "export replay", "export rerun"),
}
COMMANDS = {name: module for module, names in _MODULES.items() for name in names}
_FORMATS = [name.removeprefix("export ") for name in _MODULES["exporting"]]
_HELP = ("-h", "--help")


def load(name: str) -> Any:
    module = importlib.import_module(f"{__name__}.{COMMANDS[name]}")
    return getattr(module, name.removeprefix("export ").capitalize())


def _summaries(names: Iterable[str]) -> str:
    text = ""
    for name in names:
        summary = load(name).__doc__.splitlines()[0]
        text += f"  {name:<16}{summary}\n"
    return text


def _usage() -> str:
    text = "usage: peract2-zarr COMMAND [OPTIONS]\n\n"
    text += "Turn RLBench, PerAct2, LeRobot and HDF5 demonstrations into keyframe Zarr datasets.\n"
    for module, names in _MODULES.items():
        text += f"\n{module}:\n{_summaries(names)}"
    return (
        f"{text}\nExample: peract2-zarr convert data/sample -o data/mine.zarr\n\n"
        "`peract2-zarr COMMAND --help` shows a command's options."
    )


def _export_usage() -> str:
    return (
        f"usage: peract2-zarr export FORMAT [OPTIONS]\n\n{_summaries(_MODULES['exporting'])}\n"
        "Example: peract2-zarr export replay data/sample -o data/replay\n\n"
        "`peract2-zarr export FORMAT --help` shows a format's options."
    )


def _run(name: str, arguments: list[str], own_process: bool) -> int:
    if own_process:
        # Start faster: no matrix here needs BLAS threads, and imports leave no garbage to look for.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        gc.disable()
    from peract2_zarr.cli.parsing import flags_in, parse

    if name == "export":
        chosen, *arguments = arguments or [""]
        if chosen in _HELP:
            print(_export_usage())
            return 0
        if chosen not in _FORMATS:
            raise UsageError(f"Name the format first. {unknown('format', chosen, _FORMATS)}")
        name = f"export {chosen}"
    command = parse(load(name), name, arguments)
    if own_process:
        gc.freeze()
        gc.enable()
    with speaking_in(flags_in(command)):
        try:
            return command.run() or 0
        except Peract2ZarrError as error:
            return _refuse(error)


def _refuse(error: Peract2ZarrError) -> int:
    print(f"error: {worded(str(error))}", file=sys.stderr)
    return error.exit_status


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a problem with the data, 2 a wrong call, 130 interrupted."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words:
        print(_usage(), file=sys.stderr)
        return 2
    name, *rest = words
    if name in _HELP:
        print(_usage())
        return 0
    if name == "--version":
        print(peract2_zarr.__version__)
        return 0
    if name not in COMMANDS and name != "export":
        print(unknown("command", name, COMMANDS), file=sys.stderr)
        return 2
    try:
        status = _run(name, rest, own_process=arguments is None)
        sys.stdout.flush()
    except Peract2ZarrError as error:
        return _refuse(error)
    except KeyboardInterrupt:
        more = ""
        if name == "convert":
            more = " Run the same command to carry on."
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
