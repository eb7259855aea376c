"""Find every episode under some folders and archives, without reading any."""

import contextlib
import dataclasses
import os
from pathlib import Path

from peract2_zarr.config import Settings
from peract2_zarr.filetree import FolderTree, Tree, open_tree
from peract2_zarr.filetree.places import Place, Url
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.rlbench.paths import Placed, place, with_splits
from peract2_zarr.sources.rlbench.recording import RECORDING, EpisodeFolder
from peract2_zarr.sources.rlbench.walk import Walk
from peract2_zarr.store.reading.foreign import other_format


def discover(paths: list[Place], settings: Settings) -> list[EpisodeRef]:
    """Each recording once, however many paths lead to it, in no particular order."""
    search = _Search(settings)
    refs = [
        ref
        for path in paths
        for ref in search.source(path.parent if path.name == RECORDING else path)
    ]
    if search.repeats:
        notice(
            f"{counted(len(search.repeats), 'path')} led to recordings that another path leads to "
            f"as well, and each is taken once. Left out: {listing(search.repeats, 3)}."
        )
    if len({ref.split for ref in refs}) > 1:
        return [dataclasses.replace(ref, split_is_inside=True) for ref in refs]
    return refs


class _Search:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._taken: dict[object, str] = {}  # What a recording really is, and where it was found.
        self._recordings = 0  # In the source at hand.
        self.repeats: list[str] = []

    def source(self, path: Place) -> list[EpisodeRef]:
        if isinstance(path, Url) and path.is_dir():
            raise UsageError(
                f"{path} is no archive. A source on a server has to be a .squashfs or .zip file; "
                "give the URL of each."
            )
        if isinstance(path, Path) and not path.exists():
            raise UsageError(
                f"{path} does not exist. Give a folder of demonstrations, or an archive."
            )
        self._recordings = 0
        depth, walk = len(path.parts) - 1, Walk(tree := open_tree(path))
        found = self._episodes(tree, walk, depth)
        unpacked = {(item.ref.split, item.ref.task) for item, _ in found}
        for archive in sorted(walk.archives, key=lambda path: (path.is_symlink(), path)):
            if unpacked and archive.suffix.lower() == ".zip":
                notice(f"{archive} is left alone, since episodes are unpacked beside it.")
                continue
            inside = self._episodes(packed := open_tree(archive), Walk(packed), depth)
            fresh = [(i, real) for i, real in inside if (i.ref.split, i.ref.task) not in unpacked]
            if len(fresh) < len(inside):
                notice(f"{archive} is left alone, since its task is unpacked beside it.")
            found += fresh
        if not self._recordings:
            raise _nothing_found(tree, walk)
        new = [item for item, real in found if self._is_new(real, item.ref.location)]
        return with_splits(new, self._settings.splits or ())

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
        found, linked = list[tuple[Placed, object]](), list[tuple[Placed, object]]()
        listings: dict[frozenset[str], frozenset[str]] = {}
        for member, names in walk.episodes():
            size, recording = 0, f"{member}/{RECORDING}".lstrip("/")
            with contextlib.suppress(OSError):  # Reported when the episode is loaded.
                size = tree.size(recording)
            files = frozenset(name for name in names if not name.startswith("."))
            files = listings.setdefault(files, files)  # Most episodes can share one.
            self._recordings += RECORDING in files
            folder = EpisodeFolder(tree.path, member, files, size)
            item, real = place(folder, above, depth, self._settings.task_level), walk.real[member]
            if isinstance(tree, FolderTree) and os.path.islink(f"{real}/{RECORDING}"):
                parts = [name for name in files if names[name] or name == RECORDING]
                homes = {os.path.dirname(os.path.realpath(f"{real}/{name}")) for name in parts}
                # One recording with frames of its own, as after rendering again, is another.
                home = homes.pop() if len(homes) == 1 else real
                same = os.path.realpath(f"{real}/{RECORDING}") == f"{home}/{RECORDING}"
                linked.append((item, home if same else real))
            else:
                found.append((item, real))
        above_episodes = {
            str(up) for real in walk.real.values() for up in (real, *Path(real).parents)
        }
        self.repeats += [
            str(tree.path / alias)
            for alias, real in walk.aliases.items()
            if real in above_episodes
            and not Path(os.path.realpath(str((tree.path / alias).parent))).is_relative_to(real)
        ]
        return found + linked


def _nothing_found(tree: Tree, walk: Walk) -> DataError:
    if {".zgroup", "zarr.json"} & set(tree.list("")):
        store = "a Zarr store already, not recordings"
        return DataError(f"{tree.path} is {other_format(tree, '') or store}.")
    if what := other_format(tree, "", walk.other_files):
        return DataError(f"{tree.path} is {what}.")
    return DataError(
        f"{tree.path} holds no episode: there is no {RECORDING} in it. Give a folder or archive "
        f"laid out as TASK/all_variations/episodes/episode0/{RECORDING}, or any part of that."
    )
