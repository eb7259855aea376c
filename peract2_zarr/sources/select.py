"""Choose and order the episodes of a source as the settings ask."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from peract2_zarr.filetree.places import Place
from peract2_zarr.filetree.user_files import read_json_file
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing, spans, unknown
from peract2_zarr.selection.filters import Candidates, Choice
from peract2_zarr.selection.instructions import Label, SuppliedInstructions
from peract2_zarr.selection.names import (
    EpisodeNames,
    Episodes,
    given_names,
    names_by_key,
    unique_suffixes,
)
from peract2_zarr.selection.tasks import TASKS, current_name, extend_tasks
from peract2_zarr.settings import Settings
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.registry import discover
from peract2_zarr.sources.rlbench.paths import EPISODE_NAME
from peract2_zarr.sources.variations import with_variations


class Found(NamedTuple):
    chosen: list[EpisodeRef]  # In the order of the rows.
    tasks: list[str]  # Of the whole source, so that ids agree across splits and selections.
    excluded: list[EpisodeRef]
    others: list[EpisodeRef]  # All that are not chosen.


def find_episodes(paths: list[Place], settings: Settings, episodes: Episodes = None) -> Found:
    refs = with_variations(discover(paths, settings), {})
    suffixes = unique_suffixes([ref.named(settings) for ref in refs])
    for at, suffix in enumerate(suffixes):
        if suffix:
            refs[at] = dataclasses.replace(refs[at], suffix=suffix)
    present = sorted({ref.task for ref in refs})
    for task in settings.task_keyframes:
        if task not in (*present, *TASKS, *settings.task_list):
            raise UsageError(f"In task_keyframes: {unknown('task', task, present)}")
    named = [ref.named(settings, at) for at, ref in enumerate(refs)]
    names = EpisodeNames(named, listing(paths, 3), has_numbers=False)
    choice = Choice(Candidates.of(names, dict(enumerate(refs))))
    choice.splits(settings.splits).tasks(settings.tasks)
    if episodes is not None:
        choice.numbers("episode", _positions(episodes, refs, choice.kept[0].tolist(), names))
    choice.exclude(settings.exclude, settings.exclude_file)
    kept = set(choice.kept[0].tolist())
    others = [ref for at, ref in enumerate(refs) if at not in kept]
    tasks = _task_names(refs, settings)
    chosen = in_row_order([refs[at] for at in choice.kept[0]], tasks, settings)
    _point_out_lacking_tasks(chosen)
    if settings.keyframes_file is not None:
        chosen = _with_listed_steps(chosen, others, settings.keyframes_file, settings)
    if settings.instructions is not None:
        labels = [_label(ref, settings) for ref in chosen]
        other_labels = [_label(ref, settings) for ref in others]
        supplied = SuppliedInstructions.read(settings.instructions).matched(
            labels, other_labels, tasks
        )
        chosen = [dataclasses.replace(ref, supplied=supplied) for ref in chosen]
    return Found(chosen, tasks, [refs[at] for at in choice.excluded[0]], others)


def _positions(
    episodes: Episodes, refs: Sequence[EpisodeRef], kept: list[int], names: EpisodeNames
) -> list[int]:
    """A number is the one in which an episode's name ends."""
    by_number = defaultdict(list)
    for at in kept:
        digits = re.search(r"(?<![0-9])[0-9]{1,9}$", refs[at].origin)
        if digits:
            by_number[int(digits[0])].append(at)
    found = []
    for name in given_names(episodes):
        text = str(name) if isinstance(name, int) else name.readings[0]
        numbers = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text)
        if numbers is None:
            found += [episode.number or 0 for episode in names.chosen([name])]
            continue
        for number in range(int(numbers[1]), int(numbers[2] or numbers[1]) + 1):
            if number not in by_number:
                raise UsageError(
                    f"{names.where} has no episode {number}. Those that exist: "
                    f"{spans(by_number, 30)}."
                )
            found += by_number[number]
    return found


def _label(ref: EpisodeRef, settings: Settings) -> Label:
    def variation() -> int | None:
        try:
            stated = ref.variation
            if stated is None:
                stated = ref.recording.stated_variation()
            if stated is None:
                return ref.load(settings).variation
            return stated
        except DataError:  # Reported when its turn comes.
            return None

    return Label(ref.task, ref.named(settings), variation)


def _point_out_lacking_tasks(refs: Sequence[EpisodeRef]) -> None:
    by_split = defaultdict(set)
    for ref in refs:
        by_split[ref.split].add(ref.task)
    in_any_split = {ref.task for ref in refs if ref.split}
    for split, tasks in by_split.items():
        lacking = sorted(in_any_split - tasks)
        if split and lacking:
            notice(f"The split {split} has no episode of {listing(lacking, 6)}, which another has.")


def natural_key(path: str) -> list[list[str | int]]:
    """Sorts episode2 before episode10."""
    key = []
    for part in path.split("/"):
        pieces = re.split(r"([0-9]+)", part)
        pieces[1::2] = map(int, pieces[1::2])
        key.append(pieces)
    return key


def _task_names(refs: Sequence[EpisodeRef], settings: Settings) -> list[str]:
    """The tasks of the settings' list, then all others that occur, in the order of their ids."""
    present = {ref.task for ref in refs}
    ordered = [task for task in TASKS if task in present] + sorted(present)
    return extend_tasks([current_name(task) for task in settings.task_list], ordered)


def in_row_order(refs: list[EpisodeRef], tasks: list[str], settings: Settings) -> list[EpisodeRef]:
    order = extend_tasks(TASKS, tasks)

    def key(ref: EpisodeRef) -> tuple[object, ...]:
        below = ref.origin.partition("/")[2]
        path = below.split("/") if settings.preset == "3dfa" else natural_key(below)
        return order.index(ref.task), ref.split or "", path

    return sorted(refs, key=key)


def _with_listed_steps(
    refs: Sequence[EpisodeRef], others: Sequence[EpisodeRef], path: Path, settings: Settings
) -> list[EpisodeRef]:
    example = '{"TASK/all_variations/episodes/episode0": [0, 40, 95]}'
    listed = read_json_file(path, example)
    for key, steps in listed.items():
        if not isinstance(steps, list):
            raise UsageError(f"{path}: {key} has no list of steps. Write it as {example}.")
    episodes = [ref.named(settings, at) for at, ref in enumerate(refs)]
    episodes += [ref.named(settings) for ref in others]
    paths = names_by_key(path, listed, episodes)
    if not paths and not others:
        raise UsageError(f"{path} names no episode of the source. Use keys like {refs[0].name!r}.")
    by_path = {whole: tuple(listed[key]) for key, whole in paths.items()}
    return [dataclasses.replace(ref, steps=by_path.get(ref.name)) for ref in refs]


def survey(refs: Sequence[EpisodeRef]) -> list[str]:
    """Signs of an unfinished download, and other things worth knowing before a long run."""
    numbers = defaultdict(set)
    for ref in refs:
        folder, _, name = ref.path.rpartition("/")
        match = EPISODE_NAME.fullmatch(name)
        if len(refs) > 1 and match and len(match[1]) < 7:
            numbers[folder].add(int(match[1]))
    gaps = []
    for folder, seen in numbers.items():
        lacking = set(range(max(seen))) - seen
        if lacking:
            gaps.append(f"{folder} lacks {spans(lacking, 4)}")
    counts = Counter(ref.task for ref in refs)
    usual = sorted(counts.values())[len(counts) // 2]
    few = [f"{task} has {count}" for task, count in counts.items() if count < usual]
    folders = {(ref.origin.split("/")[0], ref.task) for ref in refs}
    renamed = {(folder, task) for folder, task in folders if folder != task == current_name(folder)}
    paths = Counter(ref.path for ref in refs)
    twice = [path for path, count in paths.items() if count > 1]
    found = {
        "Gaps in the episode numbers": gaps,
        f"Fewer episodes than the usual {usual}": few,
        "Earlier task names": [f"{old} is read as {new}" for old, new in sorted(renamed)],
        "In more than one source, and taken from each": twice,
    }
    return [f"{title}: {listing(items, 6)}." for title, items in found.items() if items]
