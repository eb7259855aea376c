"""The folder in which a store is built, and the step that gives the store its name.

OUT.partial/lock        held by the one writer
OUT.partial/store       the new store; it has no .zgroup until it is complete
OUT.partial/publishing  present while the store is being moved into place
OUT.partial/replaced    the old store, on file systems that cannot exchange two names
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import shutil
from pathlib import Path

from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.progress import notice
from peract2_zarr.schema import REQUIRED_ARRAYS
from peract2_zarr.store.group import is_group
from peract2_zarr.text import listing

_ROOT_FILES = {".zgroup", ".zattrs", ".zmetadata", "zarr.json", ".DS_Store", "Thumbs.db"}
_held_locks: set[int] = set()


def _drop_inherited_locks() -> None:
    while _held_locks:
        os.close(_held_locks.pop())


os.register_at_fork(after_in_child=_drop_inherited_locks)


def output_path(out: str | os.PathLike[str]) -> Path:
    """Links are followed, so that a store is replaced where it really is."""
    return Path(os.path.realpath(Path(out).expanduser()))


def is_taken(out: Path) -> bool:
    """Whether `out` holds anything. An empty folder does not."""
    return out.exists() and not (out.is_dir() and not os.listdir(out))


def check_replaceable(out: Path) -> None:
    """Raise unless `out` is free, or holds a store and nothing else."""
    if not is_taken(out):
        return
    if out.is_file():
        strange = [] if is_group(out) else [out.name]
    elif not is_group(out) or not any((out / name).is_dir() for name in REQUIRED_ARRAYS):
        strange = sorted(os.listdir(out))
    else:
        strange = [
            entry.name
            for entry in sorted(out.iterdir())
            if not (entry.name in _ROOT_FILES or entry.name.startswith("._"))
            and not any((entry / name).is_file() for name in (".zarray", "zarr.json"))
        ]
    if strange:
        raise UsageError(
            f"{out} is not a store, or holds more than a store ({listing(strange, 5)}), so it is "
            "never replaced. Choose another output, or move it away yourself."
        )


def write_failure(out: Path, error: OSError, resumes: bool) -> DataError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space" if full else "Check the path and its rights"
    more = "; it carries on where it stopped" if resumes else ""
    return DataError(
        f"{out} cannot be written ({error.strerror or error}). {remedy}, then run the same "
        f"command again{more}."
    )


class Staging:
    """Holds the lock on an output while it is entered."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out.with_name(f"{out.name}.partial")
        self.store = self.folder / "store"
        self._lock = -1

    def __enter__(self) -> "Staging":
        if is_taken(self.folder) and not (self.folder / "lock").is_file():
            raise UsageError(
                f"{self.folder} is in the way, and was not made by this program. Move it away."
            )
        try:
            self._acquire()
            self._recover()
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

    def _recover(self) -> None:
        """Undo or complete a publication that was cut short."""
        marker = self.folder / "publishing"
        if not marker.exists():
            return
        if not self.store.exists() or marker.read_text() != str(self.store.stat().st_ino):
            self.clear()
            return
        if (self.folder / "replaced").exists() and not self.out.exists():
            os.rename(self.folder / "replaced", self.out)
        marker.unlink()

    def clear(self) -> None:
        """Remove all but the lock. The marker goes last, and the journal first."""
        names = sorted(os.listdir(self.folder), key=lambda n: (n == "publishing", n != "journal"))
        for path in (self.folder / name for name in names if name != "lock"):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    def publish(self) -> None:
        """Give the complete store its name, in place of any store that has it."""
        check_replaceable(self.out)
        temporary = self.folder / "marker"
        temporary.write_text(str(self.store.stat().st_ino))
        os.replace(temporary, self.folder / "publishing")
        if not self.out.exists():
            os.rename(self.store, self.out)
        elif not _exchange(self.store, self.out):
            os.rename(self.out, self.folder / "replaced")
            try:
                os.rename(self.store, self.out)
            except BaseException:
                if not self.out.exists():
                    os.rename(self.folder / "replaced", self.out)
                raise
        self.clear()


def _exchange(a: Path, b: Path) -> bool:
    """Swap two names in one step, where Linux and the file system can."""
    call = getattr(ctypes.CDLL(None), "renameat2", None)
    here, exchange = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    return call is not None and call(here, bytes(a), here, bytes(b), exchange) == 0
