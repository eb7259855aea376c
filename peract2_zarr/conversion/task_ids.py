"""One list of tasks for stores that belong together, so that an id means the same in each."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from peract2_zarr.filetree import FolderTree
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.selection.tasks import extend_tasks, standard_tasks
from peract2_zarr.store.format.array_meta import read_array_meta
from peract2_zarr.store.reading.sibling_splits import other_splits
from peract2_zarr.store.reading.store import Store


def _clash(a: Sequence[str], b: Sequence[str]) -> str | None:
    pairs = enumerate(zip(a, b, strict=False))
    return next(
        (f"id {at} is {x} in one and {y} in the other" for at, (x, y) in pairs if x != y), None
    )


def agreed_tasks(
    task_list: Sequence[str], hands: int, bases: Sequence[Store], outs: Sequence[Path]
) -> list[str]:
    """The ids that are fixed already: by `task_list`, `bases` and the other splits of `outs`."""
    tasks = extend_tasks(standard_tasks(hands), task_list)
    fixed_by = "`task_list=`" if task_list else "PerAct2's list"
    if bases and not task_list:
        tasks = []
    for base in bases:
        clash = _clash(tasks, base.metadata.tasks)
        if clash:
            raise UsageError(
                f"{fixed_by} and {base.path} number the tasks differently: {clash}. Use the "
                "store's order, or pass `overwrite=True` to number them afresh."
            )
        if len(base.metadata.tasks) > len(tasks):
            tasks = list(base.metadata.tasks)
            fixed_by = str(base.path)
    for out in outs:
        for path, others in _other_splits(out, hands, outs):
            clash = _clash(tasks, others)
            if clash:
                raise UsageError(
                    f"{out} and {path} would number the tasks differently: {clash}. Convert the "
                    "splits together with `overwrite=True`, or move one to another folder."
                )
            tasks = extend_tasks(tasks, others)
    return tasks


def clash_with_splits(
    tasks: Sequence[str], hands: int, out: Path, outs: Sequence[Path]
) -> str | None:
    """For the end of a run, since another split may have been written at the same time."""
    for path, others in _other_splits(out, hands, outs):
        clash = _clash(tasks, others)
        if clash:
            return f"{out} and {path} number the tasks differently: {clash}"
    return None


def _other_splits(out: Path, hands: int, outs: Sequence[Path]) -> Iterator[tuple[Path, list[str]]]:
    """The stores beside `out` that belong with it, other than `outs`, and their tasks."""
    for path, metadata in other_splits(out):
        if path in outs or not path.is_dir():
            continue
        action = read_array_meta(FolderTree(path), "action")
        if (action.spec.shape[1:2] if action else (0,)) == (hands,):
            yield path, metadata.tasks
