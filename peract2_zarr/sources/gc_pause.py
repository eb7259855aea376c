"""Put off the collection of garbage while one recording is worked on."""

import contextlib
import contextvars
import gc
from collections.abc import Iterator

_kept = contextvars.ContextVar[list[object] | None]("kept", default=None)


@contextlib.contextmanager
def one_recording() -> Iterator[None]:
    """Speeds up a block that loads a recording and is done with it by its end.

    Loading may make tens of thousands of containers, which the collector would search many times.
    """
    # Whoever turned the collector off, perhaps another thread, turns it on again.
    was_collecting = gc.isenabled()
    kept = _kept.get()
    token = _kept.set([] if kept is None else kept)
    try:
        if was_collecting:
            gc.disable()
        yield
    finally:
        _kept.reset(token)
        if was_collecting:
            gc.enable()


def keep_to_the_end(owner: object) -> None:
    """What `owner` refers to is then freed with the recording, in one pass over memory, not two."""
    kept = _kept.get()
    if kept is not None:
        kept.append(owner)
