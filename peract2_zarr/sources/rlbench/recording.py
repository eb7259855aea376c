"""One episode's folder, and how it is loaded."""

import contextlib
import dataclasses
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deflate

from peract2_zarr.filetree import FolderTree, Tree, open_tree
from peract2_zarr.filetree.base import cannot_read
from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.episode import Episode
from peract2_zarr.settings import Settings
from peract2_zarr.sources import limits
from peract2_zarr.sources.protocol import OwnTexts
from peract2_zarr.sources.rlbench.demo import episode_from_demo, variation_in
from peract2_zarr.sources.rlbench.frame_files import FrameFiles
from peract2_zarr.sources.rlbench.observations import mapping_of, steps_of
from peract2_zarr.sources.rlbench.pickles.inert import to_texts, to_whole_number
from peract2_zarr.sources.rlbench.pickles.unpickle import unpickle

RECORDING = "low_dim_obs.pkl"
_NUMBER = "variation_number.pkl"
_DESCRIPTIONS = "variation_descriptions.pkl"
_GIVE_TEXTS = "If the file cannot be mended, give the episode's texts with `instructions=`."


@dataclass(frozen=True)
class EpisodeFolder:
    """Implements `Recording`."""

    tree: Place  # The folder or archive that holds it.
    member: str  # Its folder within the tree.
    files: frozenset[str]  # The names in that folder.
    size: int
    variation: int | None = None  # From a variationN folder.
    variation_levels: int = 0  # How far up a variation's folder is, if there is one.
    metric_cameras: tuple[str, ...] = ()  # Those whose depth its source proves to be in metres.

    @property
    def location(self) -> str:
        return str(self.tree / self.member)

    @property
    def needs(self) -> Place:
        if self.tree.is_dir():
            return self.tree / self.member
        return self.tree

    @property
    def packed_bytes(self) -> None:
        return None  # PNG does little better than Blosc.

    @property
    def has_frames(self) -> bool:
        return any(name.endswith(("_rgb", "_depth")) for name in self.files)

    def load(self, task: str, settings: Settings, own_texts: OwnTexts) -> Episode:
        tree = open_tree(self.tree)
        notes = list[str]()
        small = self.files & {RECORDING, _NUMBER, _DESCRIPTIONS}
        tree.prefetch(posixpath.join(self.member, name) for name in small)
        data = _read(tree, self.member, RECORDING, limits.PICKLE_BYTES)
        demo = unpickle(data, RECORDING)
        steps = steps_of(demo)
        self._check_names(tree)
        prefix = f"{self.member}/".lstrip("/")
        episode = episode_from_demo(
            demo,
            task,
            settings,
            variation=self._variation(steps, settings, notes),
            files=FrameFiles(tree, prefix, self.files, len(steps), settings.ignore_extra_frames),
            checksum=deflate.crc32(data),
            notes=notes,
        )
        episode.findings.depth_units |= dict.fromkeys(self.metric_cameras, "metres")
        texts = own_texts(episode.variation)
        if texts is None:
            texts = tuple(self._instructions(tree)) or episode.instructions
        return dataclasses.replace(episode, instructions=texts)

    def stated_variation(self) -> int | None:
        if _NUMBER not in self.files:
            return self.variation
        return to_whole_number(_side_file(open_tree(self.tree), self.member, _NUMBER), _NUMBER)

    def _check_names(self, tree: Tree) -> None:
        """A damaged index could hide an optional file under a name that is one letter off."""
        for name in self.files - {_NUMBER, _DESCRIPTIONS}:
            if len(name) in (len(_NUMBER), len(_DESCRIPTIONS)) and self.tree.suffix == ".zip":
                try:
                    with contextlib.suppress(FileNotFoundError):
                        tree.read_part(posixpath.join(self.member, name), 0, 0)
                except OSError as error:
                    raise DataError(cannot_read(name, error)) from error

    def _variation(self, steps: list[Any], settings: Settings, notes: list[str]) -> int | None:
        try:
            return self.stated_variation()
        except DataError as error:
            # Not `Demo.variation_number`, which is 0 in every PerAct2 recording.
            others = [self.variation, settings.default_variation]
            with contextlib.suppress(DataError):
                others.insert(1, variation_in([mapping_of(step, "misc") for step in steps]))
            other = next((n for n in others if n is not None), None)
            if other is None:
                raise DataError(f"{error} Or pass `default_variation=`.") from error
            notes.append(f"the variation is taken from elsewhere, because {error}".rstrip("."))
            return to_whole_number(other, "default_variation")

    def _instructions(self, tree: Tree) -> list[str]:
        folder = self.member
        if _DESCRIPTIONS not in self.files:
            if not self.variation_levels:
                return []
            # They are in the variation's folder, which may lie above the source.
            folder = posixpath.normpath(posixpath.join(self.member, "../" * self.variation_levels))
            if isinstance(tree, FolderTree):
                tree = FolderTree(Path(os.path.normpath(tree.path / folder)))
                folder = ""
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
            raise DataError(f"{_DESCRIPTIONS} cannot be used: {error}. {_GIVE_TEXTS}") from error
        except DataError as error:
            raise DataError(f"{error} {_GIVE_TEXTS}") from error


def _read(tree: Tree, folder: str, name: str, limit: int) -> bytes:
    try:
        return tree.read(posixpath.join(folder, name), limit)
    except OSError as error:
        raise DataError(cannot_read(name, error)) from error


def _side_file(tree: Tree, folder: str, name: str) -> Any:
    return unpickle(_read(tree, folder, name, limits.SIDE_PICKLE_BYTES), name)
