"""HDF5 files whose groups, links and storage could lose episodes or make up values."""

import h5py
import numpy as np
import pytest

from peract2_zarr import DataError, open_store
from tests import rigs
from tests.stores import assert_same, convert

TOP = "observations/images/top"
FRAMES = rigs.frames(0)


@pytest.fixture
def robot(tmp_path):
    return rigs.usual_robot(tmp_path, "hdf5")


@pytest.fixture
def episode(tmp_path, robot):
    """Its file without the frames. What it gave with them is in right.zarr."""
    path = rigs.write_hdf5(tmp_path / "raw/fold", 1) / "episode_0.hdf5"
    convert(path, tmp_path / "right.zarr", robot=robot, preset="dense")
    with h5py.File(path, "a") as file:
        del file[TOP]
    return path


def write_groups(path, *groups):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for number, group in enumerate(groups):
            rigs.fill_group(file.create_group(group), number)
    return path


def test_groups_that_share_their_last_name(tmp_path):
    groups = ["monday/demo_0", "monday/demo_1", "tuesday/demo_0", "val/demo_0"]
    path = write_groups(tmp_path / "raw/fold.hdf5", *groups)
    robot = rigs.usual_robot(tmp_path, "hdf5", 'episodes = "*/demo_*"\n')
    convert(path, tmp_path / "out.zarr", robot=robot, mix_splits=True)
    assert {e.path for e in open_store(tmp_path / "out.zarr").episodes} == {
        "fold/monday/demo_0",
        "fold/demo_1",
        "fold/tuesday/demo_0",
        "val/fold/demo_0",
    }


def test_a_file_in_which_no_group_matches_is_a_bad_episode(tmp_path, out):
    write_groups(tmp_path / "raw/a.hdf5", "data/demo_0")
    write_groups(tmp_path / "raw/b.hdf5", "data/ep_0")
    robot = rigs.usual_robot(tmp_path, "hdf5", 'episodes = "data/demo_*"\n')
    with pytest.raises(DataError, match=r"b\.hdf5: .*matches none of its groups.*`exclude=`"):
        convert(tmp_path / "raw", out, robot=robot)
    assert convert(tmp_path / "raw", out, robot=robot, exclude="raw/b").episodes == 1


def test_links_that_lead_in_circles(tmp_path, out):
    path = write_groups(tmp_path / "raw/fold.hdf5", "data/demo_0", "data/demo_1")
    with h5py.File(path, "a") as file:
        file["data/demo_latest"] = h5py.SoftLink("/data/demo_1")
        for number in range(12):
            for group, target in (
                ("/", "/"),
                ("data/demo_0", "/"),
                ("data/demo_1", "/data/demo_0"),
            ):
                file[group][f"link_{number}"] = h5py.SoftLink(target)
    robot = rigs.usual_robot(tmp_path, "hdf5", 'episodes = "*/demo_*"\n')
    convert(path, out, robot=robot)
    assert [e.path for e in open_store(out).episodes] == ["fold/demo_0", "fold/demo_1"]


@pytest.mark.parametrize("chunks", [None, 1, 64])
def test_steps_that_were_only_reserved_are_cut_off(episode, robot, tmp_path, out, chunks):
    arrays = {"observations/qpos": rigs.states(0), "action": rigs.commands(0), TOP: FRAMES}
    with h5py.File(episode, "w") as file:
        file["timestamp"] = np.arange(100) / 10
        for name, values in arrays.items():
            shape = values.shape[1:]
            own = chunks and (chunks, *shape)
            file.create_dataset(name, (100, *shape), values.dtype, chunks=own)[:30] = values
    assert "reserved but never written" in str(convert(episode, out, robot=robot, preset="dense"))
    assert_same(out, tmp_path / "right.zarr", open_store(tmp_path / "right.zarr").arrays)
    assert open_store(out).read("timestamp").tolist() == (np.arange(29) / 10).tolist()


@pytest.mark.parametrize("name", ["observations/qpos", "action", TOP])
def test_one_array_that_stops_early_is_refused(episode, robot, out, name):
    with h5py.File(episode, "a") as file:
        file[TOP] = FRAMES
        file[name][-1:] = 0
    with pytest.raises(DataError, match=f"{name} (jumps to all zeros at step 29|was not written)"):
        convert(episode, out, robot=robot)


def keep_elsewhere(episode, how, name):
    """Put the frames into the file that `name` leads to from the episode's folder."""
    other = episode.parent / name
    if how == "external":
        other.write_bytes(FRAMES.tobytes())
    else:
        with h5py.File(other, "w") as file:
            file["top"] = FRAMES
    with h5py.File(episode, "a") as file:
        if how == "external":
            file.create_dataset(TOP, FRAMES.shape, np.uint8, external=[(name, 0, FRAMES.nbytes)])
        elif how == "link":
            file[TOP] = h5py.ExternalLink(name, "top")
        else:
            layout = h5py.VirtualLayout(FRAMES.shape, np.uint8)
            layout[:] = h5py.VirtualSource(name, "top", FRAMES.shape)
            file.create_virtual_dataset(TOP, layout)
    return other


@pytest.mark.parametrize("how", ["external", "link", "virtual"])
def test_other_files_are_read_only_within_the_source(episode, robot, tmp_path, out, how):
    other = keep_elsewhere(episode, how, "../frames.bin")
    with pytest.raises(DataError, match=r"frames\.bin, which is outside .*fold\. If it is yours"):
        convert(episode.parent, out, robot=robot)
    convert(tmp_path / "raw", out, robot=robot, preset="dense")
    assert_same(out, tmp_path / "right.zarr")
    other.rename(tmp_path / "private")
    with pytest.raises(DataError, match="which is missing"):
        convert(tmp_path / "raw", out, robot=robot, overwrite=True)
    other.symlink_to(tmp_path / "private")
    with pytest.raises(DataError, match="which is outside"):
        convert(tmp_path / "raw", out, robot=robot, overwrite=True)


def test_external_storage_that_is_cut_short(episode, robot, out):
    keep_elsewhere(episode, "external", "frames.bin").write_bytes(FRAMES[:20].tobytes())
    with pytest.raises(DataError, match="was not written to its end"):
        convert(episode, out, robot=robot)
