"""A hook of MkDocs, which puts each command's help and the table of settings into the pages."""

import os
import subprocess
import sys
from typing import Any

from peract2_zarr import KeyframeSettings, Settings
from peract2_zarr.cli import COMMANDS
from peract2_zarr.cli.settings import help_texts


def _help(command: str) -> str:
    arguments = [sys.executable, "-m", "peract2_zarr", *command.split(), "--help"]
    names = os.environ | {"COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
    text = subprocess.check_output(arguments, env=names, encoding="utf-8")
    return f"### `{command}` {{#command-{command.replace(' ', '-')}}}\n\n```text\n{text}```\n"


def _table(*groups: type) -> str:
    lines = ["| Name | Default | Meaning |", "|---|---|---|"]
    for group in groups:
        defaults = vars(group())
        for name, text in help_texts(group).items():
            default = "" if name == "keyframes" else f"`{defaults[name]!r}`"
            lines.append(f"| `{name}` | {default} | {text} |")
    return "\n".join(lines)


def on_page_markdown(markdown: str, **_context: Any) -> str:
    if "<!-- commands -->" in markdown:
        markdown = markdown.replace("<!-- commands -->", "\n".join(map(_help, COMMANDS)))
    markdown = markdown.replace("<!-- settings -->", _table(*Settings.__bases__))
    return markdown.replace("<!-- keyframe settings -->", _table(KeyframeSettings))
