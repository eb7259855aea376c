"""The public names, arguments and flags, as JSON. `python -m tests.surface` prints them."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import os
import re
from unittest import mock

from peract2_zarr import cli

MODULES = ("", ".training", ".geometry", ".keyframes", ".export", ".transforms")
# Classes that users get from a call rather than by name, and the call that gives one.
RETURNED = {
    "ConversionReport": "convert",
    "EditReport": "subset",
    "KeyframeReport": "inspect_keyframes",
    "ValidationReport": "validate",
    "ViewReport": "view",
}


def parameters(call):
    """`name`, `name=default`, `*` before the keyword-only ones, and `**name`."""
    found = []
    for p in inspect.signature(call).parameters.values():
        if p.kind is p.KEYWORD_ONLY and "*" not in found:
            found.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        found.append(stars + p.name + ("" if p.default is p.empty else f"={p.default!r}"))
    return found


def members(name, cls):
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    found = {f"{name}.{field}": None for field in fields}
    for base in cls.__mro__:
        for key, value in vars(base).items() if base.__module__.startswith("peract2") else ():
            is_call = inspect.isfunction(value)
            if not key.startswith("_") or key in ("__len__", "__iter__", "__getitem__"):
                found.setdefault(f"{name}.{key}", parameters(value) if is_call else None)
    return found


def names():
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"peract2_zarr{suffix}")
        for short in module.__all__:
            name, value = f"{suffix}.{short}".lstrip("."), getattr(module, short)
            is_class = inspect.isclass(value)
            # Errors take what `Exception` does; a store or a loader comes only from its call.
            made_by_users = is_class and not issubclass(value, Exception)
            made_by_users &= short not in ("Store", "Loader")
            found[name] = parameters(value) if inspect.isfunction(value) or made_by_users else None
            found |= members(name, value) if is_class else {}
    for name, call in RETURNED.items():
        function = getattr(importlib.import_module("peract2_zarr"), call)
        found |= members(name, inspect.signature(function, eval_str=True).return_annotation)
    return found


def flags(command):
    text = io.StringIO()
    with (
        mock.patch.dict(os.environ, COLUMNS="120"),
        contextlib.redirect_stdout(text),
        contextlib.suppress(SystemExit),
    ):
        cli.main([command, "--help"])
    lines = re.findall(
        r"^\W ((?:--?[a-z][\w.-]*(?: [A-Z]+)?(?:, )?)+)", text.getvalue(), re.MULTILINE
    )
    return sorted({flag for line in lines for flag in re.findall(r"(?<!\S)-[\w.-]+", line)})


def surface():
    return {"names": names(), "flags": {command: flags(command) for command in cli.COMMANDS}}


if __name__ == "__main__":
    parts = [
        f' "{part}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for part, entries in surface().items()
    ]
    print("{\n" + "\n },\n".join(parts) + "\n }\n}")
