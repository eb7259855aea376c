"""Give finished outputs their names, and settle an attempt that was cut short.

Outputs that belong together, such as train and val, never show an old one beside a new one. The
old ones lose their names first, except the leader's. Replacing the leader decides the matter:
recovery takes the others forward if that has happened, and back if not.

Recovery goes by content, never by inode numbers, since the folder may have been copied.
"""

import contextlib
import ctypes
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from peract2_zarr.filetree.documents import parse_json
from peract2_zarr.messages.progress import notice
from peract2_zarr.store.format.array_meta import CHECKSUM_FILE
from peract2_zarr.store.publishing.staging import Staging
from peract2_zarr.store.writing.files import force_to_disk, replace_file

_DOCUMENTS = (".zgroup", ".zattrs", ".zarray", "zarr.json", CHECKSUM_FILE)


def _described_by(folder: Path) -> Iterator[Path]:
    """The folder, its subfolders and their metadata files, as paths from the folder."""
    for inner in [Path(), *sorted(Path(p.name) for p in folder.iterdir() if p.is_dir())]:
        yield inner
        yield from (inner / name for name in _DOCUMENTS if (folder / inner / name).is_file())


def _identity(path: Path) -> str | None:
    """A digest of a store's metadata and checksums. None if there is no folder at `path`."""
    if not path.is_dir():
        return None
    digest = hashlib.blake2b(digest_size=16)
    for file in (path / name for name in _described_by(path)):
        if file.is_file():
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _keep_modes(old: Path, new: Path) -> None:
    """A private or a shared output stays so."""
    for name in _described_by(new) if new.is_dir() else [Path()]:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            shutil.copymode(old / name, new / name)
            os.chown(new / name, -1, (old / name).stat().st_gid)


def publish(stagings: Sequence[Staging], durable: bool = False) -> None:
    """Put each staging's `new` in the place of its `out`. `durable` forces the names to disk."""
    for staging in stagings:
        if staging.out.exists():
            _keep_modes(staging.out, staging.new)
    if stagings[0].new.is_file():
        (only,) = stagings
        os.replace(only.new, only.out)
        return
    new = {staging: _identity(staging.new) for staging in stagings}
    changes = {staging: _identity(staging.out) != new[staging] for staging in stagings}
    leader = next((staging for staging in reversed(stagings) if changes[staging]), stagings[-1])
    others = [staging for staging in stagings if staging is not leader]
    order = [leader, *others]
    try:
        for staging in order:
            marker = {"new": new[staging], "changes": changes[staging]}
            if staging is not leader:
                marker["leader"] = os.path.relpath(leader.out, staging.out.parent)
                marker["leader's"] = new[leader]
            replace_file(staging.marker, json.dumps(marker).encode(), durable)
        for staging in others:
            _retire(staging)
        # After an exchange, only their content tells the two stores apart.
        if not (changes[leader] and _exchange(leader.new, leader.out)):
            _retire(leader)
            os.rename(leader.new, leader.out)
        for staging in others:
            os.rename(staging.new, staging.out)
        if durable:
            for staging in order:
                force_to_disk(staging.out.parent, staging.folder)
    except BaseException:
        for staging in order:
            with contextlib.suppress(OSError):  # The next run then does it.
                recover(staging)
        raise
    for staging in order:
        staging.clear()


def _retire(staging: Staging) -> None:
    if staging.out.exists():
        os.rename(staging.out, staging.replaced)


def _exchange(a: Path, b: Path) -> bool:
    """Swap two names in one step, where Linux and the file system can."""
    call = getattr(ctypes.CDLL(None), "renameat2", None)
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    return call is not None and call(here, bytes(a), here, bytes(b), exchange) == 0


def _read_marker(staging: Staging) -> dict[str, Any]:
    """Empty if it says nothing that can be checked."""
    with contextlib.suppress(ValueError):
        marker = parse_json(staging.marker.read_bytes())
        if isinstance(marker, dict):
            return marker
    return {}


def recover(staging: Staging) -> None:
    """Complete or undo a publication. Nothing is removed unless the new output has its name."""
    if not staging.marker.exists():
        return
    marker = _read_marker(staging)
    out = staging.out
    expected = marker.get("new", "unknown")
    waiting = _identity(staging.new) == expected
    if not out.exists():
        leader = marker.get("leader")
        if waiting and leader and _identity(out.parent / leader) == marker.get("leader's"):
            os.rename(staging.new, out)
        elif staging.replaced.exists():
            os.rename(staging.replaced, out)
    if _identity(out) == expected and (marker.get("changes") or not staging.new.exists()):
        staging.clear()
    elif waiting and not staging.replaced.exists():
        staging.marker.unlink()
    elif set(os.listdir(staging.folder)) == {"lock", staging.marker.name}:
        staging.clear()
    else:
        notice(
            f"{staging.folder} was left by an interrupted run, and no longer fits {out.name}. It "
            f"may hold a whole store, so it is kept as {staging.set_aside().name}."
        )
