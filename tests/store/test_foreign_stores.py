"""Stores that others wrote keep their meaning."""

import json

import numpy as np
import pytest

import peract2_zarr
from peract2_zarr import UsageError, merge, open_store, rechunk, subset, validate
from peract2_zarr.training import make_loader
from tests.factories import CAMERAS, TASKS
from tests.stores import (
    TEN,
    add_array,
    arrays,
    assert_same,
    convert,
    open_for_writing,
    write_foreign,
)


@pytest.fixture
def values(clean):
    return {name: rows for name, rows in arrays(clean.store).items() if name in TEN}


@pytest.fixture
def write(tmp_path):
    def write(values, **attributes):
        group = open_for_writing(tmp_path / "f.zarr", mode="w")
        for name, rows in values.items():
            add_array(group, name, rows)
        group.attrs.update(attributes)
        return tmp_path / "f.zarr"

    return write


@pytest.mark.parametrize(
    "names", [["a", "b", "c", "d"], {"1": "b", "3": "d"}, {"b": 1, "d": 3}], ids=str
)
def test_their_own_task_names(values, write, clean, tmp_path, names):
    (tmp_path / "instructions.json").write_text('{"d": {"0": ["do d"]}}')
    store = open_store(write(values, task_names=names))
    assert (store.task_name(0), store.task_name(9), store.instructions(9)) == ("b", "d", ("do d",))
    merged = open_store(merge([clean.store, store], tmp_path / "m.zarr").path)
    assert (
        merged.files.attributes["task_names"][merged["task_id"][-1]] == merged.task_name(-1) == "d"
    )


def test_names_that_the_user_gives(values, write, clean, tmp_path, cli, caplog):
    one_arm = {name: values[name][:, :, :1] for name in ("proprioception", "action")}
    path = write(one_arm | {"task_id": values["task_id"] // 2, "variation": values["variation"]})
    (tmp_path / "instructions.json").write_text('{"jar": {"0": ["close it"]}}')
    assert cli("subset", path, "-o", tmp_path / "early.zarr").status == 0
    assert caplog.text.count("--task-names") == 1 and "exist for jar" in caplog.text
    caplog.clear()
    names = ("--task-names", "cups", "jar")
    for command in ("info", "stats", "validate"):
        assert cli(command, path, *names).status == 0
    assert cli("view", path, "-o", tmp_path / "v.html", *names, "--tasks", "jar").status == 0
    for store in (path, tmp_path / "early.zarr"):
        assert (
            cli(
                "subset", store, "-o", tmp_path / "s", "--overwrite", *names, "--tasks", "jar"
            ).status
            == 0
        )
        assert open_store(tmp_path / "s").instructions(0) == ("close it",)
        assert validate(tmp_path / "s").ok
    assert next(iter(make_loader(path, 1, False, task_names=names[1:])))["task"] == ["cups"]
    assert not caplog.text
    with pytest.raises(UsageError, match="needs 2 different names"):
        open_store(path, task_names=["cups"])
    with pytest.raises(UsageError, match="names its own tasks"):
        open_store(clean.store, task_names=list("abcd"))


@pytest.mark.parametrize("dtype", ["u4", "u8", "i1", "i8"])
@pytest.mark.parametrize("ids", [[7, 8, 9, 20, 21, 22], [0, 1, 2, 0, 1, 2]])
def test_ids_of_any_integer_type_and_numbering(values, write, clean, tmp_path, dtype, ids):
    values["episode_id"] = np.repeat(ids, 3)
    path = write(
        values | {n: values[n].astype(dtype) for n in ("episode_id", "task_id", "variation")},
        task_names=list(peract2_zarr.TASKS),
    )
    assert validate(path).ok
    assert (
        sorted(e.rows.tolist() for e in open_store(path).episodes)
        == np.arange(18).reshape(6, 3).tolist()
    )
    merged = merge([path, clean.store], tmp_path / "m.zarr").path
    assert (validate(merged).ok, open_store(merged).task_name(17)) == (True, TASKS[1])


def test_camera_wise_arrays_are_cut_with_the_cameras(values, write, out):
    pcd = np.random.default_rng(0).normal(size=(18, 3, 3, 8, 8)).astype("f2")
    more = {"pcd": pcd, "flow": np.moveaxis(pcd, 2, -1), "forces": pcd[:, :, 0, 0]}
    path = write(values | more)
    assert open_store(path, cameras=CAMERAS[2:])[0]["pcd"].shape == (1, 3, 8, 8)
    assert "forces is kept whole" in str(subset(path, out, cameras=CAMERAS[::-2]))
    assert_same(out, {name: more[name][:, ::-2] for name in ("pcd", "flow")}, ["pcd", "flow"])
    assert_same(out, more, ["forces"])


def with_an_idle_row(values):
    """Each episode gets a copy of its first row in front, which aims at where it is."""
    rows = np.repeat(np.arange(18), [2, 1, 1] * 6)
    values = {name: array[rows] for name, array in values.items()}
    values["action"][::4] = values["proprioception"][::4, -1:]
    values["action_joints"][::4] = values["proprioception_joints"][::4]
    return values


def test_commands_as_actions_are_valid_and_never_rewritten(values, write, out):
    longer = with_an_idle_row(values)
    longer["action"][..., 0] += 0.003
    report = validate(path := write(longer))
    assert report.ok and "taken to be a command" in str(report)
    assert subset(path, out, drop_idle=True).rows == 18
    assert_same(out, values | {"action": np.delete(longer["action"], np.s_[::4], axis=0)}, TEN)
    assert validate(out).ok


def test_a_history_of_steps_gives_episodes_and_is_never_rewritten(values, write, out):
    longer = with_an_idle_row(values)
    history = longer["proprioception"]
    history[:] = history[:, -1:]
    history[2::4, :2, :, 0] -= [[0.02], [0.01]]  # In the fourth row the hands are at rest.
    report = validate(path := write(longer))
    assert report.ok and "taken to be the steps before" in str(report)
    assert [len(episode.rows) for episode in open_store(path).episodes] == [4] * 6
    subset(path, out, drop_idle=True)
    assert_same(out, values | {"proprioception": np.delete(history, np.s_[::4], axis=0)}, TEN)


@pytest.mark.parametrize(
    "document",
    [
        {"dtype": "|O", "filters": [{"id": "pickle"}]},
        {"compressor": {"id": "jpegxl"}},
        {"dtype": [["a", [["b", "<f4"]]]], "fill_value": 3},
        {"dtype": "bfloat16"},
    ],
    ids=str,
)
def test_one_unusual_array_does_not_make_a_store_unreadable(values, write, out, caplog, document):
    path = write(values | {"odd": np.ones(18), "when": np.arange(18).astype("M8[s]")})
    (path / "odd/.zarray").write_text(
        json.dumps(json.loads((path / "odd/.zarray").read_text()) | document)
    )
    assert_same(open_store(path)[:], values, TEN)
    assert "odd is left out" in caplog.text
    assert next(iter(make_loader(path, 2, False)))["when"].tolist() == [0, 1]
    assert validate(path).ok
    assert "unusual type: odd" in str(rechunk(path, out))


def test_only_the_published_layout_has_peract2s_task_names(values, write, tmp_path):
    values = {name: rows[:3] for name, rows in values.items()}
    assert open_store(write(values)).task_name(0) == "task_1"
    values |= {name: values[name].repeat(32, -1).repeat(32, -2) for name in ("rgb", "depth")}
    assert open_store(write(values)).task_name(0) == TASKS[0]
    (tmp_path / "instructions.json").write_text('{"stack_bowls": {"0": ["stack"]}}')
    assert open_store(write(values)).task_name(0) == "task_1"


@pytest.mark.parametrize("chunks", [None, (2, 1, 1, 4, 8)])
def test_depth_with_a_channel_axis(values, write, tmp_path, chunks):
    depth = values.pop("depth")
    add_array(open_for_writing(path := write(values)), "depth", depth[:, :, None], chunks)
    for store in (path, merge([path, path], tmp_path / "m.zarr").path):
        np.testing.assert_array_equal(open_store(store).read("depth")[:18], depth)
        assert validate(store, deep=True).ok


@pytest.mark.parametrize("action", ["rows", "path"])
def test_the_data_tells_later_keyframes_from_a_path(clean, out, tmp_path, action):
    convert(clean.source, out, action=action, horizon=3)
    theirs = open_store(write_foreign(tmp_path / "f.zarr", out))
    np.testing.assert_array_equal(theirs.next_targets(), arrays(clean.store)["action"][:, 0])
