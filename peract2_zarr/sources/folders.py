"""Look through folders for datasets and files, and read task and split off their paths."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from peract2_zarr.filetree.base import cannot_read
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.selection.splits import SPLITS
from peract2_zarr.selection.tasks import current_name
from peract2_zarr.sources.protocol import EpisodeRef, Recording

STRAY_FOLDERS = ("__MACOSX", "__pycache__", "lost+found", "$RECYCLE.BIN", "@eaDir")
_STORE_FILES = (".zgroup", "zarr.json")
_POINTER = b"version https://git-lfs"
_IN_THE_CACHE = re.compile(r"/datasets--([^/]+?)--([^/]+)(?:/snapshots(?:/[^/]+)?)?")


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
        if len(folders) > 1 and _holds_snapshots(Path(at)):
            folders[:] = _latest_snapshots(Path(at), folders, strict)
        yield Folder(Path(at), folders, sorted(name for name in files if name[0] != "."))


def _holds_snapshots(folder: Path) -> bool:
    folder = Path(os.path.abspath(folder))
    return folder.name == "snapshots" and folder.parent.name.startswith("datasets--")


def _latest_snapshots(folder: Path, commits: list[str], strict: bool) -> list[str]:
    """The Hub's cache keeps each version of a dataset, and those would repeat its episodes."""
    with contextlib.suppress(OSError, ValueError):
        main = (folder / "../refs/main").read_text().strip()
        if main in commits:
            return [main]
    if strict:
        raise UsageError(f"{folder} has the versions {listing(commits, 4)}. Give one of those.")
    return commits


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
    return f"{name} is damaged ({cause}). If you have a whole copy, put that in its place."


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


def _parts(path: Path) -> list[str]:
    """In the Hub's cache, datasets--USER--NAME/snapshots/COMMIT counts as USER/NAME."""
    text = Path(os.path.abspath(path)).as_posix()
    return _IN_THE_CACHE.sub(r"/\1/\2", text).split("/")[1:]


def place(
    episode: Path, source: Path, task_level: int | None, is_in_its_task: bool = False
) -> Placing:
    """The task is the folder `task_level` above `episode`, not counting those of splits.

    With `is_in_its_task`, the episode's own folder is no split, whatever it is called.
    """
    parts = _parts(episode)
    in_the_cache = _IN_THE_CACHE.search(Path(os.path.abspath(episode)).as_posix())
    names = {len(parts) - 2} if is_in_its_task else set()
    if in_the_cache:
        user_at = in_the_cache.string.count("/", 0, in_the_cache.start())
        names |= {user_at, user_at + 1}
    named = [at for at, name in enumerate(parts) if name.lower() not in SPLITS or at in names]
    level = task_level or 1
    if level >= len(named):
        raise UsageError(f"{episode} has no folder at `task_level={level}`. Give a lower one.")
    task_at = named[-1 - level]
    source_at = len(_parts(source)) - 1
    # Outside the source, only the folder right above the task can name a split.
    highest = max(min(task_at - 1, source_at), 0)
    split_at = max(set(range(highest, len(parts))) - set(named), default=None)
    origin = "/".join(parts[at] for at in named[-1 - level :])
    task = current_name(parts[task_at])
    if split_at is None:
        return Placing(task, origin, None, False)
    return Placing(task, origin, parts[split_at], split_at > source_at)
