"""Find and measure the keyframes of every episode."""

import dataclasses
import functools
import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.inspection.audit.unusual import gripper_pattern
from peract2_zarr.inspection.keyframes.report import KeyframeReport
from peract2_zarr.keyframes import Rule
from peract2_zarr.keyframes.quality import in_flight, motion, path_error
from peract2_zarr.messages.errors import DataError, UsageError, WriteError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import bullets, one_line
from peract2_zarr.model.signals import HOW_TO_GET_POSES
from peract2_zarr.rows.from_source import load_with_rows
from peract2_zarr.rows.opening import is_store
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.settings import KeyframeSettings, Preset, Settings
from peract2_zarr.settings.load import Config, load_settings
from peract2_zarr.sources.protocol import EpisodeRef, Source, source_paths
from peract2_zarr.sources.registry import with_proven_units
from peract2_zarr.sources.select import find_episodes
from peract2_zarr.store.publishing.paths import check_apart, output_path
from peract2_zarr.workers.pool import local_workers


def inspect_keyframes(
    source: Source,
    *,
    compare: Preset | None = None,
    plot: str | os.PathLike[str] | None = None,
    config: Config = None,
    rule: Rule | None = None,
    progress: bool = False,
    **settings: Any,
) -> KeyframeReport:
    """Find and measure the keyframes that `convert` would choose with the same settings.

    Args:
        source: One or more folders or archives of demonstrations.
        compare: Show a second preset, with its default thresholds, beside the first.
        plot: Draw each episode's speeds, grippers, paths and frames into this folder. This needs
            the extra called plot.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        progress: Show a progress bar on stderr.
        **settings: Any field of `Settings`, as for `convert`.

    Returns:
        A `KeyframeReport`. Printing it gives the tables.
    """
    chosen = load_settings(config, **settings)
    paths = source_paths(source)
    store = next(filter(is_store, paths), None)
    if store:
        raise UsageError(
            f"{store} is a store, and keyframes works on the recordings before they are converted. "
            "For a store, use `peract2-zarr info --episodes`, `stats`, `audit` or `view`."
        )
    refs = find_episodes(paths, chosen).chosen
    pictures: list[Path | None] = [None] * len(refs)
    if plot is not None:
        require("matplotlib")
        refs = with_proven_units(refs, chosen)
        check_apart(output_path(plot), paths)
        pictures = list(_picture_paths(output_path(plot), refs))
    other = compare and dataclasses.replace(
        chosen, preset=compare, keyframes=KeyframeSettings(), task_keyframes={}
    )
    episodes = list[Any]()
    skipped = list[Any]()
    with (
        local_workers(chosen.workers, len(refs), rule) as workers,
        progress_bar(len(refs), "keyframes", "episode", progress) as bar,
    ):
        job = functools.partial(_analyse, chosen, rule, other)
        for result in workers.map(job, zip(refs, pictures, strict=True)):
            if isinstance(result, str):
                skipped.append(result)
            else:
                episodes.append(result)
            bar.update()
    if not episodes:
        raise DataError(f"No episode could be read:{bullets(skipped).rstrip()}")
    return KeyframeReport(chosen.preset, compare, episodes, skipped)


def _picture_paths(folder: Path, refs: list[EpisodeRef]) -> list[Path]:
    seen = Counter[str]()
    paths = []
    for ref in refs:
        name = one_line("_".join(part for part in ref.name.split("/") if part != "episodes"))[-200:]
        seen[name] += 1
        if seen[name] > 1:
            name += f"_{seen[name]}"
        paths.append(folder / f"{name}.png")
    return paths


def _analyse(
    settings: Settings,
    rule: Rule | None,
    other: Settings | None,
    job: tuple[EpisodeRef, Path | None],
) -> Any:
    """The episode's entry in the report, or why it is skipped."""
    ref, picture = job
    try:
        rows = load_with_rows(ref, settings, rule, needs_keyframes=True)
        second = other and load_with_rows(
            dataclasses.replace(ref, steps=None), other, needs_keyframes=True
        )
        if picture is not None and not rows.episode.hands:
            raise UsageError(f"`plot=` needs poses, and {rows.name} has none. {HOW_TO_GET_POSES}")
        if picture is not None:
            from peract2_zarr.inspection.keyframes.plot import plot_episode

            plot_episode(rows, picture, (other.preset, second) if other and second else None)
    except DataError as error:
        if settings.on_error == "stop" or isinstance(error, WriteError):
            raise
        return str(error)
    return {
        "name": rows.name,
        "task": rows.episode.task,
        "variation": rows.episode.variation,
        "steps": len(rows.episode),
        "gripper_pattern": gripper_pattern(rows),
        **_measure(rows),
        **({"compared": _measure(second)} if second else {}),
    }


def _measure(rows: EpisodeRows) -> dict[str, Any]:
    steps = list(rows.keyframes)
    states = rows.episode.states[steps]
    is_open = rows.is_open[steps]
    seen = rows.observed
    targets = rows.targets
    metres, degrees = motion(np.concatenate([states[:1], states[:-1]]), states)
    idle_rows = rows.are_idle
    idle = np.append(False, idle_rows[np.isin(seen, steps)])
    keyframes = []
    for at, step in enumerate(steps):
        keyframe = {
            "step": step,
            "reasons": list(rows.keyframes[step]),
            "distance": metres[at].tolist(),
            "rotation": degrees[at].tolist(),
            "gripper_open": states[at, :, GRIPPER].tolist(),
            "is_open": is_open[at].tolist(),
            "idle": bool(idle[at]),
        }
        keyframes.append(keyframe)
    counts = {"rows": len(seen), "idle_rows": int(idle_rows.sum())}
    if not rows.episode.hands:
        return counts | {"moving_targets": None, "path_error": None, "keyframes": keyframes}
    return counts | {
        "moving_targets": int(in_flight(rows.episode.states, targets, rows.episode.fps).sum()),
        "path_error": path_error(rows.episode.states, steps),
        "keyframes": keyframes,
    }
