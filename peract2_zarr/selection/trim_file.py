"""The text file that cuts episodes: as an exclude file, with two steps behind each name."""

import os
import re

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.selection.exclude_file import read_lines
from peract2_zarr.selection.names import EpisodeNames

_STEPS = re.compile(r"(.*?)[\"']?[\s,;]+(\d{1,9})(?:\s*(?:-|to|,|;)\s*|\s+)(\d{1,9})", re.DOTALL)


def read_trims(path: str | os.PathLike[str], names: EpisodeNames) -> dict[int, tuple[int, int]]:
    """By episode id, the first and the last step to keep."""
    trims: dict[int, tuple[int, int]] = {}
    for line in read_lines(path):
        if line.is_comment:
            continue
        match = next(filter(None, map(_STEPS.fullmatch, reversed(line.readings))), None)
        if match is None or int(match[2]) > int(match[3]):
            raise UsageError(
                f"{path}: {line.readings[-1]} is no path with a first and a last step. Write it as "
                "`fold/episode_3 20 310`."
            )
        steps = int(match[2]), int(match[3])
        for episode in names.unwanted([line._replace(readings=(match[1].strip("\"'"),))]):
            if trims.setdefault(episode.number or 0, steps) != steps:
                raise UsageError(f"{path} has two lines for {episode.name}. Keep one.")
    return trims
