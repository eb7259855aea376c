"""The one committer: it puts episodes into a staged store in order, and can carry on later."""

import dataclasses
import errno
import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import deflate
import numpy as np

from peract2_zarr.filetree import FolderTree
from peract2_zarr.schema import Array
from peract2_zarr.store.array_meta import ArrayMeta, Json
from peract2_zarr.store.array_writer import ArrayWriter, finish_array, finish_group, write_file
from peract2_zarr.store.codec import ChunkCodec
from peract2_zarr.store.encoded import EncodedRows
from peract2_zarr.store.group import Group
from peract2_zarr.store.journal import extend_journal, read_journal, rewrite_journal
from peract2_zarr.store.metadata import EpisodeRecord, StoreMetadata, unite_instructions
from peract2_zarr.store.staging import Staging
from peract2_zarr.tasks import extend_tasks


def earlier_run(staging: Staging) -> tuple[Json | None, list[Json]]:
    """The header and the entries of an unfinished run.

    An entry has one of the keys `episode`, `skipped` and `stopped`.
    """
    entries = read_journal(staging.folder / "journal")
    return (entries[0], entries[1:]) if entries else (None, [])


def _as_text(checksums: Sequence[int]) -> str:
    """A fifth of the memory of a list, which counts with millions of rows."""
    return np.array(checksums, "<u4").tobytes().hex()


class StoreBuilder:
    """Adds episodes after those of `base`, whose own files are never changed."""

    def __init__(
        self,
        staging: Staging,
        header: Json,
        metadata: StoreMetadata,
        metas: Mapping[str, ArrayMeta],
        base: Group | None = None,
        resumed: Sequence[Json] = (),
    ) -> None:
        """Keeps the longest run of `resumed` entries whose chunks are intact on disk."""
        self._staging, self._metadata, self._metas, self._base = staging, metadata, metas, base
        self._journal = staging.folder / "journal"
        self._base_rows = base.arrays["action"].meta.rows if base else 0
        self._id_codec = ChunkCodec(metas["episode_id"])
        self.rows = self._base_rows
        self.episodes = len(metadata.episodes)
        self.entries: list[Json] = []
        for entry in resumed:
            if not self._is_intact(entry):
                break
            self._count(entry)
        if not self.entries:
            staging.clear()
        rewrite_journal(self._journal, [header, *self.entries])
        self._drop_uncommitted()
        # Named afresh, in case a worker of an earlier run is still writing to the old one.
        self.spool = str(staging.folder / "spool" / uuid.uuid4().hex)
        os.makedirs(self.spool)

    def _count(self, entry: Json) -> None:
        if "episode" in entry:
            self.rows += entry["episode"]["rows"]
            self.episodes += 1
        self.entries.append(entry)

    def _raw_rows(self, name: str) -> Path:
        """Where the rows of an array with large chunks wait until the end."""
        return self._staging.folder / "rows" / name

    def _is_intact(self, entry: Json) -> bool:
        """A machine that loses power can lose files that were written before their line."""
        tree = FolderTree(self._staging.folder)
        try:
            for name, checksums in entry.get("checksums", {}).items():
                meta, rows = self._metas[name], entry["episode"]["rows"]
                if meta.chunk_rows > 1:
                    start, size = self.rows - self._base_rows, meta.spec.row_bytes
                    pieces = iter([tree.read_part(f"rows/{name}", start * size, rows * size)])
                else:
                    keys = map(meta.key, range(self.rows, self.rows + rows))
                    pieces = (tree.read(f"store/{name}/{key}") for key in keys)
                if _as_text([deflate.crc32(piece) for piece in pieces]) != checksums:
                    return False
        except OSError:
            return False
        return True

    def _drop_uncommitted(self) -> None:
        store = self._staging.store
        shutil.rmtree(self._staging.folder / "spool", ignore_errors=True)
        (store / ".zgroup").unlink(missing_ok=True)
        for name, meta in self._metas.items():
            if meta.chunk_rows > 1:
                shutil.rmtree(store / name, ignore_errors=True)
                self._raw_rows(name).parent.mkdir(exist_ok=True)
                with open(self._raw_rows(name), "ab") as file:
                    file.truncate((self.rows - self._base_rows) * meta.spec.row_bytes)
                continue
            (store / name).mkdir(parents=True, exist_ok=True)
            for key in os.listdir(store / name):
                row = key.partition(".")[0]
                if not row.isdigit() or not self._base_rows <= int(row) < self.rows:
                    os.unlink(store / name / key)

    def commit(self, record: EpisodeRecord, encoded: EncodedRows, texts: Sequence[str]) -> None:
        """Add an episode. `encoded` lacks `episode_id`, which only the committer can know."""
        ids = np.full(record.rows, self.episodes, np.int32)
        raw = self._metas["episode_id"].chunk_rows > 1
        id_pieces = [ids.tobytes()] if raw else [self._id_codec.encode(ids[:1])] * record.rows
        checksums = encoded.checksums | {"episode_id": list(map(deflate.crc32, id_pieces))}
        every_piece: dict[str, Sequence[bytes | str]] = {**encoded.pieces, "episode_id": id_pieces}
        for name, pieces in every_piece.items():
            meta, folder = self._metas[name], f"{self._staging.store}/{name}/"
            for row, piece in enumerate(pieces, self.rows):
                if isinstance(piece, str):
                    os.rename(piece, folder + meta.key(row))
                elif meta.chunk_rows == 1:
                    write_file(folder + meta.key(row), piece)
                else:
                    with open(self._raw_rows(name), "r+b") as file:
                        file.seek((row - self._base_rows) * meta.spec.row_bytes)
                        file.write(piece)
        entry = {"episode": vars(record), "texts": list(texts), "size": encoded.size}
        self.note(entry | {"checksums": {n: _as_text(crcs) for n, crcs in checksums.items()}})

    def note(self, entry: Json) -> None:
        extend_journal(self._journal, entry)
        self._count(entry)

    def metadata(self) -> StoreMetadata:
        """What the store will say about itself, given the entries so far."""
        committed = [entry for entry in self.entries if "episode" in entry]
        records = [EpisodeRecord(**entry["episode"]) for entry in committed]
        tables = [
            {record.task: {str(record.variation): entry["texts"]}}
            for record, entry in zip(records, committed, strict=True)
            if entry["texts"]
        ]
        known = self._metadata
        return dataclasses.replace(
            known,
            tasks=extend_tasks(known.tasks, (record.task for record in records)),
            instructions=unite_instructions([known.instructions, *tables]),
            episodes=known.episodes + records,
            skipped=known.skipped + [e["skipped"] for e in self.entries if "skipped" in e],
        )

    def finish(self) -> StoreMetadata:
        """Complete the store and give it its name."""
        for name, meta in self._metas.items():
            old = self._base.arrays[name] if self._base else None
            meta = dataclasses.replace(
                meta, rows=self.rows, attributes=old.meta.attributes if old else {}
            )
            folder = self._staging.store / name
            if meta.chunk_rows > 1:
                writer = ArrayWriter(folder, meta)
                if old:
                    writer.add_rows(old.read_all(strict=True))
                rows = np.fromfile(self._raw_rows(name), meta.spec.dtype)
                writer.add_rows(rows.reshape(-1, *meta.spec.shape))
                writer.finish()
            else:
                text = "".join(e["checksums"][name] for e in self.entries if "episode" in e)
                new = np.frombuffer(bytes.fromhex(text), "<u4")
                finish_array(folder, meta, np.concatenate([self._link_base(name), new]))
        metadata = self.metadata()
        finish_group(self._staging.store, metadata, self._base.attributes if self._base else {})
        self._staging.publish()
        return metadata

    def _link_base(self, name: str) -> Array:
        """Share the earlier rows' files with the new store, and return their checksums."""
        if self._base is None:
            return np.zeros(0, np.uint32)
        old = self._base.arrays[name]
        for row in range(self._base_rows):
            key = f"{name}/{old.meta.key(row)}"
            source, target = f"{self._base.path}/{key}", f"{self._staging.store}/{key}"
            try:
                os.link(source, target)
            except OSError as error:
                if error.errno == errno.ENOENT:
                    raise old.missing(row) from None
                shutil.copyfile(source, target)  # This file system has no hard links.
        if len(old.checksums) == self._base_rows:
            return old.checksums
        return np.array([deflate.crc32(old.packed(row)) for row in range(self._base_rows)])
