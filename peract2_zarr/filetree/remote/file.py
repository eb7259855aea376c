"""An archive on a server, read in pages. Neighbouring pages are fetched in one request."""

import collections
import os
import threading
from collections.abc import Iterable

from peract2_zarr.filetree.places import Stamp, Url
from peract2_zarr.filetree.remote.requesting import concurrently, fetch

_PAGE = 4096
_KEPT_PAGES = 8192
_GAP_PAGES = 4  # Fetching so many that are not needed is cheaper than another request.
_REQUEST_PAGES = 1024


class RemoteFile:
    """Implements `Archive`. Every answer has to be from the file as it was when first opened."""

    def __init__(self, path: Url) -> None:
        assert path.stamp is not None and isinstance(path.stamp[0], int)
        self.path = path
        self.size = path.stamp[0]
        self._stamp = path.stamp
        self._pages = collections.OrderedDict[int, bytes]()
        self._locks: dict[int, threading.Lock] = {}  # By process, as one may be held at a fork.

    def stamp(self) -> Stamp:
        return self._stamp

    def _numbers(self, start: int, size: int) -> range:
        stop = min(start + size, self.size)
        if 0 <= start < stop:
            return range(start // _PAGE, -(-stop // _PAGE))
        return range(0)

    def read(self, start: int, size: int, ahead: int = 0) -> bytes:
        wanted = self._numbers(start, size)
        pages = self._held(wanted)
        if len(pages) < len(wanted):
            more = self._numbers(start, max(size, ahead))
            pages |= self._fetch([n for n in more if n not in pages])
        return b"".join(pages[number] for number in wanted)[start % _PAGE :][:size]

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        wanted = list(dict.fromkeys(n for span in spans for n in self._numbers(*span)))
        wanted = wanted[: _KEPT_PAGES * 3 // 4]
        held = self._held(wanted)
        self._fetch(sorted(number for number in wanted if number not in held))

    def _held(self, numbers: Iterable[int]) -> dict[int, bytes]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            found = {number: self._pages[number] for number in numbers if number in self._pages}
            for number in found:
                self._pages.move_to_end(number)
        return found

    def _fetch(self, numbers: list[int]) -> dict[int, bytes]:
        runs = list[range]()
        for number in numbers:
            if runs and number - runs[-1].stop <= _GAP_PAGES and len(runs[-1]) < _REQUEST_PAGES:
                runs[-1] = range(runs[-1].start, number + 1)
            else:
                runs.append(range(number, number + 1))
        spans = [range(run.start * _PAGE, min(run.stop * _PAGE, self.size)) for run in runs]
        answers = concurrently(lambda span: fetch(self.path, span)[0], spans)
        pages = {}
        for run, data in zip(runs, answers, strict=True):
            for at, number in enumerate(run):
                pages[number] = data[at * _PAGE : (at + 1) * _PAGE]
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            self._pages.update(pages)
            while len(self._pages) > _KEPT_PAGES:
                self._pages.popitem(last=False)
        return pages
