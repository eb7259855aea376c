"""Load the episode that a reference points to."""

import os
import posixpath
from pathlib import Path
from typing import Any

import deflate

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.errors import DataError
from peract2_zarr.filetree import FolderTree, Tree, open_tree
from peract2_zarr.sources import limits
from peract2_zarr.sources.demo import episode_from_demo, steps_of, whole_number
from peract2_zarr.sources.frame_files import FrameFiles
from peract2_zarr.sources.inert import to_texts
from peract2_zarr.sources.reference import RECORDING, EpisodeRef
from peract2_zarr.sources.unpickle import unpickle

_NUMBER = "variation_number.pkl"
_DESCRIPTIONS = "variation_descriptions.pkl"


def load_episode(ref: EpisodeRef, settings: Settings) -> Episode:
    """Errors name files relative to the episode; the caller adds `ref.location`."""
    tree = open_tree(ref.tree)
    data = _read(tree, ref.member, RECORDING, limits.PICKLE_BYTES)
    demo = unpickle(data, RECORDING)
    variation = ref.variation
    if _NUMBER in ref.files:
        variation = whole_number(_side_file(tree, ref.member, _NUMBER), _NUMBER)
    prefix = f"{ref.member}/".lstrip("/")
    return episode_from_demo(
        demo,
        ref.task,
        settings,
        variation=variation,
        instructions=_instructions(tree, ref),
        files=FrameFiles(tree, prefix, ref.files, len(steps_of(demo))),
        checksum=deflate.crc32(data),
    )


def _read(tree: Tree, folder: str, name: str, limit: int) -> bytes:
    try:
        return tree.read(posixpath.join(folder, name), limit)
    except OSError as error:
        cause = "is missing"
        if not isinstance(error, FileNotFoundError):
            cause = f"cannot be read ({error.strerror})"
        raise DataError(f"{name} {cause}. Download or unpack the task again.") from error


def _side_file(tree: Tree, folder: str, name: str) -> Any:
    return unpickle(_read(tree, folder, name, limits.SIDE_PICKLE_BYTES), name)


def _instructions(tree: Tree, ref: EpisodeRef) -> list[str]:
    folder = ref.member
    if _DESCRIPTIONS not in ref.files:
        if ref.variation is None:
            return []
        # They are in the variationN folder, which may lie above the source.
        up = "/".join([".."] * (ref.origin.count("/") - 1))
        folder = posixpath.normpath(posixpath.join(ref.member, up))
        if isinstance(tree, FolderTree):
            tree, folder = FolderTree(Path(os.path.normpath(ref.tree / folder))), ""
        folder = "" if folder == "." else folder
        try:
            tree.size(posixpath.join(folder, _DESCRIPTIONS))
        except FileNotFoundError:
            return []
        except OSError:
            pass  # Reading it gives the message.
    try:
        return to_texts(_side_file(tree, folder, _DESCRIPTIONS))
    except ValueError as error:
        raise DataError(
            f"{_DESCRIPTIONS} cannot be used: {error}. Correct or remove it."
        ) from error
