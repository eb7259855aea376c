"""Keep the `instructions.json` in a folder in step with the stores in that folder."""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import notice
from peract2_zarr.store.format.metadata import Instructions, unite_instructions
from peract2_zarr.store.instructions import FILE_NAME, read_instructions
from peract2_zarr.store.publishing.staging import Staging
from peract2_zarr.store.publishing.swap import publish
from peract2_zarr.store.reading.instructions_file import tables_in, texts_of_store


def check_instructions_file(folder: Path) -> Instructions:
    """The file's table. Raises if a store's texts could not be added to it."""
    try:
        return read_instructions(folder)
    except DataError as error:
        raise DataError(
            f"{error} A store's texts have to be added to it. Correct it, move it away, or choose "
            "an output in another folder."
        ) from error


def publish_stores(stagings: Sequence[Staging], durable: bool = False) -> None:
    """Texts are added first and taken out last, so that no kill leaves a store without its own."""
    replaced = [texts_of_store(staging.out) or {} for staging in stagings]
    for staging in stagings:
        table = staging.instructions
        if table is None:
            table = texts_of_store(staging.new) or {}
        _add(staging.out.parent, table)
    publish(stagings, durable)
    for staging, table in zip(stagings, replaced, strict=True):
        _take_out(staging.out.parent, table)


def fill_gaps(folder: Path, table: Instructions) -> None:
    """An entry that exists stays as it is: its user may have edited it."""

    def filled(known: Instructions) -> Instructions:
        return known | {task: texts | known.get(task, {}) for task, texts in table.items()}

    if table:
        _change(folder, filled)


def _add(folder: Path, table: Instructions) -> None:
    def added(known: Instructions) -> Instructions:
        if _is_left_over(folder, known) and _without(known, table):
            _keep_a_copy(folder / FILE_NAME)
            return table
        return unite_instructions([known, table])

    if table:
        _change(folder, added)


def _is_left_over(folder: Path, known: Instructions) -> bool:
    """Whether we wrote the file, for stores that have since been deleted."""
    path = folder / FILE_NAME
    if not known or path.is_symlink() or path.read_bytes() != _as_file(known):
        return False
    on_their_way = list(folder.glob("*.partial"))
    return len(on_their_way) == 1 and not tables_in(folder)


def _keep_a_copy(path: Path) -> None:
    copies = (path.with_name(f"{path.name}.aside-{number}") for number in itertools.count(1))
    copy = shutil.copy2(path, next(copy for copy in copies if not os.path.lexists(copy)))
    notice(f"{path} had texts of stores that are gone. It is written afresh, and kept as {copy}.")


def _take_out(folder: Path, replaced: Instructions) -> None:
    """The texts of a replaced store go, unless a store in the folder has them too."""

    def pruned(known: Instructions) -> Instructions:
        tables = tables_in(folder)
        if None in tables:  # A store that others wrote has no texts but those in the file.
            return known
        return _without(known, _without(replaced, unite_instructions(filter(None, tables))))

    if replaced:
        _change(folder, pruned)


def _without(table: Instructions, unwanted: Instructions) -> Instructions:
    left: Instructions = {}
    for task, variations in table.items():
        for variation, texts in variations.items():
            gone = set(unwanted.get(task, {}).get(variation, ()))
            kept = [text for text in texts if text not in gone]
            if kept:
                left.setdefault(task, {})[variation] = kept
    return left


def _as_file(table: Instructions) -> bytes:
    return json.dumps(table, indent=1, sort_keys=True).encode() + b"\n"


def _change(folder: Path, change: Callable[[Instructions], Instructions]) -> None:
    import fcntl  # Only for writing: Windows has none.

    lock = os.open(folder, os.O_RDONLY)
    try:
        # Train and val may be converted at the same time. Not every file system locks folders.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        known = check_instructions_file(folder)
        changed = change(known)
        if changed != known:
            _replace(Path(os.path.realpath(folder / FILE_NAME)), _as_file(changed))
    finally:
        os.close(lock)


def _replace(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{FILE_NAME}.{os.getpid()}")
    try:
        temporary.write_bytes(content)
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
