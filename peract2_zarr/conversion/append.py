"""Go on with the rows of an earlier run: take its settings, and add only rows that are alike."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from peract2_zarr.filetree import FolderTree
from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import differences
from peract2_zarr.model.row_spec import RowSpec, row_differences
from peract2_zarr.rows.choose_spec import NOT_RECORDED
from peract2_zarr.schema import FLAW_TEXTS, Flaw, Mend
from peract2_zarr.settings import Settings
from peract2_zarr.settings.load import GivenSettings
from peract2_zarr.settings.settings import ROBOT_FILE, binding
from peract2_zarr.store.format.array_meta import ArrayMeta
from peract2_zarr.store.format.metadata import EpisodeRecord
from peract2_zarr.store.reading.arrays import staging_folder
from peract2_zarr.store.reading.group import read_own_attribute
from peract2_zarr.store.reading.store import Store
from peract2_zarr.store.writing.journal import peek_at_journal

_INTRINSICS = ("calibrated_size", "rescale_intrinsics", "cropped")
# What auto stood for in an episode that was mended, and in one that was not.
_RESOLVED = {
    "pose_from": (Mend.MATRIX_POSE, "matrix", "pose"),
    "depth_encoding": (Mend.MODULO_DEPTH, "mod255", "standard"),
}


class MadeWith(NamedTuple):
    """How a run makes its rows."""

    settings: Json
    rows: RowSpec
    storage: dict[str, str]  # By array.

    @classmethod
    def of(cls, settings: Json | None, rows: RowSpec, metas: Mapping[str, ArrayMeta]) -> "MadeWith":
        storage = {}
        for name, meta in metas.items():
            codecs = "+".join(str(codec.get("cname", codec["id"])) for codec in meta.codecs)
            odd = "" if meta.direct and meta.separator == "." else ", laid out by zarr"
            storage[name] = f"in {codecs} chunks of {meta.chunk_rows}{odd}"
        return cls(settings or {}, rows, storage)

    @classmethod
    def in_header(cls, header: Json) -> "MadeWith":
        return cls(header["made"], RowSpec.from_json(header["rows"]), header["storage"])


def disagreements(old: MadeWith, new: MadeWith, records: Sequence[EpisodeRecord]) -> list[str]:
    """`old` has made `records`. A new run may settle what that left open, if none would change."""
    before = binding(old.settings) | {"cameras": old.rows.cameras}
    now = binding(new.settings) | {"cameras": old.rows.cameras}
    if ROBOT_FILE not in before or ROBOT_FILE not in now:  # Other episodes are in our units.
        before[ROBOT_FILE] = now[ROBOT_FILE] = None
    for name in _newly_settled(before, now, records):
        before[name] = now[name]
    shared = [name for name in old.storage if name in new.storage]
    stored, storing = ({name: made.storage[name] for name in shared} for made in (old, new))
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


class Inheritance(NamedTuple):
    settings: Json
    cameras: tuple[str, ...]  # Those that it has, whether or not a setting chose them.


def of_store(out: Path) -> Inheritance | None:
    """From the finished store at `out`, if there is one that has settings."""
    metadata = read_own_attribute(FolderTree(out))
    if metadata is None or metadata.settings is None:
        return None
    found = _inheritance(metadata.settings, metadata.cameras, metadata.arrays, metadata.blank)
    reasons = [metadata.absent.get(name) for name in ("rgb", "depth")]
    if reasons == ["images is none"] * 2:
        found.settings["images"] = "none"
    elif NOT_RECORDED in reasons:  # Nobody chose to leave it out.
        found.settings.pop("images", None)
    return found


def of_unfinished_run(out: Path, live: bool) -> Inheritance | None:
    """A run that stopped at a bad episode has none to give: its message asked for a change."""
    header, entries = peek_at_journal(staging_folder(out))
    if header is None or live != (header["sources"] is None):
        return None
    if not entries or any("stopped" in entry for entry in entries):
        return None
    rows = RowSpec.from_json(header["rows"])
    found = _inheritance(header["made"], list(rows.cameras), list(rows.arrays), list(rows.blank))
    if "chosen images" in header:
        found.settings["images"] = header["chosen images"]
    return found


def _inheritance(
    recorded: Json, cameras: list[str], arrays: list[str], blank: list[str]
) -> Inheritance:
    """With the settings that the arrays show by themselves, also after an edit."""
    settings = recorded | {"blank_images": bool(blank)}
    if recorded["cameras"] is not None:
        settings["cameras"] = cameras
    kinds = [name for name in ("rgb", "depth") if name in arrays and name not in blank]
    if len(kinds) == 1:
        settings["images"] = kinds[0]
    return Inheritance(settings, tuple(cameras))


def settings_for(given: GivenSettings, inheritance: Inheritance | None) -> Settings:
    if inheritance is None:
        return given.settings
    return given.over(inheritance.settings)
