"""What is not read twice, or not read at all."""

import pickle

import numpy as np
import pytest

from peract2_zarr import DataError, UsageError, open_store
from peract2_zarr.filetree import FolderTree
from peract2_zarr.store.reading import single
from peract2_zarr.training import make_loader
from tests.stores import TEN, arrays, assert_same, set_value, write_foreign


@pytest.fixture
def chunks_read(monkeypatch):
    """The chunks that are read, with every array treated as one of many files."""
    members, read = [], FolderTree.read

    def spy(tree, member, *arguments, **options):
        members.extend([member] * member.rpartition("/")[2][:1].isdigit())
        return read(tree, member, *arguments, **options)

    monkeypatch.setattr(FolderTree, "read", spy)
    monkeypatch.setattr(single, "_FEW_FILES", 0)
    return members


def test_the_first_batch_reads_only_its_own_rows(clean, chunks_read):
    batch = next(iter(make_loader(clean.store, 2, shuffle=False, prefetch=0)))
    assert {member.split("/")[1].split(".")[0] for member in chunks_read} == {"0", "1"}
    expected = {name: values[:2] for name, values in arrays(clean.store).items()}
    assert_same({name: batch[name].numpy() for name in expected}, expected)
    assert batch["task"][0] == "bimanual_lift_ball" and batch["instruction"][0].endswith("do it 0")


@pytest.mark.parametrize(
    ("cache_mb", "again"), [(0, range(36, 37)), (0.01, range(1, 36)), (9, [0])]
)
def test_later_epochs_read_only_what_the_cache_could_not_hold(clean, chunks_read, cache_mb, again):
    loader = make_loader(clean.store, 5, shuffle=False, cache_mb=cache_mb)
    first = [batch["rgb"].tolist() for batch in loader]
    chunks_read.clear()
    assert [batch["rgb"].tolist() for batch in loader] == first
    assert len(chunks_read) in again


def test_the_cache_holds_nothing_damaged_and_is_not_sent_to_workers(store):
    (store / "rgb/1.0.0.0.0").write_bytes((store / "rgb/0.0.0.0.0").read_bytes())
    cached = open_store(store, cache_mb=9)
    size = len(pickle.dumps(cached))
    cached.read("rgb", range(2, 18))
    assert len(pickle.dumps(cached)) < size + 2000
    for _ in range(2):
        with pytest.raises(DataError, match="checksum"):
            cached.read("rgb", [1])
    with pytest.raises(UsageError, match="0 or more"):
        open_store(store, cache_mb=float("nan"))


@pytest.mark.parametrize("rows", [1, 4])
def test_rows_read_piecemeal_equal_the_whole(clean, tmp_path, chunks_read, rows):
    path = write_foreign(tmp_path / "f.zarr", clean.store, chunks=lambda shape: (rows, *shape[1:]))
    store, expected = open_store(path), arrays(clean.store)
    for wanted in ([17, 3, 3], [4, 3], [], [0]):
        assert_same(store[wanted], {name: expected[name][wanted] for name in TEN})


def test_piecemeal_reading_sees_a_hand_edit_and_a_lost_chunk(store, chunks_read):
    set_value(store, "variation", 2, 7)
    (store / "variation/.crc32").unlink()
    (store / "action/5.0.0.0").unlink()
    assert open_store(store).read("variation", [2]) == np.array([7])
    with pytest.raises(DataError, match=r"action, row 5.*missing"):
        open_store(store).read("action", [5])
