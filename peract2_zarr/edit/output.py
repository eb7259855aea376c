"""Open an edit's inputs, guard its output, and report the result."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.store.builder import earlier_run
from peract2_zarr.store.columns import Columns
from peract2_zarr.store.group import open_group
from peract2_zarr.store.reader import Store
from peract2_zarr.store.staging import (
    Staging,
    check_replaceable,
    is_taken,
    output_path,
    write_failure,
)
from peract2_zarr.text import counted

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class EditReport:
    path: Path
    rows: int
    episodes: int | None  # None if the input's episodes are unknown.
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        episodes = "" if self.episodes is None else f"{counted(self.episodes, 'episode')}, "
        return "\n".join(
            [f"Wrote {self.path}: {episodes}{counted(self.rows, 'row')}.", *self.notes]
        )


def open_input(path: PathLike, fill_missing: bool) -> Store:
    """Strictly: a damaged chunk must not be copied under a fresh checksum."""
    store = Store(Columns(open_group(path, fill_missing), strict=True))
    if not len(store):
        raise DataError(f"{store.path} has no rows. Convert it again.")
    return store


@contextlib.contextmanager
def staged(out: PathLike, inputs: Sequence[Store], overwrite: bool) -> Iterator[Staging]:
    """An empty staging folder, which is published if the block succeeds and removed if not."""
    path = output_path(out)
    for source in (output_path(store.path) for store in inputs):
        if path.is_relative_to(source) or source.is_relative_to(path):
            raise UsageError(
                f"The output {path} and the input {source} are the same, or one is inside the "
                "other. An input is never changed: choose an output beside it."
            )
    check_replaceable(path)
    if is_taken(path) and not overwrite:
        raise UsageError(f"{path} already exists. Pass --overwrite to replace it.")
    try:
        with Staging(path) as staging:
            if earlier_run(staging)[1] and not overwrite:
                raise UsageError(
                    f"{staging.folder} holds an unfinished conversion. Choose another output, or "
                    "pass --overwrite to discard it."
                )
            staging.clear()
            try:
                yield staging
            except BaseException:
                staging.clear()
                raise
            staging.publish()
    except OSError as error:
        raise write_failure(path, error, resumes=False) from error
