"""Find every episode under some folders and archives, without reading any."""

import contextlib
import dataclasses
import os
from collections import defaultdict
from pathlib import Path

from peract2_zarr.filetree import ARCHIVE_SUFFIXES, FolderTree, Tree, open_tree
from peract2_zarr.filetree.formats import other_format
from peract2_zarr.filetree.places import Place, Url
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.selection.tasks import current_name
from peract2_zarr.settings import Settings
from peract2_zarr.settings.groups.readers import RLBenchSettings
from peract2_zarr.sources.folders import walk as walk_folders
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.rlbench.paths import Placed, place, with_splits
from peract2_zarr.sources.rlbench.recording import RECORDING, EpisodeFolder
from peract2_zarr.sources.rlbench.walk import Walk

_UNREAD_ARCHIVES = (".tar", ".tgz", ".gz", ".xz", ".zst", ".bz2", ".7z", ".rar")


class RLBenchReader:
    """Implements `Reader`."""

    format = "RLBench demonstrations"
    options: type = RLBenchSettings

    def recognises(self, path: Place) -> bool:
        """Only this reader looks into archives, so it takes any."""
        if not isinstance(path, Path):
            return True
        if not path.is_dir():
            return _may_hold_episodes(path.name)
        for folder in walk_folders(path, strict=False):
            if any(map(_may_hold_episodes, folder.files)):
                return True
        return False

    def episodes(self, paths: list[Place], settings: Settings) -> list[EpisodeRef]:
        search = _Search(settings)
        refs = []
        for path in paths:
            refs += search.source(path.parent if path.name == RECORDING else path)
        if search.repeats:
            notice(
                f"{counted(len(search.repeats), 'path')} led to recordings that another path leads "
                f"to as well, and each is taken once. Left out: {listing(search.repeats, 3)}."
            )
        return refs


def _may_hold_episodes(name: str) -> bool:
    return name == RECORDING or name.lower().endswith(ARCHIVE_SUFFIXES)


class _Search:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._taken: dict[object, str] = {}  # What a recording really is, and where it was found.
        self._recordings = 0  # In the source at hand.
        self.repeats: list[str] = []

    def source(self, path: Place) -> list[EpisodeRef]:
        tree = open_tree(path)
        if isinstance(path, Url) and tree.path.is_dir():
            raise UsageError(
                f"{path} is no archive, or cannot be read. A source on a server has to be a "
                "squashfs or zip file; check the address, and give the URL of each."
            )
        self._recordings = 0
        depth = len(path.parts) - 1
        walk = Walk(tree)
        found = self._episodes(tree, walk, depth)
        unpacked = [item.ref for item, _ in found]
        for archive in sorted(walk.archives, key=lambda path: (path.is_symlink(), path)):
            if unpacked and archive.suffix.lower() == ".zip" and not _starts_as_zip(archive):
                notice(f"{archive} is left alone, since it is no zip file.")
                continue
            packed = open_tree(archive)
            inside = self._episodes(packed, Walk(packed), depth)
            taken = self._not_unpacked(archive, [item.ref for item, _ in inside], unpacked)
            found += [(item, real) for item, real in inside if item.ref.task in taken]
        self._check_links(walk.dead_links, [item.ref for item, _ in found])
        if not self._recordings:
            raise _nothing_found(tree, walk)
        new = [item for item, real in found if self._is_new(real, item.ref.location)]
        refs = with_splits(new, self._settings.splits or ())
        return [dataclasses.replace(ref, source=str(path)) for ref in refs]

    def _not_unpacked(
        self, archive: Path, packed: list[EpisodeRef], unpacked: list[EpisodeRef]
    ) -> set[str]:
        """The tasks to take from an archive. The others have to lie beside it in full."""
        beside = defaultdict(list)
        for ref in unpacked:
            beside[ref.task].append(ref)
        tasks = {ref.task for ref in packed}
        doubled = {ref.task for ref in packed if _in_same_split(ref, beside[ref.task])}
        copies = defaultdict(list)
        for ref in unpacked:
            copies[ref.origin].append(ref)
        chosen = set(map(current_name, self._settings.tasks or doubled))
        for ref in packed:
            if ref.task not in doubled or ref.task not in chosen:
                continue
            if not any(
                _pickles(ref) <= _pickles(c) for c in _in_same_split(ref, copies[ref.origin])
            ):
                raise DataError(
                    f"{archive} is only partly unpacked beside itself: {ref.name} is missing "
                    "there, or incomplete. Give the archive as the source, or unpack the rest. If "
                    "you removed episodes on purpose, move the archive away."
                )
        if doubled:
            notice(
                f"{archive} is left alone for {listing(sorted(doubled), 3)}, unpacked beside it."
            )
        return tasks - doubled

    def _check_links(self, dead: list[Path], refs: list[EpisodeRef]) -> None:
        """One that stands beside the tasks or the splits, and is none of those chosen, may be."""
        chosen = {*(self._settings.tasks or ()), *(self._settings.splits or ())}
        for link in dead:
            siblings = tuple(f"{link.parent}/{name}" for name in chosen)
            is_beside_the_chosen = any(ref.location.startswith(siblings) for ref in refs)
            if is_beside_the_chosen and chosen.isdisjoint(link.name.split(".")):
                continue
            problem = f"{link} is a link to {os.readlink(link)}, which does not exist."
            if self._settings.on_error == "stop":
                raise DataError(
                    f"{problem} Mount or restore that, remove the link, or pass `on_error='skip'` "
                    "to go on without it."
                )
            notice(f"{problem} It is skipped.")

    def _is_new(self, real: object, location: str) -> bool:
        if real not in self._taken:
            self._taken[real] = location
            return True
        if self._taken[real] != location:
            self.repeats.append(location)
        return False

    def _episodes(self, tree: Tree, walk: Walk, depth: int) -> list[tuple[Placed, object]]:
        """Each with what it really is. Those made of links to another's files come last."""
        above = tree.path.parts[1:] or ("root",)
        if not isinstance(tree, FolderTree):
            above = (*above[:-1], tree.path.stem)
        found = list[tuple[Placed, object]]()
        linked = list[tuple[Placed, object]]()
        listings: dict[frozenset[str], frozenset[str]] = {}
        for member, names in walk.episodes():
            size = 0
            recording = f"{member}/{RECORDING}".lstrip("/")
            with contextlib.suppress(OSError):  # Reported when the episode is loaded.
                size = tree.size(recording)
            files = frozenset(name for name in names if not name.startswith("."))
            files = listings.setdefault(files, files)  # Most episodes can share one.
            self._recordings += RECORDING in files
            folder = EpisodeFolder(tree.path, member, files, size)
            item = place(folder, above, depth, self._settings.task_level)
            real = walk.real[member]
            if isinstance(tree, FolderTree) and os.path.islink(f"{real}/{RECORDING}"):
                parts = [name for name in files if names[name] or name == RECORDING]
                homes = {os.path.dirname(os.path.realpath(f"{real}/{name}")) for name in parts}
                # One recording with frames of its own, as after rendering again, is another.
                home = homes.pop() if len(homes) == 1 else real
                same = os.path.realpath(f"{real}/{RECORDING}") == f"{home}/{RECORDING}"
                linked.append((item, home if same else real))
            else:
                found.append((item, real))
        self.repeats += _other_ways_to_episodes(tree, walk)
        return found + linked


def _other_ways_to_episodes(tree: Tree, walk: Walk) -> list[str]:
    """The links that were not followed, other than those that lead back to their own parents."""
    above_episodes = set()
    for real in walk.real.values():
        above_episodes.add(real)
        above_episodes.update(map(str, Path(real).parents))
    links = []
    for alias, real in walk.aliases.items():
        link = tree.path / alias
        is_loop = Path(os.path.realpath(str(link.parent))).is_relative_to(real)
        if real in above_episodes and not is_loop:
            links.append(str(link))
    return links


def _starts_as_zip(path: Path) -> bool:
    """A truncated download does, and may hold episodes that are nowhere else."""
    return FolderTree(path.parent).read_part(path.name, 0, 2) == b"PK"


def _in_same_split(ref: EpisodeRef, others: list[EpisodeRef]) -> list[EpisodeRef]:
    return [
        other for other in others if ref.split == other.split or None in (ref.split, other.split)
    ]


def _pickles(ref: EpisodeRef) -> set[str]:
    assert isinstance(ref.recording, EpisodeFolder)
    return {name for name in ref.recording.files if name.endswith(".pkl")}


def _nothing_found(tree: Tree, walk: Walk) -> DataError:
    for suffix in _UNREAD_ARCHIVES:
        if suffix in walk.other_files:
            return DataError(
                f"{tree.path} holds no episode, but archives such as {walk.other_files[suffix]}, "
                "of a kind that is not supported. Unpack them, and give the folder."
            )
    if {".zgroup", "zarr.json"} & set(tree.list("")):
        store = "a Zarr store already, not recordings"
        return DataError(f"{tree.path} is {other_format(tree, '') or store}.")
    what = other_format(tree, "", walk.other_files)
    if what:
        return DataError(f"{tree.path} is {what}.")
    return DataError(
        f"{tree.path} holds no episode: there is no {RECORDING} in it. Give a folder or archive "
        f"laid out as TASK/all_variations/episodes/episode0/{RECORDING} or any part of that, or "
        "the folder of a LeRobot dataset or of HDF5 files."
    )
