"""What to assume of a store that other code wrote."""

from collections.abc import Mapping, Sequence
from typing import Any

from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.fields import CAMERA_ARRAYS, FIELDS, IMAGE_ARRAYS, dimension_names
from peract2_zarr.schema import BIMANUAL_CAMERAS, MOST_TASKS
from peract2_zarr.selection.tasks import TASKS, current_name
from peract2_zarr.store.format.array_meta import ArrayMeta
from peract2_zarr.store.format.metadata import Instructions, StoreMetadata
from peract2_zarr.store.reading.arrays import StoredArray
from peract2_zarr.store.reading.episodes import same_state

_ROWS_TO_JUDGE = 8
TASK_NAMES = "task_names"  # The attribute in which other projects keep them.
_PUBLISHED = {
    "rgb": (3, 3, 256, 256),
    "depth": (3, 256, 256),
    "extrinsics": (3, 4, 4),
    "intrinsics": (3, 3, 3),
    "proprioception": (3, 2, 8),
    "action": (1, 2, 8),
    "proprioception_joints": (1, 2, 8),
    "action_joints": (1, 2, 8),
    "task_id": (),
    "variation": (),
}
_CAMERA_WISE = ("pcd", "pcds", "point_cloud", "point_clouds", "xyz", "normals", "segmentation")


def _names(value: Any) -> list[str] | None:
    """Names by id, from a list, or from a dict that goes either way."""
    if isinstance(value, Mapping):
        pairs = []
        for k, v in value.items():
            pairs.append((k, v) if str(k).isdecimal() else (v, k))
        if not all(str(number).isdecimal() and len(str(number)) < 6 for number, _ in pairs):
            return None
        by_id = {int(number): name for number, name in pairs}
        value = [by_id.get(i, f"task_{i}") for i in range(max(by_id, default=-1) + 1)]
    usable = isinstance(value, list) and all(isinstance(name, str) for name in value)
    if usable and 0 < len(set(value)) == len(value) <= MOST_TASKS:
        return value
    return None


def _is_published(shapes: Mapping[str, tuple[int, ...]], texts: Instructions) -> bool:
    """Whether it is laid out as the PerAct2 store, and its instructions say nothing else."""
    if any(shapes.get(name) != shape for name, shape in _PUBLISHED.items()):
        return False
    return not texts or not set(TASKS).isdisjoint(map(current_name, texts))


def assumed_metadata(
    metas: Mapping[str, ArrayMeta], attributes: Json, texts: Instructions
) -> StoreMetadata:
    """The store's own names; else the documented ones if the shapes fit; else numbers."""
    shapes = {name: meta.spec.shape for name, meta in metas.items()}
    hands = 2
    if len(shapes.get("action", ())) == 3:
        hands = shapes["action"][1]
    names = [
        *CAMERA_ARRAYS,
        *(name for name in _CAMERA_WISE if len(shapes.get(name, ())) == 4),
    ]
    count = next((min(shapes[name][0], 1000) for name in names if shapes.get(name)), 0)
    documented = BIMANUAL_CAMERAS if hands == 2 else None
    lists = [*(_names(attributes.get(key)) for key in ("camera_names", "cameras")), documented]
    cameras = next((list(names) for names in lists if names and len(names) == count), None)
    published = _is_published(shapes, texts)
    return StoreMetadata(
        tasks=_names(attributes.get(TASK_NAMES)) or list(TASKS if published else ()),
        cameras=cameras or [f"camera_{i}" for i in range(count)],
        action="keyframe" if shapes.get("action", (1,))[:1] == (1,) else "path",
        absent={name: "not in the store" for name in IMAGE_ARRAYS[:2] if name not in metas},
        instructions=texts,
    )


def holds_later_keyframes(arrays: Mapping[str, StoredArray]) -> bool:
    """Whether actions of several poses are the next keyframes. A path ends on the next one."""
    try:
        rows = range(min(arrays["action"].meta.rows, _ROWS_TO_JUDGE))
        action = arrays["action"].read(rows)[:-1]
        reached = arrays["proprioception"].read(rows)[1:, -1]
        first = same_state(action[:, 0], reached).sum()
        last = same_state(action[:, -1], reached).sum()
    except (DataError, LookupError, ValueError):  # Reported when the store is read.
        return False
    return bool(first > last)


def camera_wise(metas: Mapping[str, ArrayMeta], cameras: Sequence[str]) -> set[str]:
    """The arrays whose first axis after the rows runs over the cameras.

    A length alone does not tell, since three cameras are as many as three poses of history.
    """
    sizes = {metas[name].spec.shape[-2:] for name in IMAGE_ARRAYS if name in metas}
    found = {name for name in CAMERA_ARRAYS if name in metas}
    for name, meta in metas.items():
        shape = meta.spec.shape
        axes = meta.dimension_names or ()
        if name not in FIELDS and shape[:1] == (len(cameras),):
            pictures = len(shape) > 2 and bool({shape[-2:], shape[1:3]} & sizes)
            by_name = name.lower() in _CAMERA_WISE and len(shape) > 2
            named = len(axes) > 1 and axes != dimension_names(name, meta.spec)
            if named and axes[1] in ("camera", "cameras"):
                found.add(name)
            if not named and (pictures or by_name):
                found.add(name)
    return found
