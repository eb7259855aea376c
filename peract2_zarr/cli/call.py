"""One call of a command: parse its arguments, and say what it has to say in terms of its flags."""

import argparse
import dataclasses
import gc
import inspect
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import tyro

from peract2_zarr.cli.options import REQUIRED, WRITING, Option, Words, options_of, setting_options
from peract2_zarr.config import load_settings
from peract2_zarr.config.marks import Group
from peract2_zarr.config.settings import SETTING_FLAGS
from peract2_zarr.filetree.places import place_of
from peract2_zarr.messages.options import as_flags, flags_of
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.store import StoreLike, open_store

JSON = Option(bool, False, "Print JSON instead of text.", Group.OUTPUT)
TASK_NAMES = options_of(open_store, "task_names")
_CONFIG = Option(Path | None, None, "Read the settings from this TOML file. Flags override it.")
_METAVARS = {
    "out": "OUT",
    "size": "N|{HEIGHT WIDTH}",
    "rules": "RULE [RULE ...]",
    "variations": "N [N ...]",
    "depth_units": "CAMERA UNIT [CAMERA UNIT ...]",
    **dict.fromkeys(("episodes", "exclude"), "EPISODE [EPISODE ...]"),
}


class Call:
    def __init__(self, name: str, arguments: list[str], own_process: bool) -> None:
        self.name, self.arguments, self._own_process = name, arguments, own_process
        self.progress = sys.stderr.isatty()
        self._flags = dict(SETTING_FLAGS)

    def parse(
        self, command: Callable[..., object], options: Mapping[str, Option], **positional: str
    ) -> dict[str, Any]:
        """The values by name. The docstring of `command` heads the help.

        `positional` gives the options that have no flag, each with its name in the help. They stay
        text, since `Path` would spoil a URL, and one whose name ends in dots takes several.
        """
        groups: dict[Group | None, list[Any]] = {group: [] for group in (None, *Group)}
        for name, option in options.items():
            self._flags |= {} if name in positional else flags_of([name], option.prefix)
        for name, option in options.items():
            if metavar := positional.get(name):
                hint = Words if metavar.endswith("...") else str
                hint = option.hint if metavar.startswith("{") else hint
                option = Option(hint, REQUIRED, option.help, None, metavar, positional=True)
            groups[option.group].append(self._field(name, option))
        fields = groups.pop(None)
        for group, own in groups.items():
            if group and own:
                section: Any = _record(" ", own)
                fields.append((group.name, Annotated[section, tyro.conf.arg(name=group.value)]))
        parsed: Any = tyro.cli(
            _record(inspect.getdoc(command) or "", fields),
            prog=f"peract2-zarr {self.name}",
            args=self.arguments,
            config=(tyro.conf.DisallowNone,),
        )
        if self._own_process:  # All is imported now: see `cli._run`.
            gc.freeze()
            gc.enable()
        values = vars(parsed)
        for group in Group:
            values |= vars(values.pop(group.name)) if group.name in values else {}
        return values

    def _field(self, name: str, option: Option) -> tuple[Any, ...]:
        hint, default = option.hint, option.default
        unset = default is False or default in (None, (), {})
        behaviour = "(required)" if default is REQUIRED else "" if unset else None
        marks: list[Any] = [
            tyro.conf.arg(
                metavar=option.metavar or _metavar(name, hint),
                help=self.worded(option.help),
                help_behavior_hint=behaviour,
                aliases=["-o"] if name == "out" and not option.positional else None,
                prefix_name=bool(option.prefix),
            ),
            *[tyro.conf.Positional] * option.positional,
            *[tyro.conf.FlagCreatePairsOff] * (default is False and not option.negatable),
        ]
        field = [] if default is REQUIRED else [dataclasses.field(default_factory=lambda: default)]
        return (name, Annotated[(hint, *marks)], *field)

    def parse_with_settings(
        self,
        command: Callable[..., object],
        options: Mapping[str, Option],
        writes: bool = False,
        **positional: str,
    ) -> dict[str, Any]:
        """As `parse`, with `config`: the settings of `--config`, changed by their flags."""
        early = argparse.ArgumentParser(self.name, add_help=False, allow_abbrev=False)
        early.add_argument("--config", nargs="?")
        base = load_settings(early.parse_known_args(self.arguments)[0].config)
        settings = {
            n: o for n, o in setting_options(base).items() if writes or o.group not in WRITING
        }
        rules = setting_options(base.keyframes, "keyframes.")
        given = self.parse(command, {**options, "config": _CONFIG} | settings | rules, **positional)
        changes = {name: given.pop(name) for name in settings}
        keyframes = {name: given.pop(name) for name in rules}
        return given | {"config": load_settings(base, keyframes=keyframes, **changes)}

    def worded(self, value: Any) -> Any:
        """With flags for keywords, in a text or throughout a JSON document."""
        if isinstance(value, dict):
            return {key: self.worded(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.worded(item) for item in value]
        return as_flags(value, self._flags) if isinstance(value, str) else value

    def print(self, result: object) -> None:
        print(self.worded(str(result)))

    def print_json(self, document: Any) -> None:
        print(json.dumps(self.worded(document), indent=2))


def _record(description: str, fields: list[Any]) -> type:
    return dataclasses.make_dataclass(
        "Options", fields, kw_only=True, namespace={"__doc__": description}
    )


def _metavar(name: str, hint: Any) -> str | None:
    if hint in (bool, int):  # As of `sample --episodes`, which is a count.
        return None
    return _METAVARS.get(name, "NAME [NAME ...]" if hint in (Words, Words | None) else None)


def named(path: str, task_names: Words | None, only_foreign: bool = False) -> StoreLike:
    """The store with these task names, or just its path if there are none."""
    if task_names is None or (only_foreign and not is_group(place_of(path))):
        return path
    store = open_store(path)
    return store if only_foreign and not store.is_foreign else store.with_task_names(task_names)


def shown(given: dict[str, Any]) -> dict[str, Any]:
    """The values of a command that takes one store or some sources, for its library call."""
    names = given.pop("task_names")
    return given | ({"source": named(given["source"][0], names)} if names else {})
