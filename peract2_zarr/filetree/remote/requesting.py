"""Fetch a file or a range of it, with further attempts and a bound on the requests in flight."""

import functools
import os
import random
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from peract2_zarr.filetree.base import NO_LIMIT
from peract2_zarr.filetree.places import Stamp, Url
from peract2_zarr.filetree.remote import traffic
from peract2_zarr.filetree.remote.backends import over_fsspec
from peract2_zarr.filetree.remote.failures import PassingError, changed_error
from peract2_zarr.filetree.remote.http import over_http
from peract2_zarr.messages.errors import RemoteError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.progress import notice

T = TypeVar("T")
R = TypeVar("R")

IN_FLIGHT = 8  # Requests at a time, in one process.
WAITS = (0.1, 0.3, 1, 2, 4, 8, 15)  # Seconds before each further attempt.
_MOST_WAIT = 900
_NOTICEABLE_WAIT = 30


def concurrently(job: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """No thread outlives the call, so none meets a fork."""
    items = list(items)
    if len(items) < 2:
        return list(map(job, items))
    pool = ThreadPoolExecutor(IN_FLIGHT)
    results = list[R]()
    try:
        for at in range(0, len(items), 1024):
            results += pool.map(job, items[at : at + 1024])
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def fetch(url: Url, span: range | None = None, limit: int = NO_LIMIT) -> tuple[bytes, Stamp]:
    """The bytes, and the file's stamp, which starts with its size. A span may pass the file's end.

    Raises `FileNotFoundError` only if the server says that there is no such file.
    """
    tenacity = require("tenacity")
    attempts = len(WAITS) + 1
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PassingError),
        stop=tenacity.stop_after_attempt(attempts),
        wait=functools.partial(_wait, url),
        reraise=True,
    )
    try:
        data, stamp = retrying(_attempt, url, span, limit)
    except PassingError as failure:
        raise RemoteError(
            f"{url} cannot be read: {failure}, in {attempts} attempts. Check the address and the "
            "network, then run the command again."
        ) from None
    traffic.add(len(data))
    if url.stamp is not None and stamp != url.stamp:
        raise changed_error(url)
    return data, stamp


def _attempt(url: Url, span: range | None, limit: int) -> tuple[bytes, Stamp]:
    with _slots(os.getpid()):
        return (over_http if url.is_http else over_fsspec)(url, span, limit)


def _wait(url: Url, state: Any) -> float:
    failure = state.outcome.exception()
    if failure.wait > _MOST_WAIT:
        raise RemoteError(
            f"{url} cannot be read: {failure}, and asks to wait {failure.wait / 60:,.0f} minutes. "
            "Run the command again then."
        )
    if failure.wait > _NOTICEABLE_WAIT:
        notice(f"{url.host} asks for a pause. Waiting {failure.wait:.0f} s.")
    own = WAITS[min(state.attempt_number, len(WAITS)) - 1]
    return max(failure.wait, 0) + own * random.uniform(0.5, 1)


def stamp_at(url: Url) -> Stamp:
    """Over HTTP by asking for one byte, since a signed URL does not allow HEAD."""
    return fetch(url, range(1 if url.is_http else 0))[1]


@functools.cache
def _slots(_process: int) -> threading.Semaphore:
    """Each process has its own, since one may be held at a fork."""
    return threading.Semaphore(IN_FLIGHT)
