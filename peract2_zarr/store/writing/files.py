"""The file operations that writing a store is made of."""

import errno
import os
import shutil
from pathlib import Path


def write_file(path: str, data: bytes, append: bool = False) -> None:
    """Faster than `open`, which matters when most files hold a hundred bytes."""
    flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
    descriptor = os.open(path, flags, 0o666)
    try:
        done = os.write(descriptor, data)
        while done < len(data):
            done += os.write(descriptor, data[done:])
    finally:
        os.close(descriptor)


def replace_file(path: Path, data: bytes, durable: bool = False) -> None:
    """The file is at every moment either as it was or complete."""
    temporary = f"{path}.new"
    write_file(temporary, data)
    if durable:
        force_to_disk(temporary)
    os.replace(temporary, path)
    if durable:
        force_to_disk(path.parent)


def force_to_disk(*paths: str | Path) -> None:
    """Make files, or the names in folders, survive a loss of power."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some cannot, for folders.
                raise
        finally:
            os.close(descriptor)


def share_file(source: str | Path, target: str | Path) -> None:
    """A hard link, or a copy where the file system has none."""
    try:
        os.link(source, target)
    except FileNotFoundError:
        raise
    except OSError:
        shutil.copy2(source, target)
        force_to_disk(target)  # The source is about to be removed.


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
