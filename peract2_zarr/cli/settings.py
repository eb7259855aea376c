"""The flags of the settings, which their groups declare. A flag that is not given is None."""

import dataclasses
import typing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import docstring_parser
import tyro

from peract2_zarr.cli.arguments import Maybe, section
from peract2_zarr.messages.options import as_flags
from peract2_zarr.settings.groups.arrays import ArraySettings, StorageSettings
from peract2_zarr.settings.groups.keyframes import KeyframeSettings, RowSettings
from peract2_zarr.settings.groups.readers import RLBenchSettings, RobotSettings, SourceSettings
from peract2_zarr.settings.groups.selection import RunSettings, SelectionSettings
from peract2_zarr.settings.marks import Use, marked, names_of
from peract2_zarr.settings.settings import SETTING_FLAGS

# A flag cannot hold the tables that these settings also take.
_NARROWER_TYPES: dict[str, Any] = {
    "instructions": Path,
    "calibrated_size": tuple[int, int],
    "depth_scale": float,
    "gripper_range": tuple[float, ...],
}
_METAVARS = {
    "tasks": "NAME [NAME ...]",
    "splits": "NAME [NAME ...]",
    "cameras": "NAME [NAME ...]",
    "task_list": "NAME [NAME ...]",
    "exclude": "EPISODE [EPISODE ...]",
    "rules": "RULE [RULE ...]",
    "size": "N|{HEIGHT WIDTH}",
    "calibrated_size": "HEIGHT WIDTH",
    "gripper_range": "CLOSED OPEN [CLOSED OPEN]",
    "depth_units": "CAMERA UNIT [CAMERA UNIT ...]",
}


def help_texts(group: type) -> dict[str, str]:
    parsed = docstring_parser.parse_from_object(group, docstring_parser.DocstringStyle.GOOGLE)
    return {field.arg_name: " ".join((field.description or "").split()) for field in parsed.params}


def _flags_of(group: Any) -> list[tuple[str, Any, None]]:
    hints = typing.get_type_hints(group)
    texts = help_texts(group)
    flags: list[tuple[str, Any, None]] = []
    for field in dataclasses.fields(group):
        if field.name in marked(group, Use.NO_FLAG):
            continue
        has_default = field.default and field.default is not dataclasses.MISSING
        look = tyro.conf.arg(
            metavar=_METAVARS.get(field.name),
            help=as_flags(texts[field.name], SETTING_FLAGS),
            help_behavior_hint=f"(default: {field.default})" if has_default else "",
            prefix_name=group is KeyframeSettings,
        )
        hint = _NARROWER_TYPES.get(field.name, hints[field.name])
        flags.append((field.name, Annotated[hint | None, look], None))
    return flags


def _section_of(title: str, *groups: type) -> Any:
    flags = []
    for group in groups:
        flags += _flags_of(group)
    kind = dataclasses.make_dataclass("Flags", flags, namespace={"__doc__": " "})
    return Annotated[kind, section(title)]


if typing.TYPE_CHECKING:  # A type checker cannot follow classes that are made at run time.
    from typing import Any as _Arrays
    from typing import Any as _Keyframes
    from typing import Any as _Running
    from typing import Any as _Selection
    from typing import Any as _Source
    from typing import Any as _Storage
else:
    _Selection = _section_of("selection", SelectionSettings)
    _Keyframes = _section_of("keyframes", RowSettings, KeyframeSettings)
    _Source = _section_of("source", RobotSettings, SourceSettings, RLBenchSettings)
    _Running = _section_of("running", RunSettings)
    _Arrays = _section_of("array", ArraySettings)
    _Storage = _section_of("storage", StorageSettings)


@dataclass(kw_only=True)
class ReadsSources:
    # Read the settings from this TOML file. Flags override it.
    config: Maybe[Path] = None
    selection: _Selection
    keyframes: _Keyframes
    reading: _Source
    running: _Running

    def settings(self) -> dict[str, Any]:
        """As keywords of the library's call."""
        keywords = {"config": self.config}
        for flags in (self.selection, self.keyframes, self.reading, self.running):
            keywords |= vars(flags)
        rules = {}
        for name in names_of(KeyframeSettings):
            value = keywords.pop(name, None)
            if value is not None:
                rules[name] = value
        return {**keywords, "keyframes": rules}


@dataclass(kw_only=True)
class WritesStores(ReadsSources):
    arrays: _Arrays
    storage: _Storage

    def settings(self) -> dict[str, Any]:
        return super().settings() | vars(self.arrays) | vars(self.storage)
