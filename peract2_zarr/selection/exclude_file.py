"""The text file that lists episodes: one name a line, with `#` before a comment."""

import os
import re
from typing import NamedTuple

from peract2_zarr.filetree.user_files import local_path, read_text
from peract2_zarr.messages.text import one_line

_MOST_BYTES = 64_000_000
_COMMENT = re.compile(r"\s#")
_MARK = re.compile(r"\s#.*\[@([0-9a-f]{8})\]$")
_MOST_READINGS = 8


class Line(NamedTuple):
    """A name may itself hold `#` or end in a comma, so only the episodes tell where it ends."""

    readings: tuple[str, ...]  # The longest first.
    mark: str | None = None  # Of the recording that had the name when the line was written.
    is_comment: bool = False  # Unless an episode has just this name.


def read_lines(path: str | os.PathLike[str]) -> list[Line]:
    text = read_text(local_path(path), _MOST_BYTES)
    return [_line(line.strip()) for line in re.split(r"[\r\n]", text) if line.strip()]


def _line(text: str) -> Line:
    ends = [comment.start() for comment in _COMMENT.finditer(text)][:_MOST_READINGS]
    readings = []
    for end in (len(text), *reversed(ends)):
        name = text[:end].strip()
        readings += [name, name.rstrip(",;").strip("\"'")]
    mark = _MARK.search(text)
    readings = list(filter(None, dict.fromkeys(readings)))
    return Line(tuple(readings), mark[1] if mark else None, text.startswith("#"))


def line_for(name: str, mark: str | None, comment: str = "") -> str:
    """With the mark, the line never means a later recording that has taken the name."""
    words = [comment, f"[@{mark}]" if mark else ""]
    comment = " ".join(filter(None, words))
    return one_line(f"{name}  # {comment}" if comment else name)
