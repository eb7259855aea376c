"""Check an unfinished run's episodes on disk, and rebuild a live run from those that are sound."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import deflate
import numpy as np

from peract2_zarr.filetree import FolderTree
from peract2_zarr.filetree.documents import Json
from peract2_zarr.schema import Array
from peract2_zarr.store.format.array_meta import ArrayMeta
from peract2_zarr.store.format.codec import ChunkCodec
from peract2_zarr.store.format.metadata import EpisodeRecord
from peract2_zarr.store.writing.builder import StoreBuilder, checksum_text
from peract2_zarr.store.writing.encoded import EncodedRows
from peract2_zarr.store.writing.files import share_file
from peract2_zarr.store.writing.journal import ADDING, Journal


@dataclass(frozen=True)
class StagedRun:
    """The files of an unfinished run, which began after `base_rows` and `base_episodes`."""

    journal: Journal
    metas: Mapping[str, ArrayMeta]
    base_rows: int
    base_episodes: int

    def entries(self) -> Iterator[Json | None]:
        """The journal's entries. One without an episode's id or first row gets them by counting."""
        number = self.base_episodes
        row = self.base_rows
        for entry in self.journal.entries:
            if entry is not None and "episode" in entry:
                entry = entry | {"id": entry.get("id", number), "row": entry.get("row", row)}
                number = entry["id"] + 1
                row = entry["row"] + entry["episode"]["rows"]
            yield entry

    def _chunks(self, entry: Json, name: str) -> list[str]:
        rows = range(entry["row"], entry["row"] + entry["episode"]["rows"])
        return [f"store/{name}/{key}" for key in self.metas[name].keys(rows)]

    def _raw_rows(self, entry: Json, name: str) -> bytes:
        size = self.metas[name].spec.row_bytes
        start = entry["row"] - self.base_rows
        rows = entry["episode"]["rows"]
        return FolderTree(self.journal.folder).read_part(f"rows/{name}", start * size, rows * size)

    def read(self, entry: Json, name: str) -> Iterator[Array]:
        """A sound entry's rows of one array, in blocks."""
        meta = self.metas.get(name)
        if meta is not None and meta.chunk_rows > 1:
            yield np.frombuffer(self._raw_rows(entry, name), meta.spec.dtype).reshape(
                -1, *meta.spec.shape
            )
        elif meta is not None:
            for chunk in self._chunks(entry, name):
                row = np.empty((1, *meta.spec.shape), meta.spec.dtype)
                ChunkCodec(meta).decode(FolderTree(self.journal.folder).read(chunk), row)
                yield row

    def fault(self, entry: Json) -> str | None:
        """Why an entry's chunks are not as it says. Files can be lost with the power, or later."""
        for name, checksums in entry.get("checksums", {}).items():
            try:
                if self.metas[name].chunk_rows > 1:
                    pieces = iter([self._raw_rows(entry, name)])
                else:
                    pieces = map(FolderTree(self.journal.folder).read, self._chunks(entry, name))
                if checksum_text([deflate.crc32(piece) for piece in pieces]) != checksums:
                    return f"its {name} is damaged"
            except FileNotFoundError:
                return f"a chunk of its {name} is missing"
        return None

    def losses(self) -> tuple[list[Json], list[str]]:
        """The entries of a live run that verify, and a line for each episode that does not."""
        sound = []
        lost = []
        number = self.base_episodes
        end = self.base_rows
        for entry in filter(None, self.entries()):
            lost += [
                f"episode {n}: its journal line is damaged" for n in range(number, entry["id"])
            ]
            number = entry["id"] + 1
            end = entry["row"] + entry["episode"]["rows"]
            fault = self.fault(entry)
            if fault is None:
                sound.append(entry)
            else:
                name = entry["episode"]["origin"] or entry["episode"]["task"]
                lost.append(f"episode {entry['id']} ({name}): {fault}")
        adding = self.journal.folder / ADDING
        interrupted = adding.exists() and adding.read_bytes() == b"%d" % number
        if not interrupted and self._has_rows_from(end):
            lost.append(f"episode {number} and any after it: the journal has no sound line for it")
        return sound, lost

    def _has_rows_from(self, row: int) -> bool:
        for name, meta in self.metas.items():
            path = self.journal.folder / "rows" / name
            size = path.stat().st_size if path.exists() else 0
            if size > (row - self.base_rows) * meta.spec.row_bytes:
                return True
            if (
                meta.chunk_rows == 1
                and (self.journal.folder / "store" / name / meta.key(row)).exists()
            ):
                return True
        return False

    def commit_again(self, entry: Json, builder: StoreBuilder) -> None:
        encoded = EncodedRows(size=entry["size"])
        for name in entry["checksums"].keys() - {"task_id", "episode_id"}:
            if self.metas[name].chunk_rows > 1:
                encoded.pieces[name] = [self._raw_rows(entry, name)]
            else:
                encoded.pieces[name] = []
                for at, chunk in enumerate(self._chunks(entry, name)):
                    link = f"{builder.spool}/{name}.{at}"
                    share_file(self.journal.folder / chunk, link)
                    encoded.pieces[name].append(link)
            checksums = bytes.fromhex(entry["checksums"][name])
            encoded.checksums[name] = np.frombuffer(checksums, "<u4").tolist()
        builder.commit(EpisodeRecord.from_json(entry["episode"]), encoded, entry["texts"])
