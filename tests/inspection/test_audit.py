"""Each kind of fault is planted in sound recordings, and has to be found with its cause."""

import json
import shutil

import numpy as np
import pytest

from peract2_zarr import audit, open_store
from peract2_zarr.inspection.audit.unusual import Shape, judge_shapes
from tests.factories import change_demo, episode_folder, make_episode
from tests.stores import add_array, arrays, convert, open_for_writing

POSES = ("proprioception", "action")


def planted(store, path, change):
    """A copy of the store, with arrays that `change` has edited."""
    values = arrays(store)
    change(values)
    group = open_for_writing(path, mode="w")
    group.attrs.update(json.loads((store / ".zattrs").read_text()))
    for name, array in values.items():
        add_array(group, name, array)
    return path


def on_poses(change):
    return lambda values: values.update({name: change(values[name]) for name in POSES})


def inverted(camera):
    def change(values):
        poses = values["extrinsics"]
        poses[:, camera] = np.linalg.inv(poses[:, camera].astype(float))

    return change


def scaled(name, camera, factor):
    def change(values):
        values[name][:, camera] *= np.asarray(factor, values[name].dtype)

    return change


def faults(report):
    return {kind: [f for f in report.faults if f.kind == kind] for kind in kinds(report.faults)}


def kinds(findings):
    return {finding.kind for finding in findings}


SWAPPED = on_poses(lambda poses: poses[:, :, ::-1])
WXYZ = on_poses(lambda poses: poses[..., [0, 1, 2, 6, 3, 4, 5, 7]])
MOUNTS = {
    "the arms are swapped": SWAPPED,
    "the quaternions are wxyz": WXYZ,
    "the extrinsics are inverted": inverted(-1),
}
SCENES = [
    ("cameras_disagree", "the extrinsics are inverted", inverted(0)),
    ("cameras_disagree", "the depth is in millimetres", scaled("depth", 0, 1000)),
    ("cameras_disagree", "wrong sign", scaled("extrinsics", 0, [-1, -1, 1, 1])),
    ("cameras_disagree", "Check the extrinsics, the depth's unit", scaled("depth", 0, 0.8)),
    ("intrinsics", "if they were resized", scaled("intrinsics", 0, [[2], [2], [1]])),
]


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    for name in ("peract2_test", "single_arm"):
        convert(shared / "data" / name, folder / f"{name}.zarr", fingers=True)
    return folder


def test_two_cameras_that_look_at_different_things_do_not_disagree(sample):
    assert audit(sample.store, cameras=["wrist_left", "wrist_right"]).faults == []


def test_the_sample_has_no_fault(sample):
    for report in map(audit, (sample.source, sample.store)):
        assert report.ok and report.episodes == 4
        assert not any("intrinsics" in note or "cameras" in note for note in report.notes)


@pytest.mark.parametrize("name", ["peract2_test", "single_arm", "five_frames", "no_cameras"])
@pytest.mark.slow
def test_sound_recordings_have_no_fault_and_few_suspects(shared, real, name):
    inputs = [shared / "data" / name, *real.glob(f"{name}.zarr")]
    for report in map(audit, inputs):
        assert report.faults == []
        assert len(report.suspects) <= max(report.episodes // 15, 1)


def test_the_real_robots_depth_wraps_and_its_labels_are_inverted(shared):
    source = shared / "data/real_robot"
    assert kinds(audit(source).faults) == {"gripper_labels"}
    assert kinds(audit(source, preset="3dfa").faults) == {"depth_encoding", "gripper_labels"}


@pytest.mark.parametrize("cause", MOUNTS)
def test_a_wrist_camera_in_the_sample(sample, tmp_path, cause):
    found = faults(audit(planted(sample.store, tmp_path / "s.zarr", MOUNTS[cause])))
    # To a hand that hardly turns, a camera is rigid in any order of the quaternion.
    assert len(found["wrist_camera"]) >= (1 if "wxyz" in cause else 4)
    assert all(cause in finding.message for finding in found["wrist_camera"])


@pytest.mark.parametrize("cause", MOUNTS)
@pytest.mark.slow
def test_a_wrist_camera_in_real_data_without_images(real, tmp_path, cause):
    report = audit(planted(real / "peract2_test.zarr", tmp_path / "s.zarr", MOUNTS[cause]))
    assert [cause in f.message for f in faults(report)["wrist_camera"]] == [True] * report.episodes


def test_only_the_faulty_episode_is_named(real, tmp_path):
    episode = open_store(real / "peract2_test.zarr").episodes[7]

    def change(values):
        for name in POSES:
            values[name][episode.rows] = values[name][episode.rows][:, :, ::-1]

    report = audit(planted(real / "peract2_test.zarr", tmp_path / "s.zarr", change))
    assert {finding.episode for finding in report.faults} == {episode.path}


@pytest.mark.parametrize(("kind", "cause", "change"), SCENES)
@pytest.mark.parametrize("data", ["sample", "real"])
def test_cameras_that_do_not_fit_the_scene(request, tmp_path, data, kind, cause, change):
    given = request.getfixturevalue(data)
    store = given.store if data == "sample" else given / "single_arm.zarr"
    report = audit(planted(store, tmp_path / "s.zarr", change))
    assert kinds(report.faults) == {kind} and not any("wrist" in f.message for f in report.faults)
    assert [cause in f.message for f in report.faults] == [True] * report.episodes


def test_a_mistake_in_every_camera(real, tmp_path):
    report = audit(planted(real / "single_arm.zarr", tmp_path / "s.zarr", inverted(slice(None))))
    found = faults(report)["cameras_disagree"]
    assert ["extrinsics are inverted" in f.message for f in found] == [True] * report.episodes


@pytest.mark.parametrize(
    ("cause", "labels"),
    [("inverted", lambda labels: 1 - labels), ("stuck", lambda labels: 0 * labels)],
)
def test_gripper_labels_against_the_fingers(real, tmp_path, cause, labels):
    def change(values):
        for name in POSES:
            values[name][..., 7] = labels(values[name][..., 7])

    report = audit(planted(real / "single_arm.zarr", tmp_path / "s.zarr", change))
    assert kinds(report.faults) == {"gripper_labels"}
    assert [cause in f.message for f in report.faults] == [True] * report.episodes


def test_hands_that_never_move(tmp_path):
    def freeze(demo):
        for step in demo._observations:
            step.left.gripper_pose = step.right.gripper_pose = np.array([0.3, 0, 1, 0, 0, 0, 1])

    for number in range(2):
        folder = make_episode(episode_folder(tmp_path, number), number, cameras=["top"], kinds=())
    change_demo(folder, freeze)
    (finding,) = audit(tmp_path).faults
    assert (finding.kind, finding.episode[-9:]) == ("still", "/episode1")


def test_an_episode_twice_in_one_input_or_in_train_and_val(sample, tmp_path, cli):
    train = shutil.copytree(sample.source, tmp_path / "train")
    first = min(train.glob("*/*/episodes/episode0"))
    shutil.copytree(first, tmp_path / "val" / first.relative_to(train).with_name("episode4"))
    convert(tmp_path / "val", tmp_path / "val.zarr", preset="waypoints")
    for inputs in ([train, tmp_path / "val"], [sample.store, tmp_path / "val.zarr"]):
        (finding,) = audit(inputs).faults
        assert finding.episode.endswith("episode4") and "also tested on it" in finding.message

    shutil.copytree(first, first.with_name("episode9"))
    result = cli("audit", train, "-o", tmp_path / "suspects.txt", "--json")
    (finding,) = (f for f in json.loads(result.out)["findings"] if f["severity"] == "fault")
    assert (result.status, finding["kind"]) == (1, "duplicate")
    assert "episode9  # fault: Every pose equals" in (tmp_path / "suspects.txt").read_text()
    assert cli("audit", train, "--exclude-file", tmp_path / "suspects.txt").status == 0


def test_a_damaged_episode_is_a_finding_and_the_rest_is_audited(sample, tmp_path):
    source = shutil.copytree(sample.source, tmp_path / "raw")
    max(source.rglob("low_dim_obs.pkl")).write_bytes(b"\x80\x04cut")
    report = audit(source)
    assert (report.episodes, [f.kind for f in report.faults]) == (4, ["unreadable"])


def test_what_could_not_be_checked_is_said(sample, tmp_path):
    convert(sample.source, tmp_path / "s.zarr", cameras="none")
    (note,) = audit(tmp_path / "s.zarr").notes
    assert all(part in note for part in ("wrist cameras", "intrinsics", "gripper labels"))


def test_the_suspects_replace_no_other_file(sample, tmp_path, cli):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli("audit", sample.store, "-o", tmp_path / "notes.txt").status == 2
    assert (tmp_path / "notes.txt").read_text() == "mine"


def shapes(count):
    usual = Shape("task", 6, ("oc", "oc"), 10.0, np.nan, 1.5, 0.1, 0.02, 3.0)
    return [
        usual._replace(seconds=10 + n / count, metres=1.5 + n / count / 9) for n in range(count)
    ]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("keyframes", {"keyframes": 14}),
        ("gripper_pattern", {"pattern": ("ococ", "oc")}),
        ("length", {"seconds": 21.0}),
        ("length", {"seconds": 4.0}),
        ("path_length", {"metres": 3.2}),
        ("detour", {"detour": 0.5}),
        ("jump", {"jump": 0.2}),
        ("jump", {"twist": 90.0}),
    ],
)
def test_an_episode_that_is_unusual_for_its_task(kind, change):
    others = [shape._replace(task="other", **change) for shape in shapes(5)]
    found, milder = judge_shapes([*shapes(20), shapes(1)[0]._replace(**change), *others])
    assert ([(odd.at, odd.kind) for odd in found], milder) == ([(20, kind)], 0)


def test_the_worst_one_in_fifteen_are_listed():
    odd = [shapes(1)[0]._replace(seconds=16.0 + n / 2) for n in range(6)]
    found, milder = judge_shapes([*shapes(39), *odd])
    assert ([oddity.at for oddity in found], milder) == ([44, 43, 42], 3)


def test_a_jump_planted_in_a_recording(sample, tmp_path):
    source = shutil.copytree(sample.source, tmp_path / "raw")

    def glitch(demo):
        demo._observations[9].left.gripper_pose = (
            demo._observations[9].left.gripper_pose + np.eye(7)[0] / 2
        )

    change_demo(min(source.rglob("low_dim_obs.pkl")).parent, glitch)
    (finding,) = audit(source).findings
    assert (finding.kind, finding.severity) == ("jump", "unusual") and "0.5" in finding.message
