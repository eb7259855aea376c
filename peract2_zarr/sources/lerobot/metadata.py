"""What a LeRobot dataset says about itself: its features, its texts and its files' names."""

import functools
import glob
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from peract2_zarr.filetree import FolderTree
from peract2_zarr.filetree.base import cannot_read
from peract2_zarr.filetree.documents import JSON_BYTES, parse_json
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing
from peract2_zarr.sources.folders import describe_unreadable
from peract2_zarr.sources.lerobot import parquet
from peract2_zarr.sources.lerobot.video import DepthCoding
from peract2_zarr.sources.tables.frames import LEAST_SIDE

T = TypeVar("T")

INFO = "meta/info.json"
MODALITY = "meta/modality.json"  # GR00T's names for ranges of columns.
_VERSIONS = ("2.0", "2.1", "3.0")
_FIELD = re.compile(r"\{(\w+)(?::0?(\d)d)?\}")
_RESTORE = "Correct the file."
_METRES_IN = {"m": 1.0, "mm": 0.001}


class Feature(msgspec.Struct, frozen=True):
    dtype: str
    shape: list[int | None] | None = None
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def _told(self) -> dict[str, Any]:
        told = (self.info or {}) | (self.video_info or {})
        return {key.removeprefix("video."): value for key, value in told.items()}

    @property
    def is_grey(self) -> bool:
        return self.shape is not None and (len(self.shape) == 2 or 1 in self.shape)

    def is_depth(self, name: str) -> bool:
        sides = [side for side in self.shape or () if side is None or side >= LEAST_SIDE]
        has_pixels = self.dtype in ("video", "image") or len(sides) == 2
        return has_pixels and bool(self._told.get("is_depth_map") or "depth" in name.lower())

    @property
    def depth_coding(self) -> DepthCoding | None:
        """Of a video, if it has one that can be used."""
        try:
            coding = msgspec.convert(self._told, DepthCoding)
        except msgspec.ValidationError:
            return None
        lowest = coding.depth_min + coding.shift if coding.use_log else 1
        if lowest > 0 and coding.depth_min < coding.depth_max:
            return coding
        return None

    @property
    def depth_scale(self) -> float | None:
        """The metres in one unit of the frames as they are read, if the dataset says that."""
        if self.dtype == "video":
            return None if self.depth_coding is None else 1.0
        return _METRES_IN.get(str(self._told.get("depth_unit")))

    @property
    def column_names(self) -> list[str] | None:
        """They come as a list, as a list in a list, or as lists in a table. Any number may."""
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
        return list(map(str, flat))


class Info(msgspec.Struct, frozen=True):
    codebase_version: str
    fps: float
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = 1000
    total_episodes: int | None = None
    splits: dict[str, Any] | None = None
    robot_type: Any = None

    @property
    def shares_files(self) -> bool:
        return self.codebase_version.lstrip("v") == "3.0"

    @property
    def videos(self) -> list[str]:
        return [name for name, feature in self.features.items() if feature.dtype == "video"]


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


def read_tasks(root: Path, info: Info) -> dict[int, str]:
    """The texts by `task_index`. Empty if the dataset has no table of them."""
    member = "meta/tasks.parquet" if info.shares_files else "meta/tasks.jsonl"
    try:
        status = (root / member).stat()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise DataError(cannot_read(root / member, error)) from error
    return _tasks_in(root.absolute(), member, (status.st_mtime_ns, status.st_size))


@functools.lru_cache(4)
def _tasks_in(root: Path, member: str, _version: object) -> dict[int, str]:
    if member.endswith(".jsonl"):
        listed = read_document(root, member, list[_Task], by_line=True)
        return {task.task_index: task.task for task in listed}
    try:
        rows = read_rows(root, member)
    except DataError as error:
        raise DataError(f"{root}: {error}") from error
    tasks = {}
    for number, row in enumerate(rows):
        texts = [row.get("task"), *row.values()]  # The text is pandas' index, under any name.
        text = next((text for text in texts if isinstance(text, str)), "")
        tasks[row.get("task_index", number)] = text
    return tasks


def read_rows(root: Path, member: str) -> list[dict[str, Any]]:
    with parquet.reading(root, member) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
        return file.read(names, use_threads=False).to_pylist()


def member_at(root: Path, template: str | None, place: dict[str, int], video: str = "") -> str:
    """A file's path within the dataset."""
    values = {name: str(int(number)) for name, number in place.items()} | {"video_key": video}
    if template is not None and all(name in values for name, _ in _FIELD.findall(template)):
        member = _FIELD.sub(lambda field: values[field[1]].zfill(int(field[2] or 0)), template)
        member = member.replace("\\", "/")
        if parquet.is_inside(member):
            return member
    raise DataError(f"{root / INFO} has the path {template!r}, which cannot be used. {_RESTORE}")


def data_files(root: Path, info: Info) -> dict[str, dict[str, int]]:
    """Each file that is named like a table of steps, with the numbers in its name."""
    template = info.data_path.replace("\\", "/").removeprefix("./")
    if not template or not parquet.is_inside(template):
        return {}
    texts = _FIELD.split(template)[::3]
    fields = [name for name, _ in _FIELD.findall(template)]
    pattern = re.compile(r"(\d{1,9})".join(map(re.escape, texts)))
    found = {}
    for member in sorted(glob.glob("*".join(map(glob.escape, texts)), root_dir=root)):
        match = pattern.fullmatch(Path(member).as_posix())
        if match:
            found[match[0]] = dict(zip(fields, map(int, match.groups()), strict=True))
    return found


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
