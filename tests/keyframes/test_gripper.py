"""A gripper's moves, on signals whose moves are known, and on a real humanoid's."""

import json

import numpy as np
import pyarrow.parquet as parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from peract2_zarr import KeyframeSettings
from peract2_zarr.keyframes.gripper import find_grip, states_at
from peract2_zarr.model.episode import Command
from tests.keyframes.test_keyframes import episode, found


def signal(*corners):
    """Straight lines through (step, value)."""
    steps, values = zip(*corners, strict=True)
    return np.interp(np.arange(steps[-1] + 1), steps, values)


def moves(values, **limits):
    return [move[:3] for move in find_grip(values, KeyframeSettings(**limits)).moves]


@pytest.mark.parametrize(("wide", "narrow"), [(1, 0), (0.95, 0.6), (0.45, 0.2), (0.62, 0.42)])
def test_both_ends_of_a_move_wherever_its_values_lie(wide, narrow):
    values = signal((0, wide), (30, wide), (45, narrow), (90, narrow), (100, wide), (120, wide))
    assert moves(values) == [(30, 45, False), (90, 100, True)]
    states = states_at([find_grip(values, KeyframeSettings())], np.array([0, 30, 44, 45, 99, 100]))
    assert states.is_open[:, 0].tolist() == [True, True, True, False, False, True]
    recording = episode(np.zeros(121), arrivals=())
    recording.gripper_open[:, 0] = values
    assert found(recording) == {0: "first"} | dict.fromkeys([45, 100], "gripper")  # None idles.
    recording.poses[:, 0, 0] = np.linspace(0, 0.1, 121)
    assert found(recording) == {0: "first", 120: "last"} | dict.fromkeys(
        [30, 45, 90, 100], "gripper"
    )


@given(st.integers(0, 10**6), st.sampled_from([0.002, 0.01, 0.02]))
def test_tremor_and_spikes_change_nothing(seed, tremor):
    values = signal((0, 0.9), (60, 0.9), (75, 0.5), (200, 0.5), (215, 0.9), (260, 0.9))
    values += np.random.default_rng(seed).normal(0, tremor, len(values))
    values[130] = 1
    closing, opening = moves(values)
    assert (closing[2], opening[2]) == (False, True)
    np.testing.assert_allclose([*closing[:2], *opening[:2]], [60, 75, 200, 215], atol=10)


@pytest.mark.parametrize("tremor", [0.01, 0.05])
def test_a_hand_that_only_trembles_has_no_move(tremor):
    assert moves(0.5 + np.random.default_rng(0).normal(0, tremor, 2000)) == []


def test_a_pause_parts_two_moves_and_a_slow_sensor_does_not():
    staged = signal((0, 1), (20, 1), (30, 0.6), (80, 0.6), (120, 0.1), (150, 0.1))
    assert moves(staged) == [(20, 30, False), (80, 120, False)]
    for held in (3, 12):
        stairs = np.repeat(signal((0, 1), (10, 1), (20, 0), (30, 0)), held)
        assert moves(stairs) == [(11 * held - 1, 20 * held, False)]


def test_a_drift_before_a_move_is_no_part_of_it():
    assert moves(signal((0, 1), (200, 0.9), (210, 0.3), (240, 0.3))) == [(200, 210, False)]


def test_the_swing_can_be_changed():
    values = signal((0, 0.9), (20, 0.9), (30, 0.8), (50, 0.8))
    assert (moves(values), moves(values, gripper_swing=0.05)) == ([], [(20, 30, False)])


@given(st.lists(st.booleans(), min_size=2, max_size=30), st.sampled_from([(0, 1), (0.49, 0.51)]))
def test_two_values_give_the_steps_at_which_they_change(states, levels):
    recording = episode(np.zeros(len(states)), arrivals=())
    recording.gripper_open[:, 1] = np.where(states, *levels)
    changes = [step for step in range(1, len(states)) if states[step] != states[step - 1]]
    assert [step for step, why in found(recording).items() if "gripper" in why] == changes


def test_a_command_that_flips_lasts_until_the_fingers_have_followed():
    command = np.ones((60, 2))
    command[20:, 0] = 0
    recording = episode(np.zeros(60), arrivals=(), command=Command(command))
    recording.gripper_open[:, 0] = signal((0, 1), (21, 1), (31, 0.6), (59, 0.6))
    assert found(recording) == {0: "first", 20: "gripper", 31: "gripper"}


def test_a_hand_that_stops_and_then_closes_has_no_idle_row():
    recording = episode(signal((0, 0), (20, 0.2), (70, 0.2)), fps=20)
    recording.gripper_open[:, 1] = signal((0, 1), (40, 1), (50, 0), (70, 0))
    assert found(recording) == {0: "first", 40: "gripper rest", 50: "gripper"}


@pytest.mark.parametrize("column", ["action", "observation.state"])
def test_a_humanoids_right_hand_grasps_and_releases_and_its_left_idles(shared, column):
    folder = shared / "data/robots/g1"
    features = json.loads((folder / "meta/info.json").read_text())["features"]
    names = np.ravel(features[column]["names"]).tolist()
    patterns = []
    for path in folder.glob("data/*/*.parquet"):
        values = np.array(parquet.read_table(path)[column].to_pylist())
        for side in ("Left", "Right"):
            fingers = [f"k{side}Hand{finger}" for finger in ("Pinky", "Ring", "Middle", "Index")]
            own = moves(values[:, list(map(names.index, fingers))].mean(axis=1))
            patterns.append("".join("co"[opens] for _, _, opens in own))
    assert patterns[::2] == [""] * 30
    assert all("co" in pattern and len(pattern) <= 5 for pattern in patterns[1::2])


def test_a_hand_that_comes_to_rest_while_it_closes_has_no_half_closed_target():
    recording = episode(signal((0, 0), (45, 0.2), (70, 0.2)), fps=20)
    recording.gripper_open[:, 1] = signal((0, 1), (40, 1), (52, 0), (70, 0))
    assert found(recording) == {0: "first", 40: "gripper", 52: "gripper rest"}


def test_a_hand_is_closed_when_it_has_finished_closing():
    twitch = signal((0, 0.87), (70, 0.87), (74, 0.71), (92, 0.71), (101, 0.1), (130, 0.1))
    states = states_at([find_grip(twitch, KeyframeSettings())], np.array([74, 90, 101, 130]))
    assert states.is_open[:, 0].tolist() == [True, True, False, False]


def test_stairs_are_one_move():
    stairs = np.concatenate([np.ones(30), np.repeat([0.8, 0.6, 0.4, 0.2], 6), np.zeros(40)])
    recording = episode(np.zeros(len(stairs)), arrivals=())
    recording.gripper_open[:, 0] = stairs
    recording.poses[:, 0, 0] = np.linspace(0, 0.1, len(stairs))
    assert found(recording) == {0: "first", 29: "gripper", 54: "gripper", 93: "last"}
