"""The `convert` call."""

import contextlib
import dataclasses
import os
import time
from typing import Any

from peract2_zarr.conversion import disk_space
from peract2_zarr.conversion.destination import Destination, complete, open_base, open_destination
from peract2_zarr.conversion.leaks import describe_leaks
from peract2_zarr.conversion.plan import Plan, made_to_agree, make_plans
from peract2_zarr.conversion.report import ConversionReport, StoreReport
from peract2_zarr.conversion.run import BadEpisodeError, Run
from peract2_zarr.conversion.task_ids import clash_with_splits
from peract2_zarr.filetree.places import Url
from peract2_zarr.filetree.remote import traffic
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import UsageError, WriteError
from peract2_zarr.selection.names import Episodes
from peract2_zarr.settings.load import Config, GivenSettings
from peract2_zarr.settings.settings import Settings
from peract2_zarr.sources.protocol import EpisodeRef, Source
from peract2_zarr.store.reading.store import Store
from peract2_zarr.store.writing.journal import peek_at_journal
from peract2_zarr.workers.pool import Workers, local_workers

_REMOTE_WORKERS = 4  # They mostly wait, and more would burden the server.


def convert(
    source: Source,
    out: str | os.PathLike[str],
    *,
    episodes: Episodes = None,
    config: Config = None,
    append: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    rule: Rule | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **settings: Any,
) -> ConversionReport:
    """Convert demonstrations to a store. The same call resumes an interrupted one.

    Args:
        source: One or more folders with RLBench demonstrations, LeRobot datasets or HDF5 files.
            Each may hold splits, tasks, one task or one episode. RLBench's may also be .zip or
            .squashfs files, or their URLs, of which only the needed parts are fetched.
        out: The new store, such as train.zarr. If the source has splits, name a folder, which gets
            a store for each.
        episodes: Take only the episodes with these paths, or whose names end in these numbers. A
            range is written as 0-9.
        append: Add the episodes that an existing store lacks. Any setting that you do not give is
            the store's own.
        overwrite: Replace an existing store, once the new one is complete.
        dry_run: Write nothing, but report every problem, and the rows and the size to expect.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        scheduler: Run on the workers of the Dask scheduler at this address. In Python it may also
            be a Dask client or any Executor.
        progress: Show a progress bar on stderr.
        **settings: Any field of `Settings`, such as `preset`, `tasks`, `cameras` or `size`. They
            override `config`.

    Returns:
        A `ConversionReport`. Printing it gives the summary.

    Raises:
        DataError: An episode is bad, or the output cannot be written.
        UsageError: A path or a setting is wrong, or the output holds something else.
    """
    start = time.perf_counter()
    fetched = traffic.add(0)
    if append and overwrite:
        raise UsageError("`append=True` and `overwrite=True` exclude each other. Pass one.")
    given = GivenSettings.read(config, settings)
    plans = make_plans(source, out, given, rule, overwrite, episodes)
    with _workers(plans, scheduler) as workers:
        if dry_run:
            bases = [open_base(plan.out, append, overwrite) for plan in plans]
            runs = _runs(plans, bases, workers, append, progress)
            stores = _without_leaks([run.rehearse() for run in runs], runs)
        else:
            with contextlib.ExitStack() as stack:
                destinations = []
                for plan in plans:
                    opening = open_destination(plan.out, append, overwrite, live=False)
                    destinations.append(stack.enter_context(opening))
                bases = [destination.base for destination in destinations]
                runs = _runs(plans, bases, workers, append, progress)
                stores = _write(runs, destinations)
    needed = sum(store.size for store in stores)
    free = disk_space.free_bytes(plans[0].out)
    is_too_large = dry_run and free is not None and needed > free
    if is_too_large:
        notes = (
            *stores[0].notes,
            f"{disk_space.describe_lack(plans[0], _to_do(runs), needed, free or 0)}.",
        )
        stores[0] = dataclasses.replace(stores[0], notes=notes)
    else:
        stores = [_with_jpeg_advice(*pair) for pair in zip(stores, runs, strict=True)]
    is_blocked = any(_would_stop(store, given.settings) for store in stores)
    seconds = time.perf_counter() - start
    ok = not (is_blocked or is_too_large)
    return ConversionReport(stores, seconds, ok, traffic.add(0) - fetched)


def _runs(
    plans: list[Plan], bases: list[Store | None], workers: Workers, append: bool, progress: bool
) -> list[Run]:
    runs = []
    for plan, base in zip(made_to_agree(plans, bases), bases, strict=True):
        runs.append(Run(plan, base, workers, append, progress))
    return runs


def _to_do(runs: list[Run]) -> list[EpisodeRef]:
    return [ref for run in runs for ref in run.todo]


def _with_jpeg_advice(store: StoreReport, run: Run) -> StoreReport:
    advice = disk_space.describe_jpeg(run.plan, run.todo, store.size)
    if advice is None:
        return store
    return dataclasses.replace(store, notes=(advice, *store.notes))


def _would_stop(store: StoreReport, settings: Settings) -> bool:
    if store.status != "dry run" or not store.skipped:
        return False
    return settings.on_error == "stop" or not store.episodes


def _check_room(runs: list[Run], destinations: list[Destination]) -> None:
    """What an unfinished run has written is either kept or freed, so it counts as room."""
    free = disk_space.free_bytes(destinations[0].out)
    if free is None or sum(disk_space.most_bytes(run.plan, run.todo) for run in runs) <= free:
        return
    for destination in destinations:
        _, entries = peek_at_journal(destination.staging.folder)
        free += sum(entry.get("size", 0) for entry in entries)
    needed = sum(disk_space.likely_bytes(run.plan, run.todo, run.workers) for run in runs)
    if needed > free:
        raise WriteError(f"{disk_space.describe_lack(runs[0].plan, _to_do(runs), needed, free)}.")


def _write(runs: list[Run], destinations: list[Destination]) -> list[StoreReport]:
    """No store gets its name before all are complete, so old and new splits never mix."""
    _check_room(runs, destinations)
    reports = []
    try:
        for run, destination in zip(runs, destinations, strict=True):
            with destination.writing():
                reports.append(run.write(destination))
        for run, report in zip(runs, reports, strict=True):
            outs = [destination.out for destination in destinations]
            clash = clash_with_splits(report.metadata.tasks, run.hands, report.path, outs)
            if clash:
                raise BadEpisodeError(f"{clash}. It appeared meanwhile: run this command again.")
        reports = _without_leaks(reports, runs)
    except BadEpisodeError:
        for destination in destinations:
            with destination.writing():
                if destination.builder is not None:
                    destination.builder.note({"stopped": True})
        raise
    complete(destinations)
    return reports


def _without_leaks(reports: list[StoreReport], runs: list[Run]) -> list[StoreReport]:
    """Raises if splits share a recording. The published stores are made whatever they hold."""
    leaks = describe_leaks(reports)
    if leaks is None:
        return reports
    if runs[0].plan.converter.settings.preset != "3dfa":
        raise BadEpisodeError(leaks)
    note = f"Kept, as the preset 3dfa takes every episode. {leaks}"
    return [dataclasses.replace(reports[0], notes=(*reports[0].notes, note)), *reports[1:]]


def _workers(plans: list[Plan], scheduler: Any) -> contextlib.AbstractContextManager[Workers]:
    converter = plans[0].converter
    count = converter.settings.workers
    paths = {}  # One episode of each task: tasks may be links to different file systems.
    is_remote = False
    for plan in plans:
        for ref in plan.refs:
            needs = ref.recording.needs
            if isinstance(needs, Url):
                is_remote = True
            elif scheduler is not None and ref.recording.size:
                paths[ref.split, ref.task, needs.parent] = str(needs)
    if scheduler is not None:
        from peract2_zarr.conversion.cluster import cluster_workers

        return cluster_workers(scheduler, sorted(set(paths.values())), count)
    if is_remote and count is None:
        count = _REMOTE_WORKERS
    jobs = max(len(plan.refs) for plan in plans)
    return local_workers(count, jobs, converter.rule)
