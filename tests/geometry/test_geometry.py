import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from peract2_zarr import UsageError
from peract2_zarr import geometry as g

seeds = st.integers(0, 2**32 - 1)


def poses(seed, *shape):
    values = np.random.default_rng(seed).normal(size=(*shape, 8))
    values[..., 3:7] /= np.linalg.norm(values[..., 3:7], axis=-1, keepdims=True)
    return values


def assert_same_pose(a, b):
    np.testing.assert_allclose(g.pose_to_matrix(a), g.pose_to_matrix(b), atol=1e-9)


def test_a_quarter_turn_about_z_in_each_format():
    pose = np.array([1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5, 1])
    np.testing.assert_allclose(g.pose_to_matrix(pose) @ [1, 0, 0, 1], [1, 3, 3, 1], atol=1e-12)
    np.testing.assert_allclose(
        g.convert_pose(pose, "xyzw", "wxyz")[3:7], [0.5**0.5, 0, 0, 0.5**0.5]
    )
    np.testing.assert_allclose(
        g.convert_pose(pose, "xyzw", "6d"), [1, 2, 3, 0, 1, 0, -1, 0, 0, 1], atol=1e-12
    )
    with pytest.raises(UsageError, match="xyzw, wxyz, 6d"):
        g.convert_pose(pose, "xyzw", "euler")


@given(seeds, st.sampled_from(["xyzw", "wxyz", "6d"]))
def test_formats_round_trip(seed, form):
    pose = poses(seed, 3, 2)
    pose[0, :, 3:7] = [1, 0, 0, 0], [0, 0.6, 0.8, 0]  # Half turns, where w is 0.
    assert_same_pose(g.convert_pose(g.convert_pose(pose, "xyzw", form), form, "xyzw"), pose)
    assert_same_pose(g.matrix_to_pose(g.pose_to_matrix(pose)), pose)


@given(seeds)
def test_absolute_undoes_relative(seed):
    target, current = poses(seed, 2, 5)
    motion = g.relative_pose(target, current)
    assert_same_pose(g.absolute_pose(motion, current), target)
    turn, start, end = (g.quat_xyzw_to_matrix(p[:, 3:7]) for p in (motion, current, target))
    np.testing.assert_allclose(turn @ start, end, atol=1e-9)
    np.testing.assert_array_equal(motion[:, 7], target[:, 7])


@given(seeds, st.floats(0, 1))
def test_slerp_turns_evenly_whatever_the_signs(seed, fraction):
    a, b = poses(seed, 2)[:, 3:7]
    middle, whole = g.slerp(a, -b, fraction), g.rotation_angle(a, b)
    assert g.rotation_angle(a, middle) == pytest.approx(fraction * whole, abs=1e-6)
    assert g.rotation_angle(middle, b) == pytest.approx((1 - fraction) * whole, abs=1e-6)
    assert g.rotation_angle(g.slerp(a, -a, fraction), a) < 1e-9


@given(seeds)
def test_points_follow_the_documented_formula_and_project_back(seed):
    depth = np.random.default_rng(seed).uniform(0.1, 3, (2, 4, 6))
    matrix = np.array([[[-20, 0, 3], [0, -21, 2], [0, 0, 1.0]]] * 2)
    camera = g.pose_to_matrix(poses(seed, 2))
    points = g.depth_to_points(depth, matrix, camera)
    local = depth[1, 3, 5] * np.linalg.inv(matrix[1]) @ [5, 3, 1]
    np.testing.assert_allclose(points[1, 3, 5], (camera[1] @ [*local, 1])[:3], atol=1e-9)
    pixels, back = g.points_to_pixels(points.reshape(2, -1, 3), matrix, camera)
    np.testing.assert_allclose(pixels[0], [(u, v) for v in range(4) for u in range(6)], atol=1e-7)
    np.testing.assert_allclose(back, depth.reshape(2, -1), atol=1e-9)


def test_torch_agrees_with_numpy():
    a, b = poses(0, 2, 3, 2).astype(np.float32)
    depth = np.full((3, 2, 4, 4), 1.5, np.float16)
    matrix = np.tile(np.float16([[-9, 0, 2], [0, -9, 2], [0, 0, 1]]), (3, 2, 1, 1))
    camera = g.pose_to_matrix(a).astype(np.float16)
    calls = [
        (g.depth_to_points, depth, matrix, camera),
        (lambda *x: g.points_to_pixels(*x)[0], b[..., None, :3], matrix, camera),
        (g.relative_pose, a, b),
        (g.absolute_pose, a, b),
        (lambda p: g.convert_pose(g.convert_pose(p, "xyzw", "6d"), "6d", "wxyz"), a),
        (lambda p: g.matrix_to_pose(g.pose_to_matrix(p)), a),
        (lambda p, q: g.slerp(p[..., 3:7], q[..., 3:7], 0.3), a, b),
    ]
    for function, *arguments in calls:
        found = function(*map(torch.from_numpy, arguments))
        assert found.dtype == torch.float32
        np.testing.assert_allclose(found.numpy(), function(*arguments), rtol=1e-4, atol=1e-4)
