"""Which reader reads a source."""

import dataclasses
from collections import defaultdict
from pathlib import Path

from peract2_zarr.filetree.places import Place
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.settings import Settings
from peract2_zarr.settings.marks import names_of
from peract2_zarr.sources.hdf5.reader import Hdf5Reader
from peract2_zarr.sources.lerobot.reader import LeRobotReader
from peract2_zarr.sources.protocol import EpisodeRef, Reader
from peract2_zarr.sources.rlbench import depth_units
from peract2_zarr.sources.rlbench.discover import RLBenchReader
from peract2_zarr.sources.tables.table import TableReader

RLBENCH: Reader = RLBenchReader()
TABLE_READERS: tuple[TableReader, ...] = (LeRobotReader(), Hdf5Reader())
"""Those of named arrays, whose meaning a robot file gives."""


def table_reader_of(path: Place) -> TableReader | None:
    found = [reader for reader in TABLE_READERS if reader.recognises(path)]
    if len(found) > 1:
        raise UsageError(
            f"{path} holds both {found[0].format} and {found[1].format}. Give a folder or files of "
            "one kind."
        )
    if found:
        return found[0]
    return None


def _reader_of(path: Place, settings: Settings) -> Reader:
    """RLBench's also explains what is wrong with a source that none recognises."""
    if isinstance(path, Path) and not path.exists():
        raise UsageError(f"{path} does not exist. Give a folder of demonstrations, or an archive.")
    if settings.robot is None and RLBENCH.recognises(path):
        return RLBENCH
    return table_reader_of(path) or RLBENCH


def discover(paths: list[Place], settings: Settings) -> list[EpisodeRef]:
    """Each recording once, in no particular order."""
    by_reader = defaultdict(list)
    for path in paths:
        by_reader[_reader_of(path, settings)].append(path)
    refs = []
    for reader, its_refs in by_reader.items():
        refs += reader.episodes(its_refs, settings)
    if settings.as_task is not None:
        refs = [dataclasses.replace(ref, task=settings.as_task) for ref in refs]
    _refuse_options_of_others(list(by_reader), settings)
    if len({ref.split for ref in refs}) > 1:
        return [dataclasses.replace(ref, split_is_inside=True) for ref in refs]
    return refs


def _refuse_options_of_others(readers: list[Reader], settings: Settings) -> None:
    followed = {reader.options for reader in readers}
    defaults = Settings()
    for other in (RLBENCH, *TABLE_READERS):
        if other.options in followed:
            continue
        for name in names_of(other.options):
            if getattr(settings, name) != getattr(defaults, name):
                raise UsageError(
                    f"`{name}` would have no effect on {readers[0].format}: it is for "
                    f"{other.format}. Leave it out."
                )


def with_proven_units(
    refs: list[EpisodeRef], settings: Settings, every_camera: bool = False
) -> list[EpisodeRef]:
    """With what only a whole source shows. It takes a read, so it waits until frames are needed."""
    return depth_units.with_proven_units(refs, settings, every_camera)
