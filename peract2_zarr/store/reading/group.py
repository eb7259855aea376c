"""Open the root group of a store, ours or anybody's, in a folder or a zip."""

import contextlib
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from peract2_zarr.filetree import Tree, can_list, for_each, open_tree
from peract2_zarr.filetree.documents import Json
from peract2_zarr.filetree.formats import other_format
from peract2_zarr.filetree.places import Place, PlaceLike, Stamp, Url, place_of
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.model.fields import FIELDS
from peract2_zarr.schema import FORMAT_VERSION
from peract2_zarr.store.format.array_meta import read_array_meta, read_json
from peract2_zarr.store.format.metadata import ATTRIBUTE, StoreMetadata
from peract2_zarr.store.format.upgrade import upgraded_metadata
from peract2_zarr.store.instructions import read_instructions
from peract2_zarr.store.reading.arrays import (
    StoredArray,
    is_gone,
    replaced_error,
    staging_folder,
    wait_while_replaced,
)
from peract2_zarr.store.reading.foreign import assumed_metadata, holds_later_keyframes
from peract2_zarr.store.reading.zarr_arrays import ZarrArray

GROUP_FILES = (".zgroup", "zarr.json")


@dataclass(frozen=True)
class Group:
    """A store's arrays and metadata as they are, before any check that they fit together."""

    path: Place
    tree: Tree
    root: str  # The group's folder within the tree.
    arrays: dict[str, StoredArray]
    metadata: StoreMetadata
    foreign: bool  # Written by other code; `metadata` then holds the documented defaults.
    attributes: Json  # The user's own.
    other_members: list[str]  # Folders that are no arrays with rows.
    unreadable: dict[str, str]  # Other people's arrays of a type that is not read, and why.
    zarr_format: int
    stamps: list[Stamp | None]  # Of the group's own files, when they were read.
    texts_fault: str | None  # Why the instructions beside a foreign store cannot be read.
    all_found: bool  # False where only those arrays are found that are asked for by name.

    @property
    def has_poses(self) -> bool:
        return "action" in self.metadata.required_arrays

    def check_current(self) -> None:
        """Raise unless the files at `path` are still those that were opened."""
        if is_gone(self.path) or _stamps(open_tree(self.path)) != self.stamps:
            raise replaced_error(self.path)


def _stamps(tree: Tree) -> list[Stamp | None]:
    return [tree.stamp(name) for name in GROUP_FILES]


def find_root(tree: Tree) -> str | None:
    """The root, or in an archive the one folder that wraps it."""
    if not can_list(tree):
        if any(_stamps(tree)):
            return ""
        return None
    names = tree.list("")
    if any(name in names for name in GROUP_FILES):
        return ""
    if tree.path.is_dir():
        return None
    folders = [name for name, is_folder in names.items() if is_folder]
    roots = [name for name in folders if set(GROUP_FILES) & set(tree.list(name))]
    if len(roots) == 1:
        return roots[0]
    return None


def is_group(path: Place) -> bool:
    """Whether `path` is a Zarr group at all, as opposed to a source."""
    is_zip = path.suffix.lower() == ".zip" and not is_gone(path)
    with contextlib.suppress(FileNotFoundError):
        return (path.is_dir() or is_zip) and find_root(open_tree(path)) is not None
    return False


def open_group(location: PlaceLike, own_arrays: Sequence[str] | None = None) -> Group:
    """One snapshot: if the store is replaced while it is being opened, the new one is opened."""
    path = place_of(location)
    for _ in range(3):
        tree = _open_tree(path)
        stamps = _stamps(tree)
        if isinstance(path, Url) and not any(stamps):
            raise UsageError(f"There is no store at {path}. Check the address.")
        try:
            group = _read_group(path, tree, stamps, own_arrays)
            if _stamps(tree) == stamps:
                return group
        except (DataError, OSError):
            if _stamps(tree) == stamps and not is_gone(path):
                raise
    raise replaced_error(path)


def _open_tree(path: Place) -> Tree:
    wait_while_replaced(path)
    if isinstance(path, Path) and not path.exists():
        if staging_folder(path).exists():
            raise DataError(f"{path} is not finished. Run the command that makes it again.")
        raise UsageError(f"{path} does not exist. Give the path of a store, such as train.zarr.")
    return open_tree(path)


def _read_group(
    path: Place, tree: Tree, stamps: list[Stamp | None], own_arrays: Sequence[str] | None
) -> Group:
    root = find_root(tree)
    if root is None:
        _refuse_other_format(path, tree, "")
        inside = [name for name in tree.list("") if name.endswith(".zarr")]
        remedy = "Convert it first."
        if inside:
            remedy = f"Stores in it: {listing(sorted(inside))}."
        raise DataError(f"{path} is not a Zarr store: it has no .zgroup or zarr.json. {remedy}")

    prefix = f"{root}/".lstrip("/")
    attributes, zarr_format = _read_attributes(tree, prefix)
    own = attributes.pop(ATTRIBUTE, None)
    metadata = None if own is None else _own_metadata(path, own)

    if metadata is None:
        _refuse_other_format(path, tree, root)

    arrays = {}
    others = []
    unreadable = {}
    ours = metadata.arrays if metadata else []
    folders = {name for name, is_folder in tree.list(root).items() if is_folder}
    if not can_list(tree):
        names = sorted({*FIELDS, *ours, *(own_arrays or ())})
        document = ".zarray" if zarr_format == 2 else "zarr.json"
        found = for_each(tree, tree.stamp, [f"{name}/{document}" for name in names])
        folders = {name for name, stamp in zip(names, found, strict=True) if stamp}
        if metadata is None and own_arrays is None:
            notice(f"{path} cannot be listed over HTTP. Name any other arrays with `own_arrays=`.")
    absent = sorted(set(own_arrays or ()) - folders)
    if absent:
        raise UsageError(f"{path} has no array {listing(absent)}. Correct `own_arrays=`.")
    for name in [name for name in FIELDS if name in folders] + sorted(folders - set(FIELDS)):
        try:
            meta = read_array_meta(tree, prefix + name)
            if meta is None:
                others.append(name)
                continue
            meta = meta.without_channel() if name == "depth" else meta
            kind = StoredArray if meta.direct else ZarrArray
            array = kind(tree, prefix + name, meta, name in ours)
            if name not in FIELDS:
                array.check_readable()
        except DataError as error:
            if name in FIELDS or name in ours:
                raise
            unreadable[name] = str(error.__cause__ or error)
            continue
        arrays[name] = array
        if metadata and name in metadata.blank and not len(arrays[name].checksums):
            arrays[name] = arrays[name].filling()  # Copied by zarr 3, which drops zeros.
    foreign = metadata is None
    texts_fault = None
    if metadata is None:
        metadata, texts_fault = _assume_metadata(path, arrays, attributes)
    return Group(
        path=path,
        tree=tree,
        root=root,
        arrays=arrays,
        metadata=metadata,
        foreign=foreign,
        texts_fault=texts_fault,
        all_found=can_list(tree) or own_arrays is not None,
        attributes=attributes,
        other_members=others,
        unreadable=unreadable,
        zarr_format=zarr_format,
        stamps=stamps,
    )


def _refuse_other_format(path: Place, tree: Tree, root: str) -> None:
    what = other_format(tree, root)
    if what:
        raise DataError(f"{path} is {what}.")


def _assume_metadata(
    path: Place, arrays: dict[str, StoredArray], attributes: Json
) -> tuple[StoreMetadata, str | None]:
    """For a foreign store. A fault of its instructions matters only to those who need them."""
    try:
        texts = read_instructions(path.parent)
        fault = None
    except DataError as error:
        texts = {}
        fault = str(error)
    metas = {name: array.meta for name, array in arrays.items()}
    metadata = assumed_metadata(metas, attributes, texts)
    if metadata.action == "path" and holds_later_keyframes(arrays):
        metadata = dataclasses.replace(metadata, action="rows")
    return metadata, fault


def _read_attributes(tree: Tree, prefix: str) -> tuple[Json, int]:
    """The group's attributes, and its Zarr format."""
    format_3 = read_json(tree, f"{prefix}zarr.json")
    if format_3 is None:
        return read_json(tree, f"{prefix}.zattrs") or {}, 2
    attributes = format_3.get("attributes") or {}
    if not isinstance(attributes, dict):
        raise DataError(f"{tree.path} has damaged attributes (no object). Copy the store again.")
    return attributes, 3


def read_own_attribute(tree: Tree, prefix: str = "") -> StoreMetadata | None:
    """What a store says about itself, without opening it. None if that is absent or damaged."""
    with contextlib.suppress(DataError, KeyError):
        return _own_metadata(tree.path, _read_attributes(tree, prefix)[0][ATTRIBUTE])
    return None


def _own_metadata(path: Place, document: Json) -> StoreMetadata:
    try:
        if document["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} has format version {document['format_version']}, and this release reads "
                f"up to {FORMAT_VERSION}. Upgrade peract2-zarr."
            )
        return upgraded_metadata(document)
    except (KeyError, TypeError, UnicodeError, msgspec.ValidationError) as error:
        raise DataError(
            f"{path} has damaged attributes ({error}). Copy the store again."
        ) from error
