"""The replay format's constants, and its files as JSON."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from peract2_zarr.filetree.documents import Json, parse_json
from peract2_zarr.messages.errors import DataError

MANIFEST = "manifest.json"
FRAME = "ENU_RH"
STATUSES = ("active", "destroyed", "finished")
UNIT_TOLERANCE = 0.001
BOUNDS = [[-1000.0, -1000.0, 0.0], [1000.0, 1000.0, 1000.0]]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|//.*')
_MOST_LINES = 10_000


class ReplaySyntaxError(DataError):
    line: int | None = None
    cause = ""


def _error(path: Path, line: int | None, cause: str) -> ReplaySyntaxError:
    where = "" if line is None else f", line {line}"
    error = ReplaySyntaxError(f"{path}{where}: {cause}. Export or copy the replay again.")
    error.line = line
    error.cause = cause
    return error


def read_records(path: Path) -> Iterator[tuple[int, Json]]:
    """Each record with its line number. One may also span lines and have `//` comments."""
    lines: list[str] = []
    first = depth = 0
    try:
        with open(path, encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                bare = _STRING_OR_COMMENT.sub("", line)
                if not lines and not line.partition("//")[0].strip():
                    continue
                first = first if lines else number
                if "//" in line:
                    line = _STRING_OR_COMMENT.sub(lambda m: m[0] if m[0][0] == '"' else "", line)
                lines.append(line)
                depth += bare.count("{") - bare.count("}")
                if depth <= 0 or len(lines) > _MOST_LINES:
                    yield first, _parse(path, first, lines)
                    lines = []
                    depth = 0
    except FileNotFoundError:
        raise _error(path, None, "the file is missing") from None
    except (OSError, UnicodeDecodeError) as error:
        raise _error(path, None, f"it cannot be read ({error})") from error
    if lines:
        raise _error(path, first, "the record is not closed: it is truncated")


def _parse(path: Path, line: int, lines: list[str]) -> Json:
    try:
        record = parse_json("".join(lines))
    except ValueError as error:
        raise _error(path, line, f"it is not JSON ({getattr(error, 'msg', error)})") from error
    if not isinstance(record, dict):
        raise _error(path, line, "the record is not an object")
    return record


def read_manifest(folder: Path) -> Json:
    """The manifest, whose `episodes` each have an `id` and a `file` within the folder."""
    path = folder / MANIFEST
    records = [record for _, record in read_records(path)]
    if len(records) != 1 or not isinstance(records[0].get("episodes"), list):
        raise _error(path, None, "it is not one object with a list of episodes")
    for entry in records[0]["episodes"]:
        if not (
            isinstance(entry, dict) and all(isinstance(entry.get(k), str) for k in ("id", "file"))
        ):
            raise _error(path, None, "an episode lacks its id or its file")
        file = PurePosixPath(entry["file"])
        if file.is_absolute() or ".." in file.parts or "\0" in entry["file"]:
            raise _error(path, None, f"the file {entry['file']!r} is outside the folder")
    return records[0]
