"""The documented call gives labelled axes, and every value and type unchanged."""

import numpy as np
import pytest
import xarray

from peract2_zarr import annotate, merge, open_store, rechunk, subset
from tests.factories import TASKS
from tests.stores import assert_same, convert, write_foreign


def check(path):
    dataset = xarray.open_zarr(path, consolidated=False)
    assert_same({name: array.values for name, array in dataset.items()}, open_store(path)[:])
    assert dataset["rgb"].dims == ("row", "camera", "channel", "height", "width")
    assert dataset["action"].dims == ("row", "horizon", "hand", "pose")
    assert not (path / ".zmetadata").exists()
    return dataset


@pytest.mark.parametrize(
    "options", [{}, {"compact": True, "action": "rows", "horizon": 3, "ignore_collisions": True}]
)
def test_after_converting_appending_and_annotating(clean, out, options):
    convert(clean.source, out, tasks=TASKS[0], **options)
    assert check(out).sizes["row"] == 9
    convert(clean.source, out, append=True, **options)
    annotate(out, "feature", np.arange(18 * 6.0).reshape(18, 3, 2))
    assert check(out)["feature"].dims == ("row", "feature_1", "feature_2")


def test_edits_name_the_axes_of_stores_that_had_no_names(clean, tmp_path):
    foreign = write_foreign(tmp_path / "f.zarr", clean.store)
    subset(foreign, tmp_path / "a.zarr", cameras="front")
    merge([clean.store, foreign], tmp_path / "b.zarr")
    rechunk(foreign, tmp_path / "c.zarr")
    assert [check(tmp_path / f"{name}.zarr").sizes["camera"] for name in "abc"] == [1, 3, 3]


@pytest.mark.zarr3
def test_format_3(clean, out):
    rechunk(clean.store, out, zarr_format=3)
    assert check(out).sizes["hand"] == 2
