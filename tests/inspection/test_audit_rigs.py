"""What real rigs get wrong, planted in the simulated scene at 64 px and found in real data."""

import json

import numpy as np
import pytest

from peract2_zarr import UsageError, audit, open_store
from tests.factories import wandering
from tests.inspection.test_audit import kinds, planted
from tests.rigs import filmed_lifts
from tests.stores import convert, write_episodes

ALL = slice(None)


@pytest.fixture(scope="module")
def lifts(tmp_path_factory):
    pytest.importorskip("mujoco")
    return filmed_lifts(tmp_path_factory.mktemp("lifts") / "lifts.zarr", 3)


@pytest.mark.parametrize(
    ("style", "gripper", "shift", "preset"),
    [
        ("clean", "binary", 0, "default"),
        ("noisy", "binary", 0.5, "waypoints"),
        ("noisy", "continuous", 0.5, "default"),
    ],
)
def test_sound_lifts_have_no_fault(tmp_path, style, gripper, shift, preset):
    report = audit(filmed_lifts(tmp_path / "s.zarr", 6, shift, style, gripper, preset=preset))
    assert report.faults == []
    assert not any("gripper labels" in note or "each other" in note for note in report.notes)


def changed(name, change):
    return lambda values, camera: values[name].__setitem__(
        (ALL, camera), change(values[name][:, camera])
    )


def flipped(axis):
    def change(values, camera):
        for name in ("rgb", "depth"):
            changed(name, lambda frames: np.flip(frames, axis).copy())(values, camera)

    return change


OPENGL = changed("extrinsics", lambda poses: poses * [1, -1, -1, 1])
INVERTED = changed("extrinsics", lambda poses: np.linalg.inv(poses.astype(float)))
MISTAKES = {
    "inverted: world to camera": INVERTED,
    "have OpenGL's axes, for": OPENGL,
    "turned half round": changed("extrinsics", lambda poses: poses * [-1, -1, 1, 1]),
    "upside down": flipped(-2),
    "mirrored": flipped(-1),
    "millimetres": changed("depth", lambda depth: np.minimum(depth, 60) * 1000),
    None: changed("depth", lambda depth: depth * 0.85),
}


@pytest.mark.parametrize("camera", [0, 1, ALL], ids=["one", "another", "all"])
@pytest.mark.parametrize("cause", MISTAKES)
def test_each_mistake_is_found_with_its_own_cause(lifts, tmp_path, cause, camera):
    report = audit(planted(lifts, tmp_path / "s.zarr", lambda v: MISTAKES[cause](v, camera)))
    assert len(report.suspects) == 3
    for finding in report.faults:
        assert finding.cause is None if cause is None else cause in finding.cause
        assert set(finding.cameras) <= set(np.ravel(open_store(lifts).cameras[camera]))


@pytest.mark.parametrize(("cause", "mistake"), [("OpenGL", OPENGL), ("inverted", INVERTED)])
def test_a_single_camera_has_to_face_the_hands(lifts, tmp_path, cause, mistake):
    assert audit(lifts, cameras="front").ok
    store = planted(lifts, tmp_path / "s.zarr", lambda values: mistake(values, ALL))
    found = audit(store, cameras="front").faults
    assert [(f.kind, cause in f.cause) for f in found] == [("camera_direction", True)] * 3


def test_opengl_axes_show_without_depth(lifts, tmp_path):
    store = planted(lifts, tmp_path / "s.zarr", lambda values: OPENGL(values, ALL))
    names = [name for name in open_store(lifts).arrays if name != "depth"]
    assert audit(open_store(lifts, arrays=names)).ok
    found = audit(open_store(store, arrays=names)).faults
    assert [(len(f.cameras), "OpenGL" in f.cause) for f in found] == [(3, True)] * 3


@pytest.mark.parametrize(
    ("kind", "name", "change"),
    [
        ("camera_black", "rgb", lambda frames: frames // 100),
        ("camera_frozen", "rgb", lambda frames: frames[:1]),
        ("camera_frozen", "depth", lambda frames: frames[np.minimum(range(len(frames)), 1)]),
        ("no_depth", "depth", lambda frames: 0),
        ("depth_buffer", "depth", lambda frames: 1 - 0.01 / np.where(frames > 0, frames, 50)),
        ("depth_buffer", "depth", lambda frames: 1 - 0.3 / np.where(frames > 0, frames, 50)),
    ],
)
def test_a_dead_camera_is_named_with_its_episode(lifts, tmp_path, kind, name, change):
    episode, camera = open_store(lifts).episodes[1], open_store(lifts).cameras.index("side")

    def kill(values):
        values[name][episode.rows, camera] = change(values[name][episode.rows, camera])

    (finding,) = audit(planted(lifts, tmp_path / "s.zarr", kill)).faults
    assert (finding.kind, finding.episode, finding.cameras) == (kind, episode.path, ("side",))


def test_a_camera_that_never_sees_anything_move_is_not_frozen(tmp_path):
    episodes = [wandering(seed) for seed in range(3)]
    for episode in episodes:
        episode["poses"][..., 0] += 30
        for name in ("rgb", "depth"):
            episode[name]["top"][:] = episode[name]["top"][0]
    report = audit(write_episodes(tmp_path / "s.zarr", episodes))
    assert "camera_frozen" not in kinds(report.faults)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["aloha", "g1", "cloth"])
def test_real_robots_have_faults_only_in_the_first_episode_of_cloth(shared, out, name):
    source, robot = (shared / "data/robots" / own for own in (name, f"{name}.toml"))
    convert(source, out, robot=robot, size=96, on_error="skip")  # Most of g1 has no video here.
    black = [("camera_black", "0", ("cam0",))] if name == "cloth" else []
    # There cam1 gives one new frame a second, which keyframes are too few to show.
    stalled = [("camera_frozen", "0", ("cam1",))] if name == "cloth" else []
    for report, expected in ((audit(source, robot=robot), black + stalled), (audit(out), black)):
        assert [(f.kind, f.episode[-1], f.cameras) for f in report.faults] == expected


def test_the_suspects_are_the_faults_and_the_rest_is_commented_out(tmp_path, cli):
    episodes = [wandering(seed, steps=90 if seed == 2 else 30) for seed in range(6)]
    episodes[4]["rgb"]["top"][:] = 0
    store = write_episodes(tmp_path / "s.zarr", episodes)
    report = audit(store, out=(file := tmp_path / "suspects.txt"))
    assert (report.suspects, report.unusual) == (["wander/4"], ["wander/2"])
    assert report.by_task["wander"] == dict.fromkeys(
        ["camera_black", "length", "keyframes", "gripper_pattern"], 1
    )
    assert len(open_store(store, exclude_file=file).episodes) == 5
    file.write_text(file.read_text().replace("# wander/2", "wander/2"))
    assert [e.id for e in open_store(store, exclude_file=file).episodes] == [0, 1, 3, 5]

    result = cli("audit", store, "--kinds", "length", "--json")
    (finding,) = json.loads(result.out)["findings"]
    assert (
        result.status,
        finding["task"],
        finding["values"]["value"],
        finding["values"]["usual"],
    ) == (0, "wander", 89, 29)
    assert cli("audit", store, "--kinds", "fault").status == 1
    with pytest.raises(UsageError, match="Did you mean 'camera_black'"):
        audit(store, kinds="camera_blak")
