"""Decide which episodes go into which store, and what its arrays look like."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.config import Settings
from peract2_zarr.conversion.job import Recipe
from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.keyframes import Rule
from peract2_zarr.rows.layout import Layout, choose_layout
from peract2_zarr.schema import BIMANUAL_CAMERAS, IMAGE_SIZE
from peract2_zarr.sources.discover import Source, discover, source_paths
from peract2_zarr.sources.load import load_episode
from peract2_zarr.sources.reference import EpisodeRef
from peract2_zarr.sources.select import select, task_names
from peract2_zarr.sources.unpickle import collector_paused
from peract2_zarr.store.group import is_group
from peract2_zarr.store.staging import output_path
from peract2_zarr.tasks import extend_tasks, standard_tasks
from peract2_zarr.text import listing, unknown

_PROBES = 3


@dataclass(frozen=True)
class Plan:
    """One store to write."""

    out: Path
    refs: list[EpisodeRef]
    recipe: Recipe


def make_plans(
    source: Source, out: str | os.PathLike[str], settings: Settings, rule: Rule | None
) -> list[Plan]:
    paths = source_paths(source)
    found = discover(paths)
    # Ids come from the whole source, so that they agree across splits and selections.
    names = task_names(found, settings)
    plans = []
    for path, refs in _outputs(select(found, settings), Path(out), settings).items():
        _check_apart(path, paths, refs)
        layout = _probe(refs, settings)
        tasks = extend_tasks(standard_tasks(layout.hands), names)
        plans.append(Plan(path, refs, Recipe(settings, layout, tasks, rule)))
    return plans


def _outputs(refs: list[EpisodeRef], out: Path, settings: Settings) -> dict[Path, list[EpisodeRef]]:
    if out.suffix.lower() == ".zip":
        raise UsageError(f"{out}: convert to a .zarr folder, then run `peract2-zarr pack` on it.")
    splits = sorted({ref.split or "" for ref in refs})
    named = any(ref.split and ref.split_is_inside for ref in refs)
    one_store = out.suffix.lower() == ".zarr" or (out.is_dir() and is_group(out))
    if settings.mix_splits or not named or (one_store and len(splits) == 1):
        return {output_path(out): refs}
    if one_store:
        raise UsageError(
            f"The source has the splits {listing(name or '(none)' for name in splits)}, but {out} "
            "is one store. Give a folder as the output to get a store for each, choose one with "
            "--splits, or pass --mix-splits."
        )
    if "" in splits:
        loose = next(ref for ref in refs if not ref.split)
        raise UsageError(
            f"{loose.location} is in no split, while other episodes are in {listing(splits[1:])}. "
            "Convert them apart, choose with --splits, or pass --mix-splits."
        )
    return {output_path(out / f"{s}.zarr"): [r for r in refs if r.split == s] for s in splits}


def _check_apart(out: Path, sources: list[Path], refs: list[EpisodeRef]) -> None:
    """A store may lie beside the tasks, but neither around a source nor within an episode."""
    for source in sources:
        if output_path(source).is_relative_to(out):
            raise UsageError(f"The output {out} holds the source {source}. Choose another output.")
    inside = next((r for r in refs if f"{out}/".startswith(f"{r.location}/")), None)
    if inside is not None:
        raise UsageError(f"The output {out} is inside an episode. Choose another output.")


def _probe(refs: list[EpisodeRef], settings: Settings) -> Layout:
    """The layout that most of a few episodes suggest, so that one odd episode does not set it."""
    has_frames = any(ref.has_frame_folders for ref in refs)
    spread = dict.fromkeys([0, len(refs) // 2, len(refs) - 1, *range(len(refs))])
    layouts: Counter[Layout] = Counter()
    cameras: dict[str, None] = {}
    for ref in (refs[at] for at in spread):
        try:
            with collector_paused():
                episode = load_episode(ref, settings)
                layouts[choose_layout(episode, settings, ref.steps, has_frames)] += 1
                cameras |= dict.fromkeys(episode.cameras.names)
                del episode
        except DataError:  # Reported when its turn comes.
            continue
        if max(layouts.values()) > _PROBES // 2 or sum(layouts.values()) == _PROBES:
            break
    if not layouts:
        return Layout(2, BIMANUAL_CAMERAS, (), (), IMAGE_SIZE, 7)
    for camera in settings.cameras or ():
        if camera not in cameras:
            raise UsageError(unknown("camera", camera, [*cameras, "none"]))
    return layouts.most_common(1)[0][0]
