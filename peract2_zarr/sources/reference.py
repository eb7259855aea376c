"""Where an episode is, and what its path says about it."""

import re
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.tasks import current_name

RECORDING = "low_dim_obs.pkl"
EPISODE_NAME = re.compile(r"episode_?(\d+)")
_VARIATION_NAME = re.compile(r"variation_?(\d+)")
_SPLIT_NAME = re.compile(r"(train|training|val|valid|validation|test|eval)([_-].*|\d+)?", re.I)


@dataclass(frozen=True)
class EpisodeRef:
    """A small, picklable pointer to an episode."""

    tree: Path  # The folder or archive that holds it.
    member: str  # Its folder within the tree.
    files: frozenset[str]  # The names in that folder.
    size: int  # Of the recording, in bytes.
    task: str
    origin: str  # Its path from the task's folder down.
    variation: int | None  # From a variationN folder.
    split: str | None
    split_is_inside: bool  # The split is named within the source, not on the way to it.
    parents: tuple[str, ...]  # The folders between the source and the task.
    steps: tuple[int, ...] | None = None  # Keyframes that the user has listed.

    @property
    def location(self) -> str:
        return str(self.tree / self.member)

    @property
    def name(self) -> str:
        """What it is called in stores and reports."""
        inside = self.split and self.split_is_inside
        return f"{self.split}/{self.origin}" if inside else self.origin

    @property
    def has_frame_folders(self) -> bool:
        return any(name.endswith(("_rgb", "_depth")) for name in self.files)


def make_reference(
    tree: Path, member: str, files: frozenset[str], size: int, above: tuple[str, ...], depth: int
) -> EpisodeRef:
    """Read task, variation and split off the path.

    `above` names the tree and the folders that lead to it; the first `depth` of them are the
    source that the user gave.
    """
    parts = [*above, *filter(None, member.split("/"))]
    below = [parts.pop()] if len(parts) > 1 else []
    if len(parts) > 1 and parts[-1] == "episodes":
        below.insert(0, parts.pop())
    numbered = _VARIATION_NAME.fullmatch(parts[-1])
    if len(parts) > 1 and (numbered or parts[-1] == "all_variations"):
        below.insert(0, parts.pop())
    if len(parts) > 1 and parts[-1] == "squashfs-root":
        parts.pop()

    split, level = None, len(parts) - 1
    if len(parts) > 1 and _is_split(parts[-1]):
        split = parts.pop()  # TASK/SPLIT/...
    task = parts.pop()
    stem, _, suffix = task.rpartition(".")
    if stem and _SPLIT_NAME.fullmatch(suffix):
        task, split, level = stem, suffix, depth  # TASK.SPLIT
    # Outside the source, only the folder right above the task can name a split.
    for at in reversed(range(max(min(depth, len(parts)) - 1, 0), len(parts))):
        name = parts[at].rpartition(".")[2]
        if split is None and (_is_split(name) if at < depth else _SPLIT_NAME.fullmatch(name)):
            split, level = name, depth if "." in parts[at] else at
    return EpisodeRef(
        tree=tree,
        member=member,
        files=files,
        size=size,
        task=current_name(task),
        origin="/".join([task, *below]),
        variation=int(numbered[1]) if numbered else None,
        split=split,
        split_is_inside=level >= depth,
        parents=tuple(parts[depth:]),
    )


def _is_split(name: str) -> bool:
    match = _SPLIT_NAME.fullmatch(name)
    return match is not None and match[2] is None


def natural_key(path: str) -> list[list[str | int]]:
    """Sorts episode2 before episode10."""
    return [
        [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", part))]
        for part in path.split("/")
    ]
