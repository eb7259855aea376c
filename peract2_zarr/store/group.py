"""Open the root group of a store, ours or anybody's, in a folder or a zip."""

import os
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.filetree import FolderTree, Tree, open_tree
from peract2_zarr.schema import (
    BIMANUAL_CAMERAS,
    CAMERA_ARRAYS,
    FIELDS,
    FORMAT_VERSION,
    IMAGE_ARRAYS,
)
from peract2_zarr.store.array_meta import Json, read_array_meta, read_json
from peract2_zarr.store.arrays import StoredArray
from peract2_zarr.store.instructions import read_instructions
from peract2_zarr.store.metadata import ATTRIBUTE, StoreMetadata
from peract2_zarr.store.zarr_arrays import ZarrArray
from peract2_zarr.tasks import standard_tasks
from peract2_zarr.text import listing

_GROUP_FILES = (".zgroup", "zarr.json")


@dataclass(frozen=True)
class Group:
    """A store's arrays and metadata as they are, before any check that they fit together."""

    path: Path
    tree: Tree
    root: str  # The group's folder within the tree.
    arrays: dict[str, StoredArray]
    metadata: StoreMetadata
    foreign: bool  # Written by other code; `metadata` then holds the documented defaults.
    attributes: Json  # The user's own.
    other_members: list[str]  # Folders that are no arrays with rows.
    zarr_format: int


def _find_root(tree: Tree) -> str | None:
    """The root, or in an archive the one folder that wraps it."""
    names = tree.list("")
    if any(name in names for name in _GROUP_FILES):
        return ""
    if isinstance(tree, FolderTree):
        return None
    folders = [name for name, is_folder in names.items() if is_folder]
    roots = [name for name in folders if set(_GROUP_FILES) & set(tree.list(name))]
    return roots[0] if len(roots) == 1 else None


def is_group(path: Path) -> bool:
    """Whether `path` is a Zarr group at all, as opposed to a source."""
    is_zip = path.is_file() and path.suffix.lower() == ".zip"
    return (path.is_dir() or is_zip) and _find_root(open_tree(path)) is not None


def open_group(location: str | os.PathLike[str], fill_missing: bool = False) -> Group:
    path = Path(os.path.abspath(Path(location).expanduser()))
    if not path.exists():
        if path.with_name(f"{path.name}.partial").exists():
            raise DataError(f"{path} is not finished. Run the command that makes it again.")
        raise UsageError(f"{path} does not exist. Give the path of a store, such as train.zarr.")
    tree = open_tree(path)
    root = _find_root(tree)
    if root is None:
        inside = [name for name in tree.list("") if name.endswith(".zarr")]
        remedy = f"Stores in it: {listing(sorted(inside))}." if inside else "Convert it first."
        raise DataError(f"{path} is not a Zarr store: it has no .zgroup or zarr.json. {remedy}")

    prefix = f"{root}/".lstrip("/")
    format_3 = read_json(tree, f"{prefix}zarr.json")
    if format_3 is None:
        attributes = read_json(tree, f"{prefix}.zattrs") or {}
    else:
        attributes = format_3.get("attributes", {})
    own = attributes.pop(ATTRIBUTE, None)
    metadata = None if own is None else _own_metadata(path, own)

    arrays, others = {}, []
    folders = {name for name, is_folder in tree.list(root).items() if is_folder}
    for name in [name for name in FIELDS if name in folders] + sorted(folders - set(FIELDS)):
        if (meta := read_array_meta(tree, prefix + name)) is None:
            others.append(name)
            continue
        blank = metadata is not None and name in metadata.blank
        kind = StoredArray if meta.direct else ZarrArray
        arrays[name] = kind(tree, prefix + name, meta, fill_missing)
        if blank and not len(arrays[name].checksums):  # Copied by zarr 3, which drops zeros.
            arrays[name] = kind(tree, prefix + name, meta, True)
    return Group(
        path=path,
        tree=tree,
        root=root,
        arrays=arrays,
        metadata=metadata or _assumed_metadata(path, arrays),
        foreign=metadata is None,
        attributes=attributes,
        other_members=others,
        zarr_format=2 if format_3 is None else 3,
    )


def _own_metadata(path: Path, document: Json) -> StoreMetadata:
    try:
        if document["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} has format version {document['format_version']}, and this release reads "
                f"up to {FORMAT_VERSION}. Upgrade peract2-zarr."
            )
        return StoreMetadata.from_json(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{path} has damaged attributes ({error!r}). Copy the store again."
        ) from error


def _assumed_metadata(path: Path, arrays: dict[str, StoredArray]) -> StoreMetadata:
    """The documented names where the shapes are the documented ones, and numbers otherwise."""
    shapes = {name: array.spec.shape for name, array in arrays.items()}
    hands = shapes["action"][1] if len(shapes.get("action", ())) == 3 else 2
    count = next((shapes[name][0] for name in CAMERA_ARRAYS if shapes.get(name)), 0)
    documented = (hands, count) == (2, len(BIMANUAL_CAMERAS))
    return StoreMetadata(
        tasks=list(standard_tasks(hands)),
        cameras=list(BIMANUAL_CAMERAS) if documented else [f"camera_{i}" for i in range(count)],
        action="keyframe" if shapes.get("action", (1,))[:1] == (1,) else "path",
        absent={name: "not in the store" for name in IMAGE_ARRAYS[:2] if name not in arrays},
        instructions=read_instructions(path.parent) or {},
    )
