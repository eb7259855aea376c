"""What a LeRobot dataset says about itself: its features, its episodes and their files."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from peract2_zarr.filetree import FolderTree
from peract2_zarr.filetree.documents import JSON_BYTES, parse_json
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing
from peract2_zarr.sources.folders import describe_unreadable
from peract2_zarr.sources.lerobot import parquet
from peract2_zarr.sources.lerobot.video import Clip

T = TypeVar("T")

INFO = "meta/info.json"
_VERSIONS = ("2.0", "2.1", "3.0")
_FIELD = re.compile(r"\{(\w+)(?::0?(\d)d)?\}")
_RESTORE = "Download the dataset again, or correct the file."


class Feature(msgspec.Struct, frozen=True):
    dtype: str
    shape: list[int | None] | None = None
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def is_picture(self) -> bool:
        return self.dtype in ("video", "image")

    @property
    def is_depth(self) -> bool:
        told = (self.info or {}) | (self.video_info or {})
        is_flagged = told.get("is_depth_map") or told.get("video.is_depth_map")
        has_one_channel = self.shape is not None and (len(self.shape) == 2 or 1 in self.shape)
        return bool(is_flagged) or has_one_channel

    @property
    def column_names(self) -> list[str] | None:
        """They come as a list, as a list in a list, or as lists in a table."""
        names = self.names
        if isinstance(names, dict) and all(isinstance(at, int) for at in names.values()):
            names = sorted(names, key=names.__getitem__)
        elif isinstance(names, dict):
            names = list(names.values())
        if not isinstance(names, list):
            return None
        flat = []
        for item in names:
            flat += item if isinstance(item, list) else [item]
        if [len(flat)] == self.shape:
            return list(map(str, flat))
        return None


class Info(msgspec.Struct, frozen=True):
    codebase_version: str
    fps: float
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = 1000
    total_episodes: int | None = None
    splits: dict[str, Any] | None = None

    @property
    def shares_files(self) -> bool:
        return self.codebase_version.lstrip("v") == "3.0"

    @property
    def videos(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature.dtype == "video"]


@dataclass(frozen=True)
class Entry:
    """One episode."""

    index: int
    length: int | None
    texts: tuple[str, ...]
    task_index: int  # Of its first text.
    table: str
    clips: dict[str, Clip]  # By feature.


class _Listed(msgspec.Struct):
    episode_index: int
    length: int | None = None
    tasks: list[str | int] | str | None = None
    task: str | None = None
    task_index: int | None = None


class _Task(msgspec.Struct):
    task_index: int
    task: str


def read_document(root: Path, member: str, kind: type[T], by_line: bool = False) -> T:
    try:
        data = FolderTree(root).read(member, JSON_BYTES)
        if by_line:
            document = [parse_json(line) for line in data.splitlines() if line.strip()]
        else:
            document = parse_json(data)
        return msgspec.convert(document, kind, strict=False)
    except OSError as error:
        path = root / member
        raise DataError(describe_unreadable(path, str(path), error.strerror)) from error
    except (ValueError, msgspec.ValidationError) as error:
        raise DataError(f"{root / member} cannot be used: {error}. {_RESTORE}") from error


def read_info(root: Path) -> Info:
    version = str(read_document(root, INFO, dict).get("codebase_version"))
    if version.lstrip("v") not in _VERSIONS:
        raise DataError(
            f"{root} is in LeRobot's format {version}, but only {listing(_VERSIONS)} are read. "
            "Bring it to one of those with LeRobot's own converter."
        )
    info = read_document(root, INFO, Info)
    if not 0 < info.fps < 1e6 or info.chunks_size < 1:
        raise DataError(
            f"{root / INFO} has an fps or a chunks_size that is not above 0. {_RESTORE}"
        )
    return info


def read_entries(root: Path, info: Info) -> list[Entry]:
    try:
        if info.shares_files:
            entries = _entries_3(root, info)
        else:
            entries = _entries_2(root, info)
    except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise DataError(
            f"The list of episodes or tasks in {root / 'meta'} lacks or has a wrong {error}. "
            f"{_RESTORE}"
        ) from error
    counts = Counter(entry.index for entry in entries)
    twice = [index for index, count in counts.items() if count > 1]
    if twice:
        raise DataError(f"{root / 'meta'} lists episode {twice[0]} twice. {_RESTORE}")
    if len(entries) < (info.total_episodes or 1):
        raise DataError(
            f"{root / 'meta'} lists {len(entries)} episodes, but info.json has a total_episodes of "
            f"{info.total_episodes}. {_RESTORE}"
        )
    return entries


def _entries_2(root: Path, info: Info) -> list[Entry]:
    tasks = {}
    if (root / "meta/tasks.jsonl").exists():
        listed_tasks = read_document(root, "meta/tasks.jsonl", list[_Task], by_line=True)
        tasks = {task.task_index: task.task for task in listed_tasks}
    labels = _Labels(tasks)
    entries = []
    for listed in read_document(root, "meta/episodes.jsonl", list[_Listed], by_line=True):
        chunk = listed.episode_index // info.chunks_size
        place = {"episode_index": listed.episode_index, "episode_chunk": chunk}
        place["chunk_index"] = chunk
        table = _member(root, info.data_path, place)
        clips = {key: Clip(_member(root, info.video_path, place, key)) for key in info.videos}
        entries.append(labels.entry(listed, table, clips))
    return entries


def _entries_3(root: Path, info: Info) -> list[Entry]:
    tasks = {}
    for row in _rows(root, "meta/tasks.parquet"):
        texts = [row.get("task"), *row.values()]  # The text is pandas' index, under any name.
        tasks[row["task_index"]] = next((text for text in texts if isinstance(text, str)), "")
    rows = []
    for path in sorted((root / "meta/episodes").glob("*/[!.]*.parquet")):
        rows += _rows(root, path.relative_to(root).as_posix())

    def member(row: dict[str, Any], template: str | None, prefix: str, key: str = "") -> str:
        place = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        return _member(root, template, place, key)

    ends = defaultdict[str, float](float)
    for row in rows:
        for key in info.videos:
            video = member(row, info.video_path, f"videos/{key}", key)
            ends[video] = max(ends[video], row[f"videos/{key}/to_timestamp"])
    labels = _Labels(tasks)
    entries = []
    for row in rows:
        clips = {}
        for key in info.videos:
            video = member(row, info.video_path, f"videos/{key}", key)
            start = float(row[f"videos/{key}/from_timestamp"])
            end = float(row[f"videos/{key}/to_timestamp"])
            if not 0 <= start <= end < 1e9:
                raise ValueError("timestamp")
            clips[key] = Clip(video, start, end, ends[video])
        listed = msgspec.convert(row, _Listed, strict=False)
        entries.append(labels.entry(listed, member(row, info.data_path, "data"), clips))
    return entries


def _rows(root: Path, member: str) -> list[dict[str, Any]]:
    try:
        with parquet.reading(root, member) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            return file.read(names, use_threads=False).to_pylist()
    except DataError as error:
        raise DataError(f"{root}: {error}") from error


class _Labels:
    def __init__(self, tasks: dict[int, str]) -> None:
        self._texts = tasks
        self._indices = {text: index for index, text in reversed(tasks.items())}

    def entry(self, listed: _Listed, table: str, clips: dict[str, Clip]) -> Entry:
        given = listed.tasks or listed.task or listed.task_index
        items = given if isinstance(given, list) else [given]
        texts = []
        for item in items:
            texts.append(self._texts.get(item) if isinstance(item, int) else item)
        own = tuple(text for text in texts if text and text.strip())
        index = self._indices.get(own[0], 0) if own else 0
        return Entry(listed.episode_index, listed.length, own, index, table, clips)


def _member(root: Path, template: str | None, place: dict[str, int], video: str = "") -> str:
    values = {name: str(int(number)) for name, number in place.items()} | {"video_key": video}
    if template is not None and all(name in values for name, _ in _FIELD.findall(template)):
        member = _FIELD.sub(lambda field: values[field[1]].zfill(int(field[2] or 0)), template)
        member = member.replace("\\", "/")
        if parquet.is_inside(member):
            return member
    raise DataError(f"{root / INFO} has the path {template!r}, which cannot be used. {_RESTORE}")


def split_of(info: Info, index: int) -> str | None:
    """LeRobot calls everything train, which says nothing unless there is another split too."""
    found = []
    for name, episodes in (info.splits or {}).items():
        ends = re.fullmatch(r"(\d{1,9}):(\d{1,9})", str(episodes))
        if ends:
            numbers = range(int(ends[1]), int(ends[2]))
        else:
            numbers = episodes
        if numbers and isinstance(numbers, range | list) and re.fullmatch(r"[\w-]+", name):
            found.append((name, numbers))
    if len(found) < 2:
        return None
    # Where they overlap, the narrower one is what was set aside.
    holding = [(len(episodes), name) for name, episodes in found if index in episodes]
    if holding:
        return min(holding)[1]
    return None
