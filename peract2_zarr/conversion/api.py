"""The `convert` call."""

import contextlib
import os
import time
from typing import Any

from peract2_zarr.config.load import Config, load_settings
from peract2_zarr.conversion.destination import Destination, complete, open_base, open_destination
from peract2_zarr.conversion.plan import Plan, make_plans, with_agreed_tasks
from peract2_zarr.conversion.report import ConversionReport, StoreReport
from peract2_zarr.conversion.run import BadEpisodeError, Run
from peract2_zarr.filetree.places import Url
from peract2_zarr.filetree.remote import traffic
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.sources.protocol import Source
from peract2_zarr.workers.pool import Workers, local_workers

_REMOTE_WORKERS = 4  # They mostly wait, and more would burden the server.


def convert(
    source: Source,
    out: str | os.PathLike[str],
    *,
    config: Config = None,
    append: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    rule: Rule | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **settings: Any,
) -> ConversionReport:
    """Convert demonstrations to a keyframe store. The same call resumes an interrupted one.

    Args:
        source: One or more folders, .zip files or .squashfs files. Each may hold splits, tasks, one
            task or one episode. An archive may also be a URL, of which only the needed parts are
            fetched.
        out: The new store, such as train.zarr. If the source has splits, name a folder, which gets
            a store for each.
        append: Add the episodes that an existing store lacks.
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
    start, fetched = time.perf_counter(), traffic.add(0)
    if append and overwrite:
        raise UsageError("`append=True` and `overwrite=True` exclude each other. Pass one.")
    chosen = load_settings(config, **settings)
    plans = make_plans(source, out, chosen, rule)
    with _workers(plans, scheduler) as workers, contextlib.ExitStack() as stack:
        destinations = [
            stack.enter_context(open_destination(plan.out, append, overwrite, live=False))
            for plan in ([] if dry_run else plans)
        ]
        bases = [d.base for d in destinations] or [
            open_base(plan.out, append, overwrite) for plan in plans
        ]
        runs = [
            Run(plan, base, workers, append, progress)
            for plan, base in zip(with_agreed_tasks(plans, bases), bases, strict=True)
        ]
        stores = [run.rehearse() for run in runs] if dry_run else _write(runs, destinations)
    blocked = any(
        store.status == "dry run"
        and store.skipped
        and (chosen.on_error == "stop" or not store.episodes)
        for store in stores
    )
    seconds = time.perf_counter() - start
    return ConversionReport(stores, seconds, not blocked, traffic.add(0) - fetched)


def _write(runs: list[Run], destinations: list[Destination]) -> list[StoreReport]:
    """No store gets its name before all are complete, so old and new splits never mix."""
    reports = []
    try:
        for run, destination in zip(runs, destinations, strict=True):
            with destination.writing():
                reports.append(run.write(destination))
    except BadEpisodeError:
        for destination in destinations:
            with destination.writing():
                if destination.builder is not None:
                    destination.builder.note({"stopped": True})
        raise
    complete(destinations)
    return reports


def _workers(plans: list[Plan], scheduler: Any) -> contextlib.AbstractContextManager[Workers]:
    recipe = plans[0].recipe
    if scheduler is None:
        jobs = max(len(plan.refs) for plan in plans)
        remote = any(isinstance(ref.recording.needs, Url) for plan in plans for ref in plan.refs)
        polite = _REMOTE_WORKERS if remote else None
        return local_workers(recipe.settings.workers or polite, jobs, recipe.rule)
    from peract2_zarr.conversion.cluster import cluster_workers

    # One episode of each task: tasks may be links to different file systems.
    paths = {
        (ref.split, ref.task, ref.recording.needs.parent): str(ref.recording.needs)
        for plan in plans
        for ref in plan.refs
        if ref.recording.size and not isinstance(ref.recording.needs, Url)
    }
    return cluster_workers(scheduler, sorted(set(paths.values())), recipe.settings.workers)
