"""Write the replay buffer that 3D Diffusion Policy (DP3) and Diffusion Policy read."""

import dataclasses
import functools
import json
import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
from typing_extensions import Unpack

from peract2_zarr.export.policy_advice import unsampled
from peract2_zarr.export.table import ExportTable, choose_table, exported_folder, write_provenance
from peract2_zarr.export.workspace import training_store, workspace
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.progress import notice, progress_bar
from peract2_zarr.messages.text import counted
from peract2_zarr.model.fields import CALIBRATED_DEPTH
from peract2_zarr.model.signals import ACTION_SPACES
from peract2_zarr.recipe.applied import apply_recipe
from peract2_zarr.schema import Array, ArraySpec
from peract2_zarr.store.format.array_meta import MOST_CHUNK_BYTES, ArrayMeta, blosc
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.reading.opening import Selection
from peract2_zarr.store.reading.store import StoreLike
from peract2_zarr.store.writing.arrays import ArrayWriter, write_documents
from peract2_zarr.transforms.points import SamplePoints
from peract2_zarr.transforms.step import POINTS, as_box
from peract2_zarr.workers.pool import in_parallel

_BUFFER = exported_folder("a replay buffer", ".zattrs")
RECIPE = "recipe.json"
_CHUNK_ROWS = 100
_JOB_ROWS = 10


def export_dp3(
    store: StoreLike,
    out: str | os.PathLike[str],
    *,
    horizon: int = 16,
    action_steps: int | None = None,
    observation_steps: int = 2,
    points: int = 1024,
    box: Any = None,
    margin: float = 0.25,
    colour_scale: Literal[1, 255] = 1,
    joints: bool = False,
    recorded: bool = False,
    seed: int = 0,
    per_task: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **selection: Unpack[Selection],
) -> Path:
    """Write a store as the replay buffer of DP3 and Diffusion Policy (extra `points`).

    The buffer has `data/point_cloud` (rows, points, 6), `data/state` and `data/action` (rows, 8 *
    hands), `data/img` (rows, H, W, 3) from the first chosen camera, and `meta/episode_ends`. With
    its `recipe.json`, `PolicyAdapter` makes the same clouds from live observations.

    Args:
        store: The store to read. It is not changed.
        out: The new Zarr folder. It appears only when it is complete.
        horizon: The policy's horizon, if you have shortened it. It decides how many rows at an
            episode's end are never sampled, and changes nothing in the buffer.
        action_steps: The policy's n_action_steps. The default is half its horizon.
        observation_steps: The policy's n_obs_steps.
        points: How many points each cloud has. With 0 there are no clouds, and no depth is needed.
        box: Crop the clouds to the box between these two corners in the world. The default is the
            space that the hands visit in the whole store, or for val.zarr in the train.zarr beside
            it, plus `margin`.
        margin: How many metres the default box reaches beyond the hands.
        colour_scale: The largest value of a point's colour.
        joints: Give states and actions as joint angles, not as poses.
        recorded: Give the recording's own features back, as a store without poses does.
        seed: Decides where the sampling of each cloud starts.
        per_task: Take at most this many episodes of each task.
        workers: How many processes work at once. The default is one for each usable core.
        overwrite: Replace an earlier export.
        progress: Show a progress bar on stderr.
        **selection: Any keyword of `open_store`, such as `tasks`, `exclude` or `cameras`.

    Returns:
        The path of the buffer.
    """
    if colour_scale not in (1, 255):
        raise UsageError(f"`colour_scale` is {colour_scale}, but has to be 1 or 255.")
    for name, value in (("points", points), ("margin", margin), ("seed", seed)):
        if not 0 <= value < np.inf:
            raise UsageError(f"`{name}` is {value}, but has to be 0 or more.")
    rows = choose_table(store, joints, recorded, per_task, selection)
    if not rows.action.size:
        raise UsageError(f"{rows.store.path} has no command, so the buffer would have no action.")
    sampler = None
    if points:
        rows.require(
            "a point cloud", CALIBRATED_DEPTH, "Pass `points=0` for a buffer without clouds"
        )
        require("fpsample")
        if box is None:
            rows.store.check_has_poses("Without `box=`, the crop of the clouds")
            box = workspace(training_store(rows.store), margin)
        box = as_box("box", box).tolist()
        sampler = SamplePoints(points, box, "farthest", rows.has("rgb"), colour_scale, int(seed))
    _check_sampled(rows, horizon, action_steps, observation_steps)
    recipe = _recipe(rows, sampler)
    if not rows.has("rgb"):
        notice(f"No colour of {rows.store.path.name} is exported, so the buffer has no img.")
    total = len(rows.store)
    writers = dict[str, ArrayWriter]()
    jobs = [range(at, min(at + _JOB_ROWS, total)) for at in range(0, total, _JOB_ROWS)]
    job = functools.partial(_block, rows, sampler)
    with (
        publishing([out], _BUFFER, [rows.store.path], overwrite) as (staging,),
        progress_bar(total, staging.out.name, "row", progress) as bar,
        in_parallel(job, jobs, workers) as blocks,
    ):
        for block in blocks:
            for name, values in block.items():
                if name not in writers:
                    writers[name] = _writer(staging.new / "data" / name, values, _CHUNK_ROWS)
                writers[name].add_rows(values)
            bar.update(len(block["state"]))
        ends = _writer(staging.new / "meta/episode_ends", rows.ends, len(rows.ends))
        ends.add_rows(rows.ends)
        for writer in (*writers.values(), ends):
            writer.finish()
        for group in ("data", "meta", ""):
            write_documents(staging.new / group, {".zgroup": {"zarr_format": 2}})
        clouds = {}
        if points:
            clouds = {"box": box, "colour_scale": colour_scale, "seed": int(seed)}
        (staging.new / RECIPE).write_text(json.dumps(recipe, indent=1))
        write_provenance(staging.new, ".zattrs", rows, clouds)
    if points:
        notice(f"The clouds are cropped to `box={np.ravel(box).tolist()}`.")
    return staging.out


def _check_sampled(rows: ExportTable, horizon: int, acted: int | None, observed: int) -> None:
    """A sample is `horizon` rows, and is padded by `acted` - 1 rows past an episode's end."""
    acted = max(horizon // 2, 1) if acted is None else acted
    if min(horizon, acted, observed) < 1:
        raise UsageError("`horizon`, `action_steps` and `observation_steps` have to be 1 or more.")
    at_each_end = max(horizon - observed - acted + 1, 0)
    lost = unsampled(rows, at_each_end)
    total = len(rows.store)
    if lost <= total / 2:
        return
    found = (
        f"With a horizon of {horizon}, the policy never starts a sample in an episode's last "
        f"{counted(at_each_end, 'row')}, which are {lost:,} of the {total:,} rows of "
        f"{rows.store.path.name}."
    )
    if rows.are_steps:  # No export could have more rows.
        notice(f"{found} Train with a shorter horizon.")
        return
    raise UsageError(
        f"{found} Convert with `preset='dense'`. Or train with a shorter horizon, and say so, as "
        "with `horizon=4` `action_steps=3`."
    )


def _recipe(rows: ExportTable, sampler: SamplePoints | None) -> dict[str, Any]:
    arrays = list(ACTION_SPACES[rows.space])
    if rows.has("rgb"):
        arrays.append("rgb")
    options = {"augment": sampler, "action_space": rows.space}
    recipe = apply_recipe(rows.store, None, options, {"arrays": arrays}, seed=0).recipe
    if recipe.live is None:
        raise UsageError(recipe.why_not_live)
    # The policy has its own horizon, and the export its own signs.
    specs = dict(recipe.rows.arrays)
    for signal in recipe.rows.signals:
        if signal.time_axis == "horizon":
            own = specs[signal.name]
            specs[signal.name] = ArraySpec((1, *own.shape[1:]), own.dtype)
    side = (
        None
        if rows.reference_quaternion is None
        else tuple(map(tuple, rows.reference_quaternion.tolist()))
    )
    spec = dataclasses.replace(
        recipe.rows, arrays=specs, action="keyframe", reference_quaternion=side
    )
    settings = recipe.live.settings | {"continuous_quaternions": side is not None}
    live = dataclasses.replace(recipe.live, settings=settings)
    return dataclasses.replace(recipe, rows=spec, live=live).state_dict()


def _writer(folder: Path, like: Array, chunk_rows: int) -> ArrayWriter:
    spec = ArraySpec(like.shape[1:], like.dtype)
    chunk_rows = min(chunk_rows, MOST_CHUNK_BYTES // spec.row_bytes)
    return ArrayWriter(folder, ArrayMeta(spec, chunk_rows=chunk_rows, codecs=(blosc("zstd"),)))


def _block(rows: ExportTable, sampler: SamplePoints | None, wanted: range) -> dict[str, Array]:
    store = rows.store
    images = []
    clouds = []
    for row in wanted:
        names = []
        if rows.has("rgb"):
            names.append("rgb")
        if sampler:
            names += CALIBRATED_DEPTH
        batch = {name: store.read(name, [row]) for name in names}
        if "rgb" in batch:
            images.append(batch["rgb"][0, 0].transpose(1, 2, 0).copy())
        if sampler:
            generator = np.random.default_rng(sampler.seed)
            try:
                clouds.append(sampler.apply(batch, [generator])[POINTS][0])
            except DataError as error:
                episode = rows.episodes[int(np.searchsorted(rows.ends, row, "right"))]
                raise DataError(
                    f"{store.path}: row {store.row_numbers[row]}, of {episode.path}, has no point "
                    f"within {sampler.box}. Pass a wider `box=` or `margin=`, or `exclude=` it."
                ) from error
    pictures = {"img": images, "point_cloud": clouds}
    block = {"state": rows.state[wanted], "action": rows.action[wanted]}
    return block | {name: np.stack(values) for name, values in pictures.items() if values}
