"""Look at and write stores with plain zarr, the reference for the package's own code."""

import hashlib
import os
import re

import numpy as np
import zarr
from numcodecs import Blosc

import peract2_zarr

ZARR_3 = not zarr.__version__.startswith("2.")
TEN = (
    "rgb",
    "depth",
    "extrinsics",
    "intrinsics",
    "proprioception",
    "action",
    "proprioception_joints",
    "action_joints",
    "task_id",
    "variation",
)
LZ4 = Blosc(cname="lz4", clevel=1, shuffle=Blosc.SHUFFLE)
_READ, _WRITTEN = {}, {}


def convert(source, out, **options):
    """In this process and without a bar, unless the test says otherwise."""
    return peract2_zarr.convert(source, out, **{"workers": 1, "progress": False} | options)


def remedy(text):
    """The first flags that a message says to pass, with their values."""
    return re.search(r"[Pp]ass (--[\w-]+(?: (?!if\b|to\b|or\b)[\w.-]*\w)*)", text)[1].split()


def _content(path):
    digest = hashlib.blake2b(path.read_bytes() if path.is_file() else b"")
    for folder, _, names in sorted(os.walk(path, followlinks=True)):
        for name in sorted(names):
            with open(f"{folder}/{name}", "rb") as file:
                digest.update(ascii((folder.removeprefix(str(path)), name)).encode() + file.read())
    return digest.digest()


def arrays(path):
    """As zarr reads them. That is slow, so the same bytes are not given to it twice."""
    content = _content(path)
    found = _READ.get(content) or _read_with_zarr(path)
    if sum(values.nbytes for values in found.values()) < 1e6:
        _READ[content] = found
    return {name: values.copy() for name, values in found.items()}


def _read_with_zarr(path):
    if path.is_dir():
        return {name: array[...] for name, array in zarr.open_group(str(path), mode="r").arrays()}
    with zarr.storage.ZipStore(str(path), mode="r") as store:
        return {name: array[...] for name, array in zarr.open_group(store, mode="r").arrays()}


def assert_same(found, expected, names=None):
    found, expected = (x if isinstance(x, dict) else arrays(x) for x in (found, expected))
    if names is None:
        assert sorted(found) == sorted(expected)
    for name in names or expected:
        np.testing.assert_array_equal(found[name], expected[name], name, strict=True)


def files(folder):
    """Every byte under a folder."""
    found = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    assert found
    return found


def digests(path):
    return {
        name: [list(values.shape), str(values.dtype), hashlib.sha256(values.tobytes()).hexdigest()]
        for name, values in arrays(path).items()
        if name in TEN
    }


def open_for_writing(path, zarr_format=2, mode="a"):
    return zarr.open_group(str(path), mode=mode, **({"zarr_format": zarr_format} if ZARR_3 else {}))


def add_array(group, name, values, chunks=None, codec=LZ4, **options):
    """Chunks of fill values are left out, as zarr 3 does by default."""
    shared = {
        "shape": values.shape,
        "chunks": chunks or (1, *values.shape[1:]),
        "dtype": values.dtype,
    }
    if ZARR_3:
        array = group.create_array(name, compressors=codec, **shared, **options)
    else:
        array = group.create_dataset(
            name, compressor=codec, write_empty_chunks=False, **shared, **options
        )
    array[...] = values
    return array


def write_foreign(
    path,
    like,
    order=slice(None),
    chunks=lambda shape: None,
    zarr_format=2,
    named=True,
    **options,
):
    """The ten arrays of the store `like`, written as other people do."""
    chosen = {name: values for name, values in arrays(like).items() if name in TEN}
    rows, cuts = np.arange(len(chosen["action"]))[order], [chunks(v.shape) for v in chosen.values()]
    key = repr((_content(like), rows.tolist(), cuts, zarr_format, named, options))
    if key in _WRITTEN and not path.exists():
        for name, data in _WRITTEN[key].items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
        return path
    group = open_for_writing(path, zarr_format, "w")
    if named:
        group.attrs["task_names"] = list(peract2_zarr.TASKS)
    for (name, values), cut in zip(chosen.items(), cuts, strict=True):
        add_array(group, name, values[rows], cut, **options)
    _WRITTEN[key] = files(path)
    return path


def set_value(path, name, index, value):
    open_for_writing(path)[name][index] = value


def assert_same_poses(found, expected):
    """Flat or by hand. A quaternion and its negative are the same rotation."""
    found, expected = (np.array(values).reshape(-1, 8) for values in (found, expected))
    found[(found[:, 3:7] * expected[:, 3:7]).sum(axis=1) < 0, 3:7] *= -1
    np.testing.assert_array_equal(found, expected, strict=True)


def write_episodes(path, episodes, task="wander", names=None, **settings):
    with peract2_zarr.StoreWriter(path, **settings) as writer:
        for at, episode in enumerate(episodes):
            origin = f"{task}/{writer.episodes}" if names is None else names[at]
            writer.add_arrays(task, origin=origin, **episode)
    return path
