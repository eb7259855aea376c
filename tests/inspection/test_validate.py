import random
import shutil

import numpy as np
import pytest

from peract2_zarr import validate
from tests.factories import make_tree
from tests.stores import add_array, arrays, convert, open_for_writing, set_value, write_foreign


@pytest.mark.parametrize("compact", [False, True])
def test_any_damage_to_any_chunk_is_found(tmp_path, out, compact):
    convert(make_tree(tmp_path / "raw", episodes=1, steps=3), out, compact=compact, preset="dense")
    chance, chunks = random.Random(0), sorted(out.glob("*/[0-9]*"))
    assert len(chunks) == (18 if compact else 48)
    for path in chunks:
        data = path.read_bytes()
        flips = [
            data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
            for at in (1, chance.randrange(len(data)))
        ]
        for damaged in (None, b"", data[:-1], *flips):
            path.unlink(missing_ok=True)
            if damaged is not None:
                path.write_bytes(damaged)
            expected = [(path.parent.name, int(path.name.split(".")[0]))]
            assert [(f.place, f.row) for f in validate(out, deep=True).faults] == expected
            if damaged not in flips:
                assert [(f.place, f.row) for f in validate(out).faults] == expected
        path.write_bytes(data)
    assert validate(out, deep=True).ok


@pytest.mark.parametrize("kind", ["ours", "foreign"])
@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("action", (4, 0, 1, 0), np.nan, "NaN"),
        ("intrinsics", (4, 0, 0, 0), np.inf, "NaN or infinite"),
        ("intrinsics", (4, 0, 0, 0), 0, "no camera matrix"),
        ("depth", (4, 0, 0, 0), np.nan, "NaN"),
        ("proprioception", (4, 0, 0, 3), 0.5, "unit length"),
        ("action", (4, 0, 0, 7), 2, "gripper_open"),
        ("extrinsics", (4, 1, 0, 0), 1.2, "not rigid"),
        ("extrinsics", (4, 1, 0, 0), -1, "not rigid"),
        ("task_id", 4, 13, "not one of the 13 tasks"),
        ("variation", 4, 3, "differs from the rest"),
        ("proprioception", (4, 0, 0, 0), 5, "history"),
        ("action", (4, 0, 0, 0), 5, "not the next row's"),
        ("action_joints", (4, 0, 0, 0), 5, "not the next row's"),
    ],
)
def test_a_bad_value_is_named_with_row_and_episode(
    store, tmp_path, kind, name, index, value, message
):
    if kind == "foreign":
        store = write_foreign(tmp_path / "f.zarr", store)
    (store / name / ".crc32").unlink(missing_ok=True)
    set_value(store, name, index, value)
    faults = validate(store, deep=name == "depth").faults
    assert (name, 4, 1) in [(f.place, f.row, f.episode) for f in faults if message in f.message]
    assert {fault.episode for fault in faults} == {1}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("action", lambda values: values.astype("f8"), "its dtype is float64"),
        ("rgb", lambda values: np.moveaxis(values, 2, -1), "not (N, camera, 3, height, width)"),
        ("action", lambda values: values[..., :7], "not (N, horizon, hand, 8)"),
        ("depth", lambda values: values[:, :2], "camera axis has 2"),
        ("depth", lambda values: values[:-1], "17 rows"),
        ("depth", None, "the array is missing"),
        ("task_id", None, "the array is missing"),
        ("episode_id", lambda values: values + (values == 5), "not one of the 6 episodes"),
        ("frame_id", lambda values: values * 0, "occurs twice"),
    ],
)
def test_a_misshapen_array(store, name, change, message):
    values = arrays(store)[name]
    shutil.rmtree(store / name)
    if change:
        add_array(open_for_writing(store), name, change(values))
    assert any(fault.place == name and message in fault.message for fault in validate(store).faults)


def test_the_command_and_what_it_cannot_check(store, tmp_path, cli):
    shuffled = write_foreign(tmp_path / "f.zarr", store, np.random.default_rng(0).permutation(18))
    result = cli("validate", shuffled, "--deep")
    assert result.status == 0
    assert "chaining is not checked" in result.out
    assert "No checksums" in result.out
    (store / "rgb/13.0.0.0.0").unlink()
    result = cli("validate", store)
    assert result.status == 1
    assert (
        "rgb, row 13, episode 4 (bimanual_pick_plate/all_variations/episodes/episode1)"
        in result.out
    )
