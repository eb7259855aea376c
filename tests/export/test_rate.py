"""The rate that an export for LeRobot declares."""

import json

import numpy as np
import pytest

from peract2_zarr import StoreWriter, UsageError, open_store, subset
from peract2_zarr.export import export_lerobot
from tests.stores import convert


def write(path, rates, **settings):
    with StoreWriter(path, **{"preset": "dense"} | settings) as writer:
        for number, fps in enumerate(rates):
            poses = np.tile([0.0, number, 0, 0, 0, 0, 1], (30, 1, 1))
            poses[:, 0, 0] = np.interp(np.arange(30), [0, 10, 20, 29], [0, 0.2, 0.2, 0.4])
            writer.add_arrays("wipe", poses=poses, gripper_open=np.ones((30, 1)), fps=fps)
    return path


def declared(folder):
    return json.loads((folder / "meta/info.json").read_text())["fps"]


@pytest.mark.parametrize(
    ("rates", "stride", "fps", "told"),
    [
        ([18.2, 18.3], 1, 18, "18.2 to 18.3 a second, and the export declares 18."),
        ([50], 3, 17, "16.67 a second, and the export declares 17."),
        ([30, 30], 1, 30, "30 a second."),
    ],
)
def test_steps_get_the_nearest_rate(tmp_path, out, caplog, rates, stride, fps, told):
    store = write(tmp_path / "s.zarr", rates, keyframes={"stride": stride})
    folder = export_lerobot(store, tmp_path / "e")
    assert declared(folder) == fps
    assert told in caplog.text and told in (folder / "README.md").read_text()
    convert(folder, out, preset="dense")
    assert [record.fps for record in open_store(out).metadata.episodes] == [
        r / stride for r in rates
    ]


def test_uneven_steps_are_refused_and_keyframes_are_counted(tmp_path):
    uneven = subset(write(tmp_path / "s.zarr", [30]), tmp_path / "u.zarr", drop_idle=True).path
    with pytest.raises(UsageError, match=r"its rows are 1 to 11 steps apart.*`fps=`"):
        export_lerobot(uneven, tmp_path / "e")
    assert declared(export_lerobot(uneven, tmp_path / "e", fps=30)) == 30
    keyframes = write(tmp_path / "k.zarr", [18.2], preset="default")
    assert declared(export_lerobot(keyframes, tmp_path / "f")) == 1
