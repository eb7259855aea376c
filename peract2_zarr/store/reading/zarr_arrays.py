"""Read through zarr the arrays whose chunks cut across rows or need its codecs."""

import contextlib
import functools
import importlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.filetree import FolderTree, for_each, open_tree
from peract2_zarr.filetree.places import Url
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.fields import IMAGE_ARRAYS
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.arrays import StoredArray, is_gone


class ZarrArray(StoredArray):
    """Here a "chunk" is all the files that hold one run of rows."""

    @contextlib.contextmanager
    def _opened(self, chunks: Sequence[int]) -> Iterator[Any]:
        """Opened for each read, since zarr's zip store does not survive a fork."""
        import zarr
        import zarr.storage

        self.check_readable()
        # zarr could take a failed request for an absent chunk.
        if isinstance(self._tree.path, Url):
            with tempfile.TemporaryDirectory() as folder:
                names = [self._document]
                for chunk in chunks:
                    names += self._members(chunk)
                for_each(self._tree, functools.partial(self._download, Path(folder)), names)
                yield self._open(store=f"{folder}/{self._folder}")
            return
        if isinstance(self._tree, FolderTree):
            yield self._open(store=str(self._tree.path / self._folder))
            return
        store = zarr.storage.ZipStore(str(self._tree.path), mode="r")
        try:
            yield self._open(store=store, path=self._folder)
        finally:
            store.close()

    def _open(self, **place: Any) -> Any:
        import zarr

        try:
            return zarr.open_array(**place, mode="r")
        except (ValueError, TypeError, KeyError) as error:
            raise DataError(
                f"{self._tree.path / self._folder} is refused by zarr: {error}. Write it again "
                "with the program that made it, in a way that zarr reads."
            ) from error

    def _lacks_a_row(self, array: Any, rows: Array, values: Array) -> bool:
        """zarr reads what a shard lacks as the fill value, so another fill value shows it."""
        if self.meta.zarr_format != 3 or values.dtype.kind not in "fiu":
            return False
        flat = values.reshape(len(rows), -1)
        fill = self.meta.fill
        is_fill = (np.isnan(flat) if np.isnan(fill) else flat == fill).all(axis=1)
        if not is_fill.any():
            return False
        import zarr

        other = 2 if fill == 1 else 1
        metadata = array.metadata.to_dict() | {"fill_value": other}
        again = zarr.Array(zarr.AsyncArray(metadata, array.store_path)).oindex[rows[is_fill]]
        return bool((again.reshape(is_fill.sum(), -1) == other).all(axis=1).any())

    def _download(self, folder: Path, member: str) -> None:
        with contextlib.suppress(FileNotFoundError):  # `probe` tells whether it may be absent.
            data = self._tree.read(member)
            (folder / member).parent.mkdir(parents=True, exist_ok=True)
            (folder / member).write_bytes(data)

    def _members(self, chunk: int) -> list[str]:
        return [f"{self._folder}/{key}" for key in self.meta.file_keys(chunk)]

    def check_readable(self) -> None:
        super().check_readable()
        if self.meta.zarr_format == 3 and importlib.import_module("zarr").__version__[0] == "2":
            raise DataError(
                f"{self._tree.path / self._folder} is laid out in a way that needs zarr 3. Run "
                '`pip install "zarr>=3"` (Python 3.11 or later).'
            )

    @property
    def is_current(self) -> bool:
        """zarr goes by the path, even if the zip file that was opened is still at hand."""
        path = self._tree.path
        return not is_gone(path) and open_tree(path).stamp(self._document) == self._stamp

    def probe(self, chunk: int) -> None:
        for member in self._members(chunk):
            try:
                size = self._tree.size(member)
                self.codec.check(self._tree.read_part(member, 0, min(size, 16)), size)
            except FileNotFoundError as error:
                # A piece of a pose or a matrix can well be all zeros.
                if not self.meta.grid or self.name in IMAGE_ARRAYS:
                    self._absent(chunk, error)
            except (OSError, ValueError) as error:
                self._absent(chunk, error)

    def read_chunk(self, chunk: int, out: Array) -> bool:
        first = chunk * self.meta.chunk_rows
        rows = range(first, min(first + self.meta.chunk_rows, self.meta.rows))
        self.read_into(rows, out[: len(rows)])
        return True

    def read_into(self, rows: Sequence[int], out: Array) -> None:
        wanted = np.asarray(rows, np.int64)
        chunks = wanted // self.meta.chunk_rows
        self.check_current()
        try:
            with self._opened(np.unique(chunks).tolist()) as array:
                for chunk in np.unique(chunks).tolist():
                    self.probe(chunk)
                    try:
                        values = array.oindex[wanted[chunks == chunk]]
                        out[chunks == chunk] = values.reshape(-1, *self.spec.shape)
                    except Exception as error:  # Each codec has errors of its own.
                        raise self.fault(chunk, f"is damaged ({error})") from error
                    if self._lacks_a_row(array, wanted[chunks == chunk], values):
                        self._absent(chunk, FileNotFoundError())
        finally:
            self.check_current()

    def read_all(self) -> Array:
        return self.read(range(self.meta.rows))
