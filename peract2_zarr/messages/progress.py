"""Progress bars and notices. Both go to stderr."""

import contextlib
import contextvars
import logging
import sys
from collections.abc import Iterator
from typing import Any

from peract2_zarr.messages.options import worded
from peract2_zarr.messages.text import one_line, printable

_quiet = contextvars.ContextVar("quiet", default=False)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """No notices from this thread, for work that repeats what has been done aloud."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def notice(message: str) -> None:
    if not _quiet.get():
        logging.getLogger("peract2_zarr").warning(printable(worded(message)))


def progress_bar(total: int, label: str, unit: str, show: bool, done: int = 0) -> Any:
    """A tqdm bar that redraws rarely when stderr is a log file."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # No monitor thread: workers may be forked while a bar is open.

    interval = 0.1 if sys.stderr.isatty() else 10
    return Bar(
        total=total,
        initial=done,
        desc=one_line(label),
        unit=unit,
        disable=not show,
        mininterval=interval,
    )
