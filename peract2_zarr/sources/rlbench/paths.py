"""What an episode's path says about its task, variation and split."""

import dataclasses
import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.selection.splits import SPLITS, is_split_name
from peract2_zarr.selection.tasks import TASKS, current_name
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.rlbench.recording import EpisodeFolder

EPISODE_NAME = re.compile(r"episode_?(\d+)")
_VARIATION_NUMBER = re.compile(r"variation[_-]?(\d+)([_.-].*)?", re.I)
_UNPACKED = "squashfs-root"


@dataclass(frozen=True)
class Placed:
    """An episode, with what else its path shows."""

    ref: EpisodeRef
    parents: tuple[str, ...]  # The folders between the source and the task.
    task_level: int  # How many folders above the episode's the task's is.
    is_certain: bool  # Whether more than its position marks that folder as the task's.


def _is_variation(name: str) -> bool:
    return name.lower().startswith(("variation", "all_variations"))


def _is_never_a_task(name: str) -> bool:
    return name == "episodes" or name.startswith(_UNPACKED) or _is_variation(name)


def _is_split(name: str) -> bool:
    return name.lower() in SPLITS


def place(
    folder: EpisodeFolder, above: Sequence[str], depth: int, task_level: int | None
) -> Placed:
    """Read task, variation and split off the path.

    `above` names the tree and the folders that lead to it; the first `depth` of them are the
    source that the user gave.
    """
    whole = [*above, *filter(None, folder.member.split("/"))]
    at = _task_position(whole, task_level, folder.location)
    parts = whole[:at]
    task = whole[at]
    below = whole[at + 1 :]
    split = None
    level = at
    inner = next(filter(_is_split, below[:-1]), None)
    if inner:  # TASK/SPLIT/...
        split = inner
        level = at + 1 + below.index(inner)
    stem, _, suffix = task.rpartition(".")
    if stem and is_split_name(suffix):
        task, split, level = stem, suffix, depth  # TASK.SPLIT
    # Outside the source, only the folder right above the task can name a split.
    for up in reversed(range(max(min(depth, len(parts)) - 1, 0), len(parts))):
        name = parts[up].rpartition(".")[2]
        names_a_split = _is_split(name) if up < depth else is_split_name(name)
        if split is None and names_a_split:
            split = name
            level = depth if "." in parts[up] else up
    variations = [(up, name) for up, name in enumerate(reversed(below)) if _is_variation(name)]
    for up, name in variations:
        numbered = _VARIATION_NUMBER.fullmatch(name)
        if numbered:
            folder = dataclasses.replace(folder, variation=int(numbered[1]), variation_levels=up)
            break
        if up and not name.lower().startswith("all_"):
            folder = dataclasses.replace(folder, variation_levels=up)
    named = [name for name in below if name != inner and not name.startswith(_UNPACKED)]
    ref = EpisodeRef(folder, current_name(task), "/".join([task, *named]), split, level >= depth)
    certain = bool(task_level or variations) or ref.task in TASKS
    return Placed(ref, tuple(parts[depth:]), len(below), certain)


def _task_position(parts: Sequence[str], task_level: int | None, location: str) -> int:
    if task_level is not None:
        at = len(parts) - 1 - task_level
        if at < 0 or _is_never_a_task(parts[at]):
            levels = [f"{n} is {name}" for n, name in enumerate(reversed(parts[:-1]), 1)]
            raise UsageError(
                f"{location}: the folder at `task_level={task_level}` cannot be a task's. Above "
                f"this episode, level {listing(levels, 6)}."
            )
        return at
    at = max(len(parts) - 2, 0)
    split_seen = False
    while at and (_is_never_a_task(parts[at]) or (_is_split(parts[at]) and not split_seen)):
        split_seen |= _is_split(parts[at])
        at -= 1
    return at


def with_splits(found: Sequence[Placed], chosen_splits: Sequence[str]) -> list[EpisodeRef]:
    """Folders with unusual names are splits too if the same episode occurs in several."""
    levels = zip(*(item.parents for item in found), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    places = defaultdict(set)
    for item in found:
        ref = item.ref
        places[ref.path if ref.split_is_inside else ref.origin].add(item.parents)
    repeated = any(len(parents) > 1 for parents in places.values())
    nested = [item for item in found if item.parents[shared:]]
    ambiguous = [
        item for item in nested if not (item.is_certain or is_split_name(item.parents[-1]))
    ]
    if ambiguous and not any("_".join(i.parents[shared:]) in chosen_splits for i in ambiguous):
        upper = listing(sorted({item.parents[-1] for item in ambiguous}), 4)
        lower = listing(sorted({i.ref.task for i in ambiguous}), 4)
        level = ambiguous[0].task_level
        choice = f"Pass `task_level={level + 1}` if the tasks are {upper}"
        raise UsageError(
            f"{ambiguous[0].ref.location}: the path does not show which folder is the task. "
            f"{choice}, or `task_level={level}` if they are {lower}."
        )
    refs = []
    for item in found:
        ref = item.ref
        folders = item.parents[shared:]
        if repeated and folders and not (ref.split and ref.split_is_inside):
            ref = dataclasses.replace(ref, split="_".join(folders), split_is_inside=True)
        refs.append(ref)
    return refs
