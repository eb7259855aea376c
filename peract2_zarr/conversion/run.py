"""Carry out the plan for one store."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Generator, Sequence

from peract2_zarr.conversion import existing
from peract2_zarr.conversion.append import check_store_right
from peract2_zarr.conversion.destination import Destination
from peract2_zarr.conversion.job import Admission, Converted, Converter, Failed
from peract2_zarr.conversion.plan import Plan
from peract2_zarr.conversion.report import StoreReport
from peract2_zarr.conversion.resume import usable_entries
from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import bullets, counted, listing, one_line
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.select import survey
from peract2_zarr.store.reading.provenance import still_removed
from peract2_zarr.store.reading.store import Store
from peract2_zarr.store.writing.builder import StoreBuilder
from peract2_zarr.workers.pool import Workers

_EXCLUDED = "it was excluded before, so it stays out. `overwrite=True` starts afresh"


class Run:
    """Made before anything is written: it finds what `base`, the store at the output, lacks."""

    def __init__(
        self, plan: Plan, base: Store | None, workers: Workers, append: bool, progress: bool
    ) -> None:
        self.plan = plan
        self._base = base
        self.workers = workers
        self._progress = progress
        self._notes: defaultdict[str, list[str]] = defaultdict(list)
        self.todo = plan.refs
        self._metadata = dataclasses.replace(plan.converter.metadata(), left_out=plan.left_out)
        self.hands = plan.converter.spec.hands
        if base is not None:
            self.todo = self._lacking(base, append)
            self._metadata = existing.metadata_to_extend(
                base, plan.converter, self.todo, plan.left_out
            )
        if self.todo:
            earlier = [] if base is None else base.metadata.excluded
            now = existing.excluded_records(plan.excluded, plan.converter, workers)
            excluded = still_removed([*earlier, *now], [])
            self._metadata = dataclasses.replace(self._metadata, excluded=excluded)

    def _lacking(self, base: Store, append: bool) -> list[EpisodeRef]:
        converter = self.plan.converter
        workers = self.workers
        check_store_right(base, converter.settings, self.plan.mends)
        existing.check_same_settings(base, converter)
        todo, gone = existing.find_new(base, self.plan.refs, converter, workers)
        excluded = existing.excluded_before(base, todo, converter, workers)
        for ref in excluded:
            self._notes[_EXCLUDED].append(ref.name)
        todo = [ref for ref in todo if ref not in excluded]
        skipped = {entry["origin"] for entry in base.metadata.skipped}
        if converter.settings.on_error == "skip" and {ref.origin for ref in todo} <= skipped:
            results = list(workers.map(dataclasses.replace(converter, keep=False).convert, todo))
            if not any(isinstance(result, Converted) for result in results):
                todo = []
        if not append and (todo or gone):
            changes = [f"{one_line(ref.name)}: not in the store" for ref in todo]
            changes += [f"{one_line(record.origin)}: not in the source" for record in gone]
            raise UsageError(
                f"{base.path} already exists, and its episodes differ from the source's:"
                f"{bullets(changes)}Pass `append=True` to add what it lacks, or "
                "`overwrite=True` to replace it."
            )
        unwanted = {ref.path for ref in self.plan.excluded}
        held = [record.name for record in gone if record.path in unwanted]
        if held:
            raise UsageError(
                f"{base.path} already holds {listing(held, 3)}, and an append removes nothing. Use "
                "`peract2-zarr subset --exclude`, or pass `overwrite=True`."
            )
        reasons = existing.not_to_append(base, todo, gone, converter, workers)
        for ref, reason in reasons.items():
            self._notes[reason].append(ref.name)
        wanted = [ref for ref in todo if ref not in reasons]
        if wanted:
            existing.check_extendable(base)
        return wanted

    def _up_to_date(self) -> StoreReport:
        return StoreReport(self.plan.out, "up to date", self._metadata, notes=self._told())

    def rehearse(self) -> StoreReport:
        """Do all the work, and drop the chunks: only so is every problem found."""
        if not self.todo:
            return self._up_to_date()
        records = []
        skipped = []
        size = 0
        admission = Admission(self._metadata.episodes, self._metadata.settings)
        for ref, result in self._results(dataclasses.replace(self.plan.converter, keep=False), 0):
            if isinstance(result, Failed):
                skipped.append(_skip_entry(ref, result))
            else:
                admission.admit(result.record, ref.name)
                records.append(result.record)
                size += result.encoded.size
        metadata = dataclasses.replace(self._metadata, episodes=records, skipped=skipped)
        notes = (*self._told(), *survey([*self.plan.refs, *self.plan.excluded]))
        return StoreReport(self.plan.out, "dry run", metadata, len(records), 0, size, notes)

    def write(self, destination: Destination) -> StoreReport:
        """Commit every episode. The caller completes and publishes the store."""
        if not self.todo:
            return self._up_to_date()
        converter = self.plan.converter
        todo = self.todo
        header = destination.header(
            converter, [[ref.origin, ref.split, ref.recording.size] for ref in todo]
        )
        entries = usable_entries(destination, header, todo, converter, self.workers)
        if not entries:
            destination.staging.start_afresh(discard=True)
        builder = destination.start(converter, header, self._metadata, entries)
        before = len(self._metadata.episodes)
        resumed = builder.episodes - before
        if self.workers.can_reach(builder.spool):
            converter = dataclasses.replace(converter, spool=builder.spool)
        try:
            self._commit_all(destination, builder, converter)
        except DataError:
            if builder.episodes == before:  # There is nothing to resume.
                destination.builder = None
                destination.staging.clear()
            raise
        return StoreReport(
            path=self.plan.out,
            status="written" if self._base is None else "appended",
            added=builder.episodes - before,
            resumed=resumed,
            size=sum(entry.get("size", 0) for entry in builder.entries),
            notes=(*self._told(), *survey([*self.plan.refs, *self.plan.excluded])),
            metadata=builder.metadata(),
        )

    def _commit_all(
        self, destination: Destination, builder: StoreBuilder, converter: Converter
    ) -> None:
        with contextlib.closing(self._results(converter, len(builder.entries))) as results:
            for ref, result in results:
                if isinstance(result, Converted):
                    destination.commit(result, ref.name)
                elif converter.settings.on_error == "skip":
                    builder.note({"skipped": _skip_entry(ref, result)})
                else:
                    message = f"{ref.location}: {result.reason}"
                    if len(self.plan.refs) > 1:
                        message += " Or pass `on_error='skip'` to leave the episode out."
                    raise BadEpisodeError(message)
        if not builder.episodes:
            reasons = [f"{e['origin']}: {e['reason']}" for e in builder.metadata().skipped]
            raise BadEpisodeError(f"No episode could be converted:{bullets(reasons).rstrip()}")

    def _results(
        self, converter: Converter, done: int
    ) -> Generator[tuple[EpisodeRef, Converted | Failed], None, None]:
        refs: Sequence[EpisodeRef] = self.todo
        with (
            progress_bar(len(refs), self.plan.out.name, "episode", self._progress, done) as bar,
            contextlib.closing(self.workers.map(converter.convert, refs[done:])) as results,
        ):
            for ref, result in zip(refs[done:], results, strict=True):
                if isinstance(result, Converted):
                    for note in result.notes:
                        self._notes[note].append(ref.name)
                yield ref, result
                bar.update()

    def _told(self) -> tuple[str, ...]:
        return tuple(
            f"In {counted(len(names), 'episode')} (first {one_line(names[0])}): {note}."
            for note, names in self._notes.items()
        )


class BadEpisodeError(DataError):
    """The run stopped at a bad episode, and its message asks for a change."""


def _skip_entry(ref: EpisodeRef, failure: Failed) -> Json:
    return {"origin": ref.origin, "split": ref.split, "reason": failure.reason}
