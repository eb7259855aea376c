"""Decide how much of an interrupted run still holds, and carry on from there.

What was read from a source can be read again, so a conversion keeps only what an uninterrupted
run would have written too. Live episodes cannot, so none of them is ever deleted.
"""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Sequence

from peract2_zarr.conversion.append import MadeWith, check_values_right, disagreements
from peract2_zarr.conversion.destination import Destination
from peract2_zarr.conversion.existing import describe_change
from peract2_zarr.conversion.job import Converter, Failed, is_unchanged
from peract2_zarr.filetree.documents import Json
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import bullets, counted
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.schema import Flaw
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.format.upgrade import flaws_in_rows
from peract2_zarr.store.writing.files import force_to_disk, remove
from peract2_zarr.store.writing.journal import Journal, move_to_salvage, read_journal
from peract2_zarr.store.writing.salvage import StagedRun
from peract2_zarr.workers.pool import Workers


def _staged_run(destination: Destination, journal: Journal, converter: Converter) -> StagedRun:
    rows, episodes = (journal.header or {}).get("after", destination.known)
    return StagedRun(journal, converter.metas, rows, episodes)


def _records(entries: Iterable[Json | None]) -> list[EpisodeRecord]:
    committed = [entry for entry in entries if entry and "episode" in entry]
    return [EpisodeRecord.from_json(entry["episode"]) for entry in committed]


def _as_committed(record: EpisodeRecord) -> EpisodeRecord:
    """Without what it has been given since, so that it has a name of its own."""
    return dataclasses.replace(record, alias=None, suffix=None, identity=None)


def usable_entries(
    destination: Destination,
    header: Json,
    refs: Sequence[EpisodeRef],
    converter: Converter,
    workers: Workers,
) -> list[Json]:
    """The journal's entries that a conversion of `refs` can keep.

    Any change is refused, unless the earlier run stopped at a bad episode: its message asked
    for a change.
    """
    folder = destination.staging.folder
    journal = read_journal(folder)
    old = journal.header
    run = _staged_run(destination, journal, converter)
    read = [entry for entry in itertools.takewhile(bool, run.entries()) if entry]
    stopped = any("stopped" in entry for entry in read)
    entries = [entry for entry in read if "stopped" not in entry]
    if old is None or not journal.holds_work or not (entries or journal.is_live):
        return []

    def allow(changes: list[str]) -> None:
        if changes and not (stopped or destination.overwrite):
            raise UsageError(
                f"{folder} holds an unfinished run that differs from this one:{bullets(changes)}"
                "Run it as before to finish it, or pass `overwrite=True` to start again."
            )

    records = _records(entries)
    changes = disagreements(MadeWith.in_header(old), MadeWith.in_header(header), records)
    if old["appended to"] != header["appended to"]:
        changes.append("the store to which it appends has changed")
    if old["rows"]["arrays"]["task_id"] != header["rows"]["arrays"]["task_id"]:
        changes.append("its ids are of another type")
    try:
        check_values_right(folder, records, converter.settings)
    except UsageError:
        changes.append("its episodes have a fault that is now mended or refused")
    if journal.is_live:
        changes.append("it was fed by a StoreWriter")
    moved = []
    if not changes:
        moved = _source_changes(old["sources"], header["sources"], entries)
    if old["tasks"] != header["tasks"] and not changes:
        changes = moved or [f"tasks: {old['tasks']} before, {header['tasks']} now"]
    allow(changes + moved)
    if changes:
        notice(f"The unfinished run in {folder} differs, so it starts again.")
        return []

    pairs = zip(old["sources"], header["sources"], entries, strict=False)
    count = next((at for at, (a, b, _) in enumerate(pairs) if a[:2] != b[:2]), len(refs))
    kept = list(zip(refs[:count], entries, strict=False))
    committed = [at for at, (_, entry) in enumerate(kept) if "episode" in entry]
    results = workers.map(converter.signature, [refs[at] for at in committed])
    changed = {}
    for at, result in zip(committed, results, strict=True):
        if not is_unchanged(_records([entries[at]])[0], result):
            changed[at] = describe_change(refs[at], result, *_records([entries[at]]))
    allow(list(changed.values()))

    # An episode that was skipped stays so only if it fails in the same way.
    skipped = [at for at, (_, entry) in enumerate(kept) if "skipped" in entry]
    trial = dataclasses.replace(converter, keep=False)
    retries = workers.map(trial.convert, [refs[at] for at in skipped])
    again = []
    for at, retry in zip(skipped, retries, strict=True):
        fails_alike = retry == Failed(entries[at]["skipped"]["reason"])
        if converter.settings.on_error == "stop" or not fails_alike:
            again.append(at)
    unchanged = entries[: min([len(kept), *changed, *again])]
    return list(itertools.takewhile(lambda entry: run.fault(entry) is None, unchanged))


def _source_changes(
    old: list[list[object]], new: list[list[object]], entries: list[Json]
) -> list[str]:
    bad = {entry["skipped"]["origin"] for entry in entries if "skipped" in entry}
    before = _sources_by_name(old)
    now = _sources_by_name(new)
    changes = [f"{name}: no longer in the source" for name in before if name not in now]
    changes += [f"{name}: new in the source" for name in now if name not in before]
    for name, (origin, old_size) in before.items():
        if name not in now or origin in bad:
            continue
        _, size = now[name]
        if size != old_size:
            changes.append(
                f"{name}: its recording had {old_size:,} bytes before and has {size:,} now"
            )
    return changes


def _sources_by_name(sources: list[list[object]]) -> dict[str, tuple[object, object]]:
    by_name = {}
    for origin, split, size in sources:
        name = f"{split}/{origin}" if split else str(origin)
        by_name[name] = origin, size
    return by_name


def resume_live(
    destination: Destination,
    resume: bool,
    prepare: Callable[[RowSpec], tuple[Converter, StoreMetadata]],
    renumber: bool = False,
) -> Converter | None:
    """Start the builder on an unfinished live run's episodes. None if there are none to keep."""
    staging = destination.staging
    journal = read_journal(staging.folder)
    old = journal.header
    if journal.holds_work and not (resume and journal.is_live) and not destination.overwrite:
        raise UsageError(
            f"{staging.folder} holds {counted(len(journal.entries), 'episode')} of an unfinished "
            "run. Pass resume=True to keep those of a StoreWriter, or else overwrite=True."
        )
    if old is None or not (journal.holds_work and resume and journal.is_live):
        staging.start_afresh(discard=True)
        return None
    converter, metadata = prepare(RowSpec.from_json(old["rows"]))
    header = destination.header(converter, None)
    # The episodes can follow any store that was made in the same way, but must not replace theirs.
    rebased = old["appended to"] != header["appended to"]
    found = disagreements(
        MadeWith.in_header(old), MadeWith.in_header(header), _records(journal.entries)
    )
    if rebased and destination.overwrite:
        found.append("it was being appended to the store that would be replaced")
    if found:
        raise UsageError(
            f"{staging.folder} was written in another way:{bullets(found)}Use the same settings."
        )
    run = _staged_run(destination, journal, converter)
    sound, lost = run.losses()
    is_moved = journal.folder != staging.folder
    if not (lost or rebased or is_moved or renumber or old["tasks"] != header["tasks"]):
        destination.start(converter, header, metadata, sound)
        return converter

    salvage = move_to_salvage(staging.folder)
    run = dataclasses.replace(run, journal=dataclasses.replace(journal, folder=salvage))
    builder = destination.start(converter, header, metadata)
    for entry in sound:
        published = metadata.episodes[entry["id"] : entry["id"] + 1]
        if list(map(_as_committed, published)) != [_as_committed(*_records([entry]))]:
            run.commit_again(entry, builder)
    aside = staging.aside_path() if lost else staging.folder / "spool/salvage"
    os.rename(salvage, aside)
    force_to_disk(staging.folder, aside.parent)
    if lost:
        notice(
            f"{staging.folder}: kept {counted(len(sound), 'episode')}, and set these aside:"
            f"{bullets(lost, 1000)}Their files are in {aside}, which you may delete."
        )
    else:
        remove(aside)
    return converter


def flaws_of_staged(destination: Destination, converter: Converter) -> dict[Flaw, list[int]]:
    """Of the episodes that the builder has taken over, by their positions among those."""
    assert destination.builder is not None
    entries = destination.builder.entries
    journal = Journal(destination.staging.folder, None, list(entries), has_chunks=True)
    run = StagedRun(journal, converter.metas, *destination.known)
    numbered = list(filter(None, run.entries()))
    settings = destination.builder.metadata().known_settings()
    return flaws_in_rows(_records(entries), settings, lambda at, name: run.read(numbered[at], name))
