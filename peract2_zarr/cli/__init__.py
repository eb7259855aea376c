"""The `peract2-zarr` command. Each subcommand is a module with a `run(arguments)`."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType

import peract2_zarr
from peract2_zarr.messages.errors import Peract2ZarrError
from peract2_zarr.messages.text import printable, unknown

_COMMANDS = {
    "sample": "write a small synthetic source to try things on",
    "convert": "turn demonstrations into a keyframe store",
    "info": "show a store's arrays, tasks and provenance",
    "validate": "check a store or a replay folder",
    "audit": "find swapped arms, wrong calibration, repeats and unusual episodes",
    "stats": "counts, workspace and normalisation statistics",
    "keyframes": "list or plot a source's keyframes without converting it",
    "view": "make an offline HTML viewer of a store or a source",
    "subset": "copy some tasks, episodes or cameras into a new store",
    "merge": "join stores into a new one",
    "split": "divide a store into train and val",
    "rechunk": "change a store's chunks, order, codec or Zarr format",
    "pack": "put a store into one zip file that is read in place",
    "annotate": "add an array of your own to a store",
    "export": "write a LeRobot dataset, a DP3 buffer, a JSONL replay or a Rerun recording",
}


def _usage() -> str:
    lines = "".join(f"  {name:<11}{text}\n" for name, text in _COMMANDS.items())
    return (
        "usage: peract2-zarr COMMAND [OPTIONS]\n\n"
        "RLBench and PerAct2 demonstrations as keyframe Zarr datasets.\n\n"
        f"commands:\n{lines}\n`peract2-zarr COMMAND --help` shows a command's options."
    )


def _load(name: str, own_process: bool) -> ModuleType:
    if not own_process:
        return importlib.import_module(f"{__name__}.{name}")
    # Start faster: no matrix here needs BLAS threads, and imports leave no garbage to look for.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        return importlib.import_module(f"{__name__}.{name}")
    finally:
        gc.freeze()
        gc.enable()


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 a problem with the data, 2 a wrong call, 130 interrupted."""
    name, *rest = list(sys.argv[1:] if arguments is None else arguments) or [""]
    if name in ("-h", "--help", "--version"):
        print(peract2_zarr.__version__ if name == "--version" else _usage())
        return 0
    if name not in _COMMANDS:
        print(unknown("command", name, _COMMANDS) if name else _usage(), file=sys.stderr)
        return 2
    try:
        status = _load(name, own_process=arguments is None).run(rest) or 0
        sys.stdout.flush()
    except Peract2ZarrError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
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
