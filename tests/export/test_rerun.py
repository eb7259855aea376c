import os
import subprocess
import sys

import numpy as np
import pytest

from peract2_zarr.export.rerun import export_rerun, nearest_rotation, with_positive_focals
from peract2_zarr.geometry import depth_to_points, pose_to_matrix
from peract2_zarr.rows.shots import Shot


@pytest.mark.parametrize("signs", [(-1, -1), (1, 1), (-1, 1), (1, -1)])
def test_positive_focal_lengths_keep_every_point(signs):
    random = np.random.default_rng(0)
    matrix = np.array([[9.0 * signs[0], 0, 2], [0, 8 * signs[1], 1.5], [0, 0, 1]])
    shot = Shot(
        "c",
        pose_to_matrix(random.normal(size=7)),
        matrix,
        (4, 6),
        None,
        random.uniform(1, 2, (4, 6)),
    )
    new = with_positive_focals(shot)
    before, after = (depth_to_points(s.depth, s.intrinsics, s.camera_to_world) for s in (shot, new))
    np.testing.assert_allclose(after[:, :: signs[0] * signs[1]], before)
    assert (np.diag(new.intrinsics) > 0).all()
    assert np.linalg.det(new.camera_to_world) == pytest.approx(1)


def test_half_precision_extrinsics_become_a_rotation():
    exact = pose_to_matrix(np.random.default_rng(0).normal(size=7))[:3, :3]
    rotation = nearest_rotation(exact.astype(np.float16))
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(rotation, exact, atol=1e-3)


def test_frames_are_cleared_between_episodes_but_not_at_the_end(clean, tmp_path, monkeypatch):
    import rerun

    logged, log = [], rerun.RecordingStream.log

    def spy(stream, entity, value, **options):
        logged.extend([type(value).__name__] * entity.endswith("front/image/rgb"))
        log(stream, entity, value, **options)

    monkeypatch.setattr(rerun.RecordingStream, "log", spy)
    export_rerun(clean.store, tmp_path / "a.rrd", episodes=[0, 1])
    assert logged == ["Image"] * 3 + ["Clear"] + ["Image"] * 3


@pytest.mark.parametrize("kind", ["source", "store"])
def test_the_recording_holds_cameras_depth_and_poses(clean, tmp_path, cli, kind):
    assert cli("export", "rerun", getattr(clean, kind), "-o", tmp_path / "a.rrd").status == 0
    command = [sys.executable, "-m", "rerun", "rrd", "print", tmp_path / "a.rrd"]
    quiet = os.environ | {"CI": "true"}  # Rerun's command line then sends no usage statistics.
    printed = subprocess.check_output(command, text=True, env=quiet)
    for part in (
        "/world/cameras/wrist_left/image/depth",
        "/world/cameras/front/image/rgb",
        "/world/hands/right",
        "Pinhole",
    ):
        assert part in printed
