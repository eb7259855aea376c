"""Whether the stored targets do the task, in MuJoCo."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from examples.lift import camera
from examples.lift.demonstrations import demonstrate, write_store
from examples.lift.execution import EARLIER_RULES, replay
from examples.lift.scene import Scene
from peract2_zarr import open_store
from peract2_zarr.geometry import depth_to_points, points_to_pixels
from tests.conftest import ROOT


@pytest.mark.parametrize("gripper", ["binary", "continuous"])
@pytest.mark.slow
def test_default_replays_noisy_lifts_and_its_first_version_does_not(out, gripper):
    scene, placements = Scene(), range(500, 520)
    recorded = [demonstrate(scene, placement, "noisy", gripper) for placement in placements]
    assert all(demonstration.succeeded for demonstration in recorded)
    assert replay(scene, write_store(scene, recorded, out, False), placements) >= 19
    assert len(open_store(out)) <= 8 * 20
    write_store(scene, recorded, out, False, keyframes=EARLIER_RULES)
    assert replay(scene, out, placements) <= 10


def test_the_camera_puts_the_table_and_the_handles_where_they_are():
    scene = Scene()
    scene.reset(3)
    rgb, depth = camera.render(scene)
    calibration = camera.intrinsics(scene), camera.camera_to_world(scene)
    points = depth_to_points(depth, *calibration)
    np.testing.assert_allclose(points[-1, :, 2], 0, atol=1e-6)
    left, right = np.rint(points_to_pixels(scene.handles(), *calibration)[0]).astype(int)
    assert left[0] > 32 > right[0]  # The camera faces the robot.
    assert (rgb[left[1], left[0]].argmax(), rgb[right[1], right[0]].argmax()) == (0, 2)


@pytest.mark.slow
def test_default_hands_alohas_cube_over(shared, out):
    if importlib.util.find_spec("gym_aloha") is None:
        pytest.skip("gym-aloha is absent")
    from benchmarks.aloha import CubeTransfer

    task = CubeTransfer(shared / "data/robots/aloha_states")
    store = open_store(task.write_store(out))
    assert max(len(episode.rows) for episode in store.episodes) <= 20
    assert min(task.replay(out, while_moving) for while_moving in (True, False)) >= 7
    assert task.replay(task.write_store(out, keyframes=EARLIER_RULES), True) == 0


@pytest.mark.slow
def test_the_closed_loop_learns_to_lift(out):
    command = [sys.executable, "-m", "examples.lift", "--out", out]
    command += ["--demos", "40", "--steps", "700", "--trials", "10"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.partition("The policy lifts it in ")[2].split()[0]) >= 5


@pytest.mark.slow
def test_a_policy_without_a_robot_file_hands_the_cube_over(shared, out):
    if importlib.util.find_spec("gym_aloha") is None:
        pytest.skip("gym-aloha is absent")
    from benchmarks.aloha import CubeTransfer
    from benchmarks.aloha_policy import successes

    recordings = shared / "data/robots/aloha_states"
    assert successes(CubeTransfer(recordings), recordings, out, 5) >= 4
