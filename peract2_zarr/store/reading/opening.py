"""The one way to open a store, or several as one."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import unknown
from peract2_zarr.selection.filters import Choice, Names, Numbers, several
from peract2_zarr.selection.instructions import InstructionsLike, Label, SuppliedInstructions
from peract2_zarr.selection.names import Episodes, FilePath
from peract2_zarr.store.format.metadata import label_of
from peract2_zarr.store.reading.group import open_group
from peract2_zarr.store.reading.joining import join
from peract2_zarr.store.reading.provenance import labels_of
from peract2_zarr.store.reading.sibling_splits import episodes_beside
from peract2_zarr.store.reading.single import ReadOptions, SingleStore
from peract2_zarr.store.reading.store import Store, StoreLike, StoresLike


class Selection(TypedDict, total=False):
    """The keywords of `open_store`, for calls that hand them on."""

    tasks: Names
    variations: Numbers
    episodes: Episodes
    arrays: Names
    cameras: Names
    exclude: Episodes
    exclude_file: FilePath
    fill_missing: bool
    task_names: Sequence[str] | None
    instructions: InstructionsLike | None
    own_arrays: Sequence[str] | None
    cache_mb: float


def open_store(
    path: StoresLike,
    *,
    tasks: Names = None,
    variations: Numbers = None,
    episodes: Episodes = None,
    arrays: Names = None,
    cameras: Names = None,
    exclude: Episodes = None,
    exclude_file: FilePath = None,
    fill_missing: bool = False,
    task_names: Sequence[str] | None = None,
    instructions: InstructionsLike | None = None,
    own_arrays: Sequence[str] | None = None,
    cache_mb: float = 0,
) -> Store:
    """Open a store for reading, whoever wrote it.

    Args:
        path: A store in a folder, in a zip file or at a URL, or a `Store` that is already open. A
            list of them is read as one.
        tasks: Take only these tasks.
        variations: Take only these variations.
        episodes: Take only the episodes with these names or ids.
        arrays: Take only these arrays.
        cameras: Take only these cameras, in this order.
        exclude: Leave out the episodes with these names or ids.
        exclude_file: Leave out the episodes that this file lists, one name a line.
        fill_missing: Read a missing frame or pose as the array's fill value, as zarr does.
            Otherwise it is an error.
        task_names: For a store that other code wrote, the names of its tasks in the order of their
            ids.
        instructions: A JSON file of instructions by task and variation. They replace the store's
            own. In Python it may also be a dict.
        own_arrays: For a store's folder on an HTTP server, which cannot be listed, the names of
            the arrays that were added with zarr, or none.
        cache_mb: Keep up to so many megabytes of compressed frames in memory, so that they are not
            read and verified again.

    Returns:
        The store, or the part of it that was selected. No frame has been read yet.
    """
    paths: list[Any] = list(path) if isinstance(path, list | tuple) else [path]
    if not paths:
        raise UsageError("The list of stores is empty. Give one or more.")
    names = None if task_names is None else several(task_names)
    options = ReadOptions(fill_missing, (cache_mb or 0) / len(paths), names)
    stores = [_open_one(path, options, own_arrays) for path in paths]
    stores = [store.select(arrays=arrays, cameras=cameras) for store in stores]
    store = stores[0] if len(stores) == 1 else join(stores)
    store = store.select(
        tasks=tasks,
        variations=variations,
        episodes=episodes,
        exclude=exclude,
        exclude_file=exclude_file,
    )
    if instructions is None:
        return store
    return with_instructions(store, instructions)


def open_selection(path: StoresLike, selection: Mapping[str, Any]) -> Store:
    """`open_store` for a call that hands its other keywords on, of which any may be mistyped."""
    for name in selection:
        if name not in Selection.__annotations__:
            raise UsageError(unknown("keyword", name, Selection.__annotations__))
    return open_store(path, **selection)


def _open_one(path: StoreLike, options: ReadOptions, own_arrays: Sequence[str] | None) -> Store:
    if isinstance(path, Store):
        store = path
    else:
        names = None
        if own_arrays is not None:
            names = [n for n in several(own_arrays) if n != "none"]
        group = open_group(path, names)
        store = Store(SingleStore(group))
        for name, cause in group.unreadable.items():
            notice(f"{group.path}: {name} is left out, since it cannot be read here: {cause}.")
    if options == ReadOptions():
        return store
    return store.replaced(backend=store.backend.reopened(options))


def with_instructions(
    store: Store, instructions: InstructionsLike, beside: Sequence[Store] = ()
) -> Store:
    """With these texts wherever they have an entry. They may also speak of the stores `beside`."""
    others = []
    tasks: list[str] = []
    for whole in (member.whole() for member in (store, *beside)):
        others += labels_of(whole)
        others += map(label_of, whole.metadata.removed or ())
        absent = [*whole.metadata.absent_episodes(), *episodes_beside(whole.path)[0]]
        others += [Label("", named, lambda: None) for named in absent]
        tasks += whole.tasks
    supplied = SuppliedInstructions.read(instructions).matched(labels_of(store), others, tasks)
    return store.replaced(supplied=supplied)


def select_in_each(
    stores: Sequence[Store], tasks: Names, exclude: Episodes, exclude_file: FilePath
) -> list[Store]:
    """Of several stores that need not go together, those that have anything left."""
    choice = Choice(*(store.candidates() for store in stores))
    choice.tasks(tasks)
    choice.exclude(exclude, exclude_file)
    pairs = zip(stores, choice.kept, strict=True)
    return [store.take(kept) for store, kept in pairs if len(kept)] or list(stores[:1])
