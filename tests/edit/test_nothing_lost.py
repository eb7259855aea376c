"""An edit keeps what its inputs have, or refuses."""

import shutil

import numpy as np
import pytest

from peract2_zarr import UsageError, annotate, merge, open_store, pack, subset
from tests.factories import TASKS
from tests.servers import serving
from tests.stores import add_array, open_for_writing


def test_attributes_that_differ(store, tmp_path):
    other = shutil.copytree(store, tmp_path / "other.zarr")
    open_for_writing(store).attrs.update(licence="CC-BY", lab="a")
    open_for_writing(other).attrs.update(licence="internal", lab="a", day=3)
    report = merge([store, other], tmp_path / "m.zarr")
    expected = {"licence": ["CC-BY", "internal"], "lab": "a", "day": 3}
    assert (open_store(report.path)._files.attributes, "licence" in str(report)) == (expected, True)
    for path, unit in ((store, "N"), (other, "kg")):
        add_array(open_for_writing(path), "force", np.ones(18)).attrs["unit"] = unit
    with pytest.raises(UsageError, match="attribute unit of the array force differs"):
        merge([store, other], tmp_path / "n.zarr")
    open_for_writing(other)["force"].attrs["unit"] = "N"
    assert merge([store, other], tmp_path / "n.zarr").rows == 36


def test_supplied_instructions(store, tmp_path):
    names = open_store(store).arrays
    with pytest.raises(UsageError, match="Write yours with subset first"):
        pack(open_store(store, instructions={TASKS[0]: "new"}), tmp_path / "a.zip")
    annotate(store, "instruction", ["old"] * 18)
    given = open_store(store, instructions={TASKS[0]: "new"})
    with pytest.raises(UsageError, match="would hide the given instructions"):
        subset(given, tmp_path / "a.zarr")
    subset(given.select(arrays=names), tmp_path / "a.zarr")
    assert open_store(tmp_path / "a.zarr").instructions(0) == ("new",)


def test_an_array_that_http_cannot_list(store, tmp_path, cli):
    add_array(open_for_writing(store), "reward", np.arange(18) + 1.0)
    with serving(tmp_path) as server:
        command = ("subset", f"{server.url}/store.zarr", "-o", tmp_path / "far.zarr")
        assert "--own-arrays none, or name those" in cli(*command).err
        assert "has no array rewards" in cli(*command, "--own-arrays", "rewards").err
        assert cli(*command, "--own-arrays", "reward").status == 0
    assert open_store(tmp_path / "far.zarr")[17]["reward"] == 18
