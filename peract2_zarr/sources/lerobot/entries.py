"""Which episodes a LeRobot dataset has, and where: its list, held against its files."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from peract2_zarr.messages.errors import DataError
from peract2_zarr.sources.lerobot.metadata import (
    Info,
    data_files,
    member_at,
    read_document,
    read_rows,
)
from peract2_zarr.sources.lerobot.parquet import DataFile
from peract2_zarr.sources.lerobot.video import Clip

_MOST_LOST = 100_000


@dataclass(frozen=True)
class Entry:
    """One episode."""

    index: int
    length: int | None = None
    tasks: tuple[str | int, ...] = ()  # As listed. They count only if its steps name none.
    tables: tuple[str, ...] = ()
    clips: dict[str, Clip] = field(default_factory=dict)  # By feature.
    fault: str | None = None  # Why it is lost.


class _Listed(msgspec.Struct):
    episode_index: int
    length: int | None = None
    tasks: list[str | int] | str | None = None
    task: str | None = None
    task_index: int | None = None

    def entry(self, table: str, clips: dict[str, Clip]) -> Entry:
        given = self.tasks or self.task or self.task_index
        items = given if isinstance(given, list) else [given]
        tasks = tuple(item for item in items if item is not None)
        return Entry(self.episode_index, self.length, tasks, (table,), clips)


def read_entries(root: Path, info: Info) -> list[Entry]:
    """One for each episode of which there is any trace, so that none is lost without a word."""
    damage: list[str] = []
    try:
        if info.shares_files:
            entries = _listed_3(root, info, damage)
        else:
            entries = _listed_2(root, info)
    except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise DataError(
            f"The list of episodes in {root / 'meta'} lacks or has a wrong {error}. Correct it."
        ) from error
    counts = Counter(entry.index for entry in entries)
    twice = [index for index, count in counts.items() if count > 1]
    if twice:
        raise DataError(f"{root / 'meta'} lists episode {twice[0]} twice. Correct the list.")
    if info.shares_files:
        entries = _found_in_shared_files(root, info, entries, damage)
    else:
        entries += _unlisted_files(root, info, entries)
    entries += _lost(root, info, entries, damage)
    if not entries:
        raise DataError(f"{root} has no episode. Record one, or leave the dataset out.")
    return _with_checked_clips(sorted(entries, key=lambda entry: entry.index), info)


def _listed_2(root: Path, info: Info) -> list[Entry]:
    entries = []
    for listed in read_document(root, "meta/episodes.jsonl", list[_Listed], by_line=True):
        chunk = listed.episode_index // info.chunks_size
        place = {"episode_index": listed.episode_index, "episode_chunk": chunk}
        place["chunk_index"] = chunk
        clips = {key: Clip(member_at(root, info.video_path, place, key)) for key in info.videos}
        entries.append(listed.entry(member_at(root, info.data_path, place), clips))
    return entries


def _listed_3(root: Path, info: Info, damage: list[str]) -> list[Entry]:
    """Adds to `damage` why a part of the list cannot be read."""
    rows = []
    for path in sorted((root / "meta/episodes").glob("*/[!.]*.parquet")):
        try:
            rows += read_rows(root, path.relative_to(root).as_posix())
        except DataError as error:
            damage.append(str(error))

    def member(row: dict[str, Any], template: str | None, prefix: str, key: str = "") -> str:
        place = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        return member_at(root, template, place, key)

    entries = []
    for row in rows:
        clips = {}
        for key in info.videos:
            start = float(row[f"videos/{key}/from_timestamp"])
            end = float(row[f"videos/{key}/to_timestamp"])
            if not 0 <= start <= end < 1e9:
                raise ValueError("timestamp")
            clips[key] = Clip(member(row, info.video_path, f"videos/{key}", key), start, end)
        listed = msgspec.convert(row, _Listed, strict=False)
        entries.append(listed.entry(member(row, info.data_path, "data"), clips))
    return entries


def _unlisted(index: int, table: str) -> Entry:
    fault = (
        f"{table} has its steps, but the list of episodes in meta lacks it, so it may be "
        "unfinished or discarded. Add it to the list, or leave it out with `exclude=`."
    )
    return Entry(index, fault=fault)


def _unlisted_files(root: Path, info: Info, entries: list[Entry]) -> list[Entry]:
    listed = {entry.index for entry in entries}
    unlisted = {}
    for member, place in data_files(root, info).items():
        index = place.get("episode_index")
        if index is not None and index not in listed:
            unlisted[index] = _unlisted(index, member)
    return list(unlisted.values())


def _found_in_shared_files(
    root: Path, info: Info, entries: list[Entry], damage: list[str]
) -> list[Entry]:
    """LeRobot finds an episode's rows wherever they lie, and has itself listed the wrong file."""
    has_lost_its_list = bool(damage)
    listed_tables = {entry.tables[0] for entry in entries}
    counts: defaultdict[float, dict[str, int]] = defaultdict(dict)
    for member in data_files(root, info):
        try:
            for index, rows in DataFile.of(root, member, is_shared=True).rows_by_episode.items():
                counts[index][member] = len(rows)
        except DataError as error:
            if member not in listed_tables:  # Otherwise its own episodes report that.
                damage.insert(0, str(error))
    found = []
    for entry in entries:
        tables = counts.pop(entry.index, {})
        if tables and tables.get(entry.tables[0], 0) != entry.length:
            entry = dataclasses.replace(entry, tables=tuple(tables))
        found.append(entry)
    for number, tables in counts.items():
        if not float(number).is_integer():
            raise DataError(f"{root / min(tables)} has the episode_index {number}. Correct it.")
        if has_lost_its_list and not info.videos:  # Then a table holds all of an episode.
            found.append(Entry(int(number), tables=tuple(tables)))
        elif has_lost_its_list:
            fault = f"Its place in the videos is lost with the list of episodes: {damage[-1]}"
            found.append(Entry(int(number), fault=fault))
        else:
            found.append(_unlisted(int(number), min(tables)))
    if has_lost_its_list and counts and len(damage) == 1:
        damage.clear()  # The episodes that it held are accounted for.
    return found


def _lost(root: Path, info: Info, entries: list[Entry], damage: list[str]) -> list[Entry]:
    """Those that only `total_episodes`, or a file that cannot be read, tells of."""
    count = max((info.total_episodes or 0) - len(entries), bool(damage))
    fault = (
        f"meta lists {len(entries)} episodes, but info.json has a total_episodes of "
        f"{info.total_episodes}. Restore the others, or correct that number."
    )
    if count > _MOST_LOST:
        raise DataError(f"{root}: {fault}")
    if damage:
        fault = damage[0]
    taken = {entry.index for entry in entries}
    free = (index for index in itertools.count() if index not in taken)
    return [Entry(index, fault=fault) for index in itertools.islice(free, count)]


def _with_checked_clips(entries: list[Entry], info: Info) -> list[Entry]:
    """Each clip of a shared video learns what the other episodes claim of that file."""
    if not info.shares_files:
        return entries
    by_file = defaultdict(list)
    for at, entry in enumerate(entries):
        for key, clip in entry.clips.items():
            by_file[key, clip.member].append(at)
    clips = [dict(entry.clips) for entry in entries]
    for (key, _), places in by_file.items():
        after = entries[places[-1] + 1 : places[-1] + 2]
        may_go_on = any(entry.fault is not None for entry in after)  # Its frames may follow.
        checked = _claims([entries[at] for at in places], key, info.fps)
        file_end = max(clip.end or 0 for clip in checked.values())
        for at in places:
            clip = checked[entries[at].index]
            clips[at][key] = dataclasses.replace(clip, file_end=file_end, may_go_on=may_go_on)
    return [dataclasses.replace(e, clips=clip) for e, clip in zip(entries, clips, strict=True)]


def _claims(entries: list[Entry], key: str, fps: float) -> dict[int, Clip]:
    """By episode, its clip of one file, which ends after its last frame and names any rival."""
    half = 0.5 / fps
    ordered = sorted(entries, key=lambda entry: entry.clips[key].start or 0)
    starts = [entry.clips[key].start or 0 for entry in ordered]
    clips = {}
    reach = 0.0  # Of all the clips so far, and whose that is.
    holder = None
    for entry, start, next_start in zip(ordered, starts, [*starts[1:], 1e9], strict=True):
        end = entry.clips[key].end or 0
        ends_at_last_frame = round((end - start) * fps) + 1 == entry.length
        if ends_at_last_frame and next_start > end + half:
            end += 1 / fps
        clips[entry.index] = dataclasses.replace(entry.clips[key], end=end)
        if holder is not None and start < reach - half:
            clips[entry.index] = dataclasses.replace(clips[entry.index], rival=holder)
            clips[holder] = dataclasses.replace(clips[holder], rival=entry.index)
        if end > reach:
            reach = end
            holder = entry.index
    return clips
