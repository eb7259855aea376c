"""Verified, compressed chunks in memory."""

import threading
from typing import Any

from peract2_zarr.messages.errors import UsageError


class ChunkCache:
    """It fills up and then keeps what it has.

    In shuffled epochs every chunk is as likely as any other, so replacing one would gain nothing.
    """

    def __init__(self, megabytes: float) -> None:
        if not megabytes >= 0:
            raise UsageError(f"`cache_mb` is {megabytes}, but has to be 0 or more.")
        self._megabytes = megabytes
        self._room = megabytes * 1e6
        self._lock = threading.Lock()
        self._chunks: dict[tuple[str, int], bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ChunkCache, (self._megabytes,)

    def get(self, array: str, chunk: int) -> bytes | None:
        return self._chunks.get((array, chunk))

    def offer(self, array: str, chunk: int, data: bytes) -> None:
        with self._lock:
            if len(data) <= self._room and (array, chunk) not in self._chunks:
                self._chunks[array, chunk] = data
                self._room -= len(data)
