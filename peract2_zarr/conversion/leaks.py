"""A recording that is in two splits, so that a policy would be tested on what it was trained on."""

from collections.abc import Sequence
from pathlib import Path

from peract2_zarr.conversion.report import StoreReport
from peract2_zarr.messages.text import bullets, counted, one_line
from peract2_zarr.store.duplicates import Traits, repeats
from peract2_zarr.store.format.metadata import EpisodeRecord
from peract2_zarr.store.reading.sibling_splits import other_splits

_MOST_NAMES = 12


def describe_leaks(reports: Sequence[StoreReport]) -> str | None:
    """Between the new episodes and those of another split, in these stores or beside them."""
    outs = [report.path for report in reports]
    stores: dict[Path, list[EpisodeRecord]] = {}
    for report in reports:
        for path, metadata in other_splits(report.path):
            if path not in outs:
                stores[path] = metadata.episodes
    old = []
    for path, records in stores.items():
        old += [(path, record) for record in records]
    new = []
    for report in sorted(reports, key=_is_training):  # The held-out copy counts as the first.
        records = report.metadata.episodes
        before = len(records) - report.added
        old += [(report.path, record) for record in records[:before]]
        new += [(report.path, record) for record in records[before:]]
    episodes = old + new

    def counts(earlier: int, later: int) -> bool:
        first, one = episodes[earlier]
        second, other = episodes[later]
        are_two_splits = bool(one.split and other.split and one.split != other.split)
        return later >= len(old) and first != second and are_two_splits

    found = repeats([Traits.of_record(record) for _, record in episodes], counts)
    if not found:
        return None
    return _describe([(episodes[at][1], episodes[first][1]) for at, first in found.items()])


def _is_training(report: StoreReport) -> bool:
    return any(
        (record.split or "").lower().startswith("train") for record in report.metadata.episodes
    )


def _describe(pairs: list[tuple[EpisodeRecord, EpisodeRecord]]) -> str:
    lines = [one_line(f"{repeat.name} is {first.name}") for repeat, first in pairs]
    remedy = f"Pass `exclude={[repeat.name for repeat, _ in pairs]}`"
    if len(pairs) > _MOST_NAMES:
        remedy = "`peract2-zarr audit` writes them all into a file for `exclude_file=`"
    return (
        f"The splits share {counted(len(pairs), 'recording')}, so a policy would be tested on what "
        f"it was trained on:{bullets(lines, _MOST_NAMES)}{remedy}."
    )
