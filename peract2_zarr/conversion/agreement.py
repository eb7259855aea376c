"""Whether new rows may join those of an earlier run: made alike, and both right."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.config.recorded import ROBOT_FILE, binding, completed
from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import differences
from peract2_zarr.schema import Mend
from peract2_zarr.sources.frames import SATURATED
from peract2_zarr.store.format.array_meta import ArrayMeta
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.reading.store import Store

_INTRINSICS = ("calibrated_size", "rescale_intrinsics", "cropped")
# What auto stood for in an episode that was mended, and in one that was not.
_RESOLVED = {
    "pose_from": (Mend.MATRIX_POSE, "matrix", "pose"),
    "depth_encoding": (Mend.MODULO_DEPTH, "mod255", "standard"),
}


def describe(metadata: StoreMetadata, metas: Mapping[str, ArrayMeta]) -> Json:
    """How a run makes its rows."""
    arrays = {}
    for name, meta in metas.items():
        codecs = "+".join(str(codec.get("cname", codec["id"])) for codec in meta.codecs)
        odd = ", laid out by zarr"
        if meta.direct and meta.separator == ".":
            odd = ""
        arrays[name] = f"{meta.spec} in {codecs} chunks of {meta.chunk_rows}{odd}"
    shape: Json = {"cameras": metadata.cameras, "blank": metadata.blank, "array": arrays}
    if metadata.lacking:
        shape["cameras without"] = metadata.lacking
    if metadata.commanded:
        shape["commanded parts of the targets"] = metadata.commanded
    return (metadata.settings or {}) | shape


def disagreements(old: Json, new: Json, records: Sequence[EpisodeRecord]) -> list[str]:
    """Between two results of `describe`, of which `old` made `records`.

    A new run may settle what the old one left open, if that changes none of its episodes.
    """
    old = completed(old)
    old = binding(old) | {"cameras": old["cameras"]}
    new = binding(new) | {"cameras": new["cameras"]}
    if ROBOT_FILE not in old or ROBOT_FILE not in new:  # Episodes from elsewhere are in our units.
        old[ROBOT_FILE] = new[ROBOT_FILE] = None
    for name in _newly_settled(old, new, records):
        old[name] = new[name]
    return differences(old, new)


def _newly_settled(old: Json, new: Json, records: Sequence[EpisodeRecord]) -> list[str]:
    names = []
    for name, (mend, if_mended, if_not) in _RESOLVED.items():
        used = set()
        for record in records:
            used.add(if_mended if mend in (record.mended or ()) else if_not)
        if old[name] == "auto" and used <= {new[name]}:
            names.append(name)
    rescaled = any(Mend.INTRINSICS in (record.mended or ()) for record in records)
    if not any(old[name] for name in _INTRINSICS) and not (rescaled and new["cropped"]):
        names += _INTRINSICS
    if old["fps"] is None and all(record.fps == new["fps"] for record in records):
        names.append("fps")
    if old["depth_scale"] is None:
        names.append("depth_scale")
    if all(_keeps_unit(camera, old, new, records) for camera in old["cameras"]):
        names += ["embedded_depth", "depth_units"]
    return names


def _keeps_unit(camera: str, old: Json, new: Json, records: Sequence[EpisodeRecord]) -> bool:
    before = old["depth_units"].get(camera, old["embedded_depth"])
    now = new["depth_units"].get(camera, new["embedded_depth"])
    if before != "auto" or now == "auto":
        return before == now
    # Without a record of its unit, the depth came in colour PNGs, or as metres in plain arrays.
    return all((record.depth_units or {}).get(camera, "unit") == now for record in records)


def check_store_right(store: Store, settings: Settings, mends: Collection[Mend] = ()) -> None:
    """As `check_values_right`, and for a fault that only a finished store's frames show."""
    path = store._files.folder
    check_values_right(path, store.metadata.episodes, settings, mends)
    record = _with_holes_as_distances(store)
    if record is not None:
        raise _wrong_values(path, record, f"a depth of {SATURATED} is a distance, and not a hole")


def _with_holes_as_distances(store: Store) -> EpisodeRecord | None:
    """Only an episode whose record has no `content` was scaled without regard to holes."""
    scale = (store.metadata.settings or {}).get("depth_scale")
    if not isinstance(scale, int | float) or "depth" not in store:
        return None
    dtype = store.spec("depth").dtype
    if SATURATED * scale > float(np.finfo(dtype).max):  # Such a depth was refused.
        return None
    hole = dtype.type(SATURATED * scale)
    for episode in store.episodes:
        record = store.record(episode.id)
        if record is None or record.content is not None:
            continue
        for row in episode.rows:
            if (store.read("depth", [row]) == hole).any():
                return record
    return None


def check_values_right(
    path: Path, records: Sequence[EpisodeRecord], settings: Settings, mends: Collection[Mend] = ()
) -> None:
    """Raise if earlier episodes have a fault that would be mended in new ones, or refused.

    `mends` are those that the new episodes are known to need.
    """
    left_as_recorded = {
        "modulo 255": settings.depth_encoding == "standard" or settings.preset == "3dfa",
        "principal point": settings.cropped,
        "by its gripper_matrix": settings.pose_from == "pose",
        "hardly in metres": settings.embedded_depth == "metres",
        "exceeds 1 in some episodes": False,
    }
    for record in records:
        for warning in record.warnings or ():
            if any(sign in warning and not meant for sign, meant in left_as_recorded.items()):
                raise _wrong_values(path, record, warning.partition(". ")[0])
    unmended = [record for record in records if Mend.METRIC_PNG not in (record.mended or ())]
    if Mend.METRIC_PNG in mends and unmended and len(unmended) == len(records):
        raise _wrong_values(path, unmended[0], "the depth was not read from PNGs as metres")


def _wrong_values(path: Path, record: EpisodeRecord, cause: str) -> UsageError:
    return UsageError(
        f"{path} holds wrong values, which must not be mixed with right ones. In "
        f"{record.name or record.task}, {cause}. Convert all of it again with `overwrite=True`, "
        "or write new episodes to another store."
    )
