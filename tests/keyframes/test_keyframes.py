import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from peract2_zarr import DataError, Episode, Settings
from peract2_zarr.geometry import rotation_angle, slerp
from peract2_zarr.keyframes import bounded, find_keyframes
from peract2_zarr.keyframes.pose_change import accumulate, angle_between, retained
from peract2_zarr.keyframes.quality import arc_angle


def episode(x, y=0.0, degrees=0.0, closed=(), task="task", **fields):
    """Only the second hand moves. `closed` are the steps at which its gripper is."""
    poses = np.zeros((len(x), 2, 7))
    poses[..., 6] = 1
    half = np.radians(degrees) / 2
    poses[:, 1, 0], poses[:, 1, 1], poses[:, 1, 5], poses[:, 1, 6] = (
        x,
        y,
        np.sin(half),
        np.cos(half),
    )
    gripper = np.ones((len(x), 2))
    gripper[list(closed), 1] = 0
    return Episode(task, 0, poses, gripper, None, **fields)


def found(recording, preset="default", rule=None, **keyframes):
    keys = find_keyframes(recording, Settings(preset=preset, keyframes=keyframes), rule)
    return {key.step: " ".join(key.reasons) for key in keys}


def test_default_gives_each_reason():
    x = [0, 0.1, 0.1, 0.1, 0.2, 0.3, 0.41, 0.5]
    recording = episode(x, closed=range(3, 8), arrivals=(0, 1, 2))
    assert found(recording) == {
        0: "first",
        1: "waypoint",
        3: "gripper",
        6: "pose_change",
        7: "last",
    }


@pytest.mark.parametrize(
    ("x", "degrees", "kept"), [(0.004, 0, False), (0.006, 0, True), (0, 1.9, False), (0, 2.1, True)]
)
def test_a_waypoint_needs_5_mm_or_2_degrees(x, degrees, kept):
    recording = episode([0, x, 0.1], degrees=np.array([0, degrees, 0]), arrivals=(1,))
    assert (1 in found(recording)) == kept


def test_a_large_turn_fires_and_a_flipped_sign_does_not():
    recording = episode([0] * 7, degrees=np.arange(7) * 25, arrivals=())
    recording.poses[2, 1, 3:] *= -1
    assert list(found(recording)) == [0, 4, 6]
    assert list(found(recording, max_angle=45)) == [0, 2, 4, 6]


def test_how_an_episode_ends():
    x = [0, 0.1, 0.1, 0.1]
    assert found(episode(x, arrivals=(1,))) == {0: "first", 3: "waypoint last"}
    assert list(found(episode(x, closed=(1, 2, 3), arrivals=()))) == [0, 1]
    assert list(found(episode(x, closed=(3,), arrivals=(1,)))) == [0, 1, 3]
    assert list(found(episode([0, 0, 0]))) == [0, 2]


@pytest.mark.parametrize("known", ["velocities", "joints", "poses"])
def test_rests_stand_in_for_waypoints(known):
    x = np.array([0, 0.05, 0.1, 0.1, 0.1, 0.15, 0.2])
    joints = np.tile(x[:, None, None], (1, 2, 7))
    fields = {
        "velocities": {"joint_velocities": np.diff(joints, axis=0, prepend=joints[:1]) * 20},
        "joints": {"joint_positions": joints},
        "poses": {},
    }[known]
    assert found(episode(x, **fields)) == {0: "first", 3: "rest", 6: "last"}
    assert list(found(episode(x, arrivals=(), **fields))) == [0, 6]


def test_noise_in_a_gripper_reading_is_no_change():
    recording = episode([0, 0.1, 0.2, 0.25], arrivals=())
    recording.gripper_open[:, 0] = 0.98, 0.99, 0.1, 0.12
    assert list(found(recording)) == [0, 2, 3]


def test_dense_custom_rules_and_overrides():
    recording = episode(np.arange(8) / 100, closed=(6, 7), arrivals=())
    assert list(found(recording, "dense")) == list(range(8))
    assert list(found(recording, "dense", stride=3)) == [0, 3, 6, 7]
    assert found(recording, rule=lambda e: [len(e) // 2]) == {0: "first", 4: "custom", 7: "last"}
    assert list(found(recording, rule=lambda e: [4], rules=["gripper"])) == [0, 4, 6, 7]
    with pytest.raises(DataError, match=r"step 8.*0 to 7"):
        found(recording, rule=lambda e: [8])
    for task, steps in (("task", [0, 2, 4, 6, 7]), ("other", [0, 6, 7])):
        settings = Settings(task_keyframes={task: {"rules": ["stride"], "stride": 2}})
        assert [key.step for key in find_keyframes(recording, settings)] == steps


def test_worked_numbers_of_decay_and_angle():
    def half_life_of(loss_per_second):
        return math.log(0.5) / math.log(1 - loss_per_second)

    slow, fast = half_life_of(0.05), half_life_of(0.10)
    assert (round(slow, 1), round(fast, 1)) == (13.5, 6.6)
    assert 1000 * retained(10, slow) == pytest.approx(598.7, abs=0.05)
    assert 1000 * retained(20, fast) == pytest.approx(121.6, abs=0.05)
    assert retained(1e6, None) == 1
    totals = accumulate(np.array([[1000, 0, 0], [0, 50, 0]]), slow, seconds=10)
    np.testing.assert_allclose(totals[1], [598.7, 50, 0], atol=0.05)
    assert angle_between(np.array([0, 500.0, 0]), np.array([1.0, 0, 0])) == pytest.approx(90)


def test_decay_forgets_drift_but_not_motion():
    drift = episode(np.arange(1000) * 0.0005, degrees=np.arange(1000) * 0.1, arrivals=(), fps=20)
    assert list(found(drift)) == [0, 601, 999]
    assert list(found(drift, half_life=2)) == [0, 999]
    assert list(found(episode(np.arange(12) * 0.045, arrivals=(), fps=20), half_life=2)) == [
        0,
        8,
        11,
    ]


def test_a_corner_is_caught_where_it_is():
    x, y = np.array([0, 1, 2, 3, 3, 3, 3]) / 50, np.array([0, 0, 0, 0, 1, 2, 3]) / 50
    recording = episode(x, y, arrivals=())
    assert list(found(recording)) == [0, 6]
    assert found(recording, turn_angle=60) == {0: "first", 3: "corner", 6: "last"}
    assert list(found(recording, turn_angle=100)) == [0, 6]


def within(poses, steps, metres, degrees):
    for a, b in itertools.pairwise(steps):
        for step, hand in itertools.product(range(a + 1, b), range(poses.shape[1])):
            start, end, point = poses[[a, b, step], hand]
            line = (end - start)[:3]
            share = np.clip(line @ (point - start)[:3] / (line @ line or 1), 0, 1)
            if np.linalg.norm((point - start)[:3] - share * line) > metres:
                return False
            if degrees and arc_angle(point[3:], start[3:], end[3:]) > degrees:
                return False
    return True


@given(
    st.integers(0, 10**6),
    st.integers(2, 10),
    st.sampled_from([None, 15]),
    st.sampled_from([7, 10**5]),
)
def test_bounded_equals_brute_force(seed, steps, degrees, batch):
    random = np.random.default_rng(seed)
    poses = np.cumsum(random.normal(size=(steps, 2, 7)) * ([0.03] * 3 + [0.06] * 4), axis=0)
    poses[..., 6] += 1
    poses[..., 3:] /= np.linalg.norm(poses[..., 3:], axis=-1, keepdims=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bounded, "_BATCH", batch)
        inner = bounded.fewest_keyframes(poses, 0.05, degrees)
    assert within(poses, [0, *inner, steps - 1], 0.05, degrees)
    fewer = itertools.combinations(range(1, steps - 1), len(inner) - 1) if inner else []
    assert not any(within(poses, [0, *c, steps - 1], 0.05, degrees) for c in fewer)
    for count in range(len(inner) - 1):
        assert not any(
            within(poses, [0, *c, steps - 1], 0.05, degrees)
            for c in itertools.combinations(range(1, steps - 1), count)
        )


@given(st.integers(0, 10**6))
def test_arc_angle_is_the_nearest_point_of_the_slerp(seed):
    quats = np.random.default_rng(seed).normal(size=(3, 4))
    quat, start, end = quats / np.linalg.norm(quats, axis=1, keepdims=True)
    nearest = rotation_angle(slerp(start, end, np.linspace(0, 1, 2001)), quat).min()
    assert arc_angle(quat, start, end) == pytest.approx(np.degrees(nearest), abs=0.05)


def test_bounded_keeps_gripper_changes_and_ends_with_any_tolerance():
    recording = episode(
        np.arange(9) / 10, np.array([0, 0, 0, 0, 0, 0, 0.2, 0.1, 0]), closed=range(2, 9)
    )
    assert found(recording, "bounded") == {
        0: "first",
        2: "gripper",
        5: "bounded",
        6: "bounded",
        8: "last",
    }
    assert len(found(recording, "bounded", tolerance=1e-30, angle_tolerance=1e-30)) >= 5
