"""The record of what a writer has committed: a header, then one JSON line for each episode.

An entry has one of the keys `episode`, `skipped` and `stopped`. Each line ends in a tab and its
own checksum, and the header has a copy, so damage to one line costs no other.
"""

import itertools
import json
import os
from dataclasses import dataclass
from pathlib import Path

import deflate

from peract2_zarr.filetree.documents import Json, parse_json
from peract2_zarr.store.format.upgrade import upgraded_journal
from peract2_zarr.store.writing.files import force_to_disk, remove, replace_file

JOURNAL = "journal"
SALVAGE = "salvage"  # Holds a damaged run while its sound episodes are committed again.
ADDING = "adding"  # Present during a live commit, so that its leftovers are known for such.
_HEADER_COPY = "journal.header"
_PARTS = (JOURNAL, _HEADER_COPY, ADDING, "store", "rows")
_MOVED = "moved"


@dataclass(frozen=True)
class Journal:
    folder: Path  # Holds the run's files.
    header: Json | None
    entries: list[Json | None]  # None for a damaged line.
    has_chunks: bool  # Whether rows lie beside it that are not just an interrupted add's.

    @property
    def is_live(self) -> bool:
        """Whether its episodes were, or may have been, handed in live rather than read."""
        return self.header is None or self.header["sources"] is None

    @property
    def holds_work(self) -> bool:
        return bool(self.entries) or (self.has_chunks and self.is_live)


def as_line(entry: Json) -> bytes:
    text = json.dumps(entry).encode()
    return b"%s\t%08x\n" % (text, deflate.crc32(text))


def _parse(line: bytes) -> Json | None:
    text, tab, checksum = line.partition(b"\t")
    try:
        entry = parse_json(text)
    except ValueError:
        return None
    # An unfinished run on a user's disk may have lines without a checksum.
    sound = not tab or checksum == b"%08x" % deflate.crc32(text)
    if sound and isinstance(entry, dict):
        return entry
    return None


def _lines(path: Path) -> list[bytes]:
    """What follows the last line break was never committed."""
    try:
        return path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return []


def move_to_salvage(folder: Path) -> Path:
    """Move a run's files into a folder of their own, which stays as it is until all is rebuilt.

    Safe to repeat after an interruption at any point.
    """
    salvage = folder / SALVAGE
    salvage.mkdir(exist_ok=True)
    if not (salvage / _MOVED).exists():
        for name in _PARTS:
            if (folder / name).exists():
                os.rename(folder / name, salvage / name)
        (salvage / _MOVED).touch()
        force_to_disk(salvage, folder)
    for name in _PARTS:
        remove(folder / name)
    return salvage


def read_journal(folder: Path) -> Journal:
    """The unfinished run in a staging folder."""
    if (folder / SALVAGE).exists():
        folder = move_to_salvage(folder)
    first, *entries = [*map(_parse, _lines(folder / JOURNAL))] or [None]
    headers = [first, *map(_parse, _lines(folder / _HEADER_COPY))]
    header = next((found for found in headers if found and "made" in found), None)
    if first and first is not header:
        entries.insert(0, first)
    if header is not None:
        header, entries = upgraded_journal(header, entries)
    files = itertools.chain(folder.glob("store/*/[0-9]*"), folder.glob("rows/*"))
    committing = any(folder.glob(f"{JOURNAL}*")) and not (folder / ADDING).exists()
    has_chunks = committing and any(path.stat().st_size for path in files)
    return Journal(folder, header, entries, has_chunks)


def start_journal(folder: Path, header: Json, entries: list[Json], durable: bool) -> None:
    replace_file(folder / JOURNAL, b"".join(map(as_line, [header, *entries])), durable)
    if durable:
        replace_file(folder / _HEADER_COPY, as_line(header), durable)


def peek_at_journal(folder: Path) -> tuple[Json | None, list[Json]]:
    """The header and the sound entries. It changes nothing, so it needs no lock."""
    for place in (folder / SALVAGE, folder):
        try:
            lines = [*_lines(place / JOURNAL), *_lines(place / _HEADER_COPY)]
        except OSError:  # Whoever takes the lock reports it.
            continue
        found = list(filter(None, map(_parse, lines)))
        headers = [entry for entry in found if "made" in entry]
        if headers:
            header, entries = upgraded_journal(headers[0], [e for e in found if "made" not in e])
            return header, list(filter(None, entries))
    return None, []
