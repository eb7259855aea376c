"""Walk folders and archives to find episodes, without reading any."""

import contextlib
import dataclasses
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.filetree import ARCHIVE_SUFFIXES, FolderTree, Tree, open_tree
from peract2_zarr.progress import notice
from peract2_zarr.sources.reference import EPISODE_NAME, RECORDING, EpisodeRef, make_reference
from peract2_zarr.tasks import TASKS
from peract2_zarr.text import counted, listing

PathLike = str | os.PathLike[str]
Source = PathLike | Iterable[PathLike]

_STRAY_FOLDERS = ("__MACOSX", "__pycache__", "lost+found", "$RECYCLE.BIN", "@eaDir")
_MAX_DEPTH = 12


def source_paths(source: Source) -> list[Path]:
    given = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not given:
        raise UsageError("No source is given. Name a folder of demonstrations, or an archive.")
    return [Path(os.path.abspath(Path(path).expanduser())) for path in given]


def discover(source: Source) -> list[EpisodeRef]:
    """Every episode under the given paths, once each, in no particular order."""
    found: dict[tuple[str, str], EpisodeRef] = {}
    for path in source_paths(source):
        for ref in _discover_one(path.parent if path.name == RECORDING else path):
            archived = ref.tree.is_file()
            real = os.path.realpath(ref.tree if archived else ref.location)
            found.setdefault((real + (ref.member if archived else ""), ref.name), ref)
    refs = list(found.values())
    if len({ref.split for ref in refs}) > 1:
        return [dataclasses.replace(ref, split_is_inside=True) for ref in refs]
    return refs


def _discover_one(path: Path) -> list[EpisodeRef]:
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give a folder of demonstrations, or an archive.")
    depth = len(path.parts) - 1
    archives: list[Path] = []
    refs = _episodes(open_tree(path), depth, archives)
    unpacked = {(ref.split, ref.task) for ref in refs}
    for archive in sorted(archives):
        if unpacked and archive.suffix.lower() == ".zip":
            notice(f"{archive} is left alone, since episodes are unpacked beside it.")
            continue
        inside = _episodes(open_tree(archive), depth, [])
        fresh = [ref for ref in inside if (ref.split, ref.task) not in unpacked]
        if len(fresh) < len(inside):
            notice(f"{archive} is left alone, since its task is unpacked beside it.")
        refs += fresh
    if not any(RECORDING in ref.files for ref in refs):
        raise DataError(
            f"{path} holds no episode: there is no {RECORDING} in it. Give a folder or archive "
            f"laid out as TASK/all_variations/episodes/episode0/{RECORDING}, or any part of that."
        )
    return _name_other_splits(refs)


def _episodes(tree: Tree, depth: int, archives: list[Path]) -> list[EpisodeRef]:
    above = tree.path.parts[1:] or ("root",)
    if not isinstance(tree, FolderTree):
        above = (*above[:-1], tree.path.stem)
    refs, listings = [], dict[frozenset[str], frozenset[str]]()
    for member, names in _walk(tree, "", (), archives):
        size = 0
        with contextlib.suppress(OSError):  # Reported when the episode is loaded.
            size = tree.size(f"{member}/{RECORDING}".lstrip("/"))
        files = frozenset(name for name in names if not name.startswith("."))
        files = listings.setdefault(files, files)  # Most episodes can share one.
        refs.append(make_reference(tree.path, member, files, size, above, depth))
    return refs


def _walk(
    tree: Tree, folder: str, ancestors: tuple[str, ...], archives: list[Path]
) -> Iterator[tuple[str, dict[str, bool]]]:
    """Each episode's folder and its listing. Archives seen on the way go into `archives`."""
    is_folder_tree = isinstance(tree, FolderTree)
    own_name = folder.rpartition("/")[2]
    named_as_episode = EPISODE_NAME.fullmatch(own_name)
    try:
        names = tree.list(folder)
    except OSError as error:
        if not named_as_episode:
            raise DataError(
                f"{tree.path / folder} cannot be listed ({error.strerror}). Check its rights, or "
                "download it again."
            ) from error
        names = {}
    wrapper = named_as_episode and any(names.get(n) for n in names if EPISODE_NAME.fullmatch(n))
    if RECORDING in names or (named_as_episode and not wrapper):
        yield folder, names
        return
    real = os.path.realpath(tree.path / folder) if is_folder_tree else folder
    if real in ancestors or len(ancestors) > _MAX_DEPTH or {".zgroup", "zarr.json"} & set(names):
        return
    visible = [name for name in names if not name.startswith(".")]
    if not visible and own_name in ("episodes", "all_variations", *TASKS):
        notice(f"{tree.path / folder} is empty. If it should not be, unpack the task again.")
    broken = []
    for name, is_folder in sorted(names.items()):
        member = f"{folder}/{name}".lstrip("/")
        if name.startswith(".") or name in _STRAY_FOLDERS or name.endswith(".partial"):
            continue
        if is_folder:
            yield from _walk(tree, member, (*ancestors, real), archives)
        elif EPISODE_NAME.fullmatch(name):  # A dead link, or a link in an archive.
            yield member, {}
        elif is_folder_tree and not (tree.path / member).exists():
            broken.append(name)
        elif is_folder_tree and name.lower().endswith(ARCHIVE_SUFFIXES):
            archives.append(tree.path / member)
    if broken:
        notice(f"{tree.path / folder} has {counted(len(broken), 'dead link')}: {listing(broken)}.")


def _name_other_splits(refs: list[EpisodeRef]) -> list[EpisodeRef]:
    """Folders with unusual names are splits too if the same episode occurs in several."""
    places = defaultdict(set)
    for ref in refs:
        places[ref.name].add(ref.parents)
    if all(len(parents) == 1 for parents in places.values()):
        return refs
    levels = zip(*(ref.parents for ref in refs), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    return [
        dataclasses.replace(ref, split="_".join(ref.parents[shared:]), split_is_inside=True)
        if ref.parents[shared:] and not (ref.split and ref.split_is_inside)
        else ref
        for ref in refs
    ]
