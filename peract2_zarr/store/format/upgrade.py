"""Whatever earlier releases have stored, brought into today's form as it is opened.

Nothing else in the package knows of those forms. Nothing on disk is changed.
"""

import copy
import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from peract2_zarr.filetree.documents import Json
from peract2_zarr.geometry.poses import GRIPPER
from peract2_zarr.keyframes.gripper import looks_like_a_width
from peract2_zarr.model.robot import Arm, ArmColumns, GripperColumns, Robot
from peract2_zarr.model.row_spec import Spacing, are_alike
from peract2_zarr.schema import SATURATED, Array, Flaw
from peract2_zarr.selection.names import MARK_LENGTH
from peract2_zarr.settings.settings import ROBOT_FILE, for_live_depth
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata

RECIPE_VERSION_KEY = "peract2_zarr_recipe"
RECIPE_VERSION = 2

# What a store that lacks a key was made with. Never change an entry, since defaults may change and
# stores do not. A new setting gets the value with which the program behaves as it did without it.
# The two of "auto" read sound recordings as before; a store's warnings tell of any others.
_UNSTATED: dict[str, Any] = {
    "action": "keyframe",
    "calibrated_size": None,
    "calibration_dtype": "float16",
    "cameras": None,
    "codec": "lz4",
    "compact": False,
    "continuous_quaternions": False,
    "cropped": False,
    "default_variation": None,
    "depth_dtype": "float16",
    "depth_encoding": "auto",
    "depth_scale": None,
    "depth_units": {},
    "embedded_depth": "auto",
    "fingers": False,
    "fps": 20.0,
    "frames": "blosc",
    "gripper_range": None,
    "history": 3,
    "horizon": 1,
    "id_dtype": "uint8",
    "ignore_collisions": False,
    "ignore_extra_frames": False,
    "joints": True,
    "jpeg_quality": 90,
    "masks": False,
    "observe_every": None,
    "observed_ignore_collisions": False,
    "pose_from": "auto",
    "rescale_intrinsics": False,
    "rule": None,
    "signals": [],
    "size": None,
    "task_keyframes": {},
}
_UNSTATED_KEYFRAMES: dict[str, Any] = {
    "angle_tolerance": None,
    "gripper_swing": 0.15,
    "gripper_threshold": 0.5,
    "half_life": None,
    "max_angle": 90.0,
    "max_distance": 0.3,
    "min_angle": 2.0,
    "min_distance": 0.005,
    "rest_speed": 0.1,
    "rules": None,
    "stride": 1,
    "tolerance": 0.05,
    "turn_angle": None,
    "version": 1,
}
_UNSTATED_RULES = {
    "default": ["gripper", "waypoint", "pose_change"],
    "3dfa": ["published"],
    "bounded": ["gripper", "bounded"],
    "dense": ["stride"],
    "waypoints": ["gripper", "waypoint"],
}


def completed_settings(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """A store's settings with their gaps filled."""
    settings = copy.deepcopy(_UNSTATED) | dict(recorded)
    keyframes = _UNSTATED_KEYFRAMES | recorded.get("keyframes", {})
    if keyframes["rules"] is None:
        of_preset = _UNSTATED_RULES.get(settings["preset"], [])
        keyframes["rules"] = [] if settings["rule"] else list(of_preset)
    return settings | {"keyframes": keyframes}


# Settings and records

# Words that were in the text of each kind of warning, before its kind was recorded.
_WARNINGS = {
    "modulo 255": Flaw.MODULO_DEPTH,
    "principal point": Flaw.STALE_INTRINSICS,
    "by its gripper_matrix": Flaw.FROZEN_POSE,
    "hardly in metres": Flaw.DEPTH_NOT_METRES,
    "exceeds 1 in some episodes": Flaw.MIXED_DEPTH_UNITS,
}


def upgraded_metadata(document: Json) -> StoreMetadata:
    """Raises `msgspec.ValidationError`, which names the first value of a wrong type."""
    metadata = StoreMetadata.from_json(document)
    settings = metadata.settings and completed_settings(metadata.settings)
    edits = [_upgraded_edit(edit, settings) for edit in metadata.edits]
    metadata = dataclasses.replace(metadata, settings=settings, edits=edits)
    known = metadata.known_settings()
    changes: dict[str, Any] = {"episodes": [_upgraded_record(r, known) for r in metadata.episodes]}
    if metadata.removed is not None:
        changes["removed"] = [_upgraded_record(record, known) for record in metadata.removed]
    if "excluded" not in document:
        changes["excluded"] = _excluded(metadata)
    if "signals" not in document:
        changes["robot"] = _robot_of(known)
    if "spacing" not in document:
        changes["spacing"] = _spacing(known, changes["episodes"])
    return dataclasses.replace(metadata, **changes).with_names()


def _upgraded_edit(edit: Json, settings: Json | None) -> Json:
    inputs = []
    for entry in edit.get("inputs", ()):
        if entry.get("settings"):
            entry = entry | {"settings": completed_settings(entry["settings"])}
        if "cameras" in edit and "cameras" not in entry:  # A subset did not say which it had had.
            entry = entry | {"cameras": (settings or {}).get("cameras")}
        inputs.append(entry)
    if inputs:
        return edit | {"inputs": inputs}
    return edit


def _upgraded_record(record: EpisodeRecord, settings: Sequence[Json]) -> EpisodeRecord:
    changes: dict[str, Any] = {}
    if record.fingerprint and not record.identity:
        changes["identity"] = record.fingerprint[:MARK_LENGTH]
    rates = [recorded["fps"] for recorded in settings]
    if record.fps is None and rates and rates[0] and rates.count(rates[0]) == len(rates):
        changes["fps"] = rates[0]
    if record.warnings and record.flaws is None:
        texts = [text for text in record.warnings if not text.startswith("no task wayp")]
        changes["warnings"] = texts or None
        changes["flaws"] = [_flaw_in(text).value for text in texts] or None
    is_of_a_robot = any(ROBOT_FILE in recorded for recorded in settings)
    if is_of_a_robot and record.identity and record.former_identities is None:
        changes["former_identities"] = []
    if changes:
        return dataclasses.replace(record, **changes)
    return record


def _flaw_in(warning: str) -> Flaw:
    return next((flaw for words, flaw in _WARNINGS.items() if words in warning), Flaw.OTHER)


def _excluded(metadata: StoreMetadata) -> list[EpisodeRecord]:
    """Of a task that the store has, only an exclusion can have left an episode out."""
    folders = {}
    for record in metadata.episodes:
        folder = (record.origin or "").partition("/")[0]
        folders[f"{record.split}/{folder}/" if record.split else f"{folder}/"] = record
    found = []
    for name in metadata.left_out or ():
        for folder, like in folders.items():
            if name.startswith(folder):
                origin = name.removeprefix(f"{like.split}/") if like.split else name
                found.append(EpisodeRecord(like.task, 0, 0, origin, like.split))
    return found


def _robot_of(known: Sequence[Json]) -> Robot | None:
    """Only the grippers' ends can be had: which columns a name stands for was not recorded."""
    robots = []
    for settings in known:
        arms = []
        for name, keys in settings.get(ROBOT_FILE, {}).items():
            if name != "cameras":
                gripper = GripperColumns((), keys["gripper"]["closed"], keys["gripper"]["open"])
                arms.append(Arm(name, ArmColumns(gripper=gripper)))
        robots.append(Robot(tuple(sorted(arms, key=lambda arm: arm.name))) if arms else None)
    if any(robot != robots[0] for robot in robots):
        return Robot(is_one=False)
    return next(iter(robots), None)


def _spacing(known: Sequence[Json], records: Sequence[EpisodeRecord]) -> Spacing:
    rates = sorted(record.fps for record in records if record.fps)
    spacings: list[Spacing] = []
    for settings in known:
        rules = settings["keyframes"]
        if rules["rules"] != ["stride"]:
            spacings.append("keyframes")
        else:
            own = [settings["fps"]] if settings["fps"] else rates
            spacings += [rules["stride"] / rate for rate in own] or ["steps"]
    return _one_spacing(spacings)


def _one_spacing(spacings: Sequence[Spacing]) -> Spacing:
    if not spacings:
        return None
    usual = spacings[len(spacings) // 2]
    if all(are_alike(usual, other) for other in spacings):
        return usual
    return "mixed"


# Wrong values that only the rows show


def flaws_in_rows(
    records: Sequence[EpisodeRecord],
    settings: Sequence[Json],
    read: Callable[[int, str], Iterable[Array]],
) -> dict[Flaw, list[int]]:
    """The positions of the records that have each flaw.

    `read` gives blocks of an episode's rows of one array, or none if there is no such array. Only
    the release that recorded no `content` took grippers and depth as they came.
    """
    early = [at for at, record in enumerate(records) if record.fingerprint and not record.content]
    found: dict[Flaw, list[int]] = {Flaw.GRIPPER_UNIT: [], Flaw.HOLES_AS_DISTANCES: []}
    for at in early:
        if any(hole_values(block, settings).any() for block in _depth(at, settings, read)):
            found[Flaw.HOLES_AS_DISTANCES].append(at)
    grippers = [block[:, -1, :, GRIPPER] for at in early for block in read(at, "proprioception")]
    grippers += [block[:, -1, :, GRIPPER] for at in early for block in read(at, "action")]
    if grippers and not _are_shares(np.concatenate(grippers)):
        found[Flaw.GRIPPER_UNIT] = early
    return {flaw: places for flaw, places in found.items() if places}


def _scales(settings: Sequence[Json]) -> set[float]:
    return {
        recorded["depth_scale"]
        for recorded in settings
        if isinstance(recorded["depth_scale"], int | float)
    }


def _depth(
    at: int, settings: Sequence[Json], read: Callable[[int, str], Iterable[Array]]
) -> Iterable[Array]:
    if _scales(settings):
        return read(at, "depth")
    return ()


def hole_values(depth: Array, settings: Sequence[Json]) -> Array:
    """Where a sensor's sign for a hole was scaled like a distance."""
    with np.errstate(over="ignore"):
        return np.isin(depth, np.array([SATURATED * s for s in _scales(settings)], depth.dtype))


def _are_shares(grippers: Array) -> bool:
    """Of (n, hands)."""
    is_within = grippers.min() >= -0.1 and grippers.max() <= 1.1
    return bool(is_within) and not any(map(looks_like_a_width, grippers.T.astype(np.float64)))


# Unfinished runs

_ARRAY = re.compile(r"\(N((?:, \d+)*)\) (\S+)(?: (in .*))?.*")


def upgraded_journal(
    header: Json, entries: Sequence[Json | None]
) -> tuple[Json, list[Json | None]]:
    if "layout" not in header:
        return header, list(entries)
    made = dict(header["made"])
    arrays = made.pop("array")
    appended_to = made.pop("appended to")
    for key in ("blank", "cameras without", "commanded parts of the targets"):
        made.pop(key, None)
    made = completed_settings(made) | {"cameras": header.get("chosen cameras")}
    upgraded: list[Json | None] = []
    records = []
    for entry in entries:
        if entry is not None and "episode" in entry:
            records.append(_upgraded_record(EpisodeRecord.from_json(entry["episode"]), [made]))
            entry = entry | {"episode": records[-1].to_json()}
        upgraded.append(entry)
    rows = _rows_of(header["layout"], _parsed(arrays))
    kept = {key: value for key, value in header.items() if key not in ("layout", "chosen cameras")}
    return kept | {
        "made": made,
        "rows": rows | {"action": made["action"], "spacing": _spacing([made], records)},
        "storage": {name: text[text.index(" in ") + 1 :] for name, text in arrays.items()},
        "appended to": appended_to,
    }, upgraded


def _parsed(texts: Mapping[str, Any]) -> Json:
    """The arrays among entries such as "(N, 3, 2, 8) float32"."""
    arrays = {}
    for name, text in texts.items():
        match = _ARRAY.fullmatch(str(text))
        if match:
            arrays[name] = {"shape": list(map(int, match[1].split(",")[1:])), "dtype": match[2]}
    return arrays


def _rows_of(layout: Json, arrays: Json) -> Json:
    """A `RowSpec`, from the description that came before it."""
    lacking = dict.fromkeys(("extrinsics", "intrinsics"), layout.get("uncalibrated"))
    lacking["depth"] = layout.get("without_depth")
    return {
        "arrays": arrays,
        "lacking": {
            name: cameras for name, cameras in lacking.items() if cameras and name in arrays
        },
        "commanded": layout.get("commanded", []),
        "reference_quaternion": layout.get("first_side"),
        **{key: layout[key] for key in ("hands", "cameras", "size", "blank")},
    }


# Recipes, adapters and loaders


def upgraded_recipe(state: Mapping[str, Any]) -> Json:
    state = dict(state)
    if "peract2_zarr_adapter" in state:
        state = _from_adapter_state(state)
    if state[RECIPE_VERSION_KEY] != 1:
        return state
    form = state.pop("form", {})
    old = state.pop("rows")
    if old is None:  # No observation could be encoded, so only `form` tells of the rows.
        blank = [name for name, is_blank in form["blank"].items() if is_blank]
        layout = {"hands": 2, "cameras": form["cameras"], "size": [1, 1], "blank": blank}
        rows = _rows_of(layout, _parsed(form)) | {"action": form["actions"]}
        rows["commanded"] = form["commanded parts of the targets"]
    else:
        rows = _rows_of(old["layout"], _live_arrays(old) | _parsed(form))
        rows["action"] = old["action"]
        keys = ("settings", "gripper", "gripper_ranges_differ", "task_grippers", "id_dtype")
        old = {key: old[key] for key in keys if key in old}
    rows["spacing"] = _one_spacing(form.get("spacings", []))
    rows["reference_quaternion"] = state.pop("first_side", None)
    state["why_not_live"] = state.pop("why_no_rows", None)
    return state | {RECIPE_VERSION_KEY: RECIPE_VERSION, "rows": rows, "live": old}


def _live_arrays(old: Json) -> Json:
    """Those that an observation was made into."""
    layout = old["layout"]
    settings = completed_settings({"preset": "", **old["settings"]})
    hands = layout["hands"]
    cameras = len(layout["cameras"])
    shapes = {
        "proprioception": ([settings["history"], hands, 8], "float32"),
        "action": ([old["horizon"], hands, 8], "float32"),
    }
    frames = {"rgb": "uint8", "depth": settings["depth_dtype"], "mask": "int32"}
    for kind in (*layout["kinds"], *layout["blank"]):
        channels = [3] if kind == "rgb" else []
        shapes[kind] = [cameras, *channels, *layout["size"]], frames[kind]
    if len(layout.get("uncalibrated", ())) < cameras:
        shapes["extrinsics"] = [cameras, 4, 4], settings["calibration_dtype"]
        shapes["intrinsics"] = [cameras, 3, 3], settings["calibration_dtype"]
    if settings["joints"]:
        shapes["proprioception_joints"] = [1, hands, layout["joints"] + 1], "float32"
    if settings["fingers"]:
        shapes["finger_positions"] = [hands, layout["fingers"]], "float32"
    if settings["observed_ignore_collisions"]:
        shapes["observed_ignore_collisions"] = [hands], "bool"
    return {name: {"shape": shape, "dtype": dtype} for name, (shape, dtype) in shapes.items()}


def _from_adapter_state(state: Mapping[str, Any]) -> Json:
    """A recipe of version 1, from a saved adapter that had none."""
    inputs = state["inputs"]
    return {
        RECIPE_VERSION_KEY: 1,
        "augment": [{"step": "SamplePoints", **arguments} for arguments in state["points"]],
        "relative_actions": state["relative_actions"],
        "rotation": state["rotation"],
        "point_clouds": state["point_clouds"],
        "arrays": [*inputs["arrays"], "action"],
        "cameras": inputs["layout"]["cameras"],
        "seed": state["seed"],
        "rows": {
            "layout": inputs["layout"],
            "settings": for_live_depth(inputs["settings"]),
            "action": "keyframe" if inputs["horizon"] == 1 else "unknown",
            "horizon": inputs["horizon"],
            "gripper": [inputs["gripper_threshold"], None],
        },
    }


def upgraded_loader_state(state: Mapping[str, Any]) -> Json:
    """Its recipe is None if it was saved without one."""
    recipe = state.get("recipe")
    return {"in_last_batch": False, **state, "recipe": recipe and upgraded_recipe(recipe)}
