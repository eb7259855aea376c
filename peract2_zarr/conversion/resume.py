"""Decide how much of an interrupted run still holds."""

import dataclasses
from collections.abc import Sequence

from peract2_zarr.conversion.existing import describe, describe_change, identity
from peract2_zarr.conversion.job import Failed, Recipe
from peract2_zarr.errors import UsageError
from peract2_zarr.progress import notice
from peract2_zarr.sources.reference import EpisodeRef
from peract2_zarr.store.array_meta import Json
from peract2_zarr.store.builder import earlier_run
from peract2_zarr.store.group import Group
from peract2_zarr.store.staging import Staging
from peract2_zarr.text import bullets, differences
from peract2_zarr.workers import Workers


def run_header(recipe: Recipe, base: Group | None, refs: Sequence[EpisodeRef] | None) -> Json:
    """The first line of a journal. `refs` is None for episodes that are handed in live."""
    made = describe(recipe.metadata(), recipe.metas) | {"appended to": identity(base)}
    sources = None if refs is None else [[ref.origin, ref.split, ref.size] for ref in refs]
    return {"made": made, "tasks": recipe.tasks, "sources": sources}


def usable_entries(
    staging: Staging,
    header: Json,
    refs: Sequence[EpisodeRef],
    recipe: Recipe,
    workers: Workers,
    overwrite: bool,
) -> list[Json]:
    """The journal's entries that an uninterrupted run would have written too.

    Any change is refused, unless the earlier run stopped at a bad episode: its message asked
    for a change.
    """
    old, entries = earlier_run(staging)
    stopped = any("stopped" in entry for entry in entries)
    entries = [entry for entry in entries if "stopped" not in entry]
    if old is None or not entries:
        return []

    def allow(changes: list[str]) -> None:
        if changes and not (stopped or overwrite):
            raise UsageError(
                f"{staging.folder} holds an unfinished run that differs from this one:"
                f"{bullets(changes)}Run it as before to finish it, or start again: pass "
                "--overwrite, or delete that folder."
            )

    changes = differences(old["made"], header["made"])
    if old["sources"] is None:
        changes.append("it was fed by a StoreWriter")
    moved = [] if changes else _source_changes(old["sources"], header["sources"], entries)
    if old["tasks"] != header["tasks"] and not changes:
        changes = moved or [f"tasks: {old['tasks']} before, {header['tasks']} now"]
    allow(changes + moved)
    if changes:
        notice(f"The unfinished run in {staging.folder} differs, so it starts again.")
        return []

    pairs = zip(old["sources"], header["sources"], entries, strict=False)
    count = next((at for at, (a, b, _) in enumerate(pairs) if a[:2] != b[:2]), len(refs))
    kept = list(zip(refs[:count], entries, strict=False))
    committed = [at for at, (_, entry) in enumerate(kept) if "episode" in entry]
    results = workers.map(recipe.fingerprint, [refs[at] for at in committed])
    changed = {
        at: describe_change(refs[at], result)
        for at, result in zip(committed, results, strict=True)
        if result != entries[at]["episode"]["fingerprint"]
    }
    allow(list(changed.values()))

    # An episode that was skipped stays so only if it fails in the same way.
    skipped = [at for at, (_, entry) in enumerate(kept) if "skipped" in entry]
    trial = dataclasses.replace(recipe, keep=False)
    retries = workers.map(trial.convert, [refs[at] for at in skipped])
    again = [
        at
        for at, result in zip(skipped, retries, strict=True)
        if recipe.settings.on_error == "stop" or result != Failed(entries[at]["skipped"]["reason"])
    ]
    return entries[: min([len(kept), *changed, *again])]


def _source_changes(
    old: list[list[object]], new: list[list[object]], entries: list[Json]
) -> list[str]:
    bad = {entry["skipped"]["origin"] for entry in entries if "skipped" in entry}
    before, now = ({f"{s}/{o}" if s else str(o): (o, n) for o, s, n in side} for side in (old, new))
    return (
        [f"{name}: no longer in the source" for name in before if name not in now]
        + [f"{name}: new in the source" for name in now if name not in before]
        + [
            f"{name}: its recording had {size:,} bytes before and has {now[name][1]:,} now"
            for name, (origin, size) in before.items()
            if name in now and now[name][1] != size and origin not in bad
        ]
    )
