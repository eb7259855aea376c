"""Foreign stores of Zarr format 3, whose shards have a checksum."""

import json

import numpy as np
import pytest
import zarr

from peract2_zarr import DataError, open_store
from tests.stores import TEN, arrays

pytestmark = pytest.mark.zarr3


@pytest.fixture
def sharded(clean, out):
    group = zarr.open_group(str(out), mode="w", zarr_format=3)
    for name, values in arrays(clean.store).items():
        if name in TEN:
            row = values.shape[1:]
            layout = {"chunks": (1, *row), "shards": (8, *row), "dtype": values.dtype}
            group.create_array(name, shape=values.shape, **layout)[:] = values
    np.testing.assert_array_equal(open_store(out).read("rgb"), arrays(clean.store)["rgb"])
    return out


def test_a_flipped_bit_in_a_shards_index(sharded):
    data = bytearray((shard := sharded / "rgb/c/0/0/0/0/0").read_bytes())
    data[-4 - 16 * 8] ^= 2
    shard.write_bytes(data)
    with pytest.raises(DataError, match="checksum"):
        open_store(sharded).read("rgb")


def test_a_storage_transformer(sharded):
    document = json.loads((path := sharded / "rgb/zarr.json").read_text())
    path.write_text(json.dumps(document | {"storage_transformers": [{"name": "made_up"}]}))
    with pytest.raises(DataError, match="refused by zarr"):
        open_store(sharded).read("rgb")


def test_a_frame_that_a_shard_lacks_is_missing_and_a_black_one_is_not(sharded):
    zarr.open_array(str(sharded / "rgb"), mode="a")[3] = 0
    with pytest.raises(DataError, match="missing"):
        open_store(sharded).read("rgb", [3])
    assert not open_store(sharded, fill_missing=True).read("rgb", [3]).any()
    with zarr.config.set({"array.write_empty_chunks": True}):
        zarr.open_array(str(sharded / "rgb"), mode="a")[3] = 0
    assert not open_store(sharded).read("rgb", [3]).any()
