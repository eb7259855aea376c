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
from peract2_zarr.filetree.places import as_url, place_of
from peract2_zarr.messages.options import flags_of, worded
from peract2_zarr.store.reading.group import is_group
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.reading.store import StoreLike

JSON = Option(bool, False, "Print JSON instead of text.", Group.OUTPUT)
TASK_NAMES = options_of(open_store, "task_names")
OWN_ARRAYS = options_of(open_store, "own_arrays")
_CONFIG = Option(Path | None, None, "Read the settings from this TOML file. Flags override it.")
_METAVARS = {
    "out": "OUT",
    "size": "N|{HEIGHT WIDTH}",
    "calibrated_size": "HEIGHT WIDTH",
    "gripper_range": "CLOSED OPEN [CLOSED OPEN]",
    "rules": "RULE [RULE ...]",
    "variations": "N [N ...]",
    "depth_units": "CAMERA UNIT [CAMERA UNIT ...]",
    **dict.fromkeys(("episodes", "exclude"), "EPISODE [EPISODE ...]"),
}


class Call:
    def __init__(self, name: str, arguments: list[str], own_process: bool) -> None:
        self.name, self._own_process = name, own_process
        self.progress = sys.stderr.isatty()
        self.flags = dict(SETTING_FLAGS)
        # The parser quotes what it rejects, so it sees no login and no query.
        self._secrets: dict[str, list[str]] = {}
        self.arguments = list(map(self._without_secrets, arguments))

    def _without_secrets(self, argument: str) -> str:
        flag, equals, value = argument.partition("=") if argument[:1] == "-" else ("", "", argument)
        url = as_url(value)
        if url is None or not (url.login or url.query):
            return argument
        self._secrets.setdefault(str(url), []).append(value)
        return f"{flag}{equals}{url}"

    def _with_secrets(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._with_secrets, value))
        whole = self._secrets.get(value) if isinstance(value, str) else None
        return whole.pop(0) if whole else value

    def parse(
        self, command: Callable[..., object], options: Mapping[str, Option], **positional: str
    ) -> dict[str, Any]:
        """The values by name. The docstring of `command` heads the help.

        `positional` gives the options that have no flag, each with its name in the help. They stay
        text, since `Path` would spoil a URL, and one whose name ends in dots takes several.
        """
        groups: dict[Group | None, list[Any]] = {group: [] for group in (None, *Group)}
        for name, option in options.items():
            self.flags |= {} if name in positional else flags_of([name], option.prefix)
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
                fields.append(
                    (group.name, Annotated[section, tyro.conf.arg(name=group.value, help="")])
                )
        parsed: Any = tyro.cli(
            _record(inspect.getdoc(command) or "", fields),
            prog=f"peract2-zarr {self.name}",
            args=self.arguments,
            config=(tyro.conf.DisallowNone, tyro.conf.HelptextFromCommentsOff),
        )
        if self._own_process:  # All is imported now: see `cli._run`.
            gc.freeze()
            gc.enable()
        values = vars(parsed)
        values |= {name: self._with_secrets(values[name]) for name in positional}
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
                help=worded(option.help),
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
        """As `parse`, with `config` and with those settings that a flag gives."""
        early = argparse.ArgumentParser(self.name, add_help=False, allow_abbrev=False)
        early.add_argument("--config", nargs="?")
        base = load_settings(early.parse_known_args(self.arguments)[0].config)
        settings = {
            n: o for n, o in setting_options(base).items() if writes or o.group not in WRITING
        }
        rules = setting_options(base.keyframes, "keyframes.")
        given = self.parse(command, {**options, "config": _CONFIG} | settings | rules, **positional)
        changes = self._take_flagged(given, settings)
        changes["keyframes"] = self._take_flagged(given, rules)
        return given | changes

    def _take_flagged(self, given: dict[str, Any], options: Mapping[str, Option]) -> dict[str, Any]:
        """A flag that repeats the default counts too, since a store's own setting may differ."""
        typed = {argument.partition("=")[0].replace("_", "-") for argument in self.arguments}
        flagged = {}
        for name, option in options.items():
            value = given.pop(name)
            flags = flags_of([name, f"no_{name}"], option.prefix).values()
            if value != option.default or not typed.isdisjoint(flags):
                flagged[name] = value
        return flagged


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def _record(description: str, fields: list[Any]) -> type:
    return dataclasses.make_dataclass(
        "Options", fields, kw_only=True, namespace={"__doc__": description}
    )


def _metavar(name: str, hint: Any) -> str | None:
    if hint in (bool, int):  # As of `sample --episodes`, which is a count.
        return None
    return _METAVARS.get(name, "NAME [NAME ...]" if hint in (Words, Words | None) else None)


def named(path: StoreLike, task_names: Words | None, only_foreign: bool = False) -> StoreLike:
    """The store with these task names, or just its path if there are none."""
    is_source = isinstance(path, str) and only_foreign and not is_group(place_of(path))
    if task_names is None or is_source:
        return path
    store = open_store(path)
    if only_foreign and not store._files.is_foreign:
        return store
    return open_store(store, task_names=task_names)


def shown(given: dict[str, Any]) -> dict[str, Any]:
    """The values of a command that takes one store or some sources, for its library call."""
    names = given.pop("task_names")
    return given | ({"source": named(given["source"][0], names)} if names else {})
