"""Depth in a LeRobot dataset or an HDF5 file is stored in metres, or the conversion is refused."""

import av
import h5py
import numpy as np
import pytest

from peract2_zarr import UsageError, open_store
from tests import rigs
from tests.stores import convert, remedy

MILLIMETRES = (500 + np.arange(30)[:, None, None] + np.arange(48) + np.zeros((32, 1))).astype("u2")
TABLE = "data/chunk-000/episode_000000.parquet"


def assert_depth(path, atol=1e-3):
    store = open_store(path)
    right = MILLIMETRES[store.read("frame_id")] / 1000
    assert store.cameras == ("top",)
    np.testing.assert_allclose(store.read("depth")[:, 0], right, atol=atol)


@pytest.mark.parametrize("listed", ["", 'cameras.top.rgb = "observations/images/top"\n'])
@pytest.mark.parametrize("name", ["depth/top", "images_depth/top", "images/top_depth"])
def test_an_unknown_unit_is_asked_for(tmp_path, out, cli, name, listed):
    folder = rigs.write_hdf5(tmp_path / "fold", 1)
    with h5py.File(folder / "episode_0.hdf5", "a") as file:
        file[f"observations/{name}"] = MILLIMETRES
    command = ["convert", folder, "-o", out, "--robot", rigs.usual_robot(tmp_path, "hdf5", listed)]
    refused = cli(*command, "--cameras", "top", "--on-error", "skip")
    assert refused.status == 2 and "--images rgb" in refused.err
    assert cli(*command, *remedy(refused.err)).status == 0
    assert_depth(out)
    assert cli(*command, "--images", "rgb", "--overwrite").status == 0
    assert "depth" not in open_store(out)


def test_depth_of_no_known_camera_has_to_be_named(tmp_path, out):
    folder = rigs.write_hdf5(tmp_path / "fold", 1)
    with h5py.File(folder / "episode_0.hdf5", "a") as file:
        file["kinect_depth"] = MILLIMETRES
    with pytest.raises(UsageError, match="kinect_depth is depth, and its name does not tell whose"):
        convert(folder, out, robot=rigs.usual_robot(tmp_path, "hdf5"), depth_scale=0.001)
    named = 'cameras.top = { rgb = "observations/images/top", depth = "kinect_depth" }\n'
    convert(folder, out, robot=rigs.usual_robot(tmp_path, "hdf5", named), depth_scale=0.001)
    assert_depth(out)


@pytest.mark.parametrize("unit", ["mm", None])
@pytest.mark.parametrize("dtype", ["image", "uint16"])
def test_depth_in_a_table(tmp_path, out, dtype, unit):
    root = rigs.write_lerobot(tmp_path / "fold", episodes=1)
    cells = MILLIMETRES.tolist()
    if dtype == "image":
        cells = [{"bytes": rigs.encoded(frame, "PNG"), "path": None} for frame in MILLIMETRES]
    rigs.change_table(root / TABLE, **{"observation.depth.top": cells})
    feature = {"dtype": dtype, "shape": [32, 48], "info": {"depth_unit": unit}}
    rigs.add_feature(root, "observation.depth.top", feature)
    options = {"robot": rigs.usual_robot(tmp_path, "lerobot")}
    if unit is None:
        with pytest.raises(UsageError, match="whose unit is not recorded"):
            convert(root, out, **options)
        options["depth_scale"] = 0.001
    convert(root, out, **options)
    assert_depth(out)


def test_depth_in_a_video(tmp_path, out):
    root = rigs.write_lerobot(tmp_path / "fold", episodes=1)
    name = "observation.images.top_depth"
    robot = rigs.usual_robot(tmp_path, "lerobot")
    codes = np.rint(4095 * np.log((MILLIMETRES / 1000 + 3.5) / 3.51) / np.log(13.5 / 3.51))
    codes[-2, 0, :2] = 0, 4095
    path = root / f"videos/chunk-000/{name}/episode_000000.mp4"
    path.parent.mkdir()
    with av.open(str(path), "w", format="matroska") as container:
        stream = container.add_stream("ffv1", 10)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *rigs.SIZE, "gray12le"
        for own in codes.astype("<u2"):
            frame = av.VideoFrame(48, 32, "gray12le")
            lines = np.zeros((32, frame.planes[0].line_size // 2), "<u2")
            lines[:, :48] = own
            frame.planes[0].update(lines.tobytes())
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    rigs.add_feature(root, name, {"dtype": "video", "shape": [32, 48, 1]})
    with pytest.raises(UsageError, match=r"gives no metres.*`images='rgb'`"):
        convert(root, out, robot=robot, depth_scale=0.001)
    coding = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}
    told = {"is_depth_map": True} | {f"video.{key}": value for key, value in coding.items()}
    rigs.add_feature(root, name, {"dtype": "video", "shape": [32, 48, 1], "info": told})
    convert(root, out, robot=robot, preset="dense")
    depth = open_store(out).read("depth")[:, 0]
    np.testing.assert_allclose(depth[:-1], MILLIMETRES[:28] / 1000, atol=1e-3)
    assert depth[-1, 0, :2].tolist() == [0, 0]
