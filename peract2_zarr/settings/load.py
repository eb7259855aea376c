"""Gather the settings that a caller gives, in a TOML file, an object and keywords."""

import dataclasses
import operator
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peract2_zarr.filetree.documents import TOML_BYTES
from peract2_zarr.filetree.user_files import local_path, read_text, read_toml_file
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.settings.coerce import field_name, update
from peract2_zarr.settings.settings import Settings

Config = Settings | str | os.PathLike[str] | None


@dataclass(frozen=True)
class GivenSettings:
    """A caller's settings, and which were named. A rule's threshold is named `keyframes.NAME`."""

    settings: Settings
    in_config: frozenset[str]
    as_keywords: frozenset[str]

    @classmethod
    def read(cls, config: Config, changes: Mapping[str, Any]) -> "GivenSettings":
        """A change that is None counts as not given."""
        if config is None:
            base = Settings()
            in_config = frozenset[str]()
        elif isinstance(config, Settings):
            base = config
            in_config = _names(vars(config))
        else:
            base, in_config = _from_file(local_path(config))
        changes = {name: value for name, value in changes.items() if value is not None}
        return cls(update(base, changes), in_config, _names(changes))

    def states(self, name: str) -> bool:
        """Whether the caller has settled a setting, which None and auto do not."""
        named = name in self.in_config or name in self.as_keywords
        return named and _value(self.settings, name) not in (None, "auto", {})

    def over(self, recorded: Mapping[str, Any]) -> Settings:
        """These settings, with a store's own wherever the caller gives none."""
        changes = self._unstated(recorded, self.settings)
        rules = self._unstated(recorded["keyframes"], self.settings.keyframes, "keyframes.")
        if changes.get("preset", self.settings.preset) != recorded["preset"]:
            rules.pop("rules", None)
        try:
            return update(self.settings, changes | {"keyframes": rules})
        except UsageError:  # They contradict the store's, which comparing the two will show.
            return self.settings

    def _unstated(self, recorded: Mapping[str, Any], own: Any, prefix: str = "") -> dict[str, Any]:
        names = [name for name in recorded if name in vars(own)]
        return {name: recorded[name] for name in names if not self.states(prefix + name)}

    def refuse(self, names: Collection[str], why: str, even_in_config: bool = False) -> None:
        """Raise if a setting is changed that would have no effect.

        One file of settings serves several commands, so it may usually hold such a setting.
        """
        if even_in_config:
            named = self.as_keywords | self.in_config
        else:
            named = self.as_keywords
        defaults = Settings()
        unused = []
        for name in sorted(named):
            changed = _value(self.settings, name) != _value(defaults, name)
            if changed and name.partition(".")[0] in names:
                unused.append(f"`{name.rpartition('.')[2]}`")
        if unused:
            raise UsageError(f"{listing(unused)} would have no effect: {why}. Leave that out.")


def load_settings(config: Config = None, **changes: Any) -> Settings:
    """The defaults, overridden by `config` (a TOML file or `Settings`), then by `changes`."""
    return GivenSettings.read(config, changes).settings


def _value(settings: Settings, name: str) -> Any:
    return operator.attrgetter(name)(settings)


def _names(changes: Mapping[str, Any]) -> frozenset[str]:
    names = set()
    for key, value in changes.items():
        if field_name(key) != "keyframes":
            names.add(field_name(key))
            continue
        if dataclasses.is_dataclass(value):
            value = vars(value)
        names |= {f"keyframes.{field_name(inner)}" for inner in value}
    return frozenset(names)


def _from_file(path: Path) -> tuple[Settings, frozenset[str]]:
    table = read_toml_file(path, 'Settings are written as `history = 3` or `preset = "3dfa"`')
    if not table and not read_text(path, TOML_BYTES).strip():
        notice(f"{path} is empty, so the defaults apply.")
    try:
        settings = update(Settings(), table)
    except UsageError as error:
        in_the_file = str(error).replace("`", "")  # Its keys are neither keywords nor flags.
        raise UsageError(f"{path}: {in_the_file}") from error
    files = {name: value for name, value in vars(settings).items() if isinstance(value, Path)}
    beside = {name: path.parent / file for name, file in files.items()}
    return update(settings, beside), _names(table)
