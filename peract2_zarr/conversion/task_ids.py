"""One list of tasks for stores that belong together, so that an id means the same in each."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from peract2_zarr.config.tasks import extend_tasks, standard_tasks
from peract2_zarr.filetree import FolderTree
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.store.reading.group import read_own_attribute
from peract2_zarr.store.reading.store import Store


def _clash(a: Sequence[str], b: Sequence[str]) -> str | None:
    pairs = enumerate(zip(a, b, strict=False))
    return next(
        (f"id {at} is {x} in one and {y} in the other" for at, (x, y) in pairs if x != y), None
    )


def agreed_tasks(
    task_list: Sequence[str], hands: int, bases: Sequence[Store], splits: Sequence[Path] = ()
) -> list[str]:
    """The ids that are fixed already: by `task_list`, by `bases`, and by the other splits.

    `splits` are the outputs that are named after their split. Stores of other splits beside them
    are followed where they can be.
    """
    tasks = extend_tasks(standard_tasks(hands), task_list)
    fixed_by = "`task_list=`" if task_list else "PerAct2's list"
    if bases and not task_list:
        tasks = []
    for base in bases:
        if clash := _clash(tasks, base.metadata.tasks):
            raise UsageError(
                f"{fixed_by} and {base.path} number the tasks differently: {clash}. Use the "
                "store's order, or pass `overwrite=True` to number them afresh."
            )
        if len(base.metadata.tasks) > len(tasks):
            tasks, fixed_by = list(base.metadata.tasks), str(base.path)
    for path, others in _other_splits(splits, hands):
        if clash := _clash(tasks, others):
            notice(f"{path} numbers the tasks differently: {clash}. Convert the splits together.")
        else:
            tasks = extend_tasks(tasks, others)
    return tasks


def _other_splits(outs: Sequence[Path], hands: int) -> Iterator[tuple[Path, list[str]]]:
    for path in sorted({path for out in outs for path in out.parent.glob("*.zarr")} - set(outs)):
        metadata = read_own_attribute(FolderTree(path))
        if metadata and {record.split for record in metadata.episodes} - {None} == {path.stem}:
            two_arms = tuple(metadata.tasks[: len(standard_tasks(2))]) == standard_tasks(2)
            if two_arms == (hands == 2):
                yield path, metadata.tasks
