"""Rests, keyposes and the bound on the path."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from peract2_zarr import UsageError
from peract2_zarr.keyframes import bounded
from peract2_zarr.keyframes.quality import path_error
from tests.keyframes.test_keyframes import episode, found


def travel(*legs):
    """Positions from (steps, metres a step)."""
    return np.cumsum(np.concatenate([np.full(steps, speed) for steps, speed in legs]))


@pytest.mark.parametrize("fps", [30, None])
@pytest.mark.parametrize("noise", [0, 0.0002])
def test_a_rest_is_one_keyframe_however_slowly_the_hand_creeps(fps, noise):
    x = travel((30, 0.006), (120, 0.0004), (30, 0.006), (40, 0), (30, 0.006))
    x += np.random.default_rng(0).normal(0, noise, len(x))
    first, creep, stop, last = found(episode(x, fps=fps), "waypoints")
    assert (first, last) == (0, 249) and 30 <= creep < 150 and 180 <= stop < 185
    assert len(found(episode(x, fps=30), "waypoints", version=1)) > 8


@pytest.mark.parametrize(
    "recorded",
    [
        lambda speeds: np.zeros_like(speeds),
        lambda speeds: speeds / 20,  # In radians a step.
        lambda speeds: 60 * speeds + 1,
        lambda speeds: speeds[..., :3] / 10,  # The hand's, in metres a second.
    ],
)
@pytest.mark.parametrize("has_joints", [True, False])
def test_velocities_that_contradict_the_motion_are_not_trusted(recorded, has_joints):
    x = travel((20, 0.008), (10, 0), (20, 0.008))
    joints = np.tile(4 * x[:, None, None], (1, 2, 7))
    speeds = 20 * np.diff(joints, axis=0, prepend=joints[:1])
    fields = {
        "joint_velocities": recorded(speeds),
        "joint_positions": joints if has_joints else None,
    }
    assert found(episode(x, fps=20, **fields), "waypoints") == {0: "first", 20: "rest", 49: "last"}


@pytest.mark.parametrize("preset", ["default", "waypoints"])
@pytest.mark.parametrize("velocities", [None, np.zeros((5, 2, 7))])
def test_a_recording_of_keyposes_keeps_them_all(preset, velocities):
    recording = episode([0.1, 0.25, 0.4, 0.4, 0.55], closed=(3, 4), joint_velocities=velocities)
    assert list(found(recording, preset)) == [0, 1, 2, 3, 4]


def test_only_a_half_life_needs_the_rate():
    recording = episode(travel((50, 0.01)))
    assert list(found(recording, max_distance=0.255)) == [0, 26, 49]
    with pytest.raises(UsageError, match="rate is unknown"):
        found(recording, half_life=2)


def wandering(seed, steps):
    """Within 30 cm throughout, so that no other rule helps."""
    random = np.random.default_rng(seed)
    waves = np.sin(np.arange(steps)[:, None, None] / random.uniform(15, 60, (2, 3)))
    return episode(*(0.03 * waves.sum(axis=2)).T, arrivals=())


@given(st.integers(0, 10**6), st.integers(2, 300))
def test_default_adds_the_fewest_keyframes_that_hold_the_path(seed, steps):
    recording = wandering(seed, steps)
    keys = list(found(recording))
    assert path_error(recording.poses, keys) <= 0.05
    assert len(keys) == len(found(recording, "bounded"))


def test_a_hand_that_goes_out_and_comes_back_at_the_end():
    recording = episode(travel((5, 0), (10, 0.02), (10, -0.02)), closed=range(3, 25), arrivals=())
    assert list(found(recording).values()) == ["first", "gripper", "path", "last"]
    assert path_error(recording.poses, list(found(recording))) <= 0.05


def test_the_work_grows_in_proportion_to_the_steps(monkeypatch):
    tested, strays = [], bounded._Path.strays
    monkeypatch.setattr(
        bounded._Path, "strays", lambda path, *at: tested.append(len(at[0])) or strays(path, *at)
    )
    work = []
    for steps in (2000, 8000):
        recording = wandering(1, steps)
        assert path_error(recording.poses, list(found(recording))) <= 0.05
        work.append(sum(tested))
        tested.clear()
    assert work[1] < 5 * work[0]
    assert list(found(episode(np.linspace(0, 0.2, 5000), arrivals=()))) == [0, 4999]
