"""Whether new rows may join those of an earlier run: made alike, and both right."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from peract2_zarr.config import Settings
from peract2_zarr.config.recorded import ROBOT_FILE, binding
from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import differences
from peract2_zarr.model.row_spec import RowSpec, row_differences
from peract2_zarr.schema import FLAW_TEXTS, Flaw, Mend
from peract2_zarr.store.format.array_meta import ArrayMeta
from peract2_zarr.store.format.metadata import EpisodeRecord
from peract2_zarr.store.reading.store import Store

_INTRINSICS = ("calibrated_size", "rescale_intrinsics", "cropped")
# What auto stood for in an episode that was mended, and in one that was not.
_RESOLVED = {
    "pose_from": (Mend.MATRIX_POSE, "matrix", "pose"),
    "depth_encoding": (Mend.MODULO_DEPTH, "mod255", "standard"),
}


class Making(NamedTuple):
    """How a run makes its rows."""

    settings: Json
    rows: RowSpec
    storage: dict[str, str]  # By array.

    @classmethod
    def of(cls, settings: Json | None, rows: RowSpec, metas: Mapping[str, ArrayMeta]) -> "Making":
        storage = {}
        for name, meta in metas.items():
            codecs = "+".join(str(codec.get("cname", codec["id"])) for codec in meta.codecs)
            odd = "" if meta.direct and meta.separator == "." else ", laid out by zarr"
            storage[name] = f"in {codecs} chunks of {meta.chunk_rows}{odd}"
        return cls(settings or {}, rows, storage)

    @classmethod
    def in_header(cls, header: Json) -> "Making":
        return cls(header["made"], RowSpec.from_json(header["rows"]), header["storage"])


def disagreements(old: Making, new: Making, records: Sequence[EpisodeRecord]) -> list[str]:
    """`old` has made `records`. A new run may settle what that left open, if none would change."""
    before = binding(old.settings) | {"cameras": old.rows.cameras}
    now = binding(new.settings) | {"cameras": old.rows.cameras}
    if ROBOT_FILE not in before or ROBOT_FILE not in now:  # Other episodes are in our units.
        before[ROBOT_FILE] = now[ROBOT_FILE] = None
    for name in _newly_settled(before, now, records):
        before[name] = now[name]
    shared = [name for name in old.storage if name in new.storage]
    stored, storing = ({name: own.storage[name] for name in shared} for own in (old, new))
    rows = row_differences(old.rows, new.rows, ("before", "now"))
    return [*differences(before, now), *rows, *differences(stored, storing)]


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
    """As `check_values_right`, and for the flaws that only its rows show."""
    records = store.metadata.episodes
    check_values_right(store.files.folder, records, settings, mends)
    refuse_flaws(store.files.folder, records, store.backend.flaws)


def refuse_flaws(
    path: Path, records: Sequence[EpisodeRecord], flaws: Mapping[Flaw, list[int]]
) -> None:
    for flaw, places in flaws.items():
        raise _wrong_values(path, records[places[0]], FLAW_TEXTS[flaw], "Or convert")


def check_values_right(
    path: Path, records: Sequence[EpisodeRecord], settings: Settings, mends: Collection[Mend] = ()
) -> None:
    """Raise if earlier episodes have a fault that would be mended in new ones, or refused.

    `mends` are those that the new episodes are known to need.
    """
    is_meant: dict[str, bool] = {
        Flaw.MODULO_DEPTH: settings.depth_encoding == "standard" or settings.preset == "3dfa",
        Flaw.STALE_INTRINSICS: settings.cropped,
        Flaw.FROZEN_POSE: settings.pose_from == "pose",
        Flaw.DEPTH_NOT_METRES: settings.embedded_depth == "metres",
        Flaw.MIXED_DEPTH_UNITS: False,
    }
    for record in records:
        for flaw, warning in zip(record.flaws or (), record.warnings or (), strict=False):
            if not is_meant.get(flaw, True):
                raise _wrong_values(path, record, warning.partition(". ")[0])
    unmended = [record for record in records if Mend.METRIC_PNG not in (record.mended or ())]
    if Mend.METRIC_PNG in mends and unmended and len(unmended) == len(records):
        raise _wrong_values(path, unmended[0], "the depth was not read from PNGs as metres")


def _wrong_values(
    path: Path, record: EpisodeRecord, cause: str, convert: str = "Convert"
) -> UsageError:
    return UsageError(
        f"{path} holds wrong values, which must not be mixed with right ones. In "
        f"{record.name or record.task}, {cause}. {convert} all of it again with `overwrite=True`, "
        "or write new episodes to another store."
    )
