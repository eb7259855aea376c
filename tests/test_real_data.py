"""The recordings and the right answers in `../shared`."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import peract2_zarr
from peract2_zarr import inspect_keyframes, open_store, subset, validate
from peract2_zarr.export import export_replay, open_replay
from peract2_zarr.geometry import depth_to_points, rotation_angle
from peract2_zarr.sources.png import decode_png
from peract2_zarr.sources.rlbench import depth as packed_depth
from tests.factories import load_demo
from tests.stores import TEN, arrays, assert_same, convert, digests


def expected(shared, name):
    return json.loads((shared / f"expected/{name}_3dfa.json").read_text())


def tool(shared, name, *arguments):
    subprocess.run([sys.executable, "-B", shared / "tools" / name, *arguments], check=True)


def test_3dfa_finds_the_published_keyframes(shared):
    found = {
        f"{folder}/{episode['name']}": [key["step"] for key in episode["keyframes"]]
        for folder in ("five_frames", "no_cameras", "peract2_test", "single_arm")
        for episode in inspect_keyframes(shared / "data" / folder, preset="3dfa").episodes
    }
    assert found == expected(shared, "keyframes")


def test_3dfa_digests_of_the_test_set_from_a_folder_and_a_zip(shared, tmp_path, out):
    zipped = shutil.make_archive(
        str(tmp_path / "peract2_test"), "zip", shared / "data", "peract2_test"
    )
    for source in (shared / "data/peract2_test", zipped):
        convert(source, out, preset="3dfa", overwrite=True)
        assert digests(out) == expected(shared, "digests")["data/peract2_test"]


@pytest.mark.slow
@pytest.mark.parametrize("options", ["", " --tasks 2 --episodes 11"])
def test_3dfa_digests_of_the_corpus(shared, tmp_path, out, options):
    cache = tmp_path.parent / "mosaics"
    tool(shared, "make_corpus.py", tmp_path / "corpus", "--cache", cache, *options.split())
    convert(tmp_path / "corpus", out, preset="3dfa", workers=2)
    assert digests(out) == expected(shared, "digests")[f"make_corpus.py OUT{options}"]
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_the_quality_of_default_and_bounded(shared):
    source = shared / "data/peract2_test"
    default, bounded = (
        inspect_keyframes(source, preset=p, compare="3dfa").to_json()
        for p in ("default", "bounded")
    )
    published = default["total"]["compared"]["rows"]
    assert (default["total"]["idle_share"], default["total"]["max_path_error"] <= 0.05) == (0, True)
    unbounded = inspect_keyframes(
        source, keyframes={"rules": ["gripper", "waypoint", "pose_change"]}
    )
    assert unbounded.to_json()["total"]["rows"] == 269 > default["total"]["rows"] / 1.1
    assert bounded["total"]["rows"] <= 0.85 * published
    assert bounded["total"]["max_path_error"] <= 0.05
    for *chosen, dense in zip(
        default["episodes"],
        bounded["episodes"],
        inspect_keyframes(source, preset="dense").episodes,
        strict=True,
    ):
        grips = [key["gripper_open"] for key in dense["keyframes"]]
        changes = {step for step in range(1, len(grips)) if grips[step] != grips[step - 1]}
        assert all(changes <= {key["step"] for key in episode["keyframes"]} for episode in chosen)


@pytest.mark.parametrize(
    "folder", ["peract2_test", "single_arm", "five_frames", "no_cameras", "real_robot"]
)
def test_each_folder_converts_or_its_remedy_works(shared, out, cli, folder):
    command = ["convert", shared / "data" / folder, "-o", out]
    result = cli(*command)
    if result.status:
        remedies = re.findall(r"[Pp]ass (--.*?) to convert the rest", result.err)
        assert cli(*command, *" ".join(remedies).split()).status == 0
    assert (result.status == 0) == (folder != "five_frames")
    assert validate(out, deep=True).ok


def test_one_step_has_no_row_to_give(shared, out, cli):
    result = cli("convert", shared / "data/one_step", "-o", out)
    assert (result.status, "no row to give" in result.err) == (1, True)


def test_the_table_is_where_it_is_before_and_after_resizing(shared, tmp_path, out):
    (tmp_path / "keys.json").write_text('{"episode0": [0, 1, 2, 3, 4]}')
    clouds = []
    for size in (None, 128):
        convert(
            shared / "data/five_frames",
            out,
            keyframes_file=tmp_path / "keys.json",
            size=size,
            overwrite=True,
        )
        row = open_store(out)[0]
        clouds.append(depth_to_points(row["depth"], row["intrinsics"], row["extrinsics"]))
        for heights in clouds[-1][..., 2]:
            table = heights[np.abs(heights - 0.75) < 0.05]
            assert table.size > heights.size / 10
            assert np.median(table) == pytest.approx(0.750, abs=0.003)
    footprint = row["depth"] / np.abs(row["intrinsics"][:, :1, :1])
    assert (np.abs(clouds[1] - clouds[0][:, ::2, ::2]).max(axis=-1) <= footprint).all()


def test_paths_never_turn_further_than_the_recording(shared, tmp_path, out):
    convert(shared / "data/peract2_test", out, action="path", horizon=16, cameras="none")
    convert(
        shared / "data/peract2_test",
        tmp_path / "dense.zarr",
        preset="dense",
        compact=True,
        cameras="none",
    )
    paths, dense = open_store(out), open_store(tmp_path / "dense.zarr")
    for at, record in enumerate(paths.metadata.episodes):
        sparse, every = paths.episode(at), dense.episode(at)
        turns = rotation_angle(
            every["action"][:, 0, :, 3:7], every["proprioception"][:, -1, :, 3:7]
        )
        recorded = np.add.reduceat(turns[: record.last_step], sparse["frame_id"])
        quats = sparse["action"][..., 3:7]
        assert (rotation_angle(quats[:, 1:], quats[:, :-1]).sum(axis=1) <= recorded + 1e-4).all()


@pytest.mark.slow
def test_every_episode_replays_to_its_poses(shared, tmp_path):
    replay = export_replay(shared / "data/peract2_test", tmp_path / "replay")
    assert validate(replay).ok
    episodes = open_replay(replay).values()
    assert len(episodes) == 32
    for episode in episodes:
        steps = load_demo(
            shared / "data/peract2_test" / episode.header["meta"]["origin"]
        )._observations
        for side in ("left", "right"):
            found = [r["agents"][f"{side}_hand"] for r in episode]
            poses = [[*hand["p"], *hand["q"][1:], hand["q"][0]] for hand in found]
            np.testing.assert_allclose(
                poses, [getattr(s, side).gripper_pose for s in steps], rtol=0, atol=1e-6
            )


@pytest.mark.parametrize("as_shown", [True, False])
def test_the_format_pages_own_example_is_a_valid_replay(shared, tmp_path, as_shown):
    manifest, *records = re.findall(
        r"```json\n(.*?)```", (shared / "spec/replay-format.md").read_text(), re.DOTALL
    )
    if not as_shown:
        records = [json.dumps(json.loads(re.sub("//.*", "", record))) + "\n" for record in records]
    (tmp_path / "manifest.json").write_text(manifest)
    (tmp_path / "ep_000001.jsonl").write_text("".join(records))
    assert validate(tmp_path).ok
    assert open_replay(tmp_path)["ep_000001"].at(0)["threat_0"]["p"] == [500.1, 600.2, 0]


@pytest.mark.zarr2
def test_the_baselines_store_goes_through_every_command(shared, tmp_path, out):
    theirs = tmp_path / "theirs.zarr"
    tool(shared, "baseline.py", "convert", shared / "data/peract2_test", theirs)
    convert(shared / "data/peract2_test", out, preset="3dfa")
    assert [len(e.rows) for e in open_store(theirs).episodes] == [
        len(e.rows) for e in open_store(out).episodes
    ]
    sides = [report.path for report in peract2_zarr.split(theirs, tmp_path / "sides")]
    made = [
        peract2_zarr.subset(theirs, tmp_path / "s.zarr", drop_idle=True),
        peract2_zarr.merge(sides, tmp_path / "m.zarr"),
        peract2_zarr.rechunk(theirs, tmp_path / "r.zarr", compact=True),
        peract2_zarr.pack(theirs, tmp_path / "p.zip"),
    ]
    assert all(
        validate(path, deep=True).ok for path in (theirs, *sides, *(report.path for report in made))
    )
    assert [report.rows for report in made[1:]] == [227] * 3
    assert peract2_zarr.stats(made[0].path)["idle_share"] == 0
    assert_same(made[3].path, arrays(out), TEN[2:])


def test_real_depth_written_modulo_255_comes_back(shared):
    paths = sorted((shared / "data/five_frames").rglob("depth_*.png"))
    paths += sorted((shared / "data/single_arm").rglob("*_depth/*.png"))[::7]
    right = []
    for pixels in (decode_png(path.read_bytes()) for path in paths):
        levels = pixels.astype(int) @ [65536, 256, 1]
        faulty = np.stack([levels >> 16, (levels >> 8) % 255, levels % 255], -1).astype(np.uint8)
        assert (packed_depth.looks_modulo(pixels), packed_depth.looks_modulo(faulty)) == (
            False,
            True,
        )
        right.append(
            (np.abs(packed_depth.recovered_levels(faulty) - levels) / 2**24 * 10 < 1e-4).mean()
        )
    assert min(right) >= 0.999


@pytest.mark.parametrize(
    ("folder", "options", "warned"),
    [
        ("peract2_test", {}, []),
        ("single_arm", {}, []),
        ("no_cameras", {}, []),
        ("five_frames", {"images": "none"}, []),
        ("real_robot", {"joints": False, "default_variation": 0}, ["mod255"]),
    ],
)
def test_only_the_recording_from_the_faulty_generator_draws_a_warning(
    shared, out, folder, options, warned
):
    warnings = convert(shared / "data" / folder, out, preset="3dfa", **options).warnings
    assert [re.search(r"depth_encoding='(\w+)", warning)[1] for warning in warnings] == warned


@pytest.mark.parametrize("folder", ["peract2_test", "single_arm", "no_cameras"])
def test_no_sound_recording_is_mended(shared, out, folder):
    (report,) = convert(shared / "data" / folder, out).stores
    assert (report.warnings, report.metadata.describe_mends()) == ([], [])


def test_the_real_robots_depth_lies_on_its_sensors_millimetres(shared, out):
    options = {"joints": False, "default_variation": 0, "depth_dtype": "float32"}
    convert(shared / "data/real_robot", out, embedded_depth="metres", **options)
    depth = 1000 * open_store(out).read("depth")
    assert 0.7 < (depth == 0).mean() < 0.8 and depth.max() < 1000  # Most of it is clipped.
    assert (np.abs(depth - np.rint(depth))[depth > 0] < 0.1).mean() > 0.95


def test_the_inputs_shaped_like_other_projects(shared, tmp_path):
    def converted(name, **options):
        convert(shared / "faults/inputs" / name, tmp_path / f"{name}.zarr", **options)
        assert validate(tmp_path / f"{name}.zarr", deep=True).ok
        return open_store(tmp_path / f"{name}.zarr")

    store = converted("voxactb", ignore_collisions=True)
    assert store.cameras == ("front", "wrist", "wrist2")
    assert store[0]["action"][0, :, 1].tolist() == np.float32([0.3, -0.3]).tolist()
    with pytest.raises(peract2_zarr.UsageError, match="its unit cannot be told"):
        converted("depth_npy")
    assert (converted("depth_npy", embedded_depth="unit").read("depth") == np.float16(1.1325)).all()
    store = converted("group_folders", task_level=2, embedded_depth="unit")
    assert store.tasks == ("close_jar", "open_drawer")
    assert converted("keyframe_pngs_only", preset="3dfa").read("frame_id").tolist() == [0, 3, 6, 9]
    store = converted("pose_in_matrix")
    x = store.read("proprioception")[:, -1, 0, 0]
    np.testing.assert_allclose(x, 0.1 + 0.04 * store.read("frame_id"), atol=1e-6)
    centre = converted("stale_intrinsics")[0]["intrinsics"][0, :2, 2]
    assert centre.tolist() == [8, 8]

    theirs = {p.parent.name: open_store(p) for p in shared.glob("faults/inputs/*/train.zarr")}
    assert [validate(store, deep=True).ok for store in theirs.values()] == [True] * 3
    assert theirs["own_task_names"].instructions(8) == ("text of bimanual_pick_plate_random",)
    subset(theirs["commanded_actions"], tmp_path / "moving.zarr", drop_idle=True)
    assert (
        open_store(tmp_path / "moving.zarr")[0]["action"][0, 0, 0]
        == theirs["commanded_actions"][0]["action"][0, 0, 0]
    )
    row = theirs["pcd_store"].select(cameras="camera_1")[0]
    assert len(row["pcd"]) == len(row["rgb"]) == 1
