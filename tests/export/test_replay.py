import json
import os

import numpy as np
import pytest

from peract2_zarr import DataError, UsageError, geometry, validate
from peract2_zarr.export import export_replay, open_replay, to_unity
from tests.factories import change_demo, episode_folder, make_demo
from tests.stores import write_foreign


@pytest.fixture
def replay(clean, tmp_path):
    return export_replay(clean.source, tmp_path / "replay", episodes=[0])


def test_a_source_gives_every_step(replay):
    episode, steps = open_replay(replay)["ep_000001"], make_demo()._observations
    records, scale = list(episode), episode.header["meta"]["u_scale"]
    assert [record["t"] for record in records] == pytest.approx(np.arange(12) * 0.05)
    hand, now, then = (
        records[2]["agents"]["right_hand"],
        steps[2].right.gripper_pose,
        steps[3].right.gripper_pose,
    )
    assert hand["p"] + hand["q"] == pytest.approx(now[[0, 1, 2, 6, 3, 4, 5]], abs=1e-8)
    assert hand["v"] + hand["w"] == pytest.approx([*(then - now)[:3] / 0.05, 0, 0.8, 0], abs=1e-8)
    motion = np.array(hand["u"]) * np.repeat([scale["position_m"], scale["rotation_rad"]], 3)
    assert motion == pytest.approx([*(then - now)[:3], 0, 0.04, 0], abs=1e-8)
    assert set(hand) == {"p", "q", "v", "w", "u", "status", "gripper_open"}
    assert [event["type"] for event in records[7]["events"]] == ["keyframe", "grasp", "grasp"]
    assert [r["agents"]["left_hand"]["status"] for r in records[-2:]] == ["active", "finished"]
    assert episode.summary["episode_duration"] == 0.55
    assert validate(replay).ok


def test_a_store_gives_its_keyframes(clean, tmp_path, cli):
    foreign = write_foreign(tmp_path / "f.zarr", clean.store)
    for store, timing, times in (
        (clean.store, "recorded", [0, 0.2, 0.35, 0.55]),
        (foreign, "nominal", [0, 1, 2, 3]),
    ):
        assert cli("export", "replay", store, "-o", tmp_path / timing, "--per-task", 1).status == 0
        first, _ = open_replay(tmp_path / timing).values()
        assert ([record["t"] for record in first], first.header["meta"]["timing"]) == (
            times,
            timing,
        )
        assert cli("validate", tmp_path / timing).status == 0


def test_a_robot_below_its_base_still_validates(source, tmp_path):
    change_demo(
        episode_folder(source), lambda demo: demo._observations[3].left.gripper_pose.put(2, -0.2)
    )
    assert validate(export_replay(source, tmp_path / "replay")).ok


def test_only_a_replay_is_replaced(replay, clean):
    with pytest.raises(UsageError, match="overwrite=True"):
        export_replay(clean.source, replay)
    export_replay(clean.source, replay, overwrite=True)
    (replay / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"holds more \(notes.txt\)"):
        export_replay(clean.source, replay, overwrite=True)
    assert len(os.listdir(replay)) == 8


def test_interpolation(replay):
    episode = open_replay(replay)["ep_000001"]
    a, b = (record["agents"]["left_hand"] for record in list(episode)[6:8])
    samples = list(episode.sample([-1, 0.3125, 0.35, 9]))
    between = samples[1]["agents"]["left_hand"]
    assert between["p"] == pytest.approx(0.75 * np.array(a["p"]) + 0.25 * np.array(b["p"]))
    assert geometry.rotation_angle(np.array(a["q"]), np.array(between["q"])) == pytest.approx(0.01)
    assert (between["gripper_open"], samples[2]["agents"]["left_hand"]) == (1, b)
    assert [len(sample["events"]) for sample in samples] == [0, 2, 3, 1]
    assert episode.at(9)["left_hand"]["status"] == "finished"
    with pytest.raises(UsageError, match="ascend"):
        list(episode.sample([1, 0]))


def test_unity_rotates_mapped_points_as_the_source_rotates_points():
    random = np.random.default_rng(0)
    q, point, w = random.normal(size=4), random.normal(size=3), random.normal(size=3)
    unity = to_unity({"p": list(point), "q": list(q), "w": list(w), "u": [*point, *w]})
    assert unity["p"] == [point[0], point[2], point[1]]
    turned = geometry.quat_xyzw_to_matrix(geometry.quat_wxyz_to_xyzw(q)) @ point
    np.testing.assert_allclose(
        geometry.quat_xyzw_to_matrix(np.array(unity["q"])) @ unity["p"], turned[[0, 2, 1]]
    )
    np.testing.assert_allclose(np.cross(unity["w"], unity["p"]), np.cross(w, point)[[0, 2, 1]])
    assert unity["u"] == unity["p"] + unity["w"]


def hand(**changes):
    return lambda records: records[3]["agents"]["left_hand"].update(changes)


@pytest.mark.parametrize(
    ("change", "line", "message"),
    [
        (lambda records: records[3].update(t=0.01), 4, "has to increase"),
        (lambda records: records[3].update(t=0.05), 4, "has to increase"),
        (lambda records: records[3].pop("t"), 4, "t is not a number"),
        (hand(q=[1.002, 0, 0, 0]), 4, "length is 1.0020"),
        (hand(v=[float("nan"), 0, 0]), 4, "NaN or infinite"),
        (hand(w=[float("inf"), 0, 0]), 4, "NaN or infinite"),
        (hand(p=[1001, 0, 1]), 4, "outside the bounds"),
        (hand(p=[0, 0, -1]), 4, "outside the bounds"),
        (hand(p=[0, 0]), 4, "p is not 3 numbers"),
        (hand(u=[1.1, 0, 0, 0, 0, 0]), 4, "u is outside"),
        (hand(fuel_kg=101), 4, "fuel_kg"),
        (hand(status="asleep"), 4, "not one of active"),
        (hand(status="destroyed"), 5, "from destroyed to active"),
        (lambda records: records[3].update(events={}), 4, "events is not a list"),
        (lambda records: records.pop(0), 1, "the header"),
        (lambda records: records[0]["meta"].update(ep_id="x"), 1, "the manifest says"),
        (lambda records: records.pop(), 13, "does not end with a summary"),
        (lambda records: records.append(records[-1]), 15, "follows the summary"),
        (lambda records: records[-1]["summary"].update(outcome="won"), 14, "outcome"),
    ],
)
def test_each_rule(replay, change, line, message):
    path = replay / "ep_000001.jsonl"
    records = [json.loads(text) for text in path.read_text().splitlines()]
    change(records)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    (fault,) = validate(replay).faults
    assert (fault.place, fault.line) == (path.name, line)
    assert message in fault.message


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("manifest.json", "ENU_RH", "NED", "coord_frame"),
        ("manifest.json", '"1.0"', '"2.0"', "schema_version"),
        ("manifest.json", "0.05", "0", "dt_nominal"),
        ("manifest.json", "ep_000001.jsonl", "gone.jsonl", "the file is missing"),
        ("manifest.json", "ep_000001.jsonl", "../x.jsonl", "outside the folder"),
        ("manifest.json", '"episodes"', '"x"', "list of episodes"),
        ("ep_000001.jsonl", '"t": 0.1,', '"t": ,', "not JSON"),
        ("ep_000001.jsonl", '"keyframes": 4}}', '"keyfr', "truncated"),
    ],
)
def test_broken_files(replay, name, old, new, message):
    (replay / name).write_text((replay / name).read_text().replace(old, new))
    assert message in str(validate(replay))
    assert not validate(replay).ok


def test_the_reader_names_a_damaged_line(replay):
    (replay / "ep_000001.jsonl").write_text("{}\nnonsense\n")
    with pytest.raises(DataError, match="line 2"):
        list(open_replay(replay)["ep_000001"])
