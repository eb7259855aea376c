"""The teleoperated recordings in ../shared."""

import json

import numpy as np
import pytest

from peract2_zarr import draft_robot, geometry, open_store, validate
from tests.conftest import ROOT
from tests.rigs import whole_video
from tests.stores import assert_same, convert


@pytest.fixture
def robots(shared):
    return shared / "data/robots"


def test_the_humanoids_poses_and_grasps(shared, robots, out):
    convert(robots / "g1", out, robot=robots / "g1.toml", images="none")
    store = open_store(out)
    expected = json.loads((shared / "expected/g1_first_poses.json").read_text())
    found = np.array([store.episode(at)["proprioception"][0, -1, :, :7] for at in range(30)])
    np.testing.assert_allclose(found, [expected[str(at)] for at in range(30)], atol=1e-5)
    grips = [record.grips for record in store.metadata.episodes]
    assert not any(left.moves for left, _ in grips)
    patterns = ["".join("o" if move.opens else "c" for move in right.moves) for _, right in grips]
    assert sum("co" in pattern for pattern in patterns) >= 29


@pytest.mark.parametrize(("name", "count"), [("g1", 3), ("cloth", 3)])
def test_frames_equal_those_of_decoding_in_order(robots, out, name, count):
    report = convert(robots / name, out, robot=robots / f"{name}.toml", on_error="skip")
    assert report.episodes == count and validate(out, deep=True).ok
    store = open_store(out)
    rows, stem = store.episode(1), store.episodes[1].path.rpartition("/")[2]
    for at, camera in enumerate(store.cameras):
        whole = whole_video(
            robots / name / f"videos/chunk-000/observation.images.{camera}/{stem}.mp4"
        )
        stored = rows["rgb"][:, at].transpose(0, 2, 3, 1)
        np.testing.assert_array_equal(stored, whole[rows["frame_id"]])


def test_the_shipped_aloha_file(robots, tmp_path, out):
    model = robots / "models/aloha/bimanual_viperx_transfer_cube.xml"
    text = (ROOT / "configs/robots/aloha.toml").read_text().replace("TODO", str(model))
    (tmp_path / "aloha.toml").write_text(text)
    convert(robots / "aloha", out, robot=tmp_path / "aloha.toml")
    convert(robots / "aloha", tmp_path / "s.zarr", robot=robots / "aloha.toml")
    assert_same(out, tmp_path / "s.zarr")
    store = open_store(out)
    assert store.spec("rgb").shape == (1, 3, 48, 64) and validate(out, deep=True).ok
    left, right = store[0]["proprioception"][-1]
    np.testing.assert_allclose(left[:3] * [-1, 1, 1], right[:3], atol=1e-3)  # They face each other.
    assert geometry.rotation_angle(left[3:7], right[3:7]) > 3


def test_a_draft_for_normalised_units(robots, tmp_path, out):
    model = robots / "models/so101.urdf"
    path = draft_robot(robots / "so101_v3", tmp_path / "so.toml", model=model).path
    text = path.read_text()
    scale = [0.0192, 0.01745, 0.0169, 0.01658, 0.02793]
    answers = {"tip": '"gripper_frame_link"', "zero": 0, "scale": scale, "closed": 0, "open": 100}
    for key, value in answers.items():
        text = text.replace(f'{key} = "TODO"', f"{key} = {value}")
    path.write_text(text)
    assert convert(robots / "so101_v3", out, robot=path).episodes == 4
    store = open_store(out)
    assert store.instructions(0) == ("Pick the orange cube and place it in the box",)
    assert all(record.grips[0].moves for record in store.metadata.episodes)
