"""The folder in which an output is built, and its lock.

OUT.partial/lock        held by the one writer
OUT.partial/store       the new output
OUT.partial/journal     what a conversion has committed; the committer has more files beside it
OUT.partial/publishing  present while the output is being moved into place
OUT.partial/replaced    the old output, while it has no name
"""

import contextlib
import itertools
import os
from pathlib import Path

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.store.format.metadata import Instructions
from peract2_zarr.store.publishing.paths import is_taken
from peract2_zarr.store.reading.arrays import PUBLISHING, staging_folder
from peract2_zarr.store.writing.files import remove
from peract2_zarr.store.writing.journal import JOURNAL, read_journal

_held_locks: set[int] = set()


def _drop_inherited_locks() -> None:
    while _held_locks:
        os.close(_held_locks.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_locks)


class Staging:
    """Holds the lock on an output while it is entered."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = staging_folder(out)
        self.new = self.folder / "store"
        self.replaced = self.folder / "replaced"
        # A new store's texts, if its writer tells them: opening a zip again takes much memory.
        self.instructions: Instructions | None = None
        self.marker = self.folder / PUBLISHING
        self._lock = -1

    def __enter__(self) -> "Staging":
        if is_taken(self.folder) and not (self.folder / "lock").is_file():
            raise UsageError(
                f"{self.folder} is in the way, and was not made by this program. Move it away."
            )
        try:
            self._acquire()
        except BaseException:
            self._release()
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        """The folder stays only if there is work in it to resume."""
        try:
            with contextlib.suppress(OSError):
                if os.listdir(self.folder) == ["lock"]:
                    (self.folder / "lock").unlink()
        finally:
            self._release()
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    def _acquire(self) -> None:
        import fcntl  # Windows has none, and `output_path` has said so.

        path = self.folder / "lock"
        while True:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            _held_locks.add(self._lock)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._release()
                raise DataError(
                    f"{self.out} is being written by another process. Wait for it to end, or "
                    "choose another output."
                ) from None
            except OSError:
                notice(f"{self.folder} cannot be locked here. Do not start a second writer.")
            # The writer before may have removed the file between our opening and locking it.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._lock), os.stat(path)):
                    return
            self._release()

    def _release(self) -> None:
        if self._lock in _held_locks:
            _held_locks.remove(self._lock)
            os.close(self._lock)
        self._lock = -1

    def clear(self) -> None:
        """Remove all but the lock. The journal goes first, and the marker last."""
        names = set(os.listdir(self.folder)) - {"lock"}
        for name in sorted(names, key=lambda n: (n == self.marker.name, JOURNAL not in n, n)):
            remove(self.folder / name)

    def start_afresh(self, discard: bool) -> None:
        """Empty the folder. Only with `discard` may it hold an unfinished run."""
        journal = read_journal(self.folder)
        if journal.holds_work and not discard:
            raise UsageError(
                f"{self.folder} holds an unfinished run. Finish it, choose another output, or "
                "pass `overwrite=True`."
            )
        if journal.holds_work and journal.is_live:
            notice(
                f"The recorded episodes in {self.folder} cannot be made again, so they are kept "
                f"as {self.set_aside().name}. Give that folder its old name to resume them."
            )
        self.clear()

    def aside_path(self) -> Path:
        """A free name beside the output, for what is neither used nor safe to delete."""
        paths = (self.out.with_name(f"{self.out.name}.aside-{n}") for n in itertools.count(1))
        return next(path for path in paths if not os.path.lexists(path))

    def set_aside(self) -> Path:
        """Move the whole folder out of the way, and go on in an empty one."""
        aside = self.aside_path()
        os.rename(self.folder, aside)
        self._release()
        self._acquire()
        return aside
