import itertools
import shutil

import numpy as np
import pytest
import torch

from peract2_zarr import (
    DataError,
    UsageError,
    annotate,
    open_store,
    pack,
    rechunk,
    subset,
    validate,
)
from tests.interruptions import interrupted
from tests.stores import TEN, arrays, assert_same, convert, files, write_foreign


@pytest.mark.parametrize("kind", ["ours", "foreign", "format 3"])
def test_an_added_array_is_checked_read_and_carried(clean, store, tmp_path, kind):
    if kind != "ours":
        make = (
            write_foreign if kind == "foreign" else lambda p, s: rechunk(s, p, zarr_format=3).path
        )
        store = make(tmp_path / "s.zarr", store)
    (store / "notes.txt").write_text("mine")
    running, features = open_store(store), torch.rand(18, 80, 80)
    annotate(store, "features", features)
    annotate(store, "shade", lambda batch: batch["rgb"][:, 0, 0, 0, 0], batch_size=5)
    assert_same(running[:], clean.store, TEN)
    assert (open_store(store).files.is_foreign, (store / "notes.txt").exists()) == (
        kind == "foreign",
        True,
    )
    assert validate(store, deep=True).ok
    rows = open_store(subset(store, tmp_path / "part.zarr", episodes=[1]).path)[:]
    np.testing.assert_array_equal(rows["features"], features[3:6])
    np.testing.assert_array_equal(rows["shade"], rows["rgb"][:, 0, 0, 0, 0])
    chunk = store / "features/7.0.0"
    data = chunk.read_bytes()
    chunk.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(DataError, match="features, row 7"):
        open_store(store)[7]


@pytest.mark.slow
def test_a_kill_at_any_point_leaves_the_store_whole(clean, tmp_path):
    small = rechunk(clean.store, tmp_path / "small.zarr", rows_per_chunk=18).path
    for point in itertools.count(0, 3):
        path = shutil.copytree(small, tmp_path / f"{point}.zarr")
        with interrupted(point) as state:
            annotate(path, "reward", np.arange(18))
        assert_same(path, clean.store, TEN)
        annotate(path, "reward", np.arange(18), overwrite=True)
        assert validate(path, deep=True).ok and arrays(path)["reward"][-1] == 17
        if not state.fired:
            break


def test_what_is_refused_changes_nothing(clean, store, tmp_path, cli):
    np.save(tmp_path / "v.npy", np.ones(18))
    assert cli("annotate", store, "reward", tmp_path / "v.npy").status == 0
    before, packed = files(store), pack(store, tmp_path / "s.zip").path
    for arguments, message in [
        ((store, "reward", np.ones(18)), "overwrite=True"),
        ((store, "action", np.ones(18)), "reserved"),
        ((store, "../x", np.ones(18)), "plain name"),
        ((store, "x", np.ones(17)), "18 rows are needed"),
        ((store, "x", [{}] * 18), "numbers or texts"),
        ((open_store(store, episodes=0), "x", np.ones(3)), "not a selection"),
        ((packed, "x", np.ones(18)), "is packed"),
    ]:
        with pytest.raises(UsageError, match=message):
            annotate(*arguments)
    with pytest.raises(UsageError, match=r"reward.*never replaced"):
        convert(clean.source, store, overwrite=True)
    assert cli("annotate", store, "x", tmp_path / "s.zip").status == 2
    assert files(store) == before
