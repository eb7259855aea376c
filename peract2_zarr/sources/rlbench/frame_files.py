"""The frame folders of one episode: PNG files, or NumPy's."""

import io
import itertools
import re
from collections.abc import Iterator, Sequence

import deflate
import numpy as np

from peract2_zarr.filetree import Tree
from peract2_zarr.filetree.base import cannot_read
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing, one_line
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.png import UnsupportedError, decode_png

_FRAME_NAME = re.compile(r"(?:[a-z][a-z_]*)?(\d{1,9})\.(\w+)", re.IGNORECASE)
_READABLE = ("png", "npy")  # A step that has both is read from the first.


class FrameFiles:
    def __init__(
        self, tree: Tree, prefix: str, folders: frozenset[str], steps: int, allow_extra: bool
    ) -> None:
        self._tree = tree
        self._prefix = prefix
        self._steps = steps
        self._uncounted = set() if allow_extra else set(folders)
        self.folders = folders
        self._padded = True  # rgb_0007.png rather than 7.png, as last seen
        self._listings: dict[str, dict[int, str]] = {}
        self._unreadable: dict[str, str] = {}  # A type of file, by folder.
        self._checksums: dict[tuple[str, int], int] = {}

    def listing(self, folder: str) -> dict[int, str]:
        """The frames' file names by step."""
        if folder not in self._listings:
            try:
                names = sorted(self._tree.list(self._prefix + folder))
            except FileNotFoundError:
                names = []
            except OSError as error:
                raise DataError(cannot_read(folder, error)) from error
            matches = list(filter(None, map(_FRAME_NAME.fullmatch, names)))
            found = {}
            for suffix in reversed(_READABLE):
                for match in matches:
                    if match[2].lower() == suffix:
                        found[int(match[1])] = match[0]
            self._listings[folder] = found
            if found:
                self._padded = not next(iter(found.values()))[0].isdigit()
            elif matches:
                self._unreadable[folder] = matches[0][2]
        return self._listings[folder]

    def holds_arrays(self, folder: str) -> bool:
        return any(name.lower().endswith(".npy") for name in self.listing(folder).values())

    def _check_count(self, folder: str) -> None:
        """If frames outnumber the steps, some steps may have been cut, and nothing says which.

        Once a frame has been read, asking for the one after the last saves listing the folder.
        """
        if folder not in self._uncounted:
            return
        if folder not in self._listings:
            try:
                self._tree.size(f"{self._prefix}{folder}/{self._usual_name(folder, self._steps)}")
            except OSError:
                self._uncounted.remove(folder)
                return
        last = max(self.listing(folder), default=0)
        if last >= self._steps:
            raise DataError(
                f"{folder} has frames for {last + 1} steps, but the recording has {self._steps}, "
                "so frames and poses may not belong together. Record the episode again, or pass "
                f"`ignore_extra_frames=True` if the first {self._steps} frames are its own."
            )
        self._uncounted.remove(folder)

    def _usual_name(self, folder: str, step: int) -> str:
        suffix = next(iter(self._listings.get(folder, {}).values()), "png")[-3:]
        if self._padded:
            stem = f"{folder.rpartition('_')[2]}_{step:04d}"
        else:
            stem = str(step)
        return f"{stem}.{suffix}"

    def describe_missing(self, folder: str, steps: Sequence[int]) -> str | None:
        if folder not in self.folders:
            return f"the folder {folder} is missing"
        present = self.listing(folder)
        suffix = self._unreadable.get(folder)
        if suffix:
            raise DataError(
                f"{folder} holds .{suffix} files, a format that is not supported. Save the frames "
                "as PNG or .npy, or pass `images='none'` to convert the rest."
            )
        names = [self._usual_name(folder, step) for step in steps if step not in present]
        if not names:
            return None
        return (
            f"{folder}/{listing(names, 4)} {'is' if len(names) == 1 else 'are'} missing "
            f"(the folder has {len(present)} of {self._steps} frames)"
        )

    def _name(self, folder: str, step: int) -> str:
        """Guessing the name saves listing a folder of hundreds of files to read ten."""
        return self._listings.get(folder, {}).get(step) or self._usual_name(folder, step)

    def expect(self, folders: Sequence[str], steps: Sequence[int]) -> None:
        def members() -> Iterator[str]:  # Only a tree on a server asks for them.
            for step, folder in itertools.product(steps, folders):
                if (folder, step) not in self._checksums and step in self.listing(folder):
                    yield f"{self._prefix}{folder}/{self._name(folder, step)}"

        self._tree.prefetch(members())

    def _read(self, folder: str, step: int) -> tuple[str, bytes]:
        name = self._name(folder, step)
        try:
            data = self._tree.read(f"{self._prefix}{folder}/{name}", limits.PNG_BYTES)
        except OSError as error:
            if self.listing(folder).get(step, name) != name:
                return self._read(folder, step)
            raise DataError(cannot_read(f"{folder}/{name}", error)) from error
        self._check_count(folder)
        self._checksums[folder, step] = _checksum(data)
        return name, data

    def values(self, folder: str, step: int) -> tuple[Array, bool]:
        """A frame's numbers, and whether they are a PNG's (H, W, 3) bytes."""
        name, data = self._read(folder, step)
        is_png = name.lower().endswith(".png")
        try:
            if is_png:
                array = decode_png(data, folder.endswith("_depth"))
            else:
                array = _decode_npy(data)
        except UnsupportedError as error:
            raise DataError(
                f"{folder}/{name} is of a kind that is not supported: {error}. Save it again, or "
                "pass `images='none'` to convert the rest."
            ) from error
        except ValueError as error:
            raise DataError(
                f"{folder}/{name} cannot be decoded: {error}. Download or unpack the task again."
            ) from error
        return array, is_png and array.ndim == 3

    def checksum(self, folder: str, step: int) -> int:
        if (folder, step) not in self._checksums:
            self._read(folder, step)
        return self._checksums[folder, step]


def _decode_npy(data: bytes) -> Array:
    try:
        values = np.lib.format.read_array(io.BytesIO(data))
    except Exception as error:  # The header is parsed as Python, which has many errors.
        raise ValueError(f"it is damaged or truncated ({one_line(error)[:100]})") from error
    if values.dtype.kind not in "fiub":
        raise UnsupportedError(f"it holds {values.dtype}, not numbers")
    return values


def _checksum(data: bytes) -> int:
    # Not CRC-32: over chunks that each end in their own CRC-32, it depends on their sizes alone.
    return deflate.adler32(data)
