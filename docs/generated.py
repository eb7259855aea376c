"""A hook of MkDocs, which puts each command's help and the table of settings into the pages."""

import os
import subprocess
import sys
from typing import Any

from peract2_zarr import Settings
from peract2_zarr.cli import COMMANDS
from peract2_zarr.cli.exporting import FORMATS
from peract2_zarr.cli.options import help_texts


def _help(command: str) -> str:
    arguments = [sys.executable, "-m", "peract2_zarr", *command.split(), "--help"]
    names = os.environ | {"COLUMNS": "80", "PYTHONIOENCODING": "utf-8"}
    text = subprocess.check_output(arguments, env=names, encoding="utf-8")
    return f"## {command}\n\n```text\n{text}```\n"


def _settings(defaults: Any) -> str:
    shown = {n: "" if n == "keyframes" else f"`{value!r}`" for n, value in vars(defaults).items()}
    rows = [f"| `{n}` | {shown[n]} | {text} |" for n, text in help_texts(type(defaults)).items()]
    return "\n".join(["| Name | Default | Meaning |", "|---|---|---|", *rows])


def on_page_markdown(markdown: str, **_context: Any) -> str:
    if "<!-- commands -->" in markdown:
        helps = map(_help, [*COMMANDS, *(f"export {name}" for name in FORMATS)])
        markdown = markdown.replace("<!-- commands -->", "\n".join(helps))
    tables = {"<!-- settings -->": Settings(), "<!-- keyframe settings -->": Settings().keyframes}
    for mark, defaults in tables.items():
        markdown = markdown.replace(mark, _settings(defaults))
    return markdown
