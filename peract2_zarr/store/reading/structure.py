"""The one check of a store's structure: which arrays it has, their rows and their axes."""

from collections.abc import Iterator, Mapping

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.faults import Fault
from peract2_zarr.messages.text import listing
from peract2_zarr.model.fields import FIELDS
from peract2_zarr.model.signals import STATE
from peract2_zarr.schema import ArraySpec
from peract2_zarr.store.format.metadata import ATTRIBUTE
from peract2_zarr.store.reading.group import Group


def missing_arrays(group: Group) -> Iterator[Fault]:
    for name in dict.fromkeys([*group.metadata.required_arrays, *group.metadata.arrays]):
        if name not in group.arrays:
            yield Fault(name, "the array is missing")


def uneven_arrays(group: Group, rows: int) -> Iterator[Fault]:
    for name, array in group.arrays.items():
        if array.meta.rows != rows:
            yield Fault(name, f"it has {array.meta.rows:,} rows, but the others have {rows:,}")


def misshapen_arrays(specs: Mapping[str, ArraySpec], known: Mapping[str, int]) -> Iterator[Fault]:
    """Those that lack the documented axes, or disagree with an earlier one or a `known` length."""
    lengths = {axis: (length, "the store") for axis, length in known.items()}
    for name, spec in specs.items():
        field = FIELDS[name]
        if not field.fits(spec.shape) or spec.dtype.kind not in "fiub":
            yield Fault(name, f"it is {spec}, not ({listing(['N', *field.axes])}) numbers")
            continue
        for axis, size in zip(field.axes, spec.shape, strict=True):
            if not isinstance(axis, str):
                continue
            length, other = lengths.setdefault(axis, (size, name))
            if length != size:
                yield Fault(name, f"its {axis} axis has {size} entries, but {other} has {length}")


def check_readable(group: Group) -> None:
    """Raise for those faults with which no row can be read."""
    missing = [fault.place for fault in missing_arrays(group)]
    lost = [name for name in missing if name in group.metadata.arrays]
    if lost:
        raise DataError(
            f"{group.path} has lost the array {listing(lost)}. Copy or convert the store "
            "again. If you deleted it on purpose, delete its name too, from `arrays` in the "
            f"group's attribute {ATTRIBUTE}."
        )
    if missing:
        raise DataError(
            f"{group.path} is not a PerAct2 store: it lacks {listing(missing)}. "
            "If it should have them, copy it again."
        )
    for name in filter(FIELDS.__contains__, group.metadata.required_arrays):
        spec = group.arrays[name].spec
        if len(spec.shape) != len(FIELDS[name].axes):
            raise DataError(
                f"{group.path}: {name} is {spec}, which is not the documented shape. "
                "Run `peract2-zarr validate` on it."
            )
    main = "action" if group.has_poses else STATE
    rows = group.arrays[main].meta.rows
    for fault in uneven_arrays(group, rows):
        name = fault.place
        if name in FIELDS or name in group.metadata.arrays:
            raise DataError(
                f"{group.path}: {name} has {group.arrays[name].meta.rows:,} rows, but {main} has "
                f"{rows:,}. The store was left unfinished; convert or copy it again."
            )
