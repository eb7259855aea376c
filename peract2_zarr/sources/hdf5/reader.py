"""Find the episodes in HDF5 files."""

import contextlib
import fnmatch
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import listing
from peract2_zarr.model.episode import Episode
from peract2_zarr.selection.filters import spread
from peract2_zarr.selection.splits import SPLITS
from peract2_zarr.settings import Settings
from peract2_zarr.settings.groups.readers import RobotSettings
from peract2_zarr.sources.folders import is_lerobot_dataset, place, walk
from peract2_zarr.sources.hdf5.table import Hdf5Table, open_file, reading
from peract2_zarr.sources.protocol import EpisodeRef, OwnTexts
from peract2_zarr.sources.robot_file.load import RobotFile, read_robot
from peract2_zarr.sources.tables.episodes import (
    SAMPLES,
    check_fit,
    episode_from_table,
)
from peract2_zarr.sources.tables.table import Table

_NO_MATCH = "episodes in the robot file matches none of its groups"
_SUFFIXES = (".hdf5", ".h5")
_NUMBERED = re.compile(r"((?:demo|episode|ep|traj|trajectory)_?)\d+")


@dataclass(frozen=True, eq=False)
class Hdf5Episode:
    """Implements `Recording`."""

    needs: Path
    group: str
    size: int
    robot: RobotFile
    folder: Path  # Within which any file that it refers to has to lie.
    fault: str | None = None  # Why the episodes of its file could not be listed.
    packed_bytes: int = 0
    has_frames: bool = False

    @property
    def location(self) -> str:
        if self.group:
            return f"{self.needs}/{self.group}"
        return str(self.needs)

    def stated_variation(self) -> int | None:
        return None

    def load(self, task: str, settings: Settings, own_texts: OwnTexts) -> Episode:
        if self.fault is not None:
            raise DataError(self.fault)
        variation = settings.default_variation or 0
        table = Hdf5Table(self.needs, self.group, self.folder)
        texts = own_texts(variation)
        return episode_from_table(table, self.robot, task, variation, settings, texts)


class Hdf5Reader:
    """Implements `TableReader`."""

    format = "HDF5 files"
    options: type = RobotSettings

    def recognises(self, path: Place) -> bool:
        return isinstance(path, Path) and any(_files_in(path, strict=False))

    def episodes(self, paths: list[Place], settings: Settings) -> list[EpisodeRef]:
        sources = [Path(str(path)) for path in paths]
        require("h5py")
        robot = read_robot(settings.robot)
        refs = []
        taken = set()
        level = settings.task_level or robot.form.task_level
        for source in sources:
            for file in _files_in(source):
                real = os.path.realpath(file)
                if real not in taken:
                    taken.add(real)
                    refs += _episodes_in(file, source, robot, level)
        if all(_matches_nothing(ref) for ref in refs):
            with open_file(Path(min(taken))) as first:
                usual = _usual_pattern(first)
            remedy = "Correct it, or leave it out"
            if usual:
                remedy = f'Write episodes = "{usual}"'
            raise UsageError(
                f"{robot.path}: episodes matches no group in {listing(sources, 3)}. {remedy}."
            )
        check_fit(refs, settings)
        return refs

    def samples(self, path: Path) -> tuple[list[Table], str | None]:
        places = []
        pattern = None
        for sample in spread(list(_files_in(path)), SAMPLES):
            with open_file(sample) as file, reading(sample):
                pattern = pattern or _usual_pattern(file)
                groups = _matching(file, pattern) if pattern else [""]
            places += [(sample, group) for group in groups]
        return [Hdf5Table(*place, _folder_of(path)) for place in spread(places, SAMPLES)], pattern


def _files_in(source: Path, strict: bool = True) -> Iterator[Path]:
    if source.is_file():
        if source.suffix.lower() in _SUFFIXES:
            yield source
        return
    for folder in walk(source, strict):
        if is_lerobot_dataset(folder.path):
            folder.folders.clear()
            continue
        yield from (folder.path / name for name in folder.files if name.lower().endswith(_SUFFIXES))


def _episodes_in(path: Path, source: Path, robot: RobotFile, level: int | None) -> list[EpisodeRef]:
    """A file of many episodes counts as their folder."""
    size = 0
    fault = None
    with contextlib.suppress(OSError):  # Reported when it is loaded.
        size = path.stat().st_size
    splits: dict[str, str | None] = {"": None}
    try:
        pattern = robot.form.episodes
        if pattern is None and not robot.arms:
            with open_file(path) as file, reading(path):
                pattern = _usual_pattern(file)
        if pattern is not None:
            splits = _splits_by_group(path, pattern)
    except DataError as error:
        fault = str(error)
    shared = Counter(group.rpartition("/")[2] for group in splits)
    refs = []
    for group, split in splits.items():
        *parents, name = group.split("/")
        in_split = [parent for parent in parents if parent.lower() in SPLITS]
        placing = place(Path(path.with_suffix(""), *in_split, name), source, level)
        if shared[name] > 1:
            below = [parent for parent in parents if parent not in in_split]
            origin = "/".join([placing.origin.rpartition("/")[0], *below, name])
            placing = placing._replace(origin=origin)
        recording = Hdf5Episode(
            path, group, size, robot, _folder_of(source), fault, size // len(splits)
        )
        refs.append(placing.ref(recording, source, split))
    return refs


def _folder_of(source: Path) -> Path:
    if source.is_dir():
        return source
    return source.parent


def _matches_nothing(ref: EpisodeRef) -> bool:
    assert isinstance(ref.recording, Hdf5Episode)
    return (ref.recording.fault or "").startswith(_NO_MATCH)


def _splits_by_group(path: Path, pattern: str) -> dict[str, str | None]:
    """robomimic lists each split's episodes under mask/, among other lists."""
    with open_file(path) as file, reading(path):
        splits: dict[str, str | None] = dict.fromkeys(_matching(file, pattern))
        if not splits:
            raise DataError(
                f"{_NO_MATCH}. Widen that pattern, or leave the file out with `exclude=`."
            )
        by_name = defaultdict(list)
        for group in splits:
            by_name[group].append(group)
            by_name[group.rpartition("/")[2]].append(group)
        for split in (name for name in SPLITS if f"mask/{name}" in file):
            for name in np.ravel(file["mask"][split][()]).astype(str).tolist():
                for group in by_name[name]:
                    if splits[group] not in (None, split):
                        raise DataError(
                            f"{path.name} has {name} in both mask/{splits[group]} and "
                            f"mask/{split}. Take it out of one."
                        )
                    splits[group] = split
    return splits


def _matching(file: Any, pattern: str) -> list[str]:
    """Each group once, by its own name if links to it match too."""
    found = {file["/"].id: ""}
    seen = set(found)
    for part in pattern.strip("/").split("/"):
        parents = found.values()
        found = {}
        for parent in parents:
            for name in _groups_in(file[parent or "/"]):
                member = f"{parent}/{name}".lstrip("/")
                if fnmatch.fnmatchcase(name, part) and file[member].id not in seen:
                    found.setdefault(file[member].id, member)
        seen.update(found)
    return list(found.values())


def _groups_in(group: Any) -> list[str]:
    """With the links last."""
    h5py = require("h5py")
    names = [name for name in group if group.get(name, getclass=True) is h5py.Group]
    return sorted(names, key=lambda name: isinstance(group.get(name, getlink=True), h5py.SoftLink))


def _usual_pattern(file: Any) -> str | None:
    """Such as data/demo_*, if the file holds numbered episodes."""
    for parent in ("", *_groups_in(file)):
        for name in _groups_in(file[parent or "/"]):
            match = _NUMBERED.fullmatch(name)
            if match:
                return f"{parent}/{match[1]}*".lstrip("/")
    return None
