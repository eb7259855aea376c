"""Poses and calibration that are provably off are mended, and others are refused."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peract2_zarr import (
    DataError,
    Peract2ZarrError,
    PolicyAdapter,
    StoreWriter,
    audit,
    info,
    subset,
    validate,
)
from peract2_zarr.geometry import pose_to_matrix
from tests.factories import each_step, episode_folder, live_episode, load_demo
from tests.stores import arrays, convert, remedy


@pytest.mark.parametrize("pose", [np.array([1.0, 1, 1, 0, 0, 0, 1]), None, np.zeros(7)])
def test_a_placeholder_pose_gives_way_to_the_matrix(source, clean, out, pose):
    def change(step):
        for arm in (step.left, step.right):
            arm.gripper_matrix, arm.gripper_pose = pose_to_matrix(arm.gripper_pose), pose

    each_step(source, change)
    assert convert(source, out).warnings == []
    found, expected = (pose_to_matrix(arrays(path)["action"]) for path in (out, clean.store))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert "6 episodes" in info(out)["mended"][0] and "gripper_matrix" in info(out)["mended"][0]
    adapter = PolicyAdapter(out, arrays=["proprioception"], tensors=False)
    item = adapter.encode(load_demo(episode_folder(source))._observations[0])
    np.testing.assert_array_equal(item["proprioception"], arrays(out)["proprioception"][0])


def test_hands_that_never_move(source, out, tmp_path):
    def freeze(side, **fields):
        each_step(source, lambda step: vars(getattr(step, side)).update(fields))

    pose = np.array([0.0, 0, 1, 0, 1, 0, 0])
    freeze("left", gripper_pose=pose)
    assert convert(source, out).warnings == []
    freeze("right", gripper_pose=pose)
    with pytest.raises(DataError, match="its joints move, but no hand ever does"):
        convert(source, out, overwrite=True)
    for side in ("left", "right"):
        freeze(side, joint_positions=np.zeros(7))
    (warning,) = convert(source, out, overwrite=True).warnings
    assert "6 episodes" in warning and "no hand ever moves" in warning
    subset(out, tmp_path / "few.zarr", first=1)
    assert "2 episodes" in info(tmp_path / "few.zarr")["warnings"][0]


def with_intrinsics(source, recorded):
    matrix = np.array([*recorded, [0, 0, 1]], float)
    each_step(source, lambda step: step.misc.update(front_camera_intrinsics=matrix))


@pytest.mark.parametrize(
    ("recorded", "size", "expected"),
    [
        ([[-18, 0, 8], [0, -18, 8]], None, [[-9, 0, 4], [0, -9, 4]]),
        ([[-18, 0, 5], [0, -18, 5]], 4, [[-7.2, 0, 2], [0, -7.2, 2]]),
        ([[600, 0, 320], [0, 600, 240]], None, [[7.5, 0, 4], [0, 10, 4]]),
        ([[64, 0, 63.5], [0, 64, 63.5]], None, [[4, 0, 3.969], [0, 4, 3.969]]),
    ],
)
def test_a_principal_point_that_proves_the_old_size(source, clean, out, recorded, size, expected):
    with_intrinsics(source, recorded)
    assert convert(source, out, size=size).warnings == []
    np.testing.assert_allclose(arrays(out)["intrinsics"][0, 0, :2], expected, rtol=1e-3)
    others = arrays(clean.store)["intrinsics"][0, 1:, :2] * (size or 8) / 8
    np.testing.assert_array_equal(arrays(out)["intrinsics"][0, 1:, :2], others)
    assert "rescaled" in info(out)["mended"][0]


def test_a_real_cameras_old_size_has_to_be_given(source, out, cli):
    with_intrinsics(source, [[600, 0, 325.3], [0, 600, 251.2]])
    result = cli("convert", source, "-o", out)
    assert (result.status, remedy(result.err)) == (1, ["--calibrated-size", "480", "640"])
    assert "intrinsics" in {finding.kind for finding in audit(source).faults}
    assert cli("convert", source, "-o", out, "--calibrated-size", 720, 1280).status == 1
    for flags in (remedy(result.err), ["--rescale-intrinsics"]):
        assert cli("convert", source, "-o", out, "--overwrite", *flags).status == 0
        expected = [[7.5, 0, 325.3 / 80], [0, 10, 251.2 / 60]]
        np.testing.assert_allclose(arrays(out)["intrinsics"][0, 0, :2], expected, rtol=1e-3)


@pytest.mark.parametrize("recorded", [[[-9, 0, 4], [0, -9, 7]], [[9, 0, 1.2], [0, 9, 6.1]]])
def test_a_crop_is_not_taken_for_a_resize(source, out, recorded):
    with_intrinsics(source, recorded)
    with pytest.raises(DataError, match="`cropped=True` if they were cropped"):
        convert(source, out)
    convert(source, out, cropped=True)
    assert arrays(out)["intrinsics"][0, 0, :2].tolist() == np.float16(recorded).tolist()
    assert "intrinsics" not in {finding.kind for finding in audit(out).faults}


def test_quaternions_are_normalised_if_they_are_quaternions(out):
    episode = live_episode(0)
    with StoreWriter(out, joints=False, images="rgb") as writer:
        episode["poses"][..., 3:] = [0.1, 0.2, 1.57, 0]
        with pytest.raises(DataError, match=r"length of 1\.59.*no unit quaternion"):
            writer.add_arrays("a", **episode)
        episode["poses"][..., 3:] = [0, 0.62, 0, 0.82]
        writer.add_arrays("a", **episode)
    np.testing.assert_allclose(
        arrays(out)["action"][0, 0, 0, 3:7], [0, 0.6031, 0, 0.7977], atol=1e-4
    )


def test_transposed_extrinsics_are_refused(out):
    pose = pose_to_matrix(np.array([1.0, 2, 3, 0, 0.6, 0, 0.8]))
    with StoreWriter(out, joints=False, images="rgb") as writer:
        with pytest.raises(DataError, match=r"top's extrinsics at step 0.*transposing"):
            writer.add_arrays("a", **live_episode(0) | {"extrinsics": {"top": pose.T}})
        writer.add_arrays("a", **live_episode(0) | {"extrinsics": {"top": pose}})
    assert validate(out).ok


ODD = st.sampled_from(
    [0, -1, 0.5, 0.998, 1.00199, 1.0049, 1.03, 2, 1e-9, 7e4, 1e39, np.nan, np.inf]
)
FIELDS = ["poses", "gripper_open", "joint_positions", "extrinsics", "intrinsics", "depth"]
OPTIONS = [
    {},
    {"preset": "dense", "continuous_quaternions": True, "compact": True},
    {"action": "path", "horizon": 3, "size": 2},
    {"action": "rows", "horizon": 2, "observe_every": 2, "cropped": True},
]


def sound_episode():
    episode = live_episode(0) | {"joint_positions": np.zeros((4, 1, 2))}
    episode["depth"] = {"top": np.ones((4, 4, 4))}
    episode["intrinsics"] = {"top": np.array(episode["intrinsics"]["top"], float)}
    return episode


@settings(max_examples=300)
@pytest.mark.slow
@given(
    options=st.sampled_from(OPTIONS),
    changes=st.lists(
        st.tuples(st.sampled_from(FIELDS), st.integers(0, 99), ODD, st.booleans()), max_size=2
    ),
    keyframes=st.none() | st.lists(st.integers(0, 3), max_size=4),
)
def test_whatever_a_writer_accepts_is_valid(tmp_path_factory, options, changes, keyframes):
    episode = sound_episode()
    for name, at, value, scales in changes:
        values = episode[name]["top"] if isinstance(episode[name], dict) else episode[name]
        with np.errstate(all="ignore"):
            if scales:
                values[..., : at % 8] *= value
            else:
                values.flat[at % values.size] = value
    out = tmp_path_factory.mktemp("accepted") / "s.zarr"
    with StoreWriter(out, **options) as writer:
        writer.add_arrays("a", **sound_episode())
        try:
            writer.add_arrays("b", keyframes=keyframes, **episode)
        except Peract2ZarrError:
            assert changes or keyframes is not None
    assert validate(out, deep=True).faults == []
