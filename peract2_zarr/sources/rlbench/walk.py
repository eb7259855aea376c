"""Walk a folder or an archive to find the episodes' folders, visiting each real folder once."""

import errno
import heapq
import os
from collections.abc import Iterator
from pathlib import Path

from peract2_zarr.filetree import ARCHIVE_SUFFIXES, FolderTree, Tree
from peract2_zarr.filetree.base import cannot_read
from peract2_zarr.filetree.places import Url
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import notice
from peract2_zarr.selection.splits import is_split_name
from peract2_zarr.selection.tasks import TASKS
from peract2_zarr.sources.folders import STRAY_FOLDERS
from peract2_zarr.sources.rlbench.paths import EPISODE_NAME
from peract2_zarr.sources.rlbench.recording import RECORDING

_MAX_DEPTH = 12

Listed = tuple[str, dict[str, bool]]
"""An episode's folder within the tree, and its listing."""


class Walk:
    """Links are followed only after all real folders, so an episode goes by its real path."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._on_disk = isinstance(tree, FolderTree)
        self._visited: set[str] = set()
        self._links: list[tuple[bool, int, str, str]] = []
        self.archives: list[Path] = []
        self.other_files: dict[str, str] = {}  # By suffix, the first that has it.
        self.dead_links: list[Path] = []  # Those that may have led to recordings.
        self.aliases: dict[str, str] = {}  # Paths not taken, and the real folder of each.
        self.real: dict[str, str] = {}  # By episode's folder.

    def episodes(self) -> Iterator[Listed]:
        path = self._tree.path
        yield from self._enter(
            "", path.address if isinstance(path, Url) else os.path.realpath(path)
        )
        while self._links:
            *_, member, real = heapq.heappop(self._links)
            yield from self._enter(member, real)

    def _enter(self, folder: str, real: str) -> Iterator[Listed]:
        if real in self._visited:
            self.aliases[folder] = real
            return
        self._visited.add(real)
        own_name = folder.rpartition("/")[2]
        named_as_episode = EPISODE_NAME.fullmatch(own_name)
        try:
            names = self._tree.list(folder)
        except OSError as error:
            if not named_as_episode:
                raise DataError(cannot_read(self._tree.path / folder, error)) from error
            names = {}
        wrapper = named_as_episode and any(names.get(n) for n in names if EPISODE_NAME.fullmatch(n))
        if RECORDING in names or (named_as_episode and not wrapper):
            if RECORDING not in names:
                for name in names:
                    self._check_stray(f"{folder}/{name}")
            self.real[folder] = real
            yield folder, names
        elif folder.count("/") < _MAX_DEPTH and not {".zgroup", "zarr.json"} & set(names):
            visible = [name for name in sorted(names) if not name.startswith(".")]
            if not visible and own_name in ("episodes", "all_variations", *TASKS):
                notice(
                    f"{self._tree.path / folder} is empty. If it should not be, unpack it again."
                )
            yield from self._descend(folder, real, {name: names[name] for name in visible})

    def _descend(self, folder: str, real: str, names: dict[str, bool]) -> Iterator[Listed]:
        for name, is_folder in names.items():
            member = f"{folder}/{name}".lstrip("/")
            path = f"{self._tree.path}/{member}"
            if name in STRAY_FOLDERS or name.endswith(".partial"):
                continue
            if is_folder and self._on_disk and os.path.islink(path):
                # Of several links to one folder, the one that has its name comes first.
                target = os.path.realpath(path)
                renames = os.path.basename(target) != name
                heapq.heappush(self._links, (renames, member.count("/"), member, target))
            elif is_folder:
                yield from self._enter(member, f"{real}/{name}")
            elif EPISODE_NAME.fullmatch(name):  # A dead link, or a link in an archive.
                self.real[member] = f"{real}/{name}"
                yield member, {}
            elif self._on_disk and not os.path.exists(path):
                if _may_hold_recordings(name):
                    self.dead_links.append(Path(path))
            elif self._on_disk and name.lower().endswith(ARCHIVE_SUFFIXES):
                self.archives.append(Path(path))
            else:
                self.other_files.setdefault(os.path.splitext(name)[1].lower(), member)
                self._check_stray(member)

    def _check_stray(self, member: str) -> None:
        """One damaged bit in a zip's index can move an episode's file out of its folder."""
        name = member.rpartition("/")[2]
        if self._tree.path.suffix == ".zip" and (name.endswith(".pkl") or "variation_" in name):
            try:
                self._tree.read_part(member, 0, 0)
            except OSError as error:
                if error.errno == errno.EIO:
                    raise DataError(cannot_read(self._tree.path / member, error)) from error


def _may_hold_recordings(name: str) -> bool:
    """A folder or an archive may, and a log or a picture may not."""
    suffix = os.path.splitext(name)[1].lower()
    is_a_files = suffix[1:].isalpha() and len(suffix) <= 5 and not is_split_name(suffix[1:])
    return suffix in ARCHIVE_SUFFIXES or not is_a_files
