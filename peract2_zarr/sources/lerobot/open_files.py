"""Keep a file that holds many episodes open from one to the next, so that the work stays linear."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_MOST = 16
_local = threading.local()


def kept_open(key: Hashable, opener: Callable[[], T]) -> T:
    """Each thread of each process has its own, since an open file has one position."""
    # A forked worker leaves its parent's alone: closing a decoder may wait for a thread it lacks.
    files: dict[Hashable, Any] = vars(_local).setdefault(str(os.getpid()), {})
    file = files.pop(key) if key in files else opener()
    files[key] = file
    if len(files) > _MOST:
        del files[next(iter(files))]
    return file
