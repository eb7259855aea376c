"""Let the kernel bound the memory that a block of code may take, which costs no time.

The limit holds for a whole process, so only a worker that runs nothing else may use it.
"""

import contextlib
import mmap
from collections.abc import Iterator

_usable = False


def claim_process() -> None:
    """Declare that this process only loads episodes, one at a time."""
    global _usable
    with contextlib.suppress(OSError, ValueError), capped(1 << 24):
        try:
            mmap.mmap(-1, 1 << 26).close()
        except OSError:  # So this system does enforce the limit.
            _usable = True


def is_usable() -> bool:
    return _usable


@contextlib.contextmanager
def capped(more_bytes: int) -> Iterator[None]:
    """Allocations beyond `more_bytes` in all raise `MemoryError`."""
    import resource  # Windows has none.

    with open("/proc/self/statm", "rb", buffering=0) as file:
        cap = int(file.read().split()[0]) * mmap.PAGESIZE + more_bytes
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard)
    )
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
