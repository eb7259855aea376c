"""Check a store's structure and chunks, then the values that could be read."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from peract2_zarr.filetree import Tree, for_each
from peract2_zarr.filetree.places import Place
from peract2_zarr.inspection.validation.chaining import check_chaining
from peract2_zarr.inspection.validation.values import Loaded, check_values
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.faults import Fault, ValidationReport
from peract2_zarr.messages.progress import progress_bar
from peract2_zarr.messages.text import counted, listing
from peract2_zarr.model.fields import FIELDS, ID_ARRAYS, is_small
from peract2_zarr.model.signals import COMMAND, POSE_ARRAYS, STATE
from peract2_zarr.schema import FLAW_TEXTS, Array, Flaw
from peract2_zarr.store.instructions import FILE_NAME
from peract2_zarr.store.reading.arrays import ChunkError, StoredArray
from peract2_zarr.store.reading.group import Group, open_group
from peract2_zarr.store.reading.single import SingleStore
from peract2_zarr.store.reading.structure import misshapen_arrays, missing_arrays, uneven_arrays


def validate_store(
    path: Place, deep: bool, progress: bool, tasks: list[str] | None = None
) -> ValidationReport:
    """`tasks` are names that a user has given."""
    group = open_group(path)
    if tasks is not None:
        group = dataclasses.replace(
            group, metadata=dataclasses.replace(group.metadata, tasks=tasks)
        )
    report = ValidationReport(group.path, notes=group.metadata.describe_absences())
    report.notes += group.metadata.describe_warnings()
    if group.texts_fault is not None:
        report.faults.append(Fault(FILE_NAME, group.texts_fault))
    report.notes += [f"{name} is not checked: {why}." for name, why in group.unreadable.items()]
    lengths = [array.meta.rows for array in group.arrays.values()]
    rows = max(lengths, key=lengths.count, default=0)
    report.faults += _check_structure(group, rows)
    misshapen = {fault.place for fault in report.faults}

    loaded: dict[str, Loaded] = {}
    total = sum(array.meta.chunks for array in group.arrays.values())
    with progress_bar(total, group.path.name, "chunk", progress) as bar:
        for name, array in group.arrays.items():
            if is_small(name, array.spec):
                found = _load(group.tree, array, report.faults)
                is_trained_on = name in (STATE, COMMAND) and "action" in group.metadata.absent
                if name not in misshapen and (name in FIELDS or is_trained_on):
                    loaded[name] = found
                bar.update(array.meta.chunks)
                continue
            for at in range(0, array.meta.chunks, 64):
                run = range(at, min(at + 64, array.meta.chunks))
                for faults in for_each(group.tree, functools.partial(_faults, array, deep), run):
                    report.faults += faults
                bar.update(len(run))

    report.faults += check_values(loaded, group)
    ids = check_chaining(loaded, group, report)
    records = group.metadata.episodes if "episode_id" in loaded else []
    for at, fault in enumerate(report.faults):
        if fault.row is None or fault.row >= len(ids) or ids[fault.row] < 0:
            continue
        episode = int(ids[fault.row])
        origin = records[episode].name if episode < len(records) else None
        report.faults[at] = dataclasses.replace(fault, episode=episode, origin=origin)

    if report.ok or {fault.place for fault in report.faults} <= set(POSE_ARRAYS):
        report.faults += _flaws(group)
    unchecked = [name for name, a in group.arrays.items() if len(a.checksums) < a.meta.chunks]
    if deep and unchecked:
        if len(unchecked) == len(group.arrays):
            which = "its arrays"
        else:
            which = listing(unchecked)
        report.notes.append(f"No checksums were recorded for {which}, so a change can go unseen.")
    depth = "frames present but not decoded (see `deep=True`)"
    if deep:
        depth = "every chunk decoded"
    has_frames = any(not is_small(name, array.spec) for name, array in group.arrays.items())
    report.content = f"{counted(rows, 'row')} in {counted(len(group.arrays), 'array')}"
    if deep or has_frames:
        report.content += f", {depth}"
    return report


def _flaws(group: Group) -> Iterator[Fault]:
    """A store that is damaged otherwise may not show them."""
    with contextlib.suppress(DataError):
        for flaw, ids in SingleStore(group).flaws.items():
            place = "depth" if flaw == Flaw.HOLES_AS_DISTANCES else "proprioception"
            for number in ids:
                name = group.metadata.episodes[number].name
                yield Fault(place, FLAW_TEXTS[flaw], episode=number, origin=name)


def _check_structure(group: Group, rows: int) -> Iterator[Fault]:
    yield from missing_arrays(group)
    for name in group.other_members:
        if name not in (
            *group.metadata.required_arrays,
            *group.metadata.arrays,
        ) and not name.startswith("."):
            yield Fault(name, "it is no array with rows, as training code expects of every member")
    if not rows:
        yield Fault("action", "the store has no rows")
    yield from uneven_arrays(group, rows)
    specs = {name: array.spec for name, array in group.arrays.items() if name in FIELDS}
    for name, spec in specs.items():
        dtypes = FIELDS[name].dtypes
        is_any_integer = name in ID_ARRAYS and spec.dtype.kind in "iu"
        if spec.dtype.name not in dtypes and not is_any_integer:
            yield Fault(name, f"its dtype is {spec.dtype}, not {' or '.join(dtypes)}")
    for signal in group.metadata.signals:
        array = group.arrays.get(signal.name)
        width = None if array is None else math.prod(array.spec.shape)
        if signal.columns and width not in (None, len(signal.columns)):
            yield Fault(signal.name, f"it has {width} columns, but {len(signal.columns)} names")
    known = {}
    if not group.foreign:
        known = {"camera": len(group.metadata.cameras)}
    yield from misshapen_arrays(specs, known)


def _as_fault(array: StoredArray, error: ChunkError) -> Fault:
    more = ""
    if len(error.rows) > 1:
        more = f" (rows {error.rows[0]} to {error.rows[-1]})"
    return Fault(array.name, error.cause + more, error.rows[0])


def _load(tree: Tree, array: StoredArray, faults: list[Fault]) -> Loaded:
    size = array.meta.chunk_rows
    chunks = array.meta.chunks
    values = np.zeros((chunks * size, *array.spec.shape), array.spec.dtype)
    readable = np.ones(chunks, bool)
    present = np.ones(chunks, bool)

    def read(chunk: int) -> Fault | None:
        try:
            present[chunk] = array.read_chunk(chunk, values[chunk * size :][:size])
        except ChunkError as error:
            readable[chunk] = False
            return _as_fault(array, error)
        return None

    faults += filter(None, for_each(tree, read, range(chunks)))
    try:
        if readable.all():
            array.check_omissions(values, present)
    except ChunkError:
        faults += [_as_fault(array, array.missing(i)) for i in np.flatnonzero(~present).tolist()]
        readable &= present
    return Loaded(values[: array.meta.rows], readable.repeat(size)[: array.meta.rows])


def _faults(array: StoredArray, deep: bool, chunk: int) -> list[Fault]:
    return list(_check_chunk(array, chunk, deep))


def _check_chunk(array: StoredArray, chunk: int, deep: bool) -> Iterator[Fault]:
    try:
        if not deep:
            array.probe(chunk)
            return
        first = chunk * array.meta.chunk_rows
        values = array.empty(array.meta.chunk_rows)
        array.read_chunk(chunk, values)
    except ChunkError as error:
        yield _as_fault(array, error)
        return
    if array.name == "depth":
        for at, row in enumerate(values[: array.meta.rows - first]):
            if not _is_finite(row):
                yield Fault(array.name, "a value is NaN or infinite", first + at)


def _is_finite(values: Array) -> bool:
    if values.dtype == np.float16:  # On the bits, since NumPy computes float16 in software.
        return bool((values.view(np.uint16) & 0x7FFF).max(initial=0) < 0x7C00)
    return bool(np.isfinite(values).all())
