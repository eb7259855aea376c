"""All settings of a conversion as one flat object, and as a store records them."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.options import flags_of
from peract2_zarr.schema import JPEG_QUALITY
from peract2_zarr.selection.tasks import current_name
from peract2_zarr.settings.coerce import coerce_fields, field_name, update
from peract2_zarr.settings.groups.arrays import ArraySettings, StorageSettings
from peract2_zarr.settings.groups.keyframes import (
    PRESET_RULES,
    RULES_VERSION,
    KeyframeSettings,
    RowSettings,
)
from peract2_zarr.settings.groups.readers import (
    RLBenchSettings,
    RobotSettings,
    SourceSettings,
    as_ranges,
)
from peract2_zarr.settings.groups.selection import RunSettings, SelectionSettings
from peract2_zarr.settings.marks import Use, marked, names_of


@dataclass(frozen=True, kw_only=True)
class Settings(
    SelectionSettings,
    RowSettings,
    SourceSettings,
    RLBenchSettings,
    RobotSettings,
    ArraySettings,
    StorageSettings,
    RunSettings,
):
    """What a conversion reads and what it writes.

    Each field is also a keyword of `convert`, a flag of the command and a key of the TOML file.
    """

    def __post_init__(self) -> None:
        coerce_fields(self)
        for name in ("cameras", "signals"):
            if getattr(self, name) == ("none",):
                object.__setattr__(self, name, ())
        if self.gripper_range is not None:
            object.__setattr__(self, "gripper_range", as_ranges(self.gripper_range))
        object.__setattr__(self, "task_keyframes", self._checked_task_keyframes())
        self._refuse_contradictions()

    def _checked_task_keyframes(self) -> dict[str, dict[str, Any]]:
        by_task = {}
        for task, changes in self.task_keyframes.items():
            checked = update(self.keyframes, changes)
            names = map(field_name, changes)
            by_task[current_name(task)] = {name: getattr(checked, name) for name in names}
        return by_task

    def _refuse_contradictions(self) -> None:
        for name in ("tasks", "splits"):
            if getattr(self, name) == ():
                raise UsageError(f"`{name}` is empty. Name at least one, or leave it out.")
        if self.as_task is not None and not self.as_task.strip():
            raise UsageError("`as_task` is empty. Give the task a name, or leave it out.")
        if self.jpeg_quality != JPEG_QUALITY and self.frames != "jpeg":
            raise UsageError("`jpeg_quality` would have no effect. Pass `frames='jpeg'` too.")
        if self.cameras and len(set(self.cameras)) < len(self.cameras):
            raise UsageError(f"`cameras` names one twice: {', '.join(self.cameras)}.")
        if self.action == "keyframe" and self.horizon != 1:
            raise UsageError("A `horizon` above 1 needs `action='rows'` or `action='path'`.")
        if self.action == "path" and self.horizon < 2:
            raise UsageError("A path starts and ends on a keyframe: pass `horizon=2` or more.")
        if self.action == "path" and self.observe_every is not None:
            raise UsageError("A path starts on a keyframe, so it excludes `observe_every=`.")
        if self.cropped and (self.rescale_intrinsics or self.calibrated_size):
            raise UsageError(
                "`cropped=True` keeps the intrinsics as they are, so it excludes "
                "`calibrated_size=` and `rescale_intrinsics=True`."
            )

    def named_cameras(self) -> list[str]:
        """The cameras of which any setting speaks."""
        names = [*(self.cameras or ()), *self.depth_units]
        for by_camera in (self.calibrated_size, self.depth_scale):
            if isinstance(by_camera, dict):
                names += by_camera
        return names

    def recorded(self, rule: str | None = None) -> dict[str, Any]:
        """As JSON, every setting that decides a value. `rule` names the user's own, if any."""
        values = dataclasses.asdict(self)
        for name in marked(Settings, Use.UNRECORDED):
            del values[name]
        if self.keyframes.rules is None:
            values["keyframes"]["rules"] = () if rule else PRESET_RULES[self.preset]
        values["keyframes"]["version"] = self.keyframes.version or RULES_VERSION
        values["size"] = self.image_size
        values["rule"] = rule
        return json.loads(json.dumps(values))


SETTING_FLAGS = flags_of(names_of(Settings)) | flags_of(names_of(KeyframeSettings), "keyframes.")


ROBOT_FILE = "robot_file"  # The key of what that file said, in a store that was made with one.


def binding(recorded: Mapping[str, Any] | None) -> dict[str, Any]:
    """Those in which all of a store's rows have to agree."""
    changeable = marked(Settings, Use.CHANGEABLE)
    return {name: value for name, value in (recorded or {}).items() if name not in changeable}


def for_live_depth(settings: dict[str, Any]) -> dict[str, Any]:
    """Live floats are metres, so a source's `depth_scale` is left only for whole numbers."""

    def unscaled(unit: str) -> str:
        if unit == "scaled":
            return "auto"
        return unit

    units = {camera: unscaled(unit) for camera, unit in settings.get("depth_units", {}).items()}
    unit = unscaled(settings.get("embedded_depth", "auto"))
    return settings | {"embedded_depth": unit, "depth_units": units}
