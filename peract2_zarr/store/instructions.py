"""The `instructions.json` that lies beside stores, where existing training code looks for it."""

import contextlib
import json
import os
import shutil
from pathlib import Path

from peract2_zarr.filetree import open_folder
from peract2_zarr.filetree.documents import JSON_BYTES, parse_json
from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import RefusedError
from peract2_zarr.messages.progress import notice
from peract2_zarr.store.format.metadata import Instructions, unite_instructions

FILE_NAME = "instructions.json"


def read_instructions(folder: Place) -> Instructions | None:
    """Empty if there is no such file; None, with a notice, if it is something else."""
    path = folder / FILE_NAME
    try:
        table = parse_json(open_folder(folder).read(FILE_NAME, JSON_BYTES))
        texts = [texts for variations in table.values() for texts in variations.values()]
        if not all(isinstance(t, list) and all(isinstance(s, str) for s in t) for t in texts):
            raise ValueError("expected lists of texts")
    except FileNotFoundError:
        return {}
    except RefusedError as error:  # A signature for the store need not cover its neighbours.
        notice(f"The instructions beside the store are not used. {error}")
        return None
    except (OSError, ValueError, AttributeError) as error:
        notice(f"{path} is no table of task, variation and texts ({error}), so it is left alone.")
        return None
    return table


def add_instructions(folder: Path, instructions: Instructions, only_gaps: bool = False) -> None:
    """Add to the file, which may serve other stores in the folder too.

    With `only_gaps`, an entry that exists stays as it is: its user may have edited it.
    """
    if not instructions:
        return
    import fcntl  # Only for writing: Windows has none.

    lock = os.open(folder, os.O_RDONLY)
    try:
        # Train and val may be converted at the same time. Not every file system locks folders.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        known = read_instructions(folder)
        if known and only_gaps:
            instructions = {
                task: {v: texts for v, texts in variations.items() if v not in known.get(task, {})}
                for task, variations in instructions.items()
            }
        if known is None or (united := unite_instructions([known, instructions])) == known:
            return
        path = Path(os.path.realpath(folder / FILE_NAME))
        temporary = path.with_name(f".{FILE_NAME}.{os.getpid()}")
        try:
            temporary.write_text(json.dumps(united, indent=1, sort_keys=True) + "\n")
            if path.exists():
                shutil.copymode(path, temporary)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    finally:
        os.close(lock)
