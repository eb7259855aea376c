"""What an export has to get right for the policies that read it."""

import json

import numpy as np
import pyarrow.parquet as parquet
import pytest
import zarr

from peract2_zarr import StoreWriter, rechunk
from peract2_zarr.export import export_dp3, export_lerobot
from tests.stores import convert, write_foreign


def test_quaternions_keep_one_sign_within_and_across_episodes(out, tmp_path):
    angles = np.linspace(0, 1.5 * np.pi, 12)  # Past the half turn, where w changes its sign.
    smooth = np.column_stack([0 * angles, 0 * angles, np.sin(angles / 2), np.cos(angles / 2)])
    signs = np.random.default_rng(0).choice([-1, 1], (5, 12, 1))
    signs[:, 0, 0] = [1, 1, -1, 1, 1]
    with StoreWriter(out, preset="dense") as writer:
        for own in signs:
            poses = np.column_stack([angles, angles, angles, smooth * own])[:, None]
            writer.add_arrays("turn", poses=poses, gripper_open=np.ones((12, 1)))
    table = parquet.read_table(export_lerobot(out, tmp_path / "l", fps=9) / "data").to_pydict()
    buffer = zarr.open(str(export_dp3(out, tmp_path / "b", points=0, horizon=2)), mode="r")["data"]
    for states, actions in (
        (table["observation.state"], table["action"]),
        (buffer["state"][:], buffer["action"][:]),
    ):
        np.testing.assert_allclose(
            np.array(states)[:, 3:7], np.tile(smooth[:-1], (5, 1)), atol=1e-6
        )
        np.testing.assert_allclose(
            np.array(actions)[:, 3:7], np.tile(smooth[1:], (5, 1)), atol=1e-6
        )


@pytest.mark.parametrize(
    ("preset", "words"), [("default", "are keyframes"), ("dense", "are steps")]
)
def test_the_summary_and_the_card_say_which_policies_suit(
    clean, out, tmp_path, cli, caplog, preset, words
):
    convert(clean.source, out, preset=preset, images="none")
    assert cli("export", "lerobot", out, "-o", tmp_path / "l").status == 0
    assert words in caplog.text and ("--preset dense" in caplog.text) == (preset == "default")
    assert words in (tmp_path / "l/README.md").read_text()


def test_steps_that_only_tell_the_order_are_not_exported(clean, out, tmp_path):
    rechunk(write_foreign(tmp_path / "f.zarr", clean.store), out, shuffle=True, progress=False)
    exported = export_lerobot(out, tmp_path / "l", calibration=True, frames="lossless")
    info = json.loads((exported / "meta/info.json").read_text())
    assert (info["fps"], "step" in info["features"]) == (1, False)
    assert [info["features"][f"{n}trinsics.front"]["shape"] for n in ("ex", "in")] == [[16], [9]]
