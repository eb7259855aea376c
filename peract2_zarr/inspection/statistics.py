"""Counts, bounds and normalisation statistics of a store."""

from typing import Any

import numpy as np

from peract2_zarr.geometry import convert_pose, relative_pose
from peract2_zarr.geometry.poses import GRIPPER, POSITION, QUATERNION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import table
from peract2_zarr.model.fields import is_small
from peract2_zarr.model.signals import COMMAND, POSE_ARRAYS, STATE
from peract2_zarr.recipe.scaling import distribution
from peract2_zarr.rows.stored_grips import idle_rows
from peract2_zarr.rows.waits import waiting_rows
from peract2_zarr.schema import Array, hand_names
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.reading.store import Store, StoresLike

_POSE_PARTS = ("x", "y", "z", "qx", "qy", "qz", "qw", "open")


def stats(store: StoresLike, *, depth: bool = True, progress: bool = False) -> dict[str, Any]:
    """Count a store's rows, and find its workspace and the statistics for normalising.

    Args:
        store: A store in a folder, in a zip file or at a URL, or a list of them.
        depth: Read every depth frame to find each camera's range.
        progress: Show a progress bar on stderr.

    Returns:
        A dict that can be written as JSON, and that `Normaliser` takes. Each entry of its `arrays`
            has `mean`, `std`, `min`, `q01`, `q50`, `q99` and `max`, of the shape (hands, values),
            or like one step of a recorded signal.
            Padded actions and earlier history are left out. `arrays_6d` has the same for poses with
            6d rotations.
    """
    store = open_store(store)
    if not len(store):
        raise DataError(f"{store.path} has no rows, so it has no statistics. Convert it again.")
    samples = _pose_samples(store) if store.hands else {}
    signals = [signal for signal in store.metadata.signals if signal.name in store]
    signals = [signal for signal in signals if is_small(signal.name, store.spec(signal.name))]
    samples |= {signal.name: store.read(signal.name) for signal in signals}
    idle = idle_rows(store) if store.hands else waiting_rows(store)
    ids = store.episode_ids() if store.has_episodes else None

    def counts(chosen: Array) -> dict[str, Any]:
        return {
            "rows": int(chosen.sum()),
            "episodes": None if ids is None else len(np.unique(ids[chosen])),
            "idle_share": float(idle[chosen].mean()),
        }

    task_ids = store.read("task_id")
    variations = store.read("variation")
    tasks = {}
    for task in np.unique(task_ids).tolist():
        mine = task_ids == task
        each = {str(v): counts(mine & (variations == v)) for v in np.unique(variations[mine])}
        tasks[store.tasks[task]] = counts(mine) | {"variations": each}
    has_depth = depth and "depth" in store.arrays and "depth" not in store.metadata.blank
    workspace = {}
    for at, hand in enumerate(hand_names(store.hands)):
        visited = np.concatenate([samples[name][:, at, POSITION] for name in POSE_ARRAYS])
        workspace[hand] = {"min": visited.min(0).tolist(), "max": visited.max(0).tolist()}
    arrays_6d = {}
    for name in filter(samples.__contains__, ("action", "proprioception", "relative_action")):
        arrays_6d[name] = distribution(convert_pose(samples[name], "xyzw", "6d"))
    return counts(np.ones(len(store), bool)) | {
        "tasks": tasks,
        "workspace": workspace,
        "arrays": {name: distribution(values) for name, values in samples.items()},
        "arrays_6d": arrays_6d,
        "columns": {signal.name: list(signal.columns) for signal in signals if signal.columns},
        "depth": _depth_range(store, progress) if has_depth else None,
    }


def _pose_samples(store: Store) -> dict[str, Array]:
    store.check_axes(*POSE_ARRAYS, "action_mask", "proprioception_joints", "action_joints")
    current = store.read("proprioception")[:, -1]
    action = store.read("action")
    real = np.ones(action.shape[:2], bool)
    if store.holds("action_mask"):
        real = store.read("action_mask")
    samples = {"action": action[real], "proprioception": current}
    if store.holds("action_joints"):
        samples["action_joints"] = store.read("action_joints")[real]
    if store.holds("proprioception_joints"):
        samples["proprioception_joints"] = store.read("proprioception_joints")[:, -1]
    sound = all(np.isfinite(values).all() for values in samples.values())
    if not sound or not (
        action[..., QUATERNION].any(axis=-1).all() and current[..., QUATERNION].any(axis=-1).all()
    ):
        raise DataError(
            f"{store.path} holds NaN, infinity or a zero quaternion. `peract2-zarr validate` "
            "names the rows."
        )
    samples["relative_action"] = relative_pose(action, current[:, None])[real]

    return samples


def _depth_range(store: Store, progress: bool) -> dict[str, dict[str, float]]:
    store.check_axes("depth")
    low = np.full(len(store.cameras), np.inf)
    high = np.full(len(store.cameras), -np.inf)
    with progress_bar(len(store), "depth", "row", progress) as bar:
        for start in range(0, len(store), 8):
            frames = store.read("depth", slice(start, start + 8))
            # Positive floats sort as their bits do, and integers compare much faster than float16.
            bits = frames.view(f"u{frames.itemsize}")
            least = np.min(bits, axis=(0, 2, 3)).view(frames.dtype)
            most = np.max(bits, axis=(0, 2, 3)).view(frames.dtype)
            if np.signbit(most).any() or not np.isfinite(most).all():
                frames = frames.astype(np.float64)
                finite = np.isfinite(frames)
                least = frames.min(axis=(0, 2, 3), where=finite, initial=np.inf)
                most = frames.max(axis=(0, 2, 3), where=finite, initial=-np.inf)
            low = np.minimum(low, least)
            high = np.maximum(high, most)
            bar.update(len(frames))
    ranges = {}
    for camera, nearest, farthest in zip(store.cameras, low, high, strict=True):
        if nearest <= farthest and camera not in store.cameras_without("depth"):
            ranges[camera] = {"min": float(nearest), "max": float(farthest)}
    return ranges


def format_stats(found: dict[str, Any]) -> str:
    def line(task: str, variation: str, counts: dict[str, Any]) -> list[Any]:
        episodes = "-"
        if counts["episodes"] is not None:
            episodes = counts["episodes"]
        return [task, variation, episodes, counts["rows"], f"{counts['idle_share']:.1%}"]

    tasks = []
    for task, counts in found["tasks"].items():
        several = len(counts["variations"]) > 1
        tasks.append(line(task, "all" if several else next(iter(counts["variations"])), counts))
        tasks += [line("", v, each) for v, each in counts["variations"].items() if several]
    bounds = []
    for hand, box in found["workspace"].items():
        bounds.append(
            [hand, *(f"{a:.3f} to {b:.3f}" for a, b in zip(box["min"], box["max"], strict=True))]
        )
    parts = [
        table(["task", "variation", "episodes", "rows", "idle"], [*tasks, line("all", "", found)]),
    ]
    if bounds:
        parts.append(table(["workspace (m)", "x", "y", "z"], bounds))
    for name in ("action", "action_joints"):
        spread = found["arrays"].get(name)
        if spread:
            parts.append(_spread_table(name, spread, list(found["workspace"])))
    for name in filter(found["arrays"].__contains__, () if bounds else (STATE, COMMAND)):
        spread = found["arrays"][name]
        columns = found["columns"].get(name) or range(len(spread["mean"]))
        cells = [[f"{values[at]:.4g}" for values in spread.values()] for at in range(len(columns))]
        parts.append(
            table([name, *spread], [[c, *cell] for c, cell in zip(columns, cells, strict=True)])
        )
    if found["depth"]:
        ranges = [[c, f"{r['min']:.3f}", f"{r['max']:.3f}"] for c, r in found["depth"].items()]
        parts.append(table(["depth (m)", "min", "max"], ranges))
    return "\n\n".join(parts)


def _spread_table(name: str, spread: dict[str, Any], hands: list[str]) -> str:
    labels = list(_POSE_PARTS)
    if name == "action_joints":
        labels[:GRIPPER] = [f"j{number}" for number in range(1, len(spread["mean"][0]))]
    lines = []
    for hand, side in enumerate(hands):
        for at, label in enumerate(labels):
            cells = [f"{values[hand][at]:.3f}" for values in spread.values()]
            lines.append([f"{side} {label}", *cells])
    return table([name, *spread], lines)
