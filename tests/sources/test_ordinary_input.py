"""Input as users have it gives the arrays of the clean source."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from peract2_zarr import open_store
from tests.factories import TASKS, change_demo, dumps, episode_folder
from tests.stores import arrays, assert_same, convert


def each_demo(source, change=lambda demo: None, protocol=4):
    for path in source.rglob("low_dim_obs.pkl"):
        change_demo(path.parent, change, protocol)


def stray_files(source):
    shutil.copytree(source / TASKS[0], source / "__MACOSX" / TASKS[0])
    for folder in [source, *(p for p in source.rglob("*") if p.is_dir())]:
        for name in (".DS_Store", "._low_dim_obs.pkl", "._rgb_0004.png", "Thumbs.db", "notes.txt"):
            (folder / name).write_bytes(b"junk")
    (source / "logs").mkdir()
    (source / "backup.zip").write_bytes(b"junk")
    (source / "loop").symlink_to(source)
    (source / "latest.log").symlink_to(source / "gone")


def linked_task(source):
    (source / TASKS[0]).symlink_to((source / TASKS[0]).rename(source.parent / "elsewhere"))


def wrapped_in_an_odd_path(source):
    (source.parent / "my dätä 数据/peract2_test").mkdir(parents=True)
    source.rename(source.parent / "my dätä 数据/peract2_test/peract2_test")
    return source.parent / "my dätä 数据"


def protocol_3(source):
    each_demo(source, protocol=3)


def protocol_5(source):
    each_demo(source, protocol=5)


def the_other_numpy(source):
    each_demo(source, protocol=3)
    names = [b"cnumpy.core.", b"cnumpy._core."]
    for path in source.rglob("low_dim_obs.pkl"):
        data = path.read_bytes()
        path.write_bytes(data.replace(*(names if names[0] in data else names[::-1])))


def plain_list(source):
    each_demo(source, lambda demo: demo._observations)


def lists_and_other_layouts_for_arrays(source):
    def change(demo):
        for step in demo._observations:
            step.left.gripper_pose = list(step.left.gripper_pose)
            step.right.gripper_pose = step.right.gripper_pose.astype(">f8")
            step.left.joint_positions = tuple(step.left.joint_positions.tolist())
            step.left.gripper_open = np.array([step.left.gripper_open])
            step.right.gripper_open = bool(step.right.gripper_open)
            step.misc["front_camera_intrinsics"] = step.misc["front_camera_intrinsics"].tolist()
            step.misc["front_camera_extrinsics"] = np.asfortranarray(
                step.misc["front_camera_extrinsics"]
            )
            step.misc["seen"] = {1, 2}

    each_demo(source, change, protocol=3)
    each_demo(source, protocol=5)


def rgba(source):
    for path in source.rglob("*.png"):
        with Image.open(path) as image:
            image.convert("RGBA").save(path)


def palette(source):
    for path in source.rglob("*.png"):
        with Image.open(path) as image:
            colours, indices = np.unique(
                np.asarray(image).reshape(-1, 3), axis=0, return_inverse=True
            )
        image = Image.fromarray(indices.reshape(8, 8).astype(np.uint8))
        image.putpalette(colours.tobytes())
        image.save(path, transparency=0)


def bare_numbers(source):
    for path in list(source.rglob("*.png")):
        path.rename(path.with_name(f"{int(path.stem[-4:])}.png"))


def only_the_keyframes(source):
    for path in list(source.rglob("*.png")):
        if int(path.stem[-4:]) not in (0, 4, 7):
            path.unlink()


def side_files_in_other_forms(source):
    (episode_folder(source, 1) / "variation_number.pkl").write_bytes(pickle.dumps(1, 0))
    (episode_folder(source, 0) / "variation_descriptions.pkl").write_bytes(
        dumps(np.array(["do it 0", "please do it 0"]))
    )


def earlier_task_name(source):
    (source / TASKS[0]).rename(source / "coordinated_lift_ball")


@pytest.mark.parametrize(
    "change",
    [
        stray_files,
        linked_task,
        wrapped_in_an_odd_path,
        protocol_3,
        protocol_5,
        the_other_numpy,
        plain_list,
        lists_and_other_layouts_for_arrays,
        rgba,
        palette,
        bare_numbers,
        only_the_keyframes,
        side_files_in_other_forms,
        earlier_task_name,
    ],
)
def test_it_gives_the_clean_result(change, source, clean, out):
    convert(change(source) or source, out)
    assert_same(out, clean.store)
    assert open_store(out).metadata.instructions == open_store(clean.store).metadata.instructions


def test_a_read_only_source(source, clean, out):
    for path in (source, *source.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)
    # Root writes whatever the modes say, unless it gives that right up.
    limited = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []

    def run(*command):
        return subprocess.run([*limited, *command], capture_output=True, text=True)

    assert "denied" in run("touch", source / "proof").stderr
    done = run(sys.executable, "-m", "peract2_zarr", "convert", source, "-o", out)
    assert done.returncode == 0, done.stderr
    assert_same(out, clean.store)


def test_velocities_are_derived_and_the_summary_says_so(source, out):
    def change(demo):
        steps = demo._observations
        for side in ("left", "right"):
            getattr(steps[3], side).joint_positions = getattr(steps[2], side).joint_positions
            for step in steps:
                getattr(step, side).joint_velocities = None

    each_demo(source, change)
    assert "derived from the joint positions" in str(convert(source, out))
    assert arrays(out)["frame_id"][:3].tolist() == [0, 3, 7]


def test_a_source_that_is_named_twice_counts_once(clean, out):
    convert([clean.source, clean.source / TASKS[1]], out)
    assert_same(out, clean.store)


def test_gaps_and_short_tasks_are_pointed_out(source, out, caplog):
    (source / "bimanual_push_box").mkdir()
    shutil.rmtree(episode_folder(source, 1))
    summary = str(convert(source, out))
    assert "bimanual_lift_ball/all_variations/episodes lacks 1" in summary
    assert "bimanual_push_box is empty" in caplog.text
    assert "Fewer episodes than the usual 3: bimanual_lift_ball has 2" in summary
