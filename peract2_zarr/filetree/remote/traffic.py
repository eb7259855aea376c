"""Count the bytes that come from servers. Workers hand their counts over with their results."""

import os
import threading

_lock = threading.Lock()
_count = 0


def add(size: int) -> int:
    """Returns the new total."""
    global _count
    with _lock:
        _count += size
        return _count


def take() -> int:
    global _count
    with _lock:
        taken = _count
        _count = 0
    return taken


def _start_afresh() -> None:
    global _lock, _count
    _lock = threading.Lock()
    _count = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
