"""The one way by which episodes get into a store, for `convert` and `StoreWriter` alike."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.conversion import existing
from peract2_zarr.conversion.append import MadeWith
from peract2_zarr.conversion.job import Admission, Converted, Converter
from peract2_zarr.filetree.documents import Json
from peract2_zarr.store.format.metadata import StoreMetadata
from peract2_zarr.store.publishing import staged
from peract2_zarr.store.publishing.instructions import fill_gaps, publish_stores
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.publishing.paths import check_free, is_taken, write_errors
from peract2_zarr.store.publishing.staging import Staging
from peract2_zarr.store.reading.store import Store
from peract2_zarr.store.writing.builder import StoreBuilder


@dataclass
class Destination:
    """A locked output, the finished store that is there, and the builder of the new one."""

    staging: Staging
    base: Store | None  # None if there is no store, or it is to be replaced.
    overwrite: bool
    live: bool  # Whether the episodes are handed in, and so cannot be read again.
    builder: StoreBuilder | None = None
    _admission: Admission = dataclasses.field(default_factory=Admission)

    @property
    def out(self) -> Path:
        return self.staging.out

    @property
    def known(self) -> tuple[int, int]:
        """The rows and episodes that the store has before this run."""
        if self.base is None:
            return 0, 0
        return len(self.base), len(self.base.metadata.episodes)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        if self.live:
            return write_errors(self.out, "go on, or open the writer again with resume=True")
        return write_errors(self.out, "run the same command again; it carries on where it stopped")

    def header(self, converter: Converter, sources: list[list[object]] | None) -> Json:
        """The first line of the journal: all that a later run has to agree with."""
        made = MadeWith.of(converter.metadata().settings, converter.spec, converter.metas)
        return {
            "made": made.settings,
            "rows": made.rows.to_json(),
            "storage": made.storage,
            "appended to": existing.identity(self.base),
            "after": self.known,
            "tasks": converter.tasks,
            "chosen images": converter.settings.images,
            "sources": sources,
        }

    def start(
        self,
        converter: Converter,
        header: Json,
        metadata: StoreMetadata,
        entries: Sequence[Json] = (),
    ) -> StoreBuilder:
        """Carry on after `entries`, which are intact in the staging folder."""
        metadata = dataclasses.replace(metadata, tasks=converter.tasks)
        self.builder = StoreBuilder(
            self.staging.folder, header, metadata, converter.metas, entries, durable=self.live
        )
        self._admission = Admission(self.builder.metadata().episodes, metadata.settings)
        return self.builder

    def commit(self, done: Converted, name: str) -> None:
        assert self.builder is not None
        self._admission.admit(done.record, name)
        self.builder.commit(done.record, done.encoded, done.instructions)

    def finish(self) -> None:
        """Complete the new store. The old one is looked at again: a user may have added to it."""
        base = self.base
        if self.builder is None:
            if base is not None:
                fill_gaps(self.out.parent, base.metadata.instructions)
            return
        if base is None:
            check_free(self.out, STORE, self.overwrite)
        else:
            base = existing.open_unchanged(base)
        self.builder.finish(base)


def open_base(out: Path, append: bool, overwrite: bool) -> Store | None:
    """The finished store that a run is compared with or adds to."""
    if overwrite:
        check_free(out, STORE, overwrite)
    if overwrite or not is_taken(out):
        return None
    return existing.open_existing(out, append)


@contextlib.contextmanager
def open_destination(out: Path, append: bool, overwrite: bool, live: bool) -> Iterator[Destination]:
    with contextlib.ExitStack() as stack:
        with write_errors(out):
            staging = stack.enter_context(staged(out))
            base = open_base(out, append, overwrite)
        yield Destination(staging, base, overwrite, live)


def complete(destinations: Sequence[Destination]) -> None:
    """Finish the stores, and publish together those that have changed."""
    for destination in destinations:
        with destination.writing():
            destination.finish()
    changed = [d for d in destinations if d.builder is not None]
    if changed:
        durable = any(d.live or d.base is not None for d in changed)
        with changed[0].writing():
            publish_stores([d.staging for d in changed], durable)
