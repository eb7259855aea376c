"""Decide which episodes go into which store, and what its arrays look like."""

import dataclasses
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.config import Settings
from peract2_zarr.config.tasks import current_name, extend_tasks, standard_tasks
from peract2_zarr.conversion.job import Recipe
from peract2_zarr.conversion.task_ids import agreed_tasks
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing, unknown
from peract2_zarr.rows.layout import Layout, choose_layout
from peract2_zarr.schema import BIMANUAL_CAMERAS, IMAGE_SIZE
from peract2_zarr.sources.pickles.unpickle import one_recording
from peract2_zarr.sources.protocol import EpisodeRef, Source, source_paths
from peract2_zarr.sources.select import find_episodes
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.publishing.paths import checked_path, output_path
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.store import Store

_PROBES = 3


@dataclass(frozen=True)
class Plan:
    """One store to write."""

    out: Path
    refs: list[EpisodeRef]
    recipe: Recipe
    excluded: list[EpisodeRef]


def make_plans(
    source: Source, out: str | os.PathLike[str], settings: Settings, rule: Rule | None
) -> list[Plan]:
    paths = source_paths(source)
    output_path(out)  # Refuses a URL before anything is read.
    chosen, names, excluded = find_episodes(paths, settings)
    plans = []
    for path, refs in _outputs(chosen, Path(out), settings).items():
        _check_outside_episodes(checked_path(path, STORE, paths), refs)
        layout = _probe(refs, settings)
        tasks = extend_tasks(standard_tasks(layout.hands), names)
        plans.append(Plan(path, refs, Recipe(settings, layout, tasks, rule), excluded))
    return plans


def with_agreed_tasks(plans: list[Plan], bases: list[Store | None]) -> list[Plan]:
    """The plans with one list of tasks, which keeps the ids of the stores that exist."""
    agreed = []
    for plan in plans:
        recipe = plan.recipe
        alike = [
            (other, base)
            for other, base in zip(plans, bases, strict=True)
            if other.recipe.layout.hands == recipe.layout.hands
        ]
        splits = [other.out for other, _ in alike if other.out.stem == other.refs[0].split]
        stores = [base for _, base in alike if base is not None]
        listed = list(map(current_name, recipe.settings.task_list))
        fixed = agreed_tasks(listed, recipe.layout.hands, stores, splits)
        recipe = dataclasses.replace(recipe, tasks=extend_tasks(fixed, recipe.tasks))
        agreed.append(dataclasses.replace(plan, recipe=recipe))
    return agreed


def _outputs(refs: list[EpisodeRef], out: Path, settings: Settings) -> dict[Path, list[EpisodeRef]]:
    if out.suffix.lower() == ".zip":
        return {out: refs}  # Refused, with the remedy, like any output that is no folder.
    splits = sorted({ref.split or "" for ref in refs})
    named = any(ref.split and ref.split_is_inside for ref in refs)
    one_store = out.suffix.lower() == ".zarr" or (out.is_dir() and is_group(out))
    if settings.mix_splits or not named or (one_store and len(splits) == 1):
        return {output_path(out): refs}
    if one_store:
        raise UsageError(
            f"The source has the splits {listing(name or '(none)' for name in splits)}, but {out} "
            "is one store. Give a folder as the output to get a store for each, choose one with "
            "`splits=`, or pass `mix_splits=True`. If those folders are tasks, pass `task_level=`."
        )
    if "" in splits:
        loose = next(ref for ref in refs if not ref.split)
        raise UsageError(
            f"{loose.location} is in no split, while other episodes are in {listing(splits[1:])}. "
            "Convert them apart, choose with `splits=`, or pass `mix_splits=True`."
        )
    return {output_path(out / f"{s}.zarr"): [r for r in refs if r.split == s] for s in splits}


def _check_outside_episodes(out: Path, refs: list[EpisodeRef]) -> None:
    inside = next((r for r in refs if f"{out}/".startswith(f"{r.location}/")), None)
    if inside is not None:
        raise UsageError(f"The output {out} is inside an episode. Choose another output.")


def _probe(refs: list[EpisodeRef], settings: Settings) -> Layout:
    """The layout that most of a few episodes suggest, so that one odd episode does not set it."""
    has_frames = any(ref.recording.has_frames for ref in refs)
    spread = dict.fromkeys([0, len(refs) // 2, len(refs) - 1, *range(len(refs))])
    layouts: Counter[Layout] = Counter()
    cameras: dict[str, None] = {}
    for ref in (refs[at] for at in spread):
        try:
            with one_recording():
                episode = ref.load(settings)
                layouts[choose_layout(episode, settings, ref.steps, has_frames)] += 1
                cameras |= dict.fromkeys(episode.cameras.names)
                del episode
        except DataError:  # Reported when its turn comes.
            continue
        if max(layouts.values()) > _PROBES // 2 or sum(layouts.values()) == _PROBES:
            break
    if not layouts:
        return Layout(2, BIMANUAL_CAMERAS, (), (), IMAGE_SIZE, 7)
    for camera in (*(settings.cameras or ()), *settings.depth_units):
        if camera not in cameras:
            raise UsageError(unknown("camera", camera, [*cameras, "none"]))
    return layouts.most_common(1)[0][0]
