"""Run jobs on an executor, in order, with a bounded number in flight."""

import collections
import contextlib
import ctypes
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from dataclasses import dataclass, field
from typing import Any, TypeVar

import loky

from peract2_zarr.filetree.remote import traffic
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.workers import memory_cap

T = TypeVar("T")
R = TypeVar("R")

_JOBS_BETWEEN_TRIMS = 32

_shared: Any = None  # In a worker process, what it was given when it started.
_malloc_trim: Any = None  # Only in a process of our own.
_jobs = itertools.count(1)


@dataclass(frozen=True)
class Workers:
    executor: Executor | None  # None runs the jobs in this process.
    count: int
    can_reach: Callable[[str], bool] = lambda _folder: True
    lost: tuple[type[BaseException], ...] = (BrokenExecutor,)
    cancels: bool = True  # Dask reports a job as cancelled while it is still running.
    _flying: set[Future[Any]] = field(default_factory=set, init=False)

    def map(self, job: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
        """Results in the order of `items`, so the output never depends on the workers."""
        if self.executor is None:
            yield from map(job, items)
            return
        queue: collections.deque[Future[tuple[R, int]]] = collections.deque()

        def take() -> R:
            result, fetched = queue[0].result()
            traffic.add(fetched)
            self._flying.discard(queue.popleft())
            return result

        try:
            for item in items:
                queue.append(self.executor.submit(_run_job, job, item))
                self._flying.add(queue[-1])
                if len(queue) > 3 * self.count:
                    yield take()
            while queue:
                yield take()
        except self.lost as error:
            raise DataError(
                "A worker died, perhaps killed for lack of memory. Run the same command again, "
                "with fewer `workers=` if it recurs. A conversion carries on where it stopped."
            ) from error
        finally:
            self.settle()

    def settle(self) -> None:
        """Return once no job runs any more: one that did could still write to the spool."""
        flying = list(self._flying)
        self._flying.clear()
        if self.cancels:
            flying = [future for future in flying if not future.cancel()]
        wait(flying)


def usable_cores() -> int:
    """Honours CPU affinity, as SLURM and `taskset` set it, and a container's CPU quota."""
    return loky.cpu_count()


def _run_job(job: Callable[[T], R], item: T) -> tuple[R, int]:
    """With the bytes that it fetched."""
    if _malloc_trim is not None and next(_jobs) % _JOBS_BETWEEN_TRIMS == 0:
        _malloc_trim(0)  # A video decoder's aligned buffers leave holes that glibc never fills.
    return job(item), traffic.take()


@contextlib.contextmanager
def local_workers(count: int | None, jobs: int, shared: object = None) -> Iterator[Workers]:
    """Processes on this machine; threads if `shared`, such as a lambda, cannot be sent to one."""
    count = min(count or usable_cores(), jobs)
    if count <= 1:
        yield Workers(None, 1)
        return
    pool = _executor(count, shared)
    workers = Workers(pool, count)
    try:
        yield workers
    finally:
        workers.settle()
        pool.shutdown()


def _executor(count: int, shared: object) -> Executor:
    if multiprocessing.current_process().daemon or not _can_pickle(shared):
        return ThreadPoolExecutor(count)
    prepare: dict[str, Any] = {"initializer": _prepare_worker, "initargs": (os.getpid(), shared)}
    if _may_fork():  # A forked worker has nothing to import: see the benchmark `choices`.
        return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), **prepare)
    # Python's own spawned workers would run the user's script again, unless it has a guard.
    return loky.ProcessPoolExecutor(count, **prepare)


def _may_fork() -> bool:
    """Python's default method says nothing of the program's wishes: any library's lock sets it."""
    harmless = (None, multiprocessing.get_all_start_methods()[0], "fork")
    return sys.platform == "linux" and multiprocessing.get_start_method(True) in harmless


@contextlib.contextmanager
def in_parallel(
    job: Callable[[T], R], items: Sequence[T], count: int | None
) -> Iterator[Iterator[R]]:
    """The results in order. Each worker gets `job` only once, so it may hold a whole store."""
    if count is not None and count < 1:
        raise UsageError(f"`workers` is {count}, but has to be 1 or more.")
    with local_workers(count, len(items), job) as pool:
        if not isinstance(pool.executor, ThreadPoolExecutor | None):
            job = _call_shared
        with contextlib.closing(pool.map(job, items)) as results:
            yield results


def _call_shared(item: Any) -> Any:
    return _shared(item)


def _can_pickle(value: object) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _prepare_worker(parent: int, shared: object) -> None:
    global _shared
    _shared = shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if os.name == "posix":  # Elsewhere the parent's id does not change when it dies.
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    prepare_process()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def prepare_process() -> None:
    """Tune a process that does nothing but work on episodes."""
    global _malloc_trim
    if sys.platform != "linux":
        return
    memory_cap.claim_process()
    # Stop glibc from returning each frame's buffers to the kernel, only to fault them in again.
    libc = ctypes.CDLL(None)
    _malloc_trim = getattr(libc, "malloc_trim", None)
    mallopt = getattr(libc, "mallopt", None)
    if mallopt is not None:
        mallopt(-3, 16 << 20)  # M_MMAP_THRESHOLD
        mallopt(-1, 64 << 20)  # M_TRIM_THRESHOLD
