"""A Dask cluster, or any other executor, as the workers."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from typing import Any

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.workers.pool import Workers, usable_cores

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def cluster_workers(scheduler: Any, paths: Sequence[str], count: int | None) -> Iterator[Workers]:
    """`scheduler` is an address, a Dask client or an `Executor`; the workers need `paths`."""
    if isinstance(scheduler, Executor):
        workers = Workers(
            executor=scheduler,
            count=count or usable_cores(),
            can_reach=lambda _folder: False,
            cancels=not type(scheduler).__module__.startswith("distributed."),
        )
        try:
            yield workers
        finally:
            workers.settle()
        return
    distributed = require("distributed")
    with contextlib.ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = distributed.Client(
                    scheduler, timeout=_CONNECT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError, TypeError) as error:
                raise UsageError(
                    f"No Dask scheduler answers at {scheduler} ({error}). Start one with "
                    "`dask scheduler` and pass the address that it prints."
                ) from error
            stack.callback(client.close)
        if not client.nthreads():
            notice("The cluster has no workers yet. Waiting for the first.")
            client.wait_for_workers(1)
        _check_workers(client, paths)
        workers = Workers(
            executor=client.get_executor(pure=False),
            count=count or sum(client.nthreads().values()),
            can_reach=lambda folder: all(client.run(os.access, folder, os.W_OK).values()),
            lost=(distributed.KilledWorker, CancelledError),
            cancels=False,
        )
        stack.callback(workers.settle)
        yield workers


def _check_workers(client: Any, paths: Sequence[str]) -> None:
    def look(paths: Sequence[str]) -> list[str] | None:  # Nested, so that it is sent by value.
        if importlib.util.find_spec("peract2_zarr") is None:
            return None
        return [path for path in paths if not os.access(path, os.R_OK)]

    for worker, unseen in sorted(client.run(look, paths).items()):
        if unseen is None:
            raise DataError(f"The worker {worker} lacks peract2-zarr. Install it on every worker.")
        if unseen:
            raise DataError(
                f"The worker {worker} cannot see the source {listing(unseen, 3)}. Put the source "
                "on a file system that every worker mounts under the same path."
            )
