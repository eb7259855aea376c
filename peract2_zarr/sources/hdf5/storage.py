"""Where an HDF5 file's values really lie, and whether they were ever written.

HDF5 gives zeros for what nobody wrote, and reads any file on the disk that a dataset names.
"""

import collections
import math
import os
from pathlib import Path
from typing import Any

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.extras import require

_DEEPEST = 6
_MOST_NAMES = 4  # By which one group is entered. Links could otherwise multiply without end.


class Storage:
    """Opens the datasets of files that have to lie within `folder`."""

    def __init__(self, file: Path, folder: Path) -> None:
        self._folder = folder
        # In the Hub's cache, every file is a link to one in another folder.
        self._allowed = (folder.resolve(), file.resolve().parent)

    def datasets_in(self, group: Any) -> dict[str, Any]:
        """By their paths. Unlike h5py's own visitor, this follows links, but never upwards."""
        h5py = require("h5py")
        above = {group.id}
        parent = group
        while parent.name != "/":
            parent = parent.parent
            above.add(parent.id)
        found = {}
        entered = collections.Counter[Any]()
        waiting = collections.deque([(group, "", above)])
        while waiting:
            group, prefix, above = waiting.popleft()
            for name in group:
                item = self.member(group, name, prefix + name)
                if isinstance(item, h5py.Dataset) and item.shape is not None:
                    found[prefix + name] = self._with_own_files(item, prefix + name)
                elif isinstance(item, h5py.Group) and item.id not in above:
                    entered[item.id] += 1
                    if entered[item.id] <= _MOST_NAMES and prefix.count("/") < _DEEPEST:
                        waiting.append((item, f"{prefix}{name}/", above | {item.id}))
        return found

    def member(self, group: Any, name: str, title: str) -> Any:
        link = group.get(name, getlink=True)
        if isinstance(link, require("h5py").ExternalLink):
            self._file_beside(group, link.filename, title)
        item = group.get(name)
        if item is None:
            raise DataError(f"{title} is a link that leads nowhere. Restore or remove it.")
        if link is None or hasattr(link, "path"):  # A link may lead on through others.
            self._check_inside(Path(item.file.filename), title)
        return item

    def _file_beside(self, item: Any, name: str, title: str) -> Path:
        path = Path(item.file.filename).parent / name
        self._check_inside(path, title)
        if not path.is_file():
            raise DataError(f"{title} lies in the file {path}, which is missing. Restore it.")
        return path

    def _check_inside(self, path: Path, title: str) -> None:
        real = Path(os.path.realpath(path))
        if not any(real.is_relative_to(folder) for folder in self._allowed):
            raise DataError(
                f"{title} lies in the file {path}, which is outside {self._folder}. If it is "
                "yours, give a folder that holds both as the source."
            )

    def _with_own_files(self, dataset: Any, title: str, depth: int = _DEEPEST) -> Any:
        if dataset.is_virtual:
            self._check_virtual(dataset, title, depth)
        if not dataset.external:
            return dataset
        needed = dataset.nbytes
        for name, offset, size in dataset.external:
            held = self._file_beside(dataset, name, title).stat().st_size - offset
            if held < min(size, needed):
                raise _unwritten(title)
            needed -= min(size, needed)
        h5py = require("h5py")
        access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        access.set_efile_prefix(b"${ORIGIN}")  # Otherwise it looks in the current folder.
        file = dataset.file
        name = dataset.name
        dataset.id.close()  # A dataset that is open keeps its prefix.
        return h5py.Dataset(h5py.h5d.open(file.id, name.encode(), access))

    def _check_virtual(self, dataset: Any, title: str, depth: int) -> None:
        h5py = require("h5py")
        mapped = 0
        for source in dataset.virtual_sources():
            path = Path(dataset.file.filename)
            if source.file_name != ".":
                path = self._file_beside(dataset, source.file_name, title)
            with h5py.File(path, "r") as file:
                held = self.member(file, source.dset_name, title)
                count = source.vspace.get_select_npoints()
                if not depth or not isinstance(held, h5py.Dataset) or held.size < count:
                    raise _unwritten(title)
                check_written(self._with_own_files(held, title, depth - 1), title)
            mapped += count
        if mapped < dataset.size:
            raise _unwritten(title)


def check_written(dataset: Any, title: str, steps: int | None = None) -> None:
    """Raise if the file has no room for its first `steps`, or by default for all of it."""
    if dataset.is_virtual or dataset.external or not dataset.size:
        return
    if dataset.chunks is None:
        is_whole = dataset.id.get_storage_size() > 0
    else:
        shape = (min(steps or len(dataset), len(dataset)), *dataset.shape[1:])
        pairs = zip(shape, dataset.chunks, strict=True)
        is_whole = dataset.id.get_num_chunks() >= math.prod(-(-n // size) for n, size in pairs)
    if not is_whole:
        raise _unwritten(title)


def _unwritten(title: str) -> DataError:
    return DataError(f"{title} was not written to its end. Record the episode again.")
