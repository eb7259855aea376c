"""Carry out the plan for one store."""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from peract2_zarr.conversion import existing
from peract2_zarr.conversion.job import Converted, Failed, Recipe
from peract2_zarr.conversion.plan import Plan
from peract2_zarr.conversion.report import StoreReport
from peract2_zarr.conversion.resume import run_header, usable_entries
from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.progress import progress_bar
from peract2_zarr.sources.reference import EpisodeRef
from peract2_zarr.sources.select import survey
from peract2_zarr.store.array_meta import Json
from peract2_zarr.store.builder import StoreBuilder
from peract2_zarr.store.group import Group
from peract2_zarr.store.instructions import add_instructions
from peract2_zarr.store.metadata import StoreMetadata
from peract2_zarr.store.staging import Staging, is_taken, write_failure
from peract2_zarr.tasks import extend_tasks
from peract2_zarr.text import bullets, counted
from peract2_zarr.workers import Workers


@dataclass
class Run:
    plan: Plan
    workers: Workers
    append: bool
    overwrite: bool
    progress: bool

    def __post_init__(self) -> None:
        self._notes: defaultdict[str, list[str]] = defaultdict(list)

    def write(self) -> StoreReport:
        try:
            with Staging(self.plan.out) as staging:
                report = self._write(staging)
            add_instructions(self.plan.out.parent, report.metadata.instructions)
        except OSError as error:
            raise write_failure(self.plan.out, error, resumes=True) from error
        return report

    def rehearse(self) -> StoreReport:
        """Do all the work, and drop the chunks: only so is every problem found."""
        base, recipe, metadata, todo = self._starting_point()
        if base is not None and not todo:
            return StoreReport(self.plan.out, "up to date", base.metadata)
        records, skipped, size = [], [], 0
        for ref, result in self._results(dataclasses.replace(recipe, keep=False), todo, 0):
            if isinstance(result, Failed):
                skipped.append(_skip_entry(ref, result))
            else:
                records.append(result.record)
                size += result.encoded.size
        metadata = dataclasses.replace(metadata, episodes=records, skipped=skipped)
        return StoreReport(self.plan.out, "dry run", metadata, len(records), 0, size, self._told())

    def _starting_point(self) -> tuple[Group | None, Recipe, StoreMetadata, list[EpisodeRef]]:
        """The store to add to, the recipe and metadata that follow from it, and what to add."""
        out, recipe, refs = self.plan.out, self.plan.recipe, self.plan.refs
        if self.overwrite or not is_taken(out):
            return None, recipe, recipe.metadata(), refs
        base = existing.open_existing(out, self.append)
        existing.check_same_settings(base, recipe)
        existing.check_whole(base)
        recipe = dataclasses.replace(recipe, tasks=extend_tasks(base.metadata.tasks, recipe.tasks))
        todo, gone = existing.find_new(base, refs, recipe, self.workers)
        if recipe.settings.on_error == "skip":
            todo = self._unless_all_still_bad(base, recipe, todo)
        if not self.append and (todo or gone):
            changes = [f"{ref.name}: not in the store" for ref in todo]
            changes += [f"{record.origin}: not in the source" for record in gone]
            raise UsageError(
                f"{out} already exists, and its episodes differ from the source's:"
                f"{bullets(changes)}Pass --append to add what it lacks, or --overwrite to "
                "replace it."
            )
        metadata = existing.without_skips(base.metadata, todo)
        return base, recipe, dataclasses.replace(metadata, tasks=recipe.tasks), todo

    def _unless_all_still_bad(
        self, base: Group, recipe: Recipe, todo: list[EpisodeRef]
    ) -> list[EpisodeRef]:
        if not {ref.origin for ref in todo} <= {entry["origin"] for entry in base.metadata.skipped}:
            return todo
        results = self.workers.map(dataclasses.replace(recipe, keep=False).convert, todo)
        return todo if any(isinstance(result, Converted) for result in results) else []

    def _write(self, staging: Staging) -> StoreReport:
        base, recipe, metadata, todo = self._starting_point()
        if base is not None and not todo:
            return StoreReport(self.plan.out, "up to date", base.metadata)
        header = run_header(recipe, base, todo)
        entries = usable_entries(staging, header, todo, recipe, self.workers, self.overwrite)
        builder = StoreBuilder(staging, header, metadata, recipe.metas, base, entries)
        before = len(metadata.episodes)
        resumed = builder.episodes - before
        if self.workers.can_reach(builder.spool):
            recipe = dataclasses.replace(recipe, spool=builder.spool)

        try:
            self._commit_all(builder, recipe, todo)
        except DataError:
            if builder.episodes == before:  # There is nothing to resume.
                staging.clear()
            raise
        return StoreReport(
            path=self.plan.out,
            status="written" if base is None else "appended",
            added=builder.episodes - before,
            resumed=resumed,
            size=sum(entry.get("size", 0) for entry in builder.entries),
            notes=self._told(),
            metadata=builder.finish(),
        )

    def _commit_all(self, builder: StoreBuilder, recipe: Recipe, todo: list[EpisodeRef]) -> None:
        with contextlib.closing(self._results(recipe, todo, len(builder.entries))) as results:
            for ref, result in results:
                if isinstance(result, Converted):
                    builder.commit(result.record, result.encoded, result.instructions)
                elif recipe.settings.on_error == "skip":
                    builder.note({"skipped": _skip_entry(ref, result)})
                else:
                    builder.note({"stopped": ref.origin})
                    more = " Or pass --on-error skip to leave the episode out."
                    more = more if len(self.plan.refs) > 1 else ""
                    raise DataError(f"{ref.location}: {result.reason}{more}")
        if not builder.episodes:
            reasons = [f"{e['origin']}: {e['reason']}" for e in builder.metadata().skipped]
            raise DataError(f"No episode could be converted:{bullets(reasons).rstrip()}")

    def _results(
        self, recipe: Recipe, refs: Sequence[EpisodeRef], done: int
    ) -> Generator[tuple[EpisodeRef, Converted | Failed], None, None]:
        with (
            progress_bar(len(refs), self.plan.out.name, "episode", self.progress, done) as bar,
            contextlib.closing(self.workers.map(recipe.convert, refs[done:])) as results,
        ):
            for ref, result in zip(refs[done:], results, strict=True):
                for note in result.notes if isinstance(result, Converted) else ():
                    self._notes[note].append(ref.name)
                yield ref, result
                bar.update()

    def _told(self) -> tuple[str, ...]:
        notes = [
            f"In {counted(len(names), 'episode')} (first {names[0]}): {note}."
            for note, names in self._notes.items()
        ]
        return (*notes, *survey(self.plan.refs))


def _skip_entry(ref: EpisodeRef, failure: Failed) -> Json:
    return {"origin": ref.origin, "split": ref.split, "reason": failure.reason}
