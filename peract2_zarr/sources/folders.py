"""Look through folders for datasets and files, and read task and split off their paths."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from peract2_zarr.config.splits import SPLITS
from peract2_zarr.config.tasks import current_name
from peract2_zarr.filetree.base import cannot_read
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.sources.protocol import EpisodeRef, Recording

STRAY_FOLDERS = ("__MACOSX", "__pycache__", "lost+found", "$RECYCLE.BIN", "@eaDir")
_STORE_FILES = (".zgroup", "zarr.json")
_POINTER = b"version https://git-lfs"


class Folder(NamedTuple):
    path: Path
    folders: list[str]  # Those that are removed from this list are not entered.
    files: list[str]


def walk(root: Path, strict: bool = True) -> Iterator[Folder]:
    """Each real folder once, without stores and hidden things.

    Unless `strict`, a folder that cannot be read is passed over, as is a dead link to one.
    """

    def refuse(error: OSError) -> None:
        if strict:
            raise DataError(cannot_read(error.filename, error)) from error

    visited = set()
    for at, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(at)
        if real in visited or any(name in files for name in _STORE_FILES):
            folders.clear()
            continue
        visited.add(real)
        if strict:
            for name in filter(_may_hold_recordings, files):
                if "." not in name and not os.path.exists(os.path.join(at, name)):
                    link = Path(at, name)
                    raise DataError(
                        f"{link} is a link to {os.readlink(link)}, which does not exist. Mount or "
                        "restore that, or remove the link."
                    )
        folders[:] = sorted(filter(_may_hold_recordings, folders))
        yield Folder(Path(at), folders, sorted(name for name in files if name[0] != "."))


def _may_hold_recordings(name: str) -> bool:
    return not (name.startswith(".") or name.endswith(".partial") or name in STRAY_FOLDERS)


def is_lerobot_dataset(folder: Path) -> bool:
    return os.path.lexists(folder / "meta/info.json")


def describe_unreadable(path: Path, name: str, cause: str | None) -> str:
    """Two sentences. A dataset that was cloned with plain git has only pointers to its files."""
    try:
        with open(path, "rb") as file:
            is_pointer = file.read(len(_POINTER)) == _POINTER
    except OSError as error:
        return cannot_read(name, error)
    if is_pointer:
        return f"{name} is only a pointer of Git LFS. Run `git lfs pull` in the dataset."
    return f"{name} is damaged ({cause}). Download or record it again."


class Placing(NamedTuple):
    task: str
    origin: str  # The episode's path from the task's folder down.
    split: str | None
    split_is_inside: bool

    def ref(self, recording: Recording, source: Path, own_split: str | None = None) -> EpisodeRef:
        """`own_split` is the dataset's. A folder that sets it all aside comes first."""
        split = self.split
        is_inside = self.split_is_inside
        if own_split is not None and (split is None or split.lower().startswith("train")):
            split = own_split
            is_inside = True
        return EpisodeRef(recording, self.task, self.origin, split, is_inside, source=str(source))


def place(episode: Path, source: Path, task_level: int | None) -> Placing:
    """The task is the folder `task_level` above `episode`, not counting those of splits."""
    parts = Path(os.path.abspath(episode)).parts[1:]
    named = [at for at, name in enumerate(parts) if name.lower() not in SPLITS]
    level = task_level or 1
    if level >= len(named):
        raise UsageError(f"{episode} has no folder at `task_level={level}`. Give a lower one.")
    task_at = named[-1 - level]
    source_at = len(Path(os.path.abspath(source)).parts) - 2
    # Outside the source, only the folder right above the task can name a split.
    highest = max(min(task_at - 1, source_at), 0)
    split_at = max(set(range(highest, len(parts))) - set(named), default=None)
    origin = "/".join(parts[at] for at in named[-1 - level :])
    task = current_name(parts[task_at])
    if split_at is None:
        return Placing(task, origin, None, False)
    return Placing(task, origin, parts[split_at], split_at > source_at)
