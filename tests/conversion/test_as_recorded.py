"""Recordings without a robot file: from the source through edits and the loader to the robot."""

import json

import h5py
import numpy as np
import pytest

from peract2_zarr import (
    DataError,
    PolicyAdapter,
    StoreWriter,
    UsageError,
    annotate,
    merge,
    open_store,
    pack,
    rechunk,
    split,
    subset,
    validate,
)
from peract2_zarr.export import export_lerobot
from peract2_zarr.training import KeyframeDataset, make_loader
from peract2_zarr.transforms import Mirror, RandomRigid
from tests import rigs
from tests.factories import wandering
from tests.stores import assert_same, convert, write_episodes

STATES = np.concatenate([rigs.states(number) for number in range(3)])
COMMANDS = np.concatenate([rigs.commands(number) for number in range(3)])


def force(number):
    return np.outer(np.arange(30 + number), [1, -2, 0.5]).astype(np.float32) + 100 * number


def with_force(root, episodes=3):
    rigs.write_lerobot(root, episodes=episodes)
    for name in ("observation.force", "action.base"):
        rigs.add_feature(root, name, {"dtype": "float32", "shape": [3], "names": list("xyz")})
    for number in range(episodes):
        columns = {"observation.force": list(force(number)), "action.base": list(-force(number))}
        rigs.change_table(root / f"data/chunk-000/episode_{number:06d}.parquet", **columns)
    return root


@pytest.fixture(scope="module")
def fold(tmp_path_factory):
    return with_force(tmp_path_factory.mktemp("recorded") / "fold")


@pytest.fixture(scope="module")
def dense(fold):
    convert(fold, fold.with_suffix(".zarr"), preset="dense")
    return fold.with_suffix(".zarr")


def whole(path, **options):
    (batch,) = make_loader(path, 1000, shuffle=False, **options)
    return batch


@pytest.mark.parametrize("kind", ["2.1", "3.0", "hdf5"])
def test_every_step_is_a_row(tmp_path, out, kind):
    root = tmp_path / "fold"
    rigs.write_hdf5(root) if kind == "hdf5" else rigs.write_lerobot(root, kind)
    convert(root, out, preset="dense")
    batch = whole(out)
    np.testing.assert_array_equal(batch["state"], STATES)
    np.testing.assert_array_equal(batch["action"][:, 0], COMMANDS)
    reds = np.concatenate([rigs.frames(number)[:, 0, 0, 0] for number in range(3)])
    np.testing.assert_allclose(batch["rgb"][:, 0, 0, 0, 0].float(), reds, atol=3)
    assert "proprioception" not in open_store(out)


def test_what_needs_poses_says_how_to_get_them(fold, dense, out, cli):
    refusal = cli("convert", fold, "-o", out)
    assert refusal.status and "--preset dense" in refusal.err and "robot file" in refusal.err
    for options in ({"action_space": "poses"}, {"rotation": "6d"}, {"augment": RandomRigid()}):
        with pytest.raises(UsageError, match="robot file"):
            make_loader(dense, **options)
    assert "robot file" in cli("export", "replay", dense, "-o", out.with_name("replay")).err
    for command in ("info", "validate", "stats", "audit"):
        assert cli(command, dense).status == 0


def test_signals_are_kept_chosen_and_waived(fold, dense, out, cli):
    store = open_store(dense)
    assert {signal.name: signal.columns for signal in store.metadata.signals}["state"] == (
        *rigs.NAMES,
    )
    np.testing.assert_array_equal(store.episode(1)["observation.force"], force(1))
    told = cli("convert", fold, "-o", out, "--preset", "dense", "--signals", "state", "command")
    assert "observation.force" in told.out + told.err and "observation.force" not in open_store(out)


def test_in_a_keyframe_store_a_command_is_that_of_the_target(fold, tmp_path, out):
    convert(fold, out, robot=rigs.usual_robot(tmp_path, "lerobot"))
    rows = open_store(out).episode(1)
    steps = rows["frame_id"]
    np.testing.assert_array_equal(rows["observation.force"], force(1)[steps])
    targets = [*steps[1:], 30]
    np.testing.assert_array_equal(rows["command"], rigs.commands(1)[targets])
    np.testing.assert_array_equal(rows["action.base"], -force(1)[targets])


def test_windows_of_any_signal(dense):
    batch = whole(dense, action_horizon=4, frame_history=2)
    np.testing.assert_array_equal(batch["state"][[0, 30, 35]], STATES[[[0, 0], [30, 30], [34, 35]]])
    np.testing.assert_array_equal(batch["observation.force"][35], force(1)[4:6])
    np.testing.assert_array_equal(batch["action.base"][28], -force(0)[[28, 29, 29, 29]])
    assert batch["action_mask"][28].tolist() == [True, True, False, False]
    item = KeyframeDataset(dense, action_horizon=4, frame_history=2)[35]
    np.testing.assert_array_equal(item["action"], batch["action"][35])


def test_only_named_columns_are_relative(fold, dense, tmp_path, out):
    with pytest.raises(UsageError, match="relative_columns"):
        make_loader(dense, relative_actions=True)
    options = {"action_horizon": 3, "frame_history": 2, "action_space": "recorded"}
    batch = whole(dense, relative_columns=["left_shoulder", 1, 3, 4], **options)
    expected = COMMANDS[15:18] - STATES[15] * [1, 1, 0, 1, 1, 0]
    np.testing.assert_allclose(batch["action"][15], expected, atol=1e-6)
    convert(fold, out, robot=rigs.usual_robot(tmp_path, "lerobot"), preset="dense")
    batch = whole(out, relative_actions=True, **options)
    np.testing.assert_allclose(batch["action"][15], expected, atol=1e-6)


def test_the_adapter_gives_the_loaders_items_and_the_robots_commands(dense):
    options = {"action_horizon": 3, "frame_history": 2, "normalise": "standard"}
    arrays = ["state", "command", "rgb", "observation.force"]
    loader = make_loader(dense, 30, False, relative_columns=[0, 1], arrays=arrays, **options)
    batch, adapter = next(iter(loader)), PolicyAdapter(loader.recipe)
    assert abs(batch["observation.force"]).max() < 3
    for step, frame in enumerate(open_store(dense).episode(0)["rgb"][:20, 0]):
        live = {"observation.force": force(0)[step], "rgb": {"top": frame.transpose(1, 2, 0)}}
        item = adapter.encode(state=STATES[step], **live)
        for name in ("state", "rgb", "observation.force"):
            np.testing.assert_array_equal(item[name], batch[name][step])
        found = adapter.decode(batch["action"][step])
        np.testing.assert_allclose(found, COMMANDS[step : step + 3], atol=1e-4)
    with pytest.raises((UsageError, DataError), match="unit"):
        adapter.encode(state=STATES[9] * [57.3, 57.3, 1, 57.3, 57.3, 1], **live)


@pytest.mark.parametrize("space", ["joints", "poses"])
def test_with_a_robot_file_the_adapter_takes_the_raw_state(fold, tmp_path, out, space):
    convert(fold, out, robot=rigs.usual_robot(tmp_path, "lerobot"), preset="dense", images="none")
    loader = make_loader(out, 30, False, action_space=space, relative_actions=True)
    batch, adapter = next(iter(loader)), PolicyAdapter(loader.recipe)
    name = "proprioception_joints" if space == "joints" else "proprioception"
    for step in range(20):
        np.testing.assert_allclose(adapter.encode(state=STATES[step])[name], batch[name][step])
        if space == "joints":
            found = adapter.commands(adapter.decode(batch["action"][step]))
            np.testing.assert_allclose(found[0], COMMANDS[step], atol=1e-4)


def test_own_arrays_are_normalised_and_given_to_the_adapter(dense, out):
    subset(dense, out)
    annotate(out, "goal", 1000 + 10 * STATES[:, :2])
    wanted = {"arrays": ["state", "command", "goal"], "normalise_arrays": ["goal"]}
    loader = make_loader(out, 100, False, normalise="range", **wanted)
    batch = next(iter(loader))
    assert (batch["goal"].min(), batch["goal"].max()) == pytest.approx((-1, 1), abs=1e-3)
    np.testing.assert_array_equal(batch["state"], STATES)
    item = PolicyAdapter(loader.recipe).encode(state=STATES[5], goal=1000 + 10 * STATES[5, :2])
    np.testing.assert_array_equal(item["goal"], batch["goal"][5])


@pytest.mark.parametrize("step", [RandomRigid(), Mirror([0, 1, 0])])
def test_moving_the_scene_leaves_no_signal_that_contradicts_it(out, step):
    episode = wandering(0) | {"state": rigs.states(0), "signals": {"force": force(0)}}
    write_episodes(out, [episode], preset="dense")
    assert {"state", "force"} <= set(whole(out))
    assert not {"state", "force"} & set(whole(out, augment=step))


def test_lists_weights_and_resuming(dense):
    def made():
        return make_loader([dense, dense], 8, store_weights=[1, 3], normalise="quantile")

    loader = made()
    batches = iter(loader)
    next(batches)
    resumed = made()
    resumed.load_state_dict(loader.state_dict())
    for one, other in zip(batches, resumed, strict=True):
        np.testing.assert_array_equal(one["action"], other["action"])


def test_edits_keep_every_signal(dense, tmp_path):
    train, val, merged = (tmp_path / f"{name}.zarr" for name in ("train", "val", "merged"))
    subset(dense, train, episodes=[0, 1])
    subset(dense, val, episodes=[2])
    merge([train, val], merged)
    rechunk(merged, tmp_path / "3.zarr", zarr_format=3)
    pack(tmp_path / "3.zarr", tmp_path / "p.zarr.zip")
    found, expected = whole(tmp_path / "p.zarr.zip"), whole(dense)
    for name in ("state", "action", "observation.force", "action.base", "rgb"):
        np.testing.assert_array_equal(found[name], expected[name])
    halves = split(dense, tmp_path / "halves", val_fraction=0.34)
    assert sum(half.rows for half in halves) == len(STATES)
    assert all(validate(half.path, deep=True).ok for half in halves)


def test_appending_and_choosing_episodes(fold, dense, out, cli):
    assert cli("convert", fold, "-o", out, "--preset", "dense", "--episodes", "0-1").status == 0
    assert len(open_store(out)) == 61
    assert cli("convert", fold, "-o", out, "--append").status == 0
    assert_same(out, dense)


def test_two_days_are_one_task(tmp_path, out, cli):
    rigs.write_lerobot(tmp_path / "day1", episodes=2)
    rigs.write_lerobot(tmp_path / "day2", episodes=4)
    days = [tmp_path / "day1", tmp_path / "day2"]
    convert(
        days,
        out,
        preset="dense",
        as_task="fold",
        exclude=["day2/episode_000000", "day2/episode_000001"],
    )
    assert [episode.task for episode in open_store(out).episodes] == ["fold"] * 4
    assert whole(out)["instruction"][61] == "fold it"


def test_renaming_and_other_instructions(dense, tmp_path, out, cli):
    (tmp_path / "texts.json").write_text(json.dumps({"fold": ["fold the towel"]}))
    renames = ["--rename-tasks", "fold", "towel", "--rename-cameras", "top", "head"]
    assert (
        cli("subset", dense, "-o", out, *renames, "--instructions", tmp_path / "texts.json").status
        == 0
    )
    store = open_store(out)
    assert store.cameras == ("head",) and store.episodes[2].task == "towel"
    assert set(whole(out)["instruction"]) == {"fold the towel"} and validate(out, deep=True).ok
    export_lerobot(out, tmp_path / "back", progress=False)
    features = json.loads((tmp_path / "back/meta/info.json").read_text())["features"]
    assert "observation.images.head" in features and "observation.images.top" not in features


def waiting(number):
    """Waits of 20 steps at the start, in the middle and at the end."""
    steps = np.concatenate([[0] * 20, range(15), [15] * 20, range(16, 30), [29] * 20])
    noise = np.random.default_rng(number).normal(0, 1e-4, (len(steps), 6))
    return {"state": rigs.states(number)[steps] + noise, "command": rigs.commands(number)[steps]}


def test_trimming_cuts_both_waits_and_keeps_the_pause(tmp_path, out):
    with StoreWriter(tmp_path / "s.zarr", preset="dense", fps=10) as writer:
        for number in range(3):
            writer.add_arrays("fold", **waiting(number))
    subset(tmp_path / "s.zarr", out, trim_idle=True)
    steps = open_store(out).episode(0)["frame_id"]
    assert 18 <= steps[0] <= 20 and 67 <= steps[-1] <= 70 and (np.diff(steps) == 1).all()
    batch = whole(out, action_horizon=2, frame_history=2)
    last = len(steps) - 1
    np.testing.assert_array_equal(batch["state"][0, 0], batch["state"][0, 1])
    assert batch["action_mask"][last].tolist() == [True, False] and validate(out, deep=True).ok
    export_lerobot(out, tmp_path / "back", progress=False)
    convert(tmp_path / "back", tmp_path / "again.zarr", preset="dense")
    np.testing.assert_array_equal(whole(tmp_path / "again.zarr")["action"], whole(out)["action"])
    assert "3 repeated episodes" in str(merge([out, tmp_path / "s.zarr"], tmp_path / "twice.zarr"))


def test_a_trim_links_the_history_of_poses_again(tmp_path, out):
    episode = wandering(0)
    path = write_episodes(tmp_path / "s.zarr", [episode], preset="dense")
    (tmp_path / "trims.txt").write_text(f"{open_store(path).episodes[0].path} 5 20\n")
    subset(path, out, trim_file=tmp_path / "trims.txt")
    rows = open_store(out).episode(0)
    assert rows["frame_id"].tolist() == list(range(5, 21)) and validate(out, deep=True).ok
    np.testing.assert_allclose(rows["proprioception"][0, :, :, :7], episode["poses"][[5] * 3], 1e-6)
    np.testing.assert_allclose(rows["action"][-1, 0, :, :7], episode["poses"][21], 1e-6)


def test_cameras_of_two_sizes(tmp_path, out):
    root = rigs.write_hdf5(tmp_path / "fold", episodes=1)
    with h5py.File(root / "episode_0.hdf5", "a") as file:
        file["observations/images/wrist"] = rigs.frames(0)[:, :16, :24]
    convert(root, out, preset="dense")
    rgb = open_store(out).episode(0)["rgb"]
    assert rgb.shape == (30, 2, 3, *rigs.SIZE)
    np.testing.assert_array_equal(rgb[:, 0], rgb[:, 1])
