"""How to tell an earlier output of ours, which may be replaced, from anything else."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from peract2_zarr.filetree import Tree, open_tree
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.fields import FIELDS, LABEL_ARRAYS
from peract2_zarr.model.signals import POSE_ARRAYS
from peract2_zarr.store.format.array_meta import CHECKSUM_FILE
from peract2_zarr.store.reading.group import GROUP_FILES, find_root, read_own_attribute

_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|\._.*|__MACOSX|\.nfs[0-9a-f]+")
_ROOT_FILES = (".zgroup", ".zattrs", ".zmetadata", "zarr.json")
_ARRAY_FILES = (".zarray", ".zattrs", "zarr.json", CHECKSUM_FILE)
_CHUNK = re.compile(r"(c|\d+)(\.\d+)*")
_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Kind:
    noun: str
    # What lies at a path that we would not have written.
    unknown_files: Callable[[Path], list[str]]
    suffixes: tuple[str, ...] = ()  # For a file. Without any, the output is a folder.
    resumable: bool = False  # Whether a conversion writes this kind too.
    durable: bool = False  # Whether it takes the place of the only copy of its content.


def signed_file(noun: str, signature: bytes, *suffixes: str) -> Kind:
    """A kind of file that has `signature` near its start."""

    def unknown_files(path: Path) -> list[str]:
        if not path.is_file():
            return [path.name]
        with open(path, "rb") as file:
            if signature in file.read(_HEAD_BYTES):
                return []
            return [path.name]

    return Kind(noun, unknown_files, suffixes)


def is_litter(name: str) -> bool:
    """Whether a file is one that file managers and file systems leave behind."""
    return _LITTER.fullmatch(name) is not None


def is_store_folder(path: Path) -> bool:
    return any((path / name).is_file() for name in GROUP_FILES) and any(
        (path / name).is_dir() for name in ("action", "task_id")
    )


def _unknown_files_in_store(path: Path) -> list[str]:
    try:
        tree = open_tree(path)
    except DataError:
        return [path.name]
    root = find_root(tree)
    if root is None or not any(tree.list(root).get(name) for name in (*POSE_ARRAYS, *LABEL_ARRAYS)):
        return sorted(tree.list("")) or [path.name]
    found = [*(name for name in tree.list("") if root and name != root), *_inside(tree, root)]
    return sorted(name for name in found if not is_litter(name.rpartition("/")[2]))


def _inside(tree: Tree, root: str) -> Iterator[str]:
    """A user's own arrays are unknown too, unless an edit of ours carried them here."""
    prefix = f"{root}/".lstrip("/")
    metadata = read_own_attribute(tree, prefix)
    ours = {*FIELDS, *(metadata.arrays if metadata else ())}
    if metadata:
        for edit in reversed(metadata.edits):
            if edit["command"] != "annotate":
                break
            ours.discard(edit.get("array", ""))
    packed = bool(metadata and metadata.edits and metadata.edits[-1]["command"] == "pack")
    for name, is_folder in tree.list(root).items():
        if not is_folder:
            if name not in _ROOT_FILES:
                yield name
            continue
        files = tree.list(prefix + name)
        if packed and not files.keys().isdisjoint(_ARRAY_FILES):
            continue
        if name not in ours:
            yield name
            continue
        yield from (f"{name}/{f}" for f in files if not (_CHUNK.fullmatch(f) or f in _ARRAY_FILES))


STORE = Kind("a store", _unknown_files_in_store, resumable=True)
PACKED_STORE = Kind("a packed store", _unknown_files_in_store, (".zip",))
