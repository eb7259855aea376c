"""A gripper's range, and targets that are what was commanded, through every use of a store."""

import json

import numpy as np
import pytest

import peract2_zarr
from peract2_zarr import (
    DataError,
    PolicyAdapter,
    StoreWriter,
    UsageError,
    info,
    open_store,
    validate,
)
from peract2_zarr.export import export_lerobot, export_replay, open_replay
from tests.factories import each_step
from tests.keyframes.test_gripper import signal
from tests.stores import arrays, convert, remedy, set_value

X = signal((0, 0), (20, 0.2), (60, 0.2), (80, 0.4), (99, 0.4))
MEASURED = signal((0, 1), (32, 1), (42, 0.6), (99, 0.6))  # The fingers meet an object.
COMMANDED = signal((0, 1), (30, 1), (50, 0), (99, 0))


def recording(measured=MEASURED, commanded=COMMANDED, whole=True):
    """The right hand grasps. Commands lead the hand by 1 cm, and the joints by 0.1."""
    poses = np.zeros((100, 2, 7))
    poses[:, 1, 0], poses[..., 6] = X, 1
    joints = np.tile(4 * X[:, None, None], (1, 2, 3))
    arrays = {"poses": poses, "joint_positions": joints}
    arrays["gripper_open"] = np.column_stack([np.full(100, measured[0]), measured])
    if commanded is not None:
        arrays["command"] = {
            "gripper_open": np.column_stack([np.full(100, commanded[0]), commanded])
        }
    if commanded is not None and whole:
        ahead = poses + np.array([0, 0.01, 0, 0, 0, 0, 0]) * (X[:, None, None] < 0.4)
        arrays["command"] |= {"poses": ahead, "joint_positions": joints + 0.1}
    return arrays


def write(path, *episodes, **settings):
    with StoreWriter(path, **settings) as writer:
        for episode in episodes or [recording()]:
            writer.add_arrays("pick", **episode)
    assert validate(path, deep=True).faults == []
    return open_store(path)


def test_a_keyframe_target_is_the_pose_reached_with_the_gripper_as_commanded(out):
    rows = write(out)[:]
    assert rows["frame_id"].tolist() == [0, 30, 50]
    np.testing.assert_allclose(
        rows["action"][:, 0, 1, [0, 1, 7]], [[0.2, 0, 1], [0.2, 0, 0], [0.4, 0, 0]]
    )
    np.testing.assert_allclose(rows["action_joints"][:, 0, 1, 2:], [[0.8, 1], [0.8, 0], [1.6, 0]])
    for name in ("proprioception", "proprioception_joints"):
        np.testing.assert_allclose(rows[name][:, -1, 1, -1], [1, 1, 0.6])
    assert (info(out)["commanded"], info(out)["fps"]) == (["gripper_open"], [])
    assert "with the gripper as it was commanded" in info(out)["notes"][-1]


@pytest.mark.parametrize("whole", [True, False])
def test_a_dense_target_is_its_steps_command(out, whole):
    given = recording(whole=whole)
    rows = write(out, given, preset="dense")[:]
    for name, part in (("action", "poses"), ("action_joints", "joint_positions")):
        expected = given["command"][part][:-1] if whole else given[part][1:]
        np.testing.assert_array_equal(rows[name][:, 0, :, :-1], np.float32(expected))
        np.testing.assert_array_equal(rows[name][:, 0, 1, -1], np.float32(COMMANDED[:-1]))
    np.testing.assert_array_equal(rows["proprioception"][:, -1, 1, 7], np.float32(MEASURED[:-1]))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "dense"},
        {"preset": "dense", "action": "rows", "horizon": 3, "continuous_quaternions": True},
        {"preset": "dense", "keyframes": {"stride": 5}, "observe_every": 2},
        {"action": "rows", "horizon": 2, "observe_every": 7},
        {"action": "path", "horizon": 4},
    ],
    ids=str,
)
def test_every_edit_keeps_the_commands(out, tmp_path, settings):
    before = write(out, recording(), recording(), **settings)
    steps = [
        lambda path, to: peract2_zarr.rechunk(path, to, shuffle=True),
        lambda path, to: peract2_zarr.merge([path, out], to),
        lambda path, to: peract2_zarr.subset(
            path, to, first=1, drop_idle="path" not in str(settings)
        ),
    ]
    path = out
    for at, step in enumerate(steps):
        path = step(path, tmp_path / f"{at}.zarr").path
        assert (validate(path, deep=True).faults, info(path)["commanded"]) == (
            [],
            info(out)["commanded"],
        )
    after = open_store(path)
    assert peract2_zarr.stats(after)["idle_share"] == 0
    assert (after.next_targets()[:, 1, 7].min(), after.read("proprioception")[..., 7].min()) == (
        0,
        np.float32(0.6),
    )
    if settings.get("preset") == "dense" and "keyframes" not in settings:
        kept = after.episode(0)
        assert set(range(30, 50)) <= set(kept["frame_id"]) and len(after) < 90
        np.testing.assert_array_equal(
            kept["action"][:, 0], before.episode(0)["action"][kept["frame_id"], 0]
        )


def test_validation_still_checks_what_was_reached(out):
    write(out)
    set_value(out, "action", (0, 0, 1, 0), 0.3)
    (out / "action/.crc32").unlink()
    assert [fault.message for fault in validate(out).faults] == [
        "the target is not the next row's proprioception"
    ]


def test_commands_and_reached_states_are_never_mixed(out, tmp_path):
    plain = recording(commanded=None)
    with pytest.raises(DataError, match="commanded targets are none, but the other"):
        write(tmp_path / "mixed.zarr", recording(), plain)
    write(out)
    with pytest.raises(UsageError, match="commanded parts of the targets"):
        write(out, plain, append=True)
    with pytest.raises(DataError, match="commanded parts of the targets"):
        peract2_zarr.merge([out, write(tmp_path / "plain.zarr", plain)], tmp_path / "m.zarr")
    assert len(write(out, append=True).episodes) == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ({"poses": np.zeros((100, 2, 7))}, "at least"),
        ({"gripper_open": np.ones((99, 2))}, r"has to be \(100, 2\)"),
        ({"gripper_open": np.ones((100, 2)), "pose": 1}, "Did you mean 'poses'"),
    ],
)
def test_a_wrong_command(out, command, message):
    with pytest.raises(UsageError, match=message):
        write(out, recording() | {"command": command})


def test_the_exports_and_the_viewer_know_the_grasp_and_no_rate(out, tmp_path):
    write(out, preset="dense")
    (replay,) = open_replay(export_replay(out, tmp_path / "replay")).values()
    grasps = [
        at
        for at, record in enumerate(replay)
        if {"type": "grasp", "agent": "right_hand"} in record["events"]
    ]
    assert (grasps, replay.header["meta"]["timing"]) == ([50], "nominal")
    with pytest.raises(UsageError, match=r"do not say how many steps a second.*`fps=`"):
        export_lerobot(out, tmp_path / "lerobot")
    folder = export_lerobot(out, tmp_path / "lerobot", fps=5)
    provenance = json.loads((folder / "meta/peract2_zarr.json").read_text())["peract2_zarr_export"]
    assert (provenance["timing"], len(provenance["commanded"])) == ("nominal", 3)
    assert "what was commanded at each row" in (folder / "README.md").read_text()
    page = peract2_zarr.view(out, tmp_path / "page.html").path.read_text()
    assert '"lanes":[[[0,true]],[[0,true],[50,false]]]' in page


@pytest.mark.parametrize("ends", [(0, 0.08), (-1, 1), (100, 0), (1500, 2330)])
def test_a_range_has_to_be_stated_and_gives_the_same_store(out, tmp_path, ends):
    def read(shares):
        return ends[0] + shares * (ends[1] - ends[0])

    episode = recording(read(MEASURED), read(COMMANDED))
    with pytest.raises(DataError, match=r"no share of fully open.*`gripper_range="):
        write(out, episode)
    store = write(out, episode, gripper_range=ends)
    assert store.metadata.settings["gripper_range"] == [list(ends)]
    for name, expected in write(tmp_path / "shares.zarr")[:].items():
        np.testing.assert_allclose(store.read(name), expected, atol=1e-6)
    adapter = PolicyAdapter(out, arrays=["proprioception"], tensors=False)
    item = adapter.encode(poses=episode["poses"][50], gripper_open=episode["gripper_open"][50])
    np.testing.assert_allclose(item["proprioception"][-1, :, 7], [1, 0.6], atol=1e-6)
    readings = adapter.gripper_readings(adapter.decode(store[1]["action"]))
    np.testing.assert_allclose(readings, [[ends[1], ends[0]]], atol=1e-6)


def test_each_hand_has_its_range_and_a_wrong_one_is_refused(out):
    episode = recording(100 * MEASURED, None)
    episode["gripper_open"][:, 0] = 0.02
    with pytest.raises(DataError, match=r"right hand's gripper_open.*does not fit the range"):
        write(out, episode, gripper_range=(0.08, 0))
    row = write(out, episode, gripper_range=[(0.08, 0), (0, 100)])[0]
    assert row["proprioception"][-1, :, 7].tolist() == [0.75, 1]
    for wrong in ((1, 1), (0, 1, 2), (0, np.inf)):
        with pytest.raises(UsageError, match="two different numbers"):
            StoreWriter(out, overwrite=True, gripper_range=wrong)


def test_an_overshoot_is_clipped_and_an_idle_hand_is_fine(out):
    episode = recording(1.08 * COMMANDED - 0.03, None)
    episode["gripper_open"][:, 0] = np.abs(np.random.default_rng(0).normal(0.02, 0.008, 100))
    store = write(out, episode)
    assert store.read("action")[:, 0, 1, 7].tolist() == pytest.approx([1, 0, 0], abs=0.005)
    assert store.metadata.episodes[0].grips[0].moves == []


def test_the_command_line_and_rlbenchs_layout(source, clean, out, cli):
    def as_signed(step):
        for arm in (step.left, step.right):
            arm.gripper_open = 2 * arm.gripper_open - 1

    each_step(source, as_signed)
    result = cli("convert", source, "-o", out)
    flags = remedy(result.err.replace("pass", "Pass"))
    assert (flags, cli("convert", source, "-o", out, *flags).status) == (
        ["--gripper-range", "-1.0", "1.0"],
        0,
    )
    np.testing.assert_array_equal(arrays(out)["action"], arrays(clean.store)["action"])
    assert convert(source, out).stores[0].status == "up to date"


def test_the_adapter_closes_on_a_move_and_not_at_a_threshold(out):
    episode = recording(commanded=None)
    write(out, episode)
    adapter = PolicyAdapter(out, arrays=["proprioception"], tensors=False)
    adapter = PolicyAdapter.from_state_dict(adapter.state_dict(), tensors=False)
    adapter.encode(poses=episode["poses"][0], gripper_open=[1, 1])
    sent = []
    for value in (0.95, 0.6, 0.65, 0.45, 0.55, 0.9):
        pose = np.column_stack([episode["poses"][0], [1, value]])
        sent.append([int(step[7]) for step in adapter.rlbench_steps(pose)])
    assert sent == [[1], [1, 0], [0], [0], [0], [0, 1]]
