"""Find the episodes of LeRobot datasets."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.model.episode import Episode
from peract2_zarr.selection.filters import spread
from peract2_zarr.selection.splits import SPLITS
from peract2_zarr.settings import Settings
from peract2_zarr.settings.groups.readers import RobotSettings
from peract2_zarr.sources.folders import Placing, is_lerobot_dataset, place, walk
from peract2_zarr.sources.lerobot.entries import Entry, read_entries
from peract2_zarr.sources.lerobot.exported import (
    ExportEntry,
    Label,
    episode_from_export,
    exported_episodes,
)
from peract2_zarr.sources.lerobot.metadata import read_info, read_tasks, split_of
from peract2_zarr.sources.lerobot.parquet import DataFile
from peract2_zarr.sources.lerobot.table import DatasetFolder, LeRobotTable
from peract2_zarr.sources.protocol import EpisodeRef, OwnTexts
from peract2_zarr.sources.robot_file.load import RobotFile, read_robot
from peract2_zarr.sources.tables.episodes import (
    SAMPLES,
    check_fit,
    episode_from_table,
)
from peract2_zarr.sources.tables.table import Table


@dataclass(frozen=True, eq=False)
class LeRobotEpisode:
    """Implements `Recording`."""

    dataset: DatasetFolder
    entry: Entry
    meaning: RobotFile | ExportEntry  # What explains its columns.
    task_index: int = 0  # Of its first step's text.

    @property
    def needs(self) -> Path:
        return self.dataset.root

    @property
    def location(self) -> str:
        return str(_path_of(self.dataset, self.entry))

    @property
    def size(self) -> int:
        """Its steps stand for that where its file holds other episodes too."""
        if not self.dataset.info.shares_files and self.entry.tables:
            with contextlib.suppress(OSError):  # Reported when it is loaded.
                return (self.needs / self.entry.tables[0]).stat().st_size
        return self.entry.length or 0

    @property
    def packed_bytes(self) -> int:
        shares = {}
        for clip in self.entry.clips.values():
            is_shared = clip.start is not None and clip.end is not None and clip.file_end
            shares[clip.member] = (
                ((clip.end or 0) - (clip.start or 0)) / (clip.file_end or 1) if is_shared else 1
            )
        total = 0.0
        with contextlib.suppress(OSError, DataError):  # Reported when it is loaded.
            for member in self.entry.tables:
                is_shared = self.dataset.info.shares_files
                rows = len(DataFile.of(self.needs, member, True)) if is_shared else 0
                shares[member] = (self.entry.length or 0) / rows if rows else 1
            total = sum(
                share * (self.needs / name).stat().st_size for name, share in shares.items()
            )
        return round(total)

    @property
    def has_frames(self) -> bool:
        if not self.dataset.picture_arrays or self.entry.fault is not None:
            return False
        if not self.dataset.has_videos:
            return True
        return all((self.needs / clip.member).exists() for clip in self.entry.clips.values())

    def stated_variation(self) -> int:
        if isinstance(self.meaning, ExportEntry):
            return self.meaning.label.variation
        return self.task_index

    def load(self, task: str, settings: Settings, own_texts: OwnTexts) -> Episode:
        table = LeRobotTable(self.dataset, self.entry)
        variation = self.stated_variation()
        texts = own_texts(variation)
        if isinstance(self.meaning, ExportEntry):
            return episode_from_export(table, self.meaning, settings, texts)
        return episode_from_table(table, self.meaning, task, variation, settings, texts)


class LeRobotReader:
    """Implements `TableReader`."""

    format = "a LeRobot dataset"
    options: type = RobotSettings

    def recognises(self, path: Place) -> bool:
        return isinstance(path, Path) and any(_roots_in(path, strict=False))

    def episodes(self, paths: list[Place], settings: Settings) -> list[EpisodeRef]:
        require("pyarrow")
        robot = read_robot(settings.robot)
        if robot.form.episodes is not None:
            raise UsageError(f"{robot.path}: episodes is for HDF5 files. Leave it out.")
        refs = list[EpisodeRef]()
        taken = set()
        for source in (Path(str(path)) for path in paths):
            for root in _roots_in(source):
                real = os.path.realpath(root)
                if real not in taken:
                    taken.add(real)
                    refs += self._episodes_in(root, source, robot, settings)
        check_fit(refs, settings)
        return refs

    def _episodes_in(
        self, root: Path, source: Path, robot: RobotFile, settings: Settings
    ) -> Iterator[EpisodeRef]:
        dataset, entries = _open_dataset(root)
        exported = None if robot.path else exported_episodes(dataset, entries)
        if exported is not None:
            for entry, labels in zip(entries, exported, strict=True):
                yield _placing_of(labels.label).ref(LeRobotEpisode(dataset, entry, labels), source)
            return
        level = settings.task_level or robot.form.task_level
        tasks = read_tasks(root, dataset.info)
        indices = {text: index for index, text in reversed(tasks.items())}
        is_a_name = _is_named_like_a_split(root)
        for entry in entries:
            text = _first_text(dataset, entry, tasks)
            recording = LeRobotEpisode(dataset, entry, robot, indices.get(text, 0))
            placing = place(_path_of(dataset, entry), source, level, is_a_name)
            ref = placing.ref(recording, source, split_of(dataset.info, entry.index))
            yield dataclasses.replace(ref, text=text)

    def samples(self, path: Path) -> tuple[list[Table], str | None]:
        opened = [_open_dataset(root) for root in _roots_in(path)]
        episodes = []
        for dataset, entries in opened:
            episodes += [(dataset, entry) for entry in entries if entry.fault is None]
        if not episodes:
            raise DataError(f"{path}: {opened[0][1][0].fault}")
        return [LeRobotTable(*episode) for episode in spread(episodes, SAMPLES)], None


def _roots_in(source: Path, strict: bool = True) -> Iterator[Path]:
    if source.is_dir():
        for folder in walk(source, strict):
            if is_lerobot_dataset(folder.path):
                folder.folders.clear()
                yield folder.path


def _open_dataset(root: Path) -> tuple[DatasetFolder, list[Entry]]:
    info = read_info(root)
    entries = read_entries(root, info)
    members = (clip.member for entry in entries for clip in entry.clips.values())
    has_videos = any(os.path.lexists(root / member) for member in members)
    return DatasetFolder(root, info, has_videos), entries


def _first_text(dataset: DatasetFolder, entry: Entry, tasks: dict[int, str]) -> str:
    if len(tasks) == 1 and entry.tasks == tuple(tasks.values()):  # That saves a read.
        return next(iter(tasks.values()))
    with contextlib.suppress(DataError):  # Reported when it is loaded.
        return next(iter(LeRobotTable(dataset, entry).texts().first), "")
    return ""


def _is_named_like_a_split(root: Path) -> bool:
    """People call a trial `test`. That is a split only if another split lies beside it."""
    root = Path(os.path.abspath(root))
    if root.name.lower() not in ("test", "eval"):
        return False
    others = [name for name in SPLITS if name not in ("test", "eval")]
    return not any(is_lerobot_dataset(root.with_name(name)) for name in others)


def _path_of(dataset: DatasetFolder, entry: Entry) -> Path:
    """It has no one file, so it goes by this name in every format."""
    return dataset.root / f"episode_{entry.index:06d}"


def _placing_of(label: Label) -> Placing:
    first, _, rest = label.path.partition("/")
    if first != label.task and rest.startswith(f"{label.task}/"):
        return Placing(label.task, rest, first, False)
    return Placing(label.task, label.path, None, False)
