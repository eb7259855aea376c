"""Lay out a number of episodes as a plain tree: `corpus OUT EPISODES frames|none SOURCE...`.

They are taken evenly from the tasks of one split, and repeated if there are too few.
"""

import os
import sys
from pathlib import Path

from peract2_zarr import Peract2ZarrError, Settings
from peract2_zarr.filetree import FolderTree, Tree, open_tree
from peract2_zarr.selection.filters import ranks_in_task
from peract2_zarr.sources.protocol import source_paths
from peract2_zarr.sources.rlbench.recording import EpisodeFolder
from peract2_zarr.sources.select import find_episodes


def _copy(tree: Tree, folder: str, target: Path, frames: bool, copies: dict[object, str]) -> None:
    """A file is copied once, and linked after that. A link to the source would change it."""
    target.mkdir(parents=True)
    for name, is_folder in tree.list(folder).items():
        member, path = f"{folder}/{name}".lstrip("/"), f"{target}/{name}"
        if is_folder:
            if frames and name.endswith(("_rgb", "_depth")):
                _copy(tree, member, target / name, frames, copies)
            continue
        identity = tree.path, tree.stamp(member) if isinstance(tree, FolderTree) else member
        if identity in copies:
            os.link(copies[identity], path)
        else:
            Path(copies.setdefault(identity, path)).write_bytes(tree.read(member))


def lay_out(out: Path, count: int, frames: bool, sources: list[str]) -> None:
    refs = find_episodes(source_paths(sources), Settings()).chosen
    refs = [ref for ref in refs if ref.split == refs[0].split]
    in_turn = sorted(zip(ranks_in_task(refs), range(len(refs)), strict=True))
    copies: dict[object, str] = {}
    for number in range(count):
        ref = refs[in_turn[number % len(refs)][1]]
        found = ref.recording
        assert isinstance(found, EpisodeFolder)
        group = "all_variations" if found.variation is None else f"variation{found.variation}"
        target = out / ref.task / group / "episodes" / f"episode{number}"
        _copy(open_tree(found.tree), found.member, target, frames, copies)


if __name__ == "__main__":
    try:
        lay_out(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "frames", sys.argv[4:])
    except Peract2ZarrError as error:
        sys.exit(f"error: {error}")
