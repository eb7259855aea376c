"""Look at and write stores with plain zarr, the reference for the package's own code."""

import hashlib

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


def convert(source, out, **options):
    """In this process and without a bar, unless the test says otherwise."""
    return peract2_zarr.convert(source, out, **{"workers": 1, "progress": False} | options)


def arrays(path):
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
    path, like, order=slice(None), chunks=lambda shape: None, zarr_format=2, **options
):
    """The ten arrays of the store `like`, written as other people do."""
    group = open_for_writing(path, zarr_format, "w")
    for name, values in arrays(like).items():
        if name in TEN:
            add_array(group, name, values[order], chunks(values.shape), **options)
    return path


def set_value(path, name, index, value):
    open_for_writing(path)[name][index] = value
