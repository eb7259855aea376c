"""The PNG folders of one episode."""

import re
from collections.abc import Sequence

import deflate

from peract2_zarr.errors import DataError
from peract2_zarr.filetree import Tree
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.png import decode_png
from peract2_zarr.text import listing

_FRAME_NAME = re.compile(r"(?:[a-z][a-z_]*)?(\d{1,9})\.png", re.IGNORECASE)


class FrameFiles:
    def __init__(self, tree: Tree, prefix: str, folders: frozenset[str], steps: int) -> None:
        self._tree, self._prefix, self._steps = tree, prefix, steps
        self.folders = folders
        self._padded = True  # rgb_0007.png rather than 7.png, as last seen
        self._listings: dict[str, dict[int, str]] = {}
        self._checksums: dict[tuple[str, int], int] = {}

    def _listing(self, folder: str) -> dict[int, str]:
        if folder not in self._listings:
            try:
                names = sorted(self._tree.list(self._prefix + folder))
            except FileNotFoundError:
                names = []
            except OSError as error:
                raise DataError(
                    f"{folder} cannot be listed ({error.strerror}). Unpack the task again."
                ) from error
            matches = filter(None, map(_FRAME_NAME.fullmatch, names))
            self._listings[folder] = {int(match[1]): match[0] for match in matches}
            if self._listings[folder]:
                self._padded = not next(iter(self._listings[folder].values()))[0].isdigit()
        return self._listings[folder]

    def _usual_name(self, folder: str, step: int) -> str:
        return f"{folder.rpartition('_')[2]}_{step:04d}.png" if self._padded else f"{step}.png"

    def describe_missing(self, folder: str, steps: Sequence[int]) -> str | None:
        if folder not in self.folders:
            return f"the folder {folder} is missing"
        present = self._listing(folder)
        names = [self._usual_name(folder, step) for step in steps if step not in present]
        if not names:
            return None
        return (
            f"{folder}/{listing(names, 4)} {'is' if len(names) == 1 else 'are'} missing "
            f"(the folder has {len(present)} of {self._steps} frames)"
        )

    def _read(self, folder: str, step: int) -> tuple[str, bytes]:
        # Guessing the name saves listing a folder of hundreds of files to read ten.
        name = self._listings.get(folder, {}).get(step) or self._usual_name(folder, step)
        try:
            data = self._tree.read(f"{self._prefix}{folder}/{name}", limits.PNG_BYTES)
        except OSError as error:
            if self._listing(folder).get(step, name) != name:
                return self._read(folder, step)
            raise DataError(
                f"{folder}/{name} cannot be read ({error.strerror}). Unpack the task again."
            ) from error
        self._checksums[folder, step] = _checksum(data)
        return name, data

    def pixels(self, folder: str, step: int) -> Array:
        name, data = self._read(folder, step)
        try:
            return decode_png(data, allow_grey=not folder.endswith("_depth"))
        except ValueError as error:
            raise DataError(
                f"{folder}/{name} cannot be decoded: {error}. Download or unpack the task again."
            ) from error

    def checksum(self, folder: str, step: int) -> int:
        if (folder, step) not in self._checksums:
            self._read(folder, step)
        return self._checksums[folder, step]


def _checksum(data: bytes) -> int:
    # Not CRC-32: over chunks that each end in their own CRC-32, it depends on their sizes alone.
    return deflate.adler32(data)
