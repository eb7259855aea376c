"""The one committer: it puts episodes into a staged store in order, and can carry on later."""

import dataclasses
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import deflate
import numpy as np

from peract2_zarr.filetree.documents import Json
from peract2_zarr.selection.tasks import extend_tasks
from peract2_zarr.store.format.array_meta import ArrayMeta
from peract2_zarr.store.format.codec import ChunkCodec
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata, unite_instructions
from peract2_zarr.store.reading.store import Store
from peract2_zarr.store.writing.arrays import ArrayWriter, finish_array, finish_group
from peract2_zarr.store.writing.carry import carry_chunks, carry_users_files, carry_widened
from peract2_zarr.store.writing.encoded import EncodedRows
from peract2_zarr.store.writing.files import force_to_disk, remove, write_file
from peract2_zarr.store.writing.journal import ADDING, JOURNAL, as_line, start_journal


def checksum_text(checksums: Sequence[int]) -> str:
    """A fifth of the memory of a list, which counts with millions of rows."""
    return np.array(checksums, "<u4").tobytes().hex()


class StoreBuilder:
    """Adds episodes after those that `metadata` lists, which are an existing store's.

    `entries` is its whole state. An episode is committed once its line is in the journal, and
    `roll_back` brings the files back to any earlier number of entries.
    """

    def __init__(
        self,
        folder: Path,
        header: Json,
        metadata: StoreMetadata,
        metas: Mapping[str, ArrayMeta],
        entries: Sequence[Json] = (),
        durable: bool = False,
    ) -> None:
        """`entries` are known to be intact in `folder`. If `durable`, each commit is synced."""
        self._folder = folder
        self._store = folder / "store"
        self._header = header
        self._metadata = metadata
        self._metas = metas
        self._durable = durable
        self._base_rows = sum(record.rows for record in metadata.episodes)
        self._id_codecs = {name: ChunkCodec(metas[name]) for name in ("task_id", "episode_id")}
        self.entries = list(entries)
        self._settled = False
        start_journal(folder, header, self.entries, durable)
        self.roll_back(len(self.entries))
        # Named afresh, in case a worker of an earlier run is still writing to the old one.
        remove(folder / "spool")
        self.spool = str(folder / "spool" / uuid.uuid4().hex)
        os.makedirs(self.spool)
        if durable:
            force_to_disk(self._store, folder, folder.parent)

    def _count(self) -> None:
        records = [entry["episode"] for entry in self.entries if "episode" in entry]
        self.rows = self._base_rows + sum(record["rows"] for record in records)
        self.episodes = len(self._metadata.episodes) + len(records)
        self.tasks = extend_tasks(self._metadata.tasks, (record["task"] for record in records))

    def _raw_rows(self, name: str) -> Path:
        """Where the rows of an array with large chunks wait until the end."""
        return self._folder / "rows" / name

    def roll_back(self, count: int) -> None:
        """Keep `count` entries and no trace of any other. If this fails, it is tried again."""
        self._settled = False
        del self.entries[count:]
        self._count()
        size = sum(len(as_line(entry)) for entry in [self._header, *self.entries])
        os.truncate(self._folder / JOURNAL, size)
        if self._durable:
            force_to_disk(self._folder / JOURNAL)
        for folder in (self._store, self._folder / "rows"):
            folder.mkdir(exist_ok=True)
        for name in sorted(set(os.listdir(self._store)) - set(self._metas)):
            remove(self._store / name)
        for name, meta in self._metas.items():
            if meta.chunk_rows > 1:
                remove(self._store / name)
                with open(self._raw_rows(name), "ab") as file:
                    file.truncate((self.rows - self._base_rows) * meta.spec.row_bytes)
                continue
            (self._store / name).mkdir(exist_ok=True)
            for key in os.listdir(self._store / name):
                row = key.partition(".")[0]
                kept = row.isdecimal() and self._base_rows <= int(row) < self.rows
                if not (kept and key == meta.key(int(row))):
                    remove(self._store / name / key)
        (self._folder / ADDING).unlink(missing_ok=True)
        self._settled = True

    def _begin(self) -> None:
        if not self._settled:
            self.roll_back(len(self.entries))
        self._settled = False

    def commit(self, record: EpisodeRecord, encoded: EncodedRows, texts: Sequence[str]) -> None:
        """Add an episode. `encoded` lacks the task's and the episode's id, which are given here."""
        self._begin()
        if self._durable:
            write_file(str(self._folder / ADDING), str(self.episodes).encode())
        tasks = extend_tasks(self.tasks, [record.task])
        pieces: dict[str, Sequence[bytes | str]] = dict(encoded.pieces)
        checksums = dict(encoded.checksums)
        for name, number in (("task_id", tasks.index(record.task)), ("episode_id", self.episodes)):
            ids = np.full(record.rows, number, self._metas[name].spec.dtype)
            raw = self._metas[name].chunk_rows > 1
            if raw:
                own = [ids.tobytes()]
            else:
                own = [self._id_codecs[name].encode(ids[:1])] * record.rows
            pieces[name] = own
            checksums[name] = list(map(deflate.crc32, own))
        written = []
        for name in pieces:
            written += self._write(name, pieces[name])
        if self._durable:
            force_to_disk(*written, *{os.path.dirname(path) for path in written})
        entry = {
            "episode": record.to_json(),
            "id": self.episodes,
            "row": self.rows,
            "texts": list(texts),
            "size": encoded.size,
            "checksums": {name: checksum_text(crcs) for name, crcs in checksums.items()},
        }
        self._journal(entry)
        self.rows += record.rows
        self.episodes += 1
        self.tasks = tasks
        if self._durable:
            os.unlink(self._folder / ADDING)
        self._settled = True

    def _write(self, name: str, pieces: Sequence[bytes | str]) -> list[str]:
        meta = self._metas[name]
        folder = f"{self._store}/{name}/"
        if meta.chunk_rows > 1:
            paths = [str(self._raw_rows(name))] * len(pieces)
        else:
            paths = [folder + key for key in meta.keys(range(self.rows, self.rows + len(pieces)))]
        for path, piece in zip(paths, pieces, strict=True):
            if isinstance(piece, str):
                os.rename(piece, path)
            else:
                write_file(path, piece, append=meta.chunk_rows > 1)
        return paths

    def _journal(self, entry: Json) -> None:
        write_file(str(self._folder / JOURNAL), as_line(entry), append=True)
        if self._durable:
            force_to_disk(self._folder / JOURNAL)
        self.entries.append(entry)

    def note(self, entry: Json) -> None:
        """Record that an episode was skipped, or that the run stopped at one."""
        self._begin()
        self._journal(entry)
        self._settled = True

    def metadata(self) -> StoreMetadata:
        """What the store will say about itself, given the entries so far."""
        committed = [entry for entry in self.entries if "episode" in entry]
        records = [EpisodeRecord.from_json(entry["episode"]) for entry in committed]
        tables = []
        for record, entry in zip(records, committed, strict=True):
            if entry["texts"]:
                tables.append({record.task: {str(record.variation): entry["texts"]}})
        known = self._metadata
        return dataclasses.replace(
            known,
            tasks=self.tasks,
            arrays=sorted(self._metas),
            instructions=unite_instructions([known.instructions, *tables]),
            episodes=known.episodes + records,
            skipped=known.skipped + [e["skipped"] for e in self.entries if "skipped" in e],
        )

    def finish(self, base: Store | None) -> None:
        """Complete the store, with the rows and files of `base`, so that it can be published."""
        self._begin()
        for name, meta in self._metas.items():
            old = base.files.stored(name) if base else None
            folder = self._store / name
            if old is not None:
                meta = dataclasses.replace(
                    old.meta,
                    spec=meta.spec,
                    fill_value=old.meta.fill_value or meta.fill_value,
                    dimension_names=old.meta.dimension_names or meta.dimension_names,
                )
            meta = dataclasses.replace(meta, rows=self.rows)
            if meta.chunk_rows > 1:
                writer = ArrayWriter(folder, meta)
                if old:
                    writer.add_rows(old.read_all().astype(meta.spec.dtype))
                rows = np.fromfile(self._raw_rows(name), meta.spec.dtype)
                writer.add_rows(rows.reshape(-1, *meta.spec.shape))
                writer.finish()
                continue
            text = "".join(e["checksums"][name] for e in self.entries if "episode" in e)
            checksums = np.frombuffer(bytes.fromhex(text), "<u4")
            if old and old.spec != meta.spec:
                checksums = np.append(carry_widened(old, meta, folder), checksums)
            elif base and old:
                checksums = np.append(
                    carry_chunks(old, base.files.folder / name, folder), checksums
                )
            finish_array(folder, meta, checksums)
        finish_group(self._store, self.metadata(), base.files.attributes if base else {})
        if base:
            carry_users_files(base.files.folder, self._store)
        if self._durable or base:  # What it replaces cannot be made again, or holds such rows.
            for name, meta in self._metas.items():
                files = (self._store / name).glob("*" if meta.chunk_rows > 1 else ".[cz]*")
                force_to_disk(*files, self._store / name)
            force_to_disk(*self._store.glob(".z*"), self._store)
