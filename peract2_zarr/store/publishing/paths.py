"""Refuse an output path before any work is done for it, and word a failure to write."""

import contextlib
import errno
import importlib.util
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from peract2_zarr.filetree.places import Place, as_url
from peract2_zarr.messages.errors import UsageError, WriteError
from peract2_zarr.messages.text import listing
from peract2_zarr.store.publishing.kinds import Kind, is_store_folder


def output_path(out: str | os.PathLike[str]) -> Path:
    """Links are followed, so that an output is replaced where it really is."""
    if importlib.util.find_spec("fcntl") is None:
        raise UsageError(
            f"{as_url(out) or out} cannot be written on this system: writing needs the file locks "
            "of Linux or macOS. On Windows, run this under WSL. Reading a store works without."
        )
    url = as_url(out)
    if url:
        raise UsageError(f"The output {url} is a URL. Write it to this machine, then upload it.")
    if "\0" in os.fspath(out):
        raise UsageError(f"The output {out} has a null character. Choose another name.")
    return Path(os.path.realpath(os.path.expanduser(out)))


def is_taken(out: Path) -> bool:
    """Whether `out` holds anything. An empty folder or file does not."""
    if out.is_dir():
        return bool(os.listdir(out))
    return out.exists() and not (out.is_file() and out.stat().st_size == 0)


def check_apart(path: Path, inputs: Sequence[Place]) -> None:
    """An output may lie beside a source's tasks, but not around an input or within a store."""
    for source in (output_path(given) for given in inputs if isinstance(given, Path)):
        if source.is_relative_to(path):
            raise UsageError(
                f"The output {path} is or holds the input {source}, which is never changed. "
                "Choose an output beside it."
            )
    store = next(filter(is_store_folder, path.parents), None)
    if store:
        raise UsageError(f"The output {path} is inside the store {store}. Choose one beside it.")


def checked_path(out: str | os.PathLike[str], kind: Kind, inputs: Sequence[Place] = ()) -> Path:
    """Where `out` really is. Raises unless a finished output can be renamed to that."""
    path = output_path(out)
    with write_errors(path):
        if kind.suffixes and (path.suffix.lower() not in kind.suffixes or path.is_dir()):
            raise UsageError(
                f"The output {path} has to be a file whose name ends in {kind.suffixes[0]}."
            )
        if not kind.suffixes and (path.suffix.lower() == ".zip" or path.is_file()):
            remedy = "Write a .zarr folder, then run `peract2-zarr pack` on it"
            raise UsageError(
                f"The output {path} has to be a folder, and a file is never replaced by one. "
                f"{remedy if kind.resumable else 'Choose another name'}."
            )
        check_apart(path, inputs)
        obstacle = path.is_dir() and _why_unmovable(path)
        if obstacle:
            raise UsageError(
                f"The output {path} {obstacle}, so it cannot be replaced by the finished result. "
                "Name a new folder inside it, or another place."
            )
    return path


def _why_unmovable(folder: Path) -> str | None:
    if Path.cwd().is_relative_to(folder):
        return "is or holds the current folder"
    if not os.access(folder, os.W_OK):
        return "is read-only"
    try:
        # `ismount` misses a folder that is bound from the same file system. A rename across a
        # mount is refused before the file is looked for, so this one moves nothing.
        name = uuid.uuid4().hex
        os.rename(folder / name, folder.parent / name)
    except OSError as error:
        if error.errno == errno.EXDEV or os.path.ismount(folder):
            return "is a mount point"
    return None


def check_free(out: Path, kind: Kind, overwrite: bool) -> None:
    """Raise unless `out` is free, or may be replaced and holds only what we would have written."""
    with write_errors(out):
        if not is_taken(out):
            return
        unknown_files = kind.unknown_files(out)
    if unknown_files:
        if unknown_files == [out.name]:
            more = ""
        else:
            more = f", or holds more ({listing(unknown_files, 5)})"
        raise UsageError(
            f"{out} is not {kind.noun} as this program writes it{more}, so it is never replaced. "
            "Choose another output, or move it away yourself."
        )
    if not overwrite:
        raise UsageError(f"{out} already exists. Pass `overwrite=True` to replace it.")


@contextlib.contextmanager
def write_errors(out: Path, then: str = "run the same command again") -> Iterator[None]:
    """Turn the system's errors into ours. `then` is what to do once the cause is gone."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Check the path and its rights"
        if full:
            remedy = "Free some space"
        raise WriteError(
            f"{out} cannot be written ({error.strerror or error}). {remedy}, then {then}."
        ) from error
