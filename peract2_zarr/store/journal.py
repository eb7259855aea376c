"""The record of what a writer has committed: one JSON line after another."""

import json
from pathlib import Path

from peract2_zarr.store.array_meta import Json
from peract2_zarr.store.array_writer import write_file


def _line(entry: Json) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def read_journal(path: Path) -> list[Json]:
    """The whole lines. What follows a torn one was never committed."""
    try:
        *lines, _torn = path.read_bytes().split(b"\n")
    except FileNotFoundError:
        return []
    entries = []
    for line in lines:
        try:
            entries.append(json.loads(line))
        except ValueError:
            break
    return entries


def rewrite_journal(path: Path, entries: list[Json]) -> None:
    write_file(f"{path}.new", b"".join(map(_line, entries)))
    Path(f"{path}.new").replace(path)


def extend_journal(path: Path, entry: Json) -> None:
    """The commit point: an episode counts once its line is whole."""
    write_file(str(path), _line(entry), append=True)
