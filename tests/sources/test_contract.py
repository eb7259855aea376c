"""What every reader has to do, in each of its layouts."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet as parquet
import pytest

from peract2_zarr import DataError, Settings, audit, inspect_keyframes, open_store, validate, view
from peract2_zarr.sources.registry import RLBENCH, TABLE_READERS
from peract2_zarr.store.writing.builder import StoreBuilder
from tests import rigs
from tests.factories import TASKS, episode_folder, make_tree
from tests.stores import assert_same, convert, files

LEROBOT, HDF5 = TABLE_READERS
JPEG = '[cameras]\ntop = { rgb = "observations/images/top", colour_order = "bgr" }\n'


def cut(path):
    path.write_bytes(path.read_bytes()[:300])


def rlbench(folder):
    source = make_tree(folder / "raw", TASKS[:1])
    return RLBENCH, source, None, lambda: cut(episode_folder(source, 1) / "low_dim_obs.pkl")


def lerobot(version, with_images):
    def make(folder):
        root = rigs.write_lerobot(folder / "raw/fold", version, with_images=with_images)

        def spoil():
            if version != "3.0":
                return cut(root / "data/chunk-000/episode_000001.parquet")
            table = parquet.read_table(path := root / "data/chunk-000/file-000.parquet")
            parquet.write_table(pyarrow.concat_tables([table[:40], table[41:]]), path)

        return LEROBOT, root, rigs.usual_robot(folder, "lerobot"), spoil

    return make


def hdf5(as_jpeg):
    def make(folder):
        source = rigs.write_hdf5(folder / "raw/fold", as_jpeg=as_jpeg)
        robot = rigs.usual_robot(folder, "hdf5", JPEG * as_jpeg)
        return HDF5, source, robot, lambda: cut(source / "episode_1.hdf5")

    return make


def one_hdf5(folder):
    path = rigs.write_one_hdf5(folder / "raw/fold.hdf5")

    def spoil():
        with h5py.File(path, "a") as file:
            del file["data/demo_1/action"]

    return HDF5, path, rigs.usual_robot(folder, "hdf5", 'episodes = "data/demo_*"\n'), spoil


LAYOUTS = {
    "rlbench": rlbench,
    "lerobot 2.0, images": lerobot("2.0", True),
    "lerobot 2.1": lerobot("2.1", False),
    "lerobot 3.0": lerobot("3.0", False),
    "lerobot 3.0, images": lerobot("3.0", True),
    "hdf5": hdf5(False),
    "hdf5, jpeg": hdf5(True),
    "hdf5, one file": one_hdf5,
}


@pytest.fixture(params=LAYOUTS)
def case(request, tmp_path):
    reader, source, robot, spoil = LAYOUTS[request.param](tmp_path)

    def run(out, **options):
        return convert(source, out, **{"robot": robot, "workers": 1} | options)

    return SimpleNamespace(reader=reader, source=source, robot=robot, spoil=spoil, convert=run)


def test_only_its_reader_recognises_it_and_gives_our_units(case):
    readers = [RLBENCH, *TABLE_READERS]
    assert [reader for reader in readers if reader.recognises(case.source)] == [case.reader]
    settings = Settings(robot=case.robot)
    refs = case.reader.episodes([case.source, case.source], settings)
    assert len({ref.origin for ref in refs}) == len(refs) == 3
    episode = pickle.loads(pickle.dumps(refs[0])).load(settings)
    assert episode.poses.shape == (len(episode), 2, 7)
    np.testing.assert_allclose(np.linalg.norm(episode.poses[..., 3:], axis=-1), 1, atol=1e-6)
    assert 0 <= episode.gripper_open.min() < episode.gripper_open.max() <= 1
    camera = episode.cameras.names[0]
    late, early, again = (episode.cameras.frame(camera, "rgb", step) for step in (9, 2, 9))
    assert (late.dtype, late.shape[2]) == (np.uint8, 3)
    assert np.array_equal(late, again) and not np.array_equal(late, early)


@pytest.mark.parametrize("case", list(LAYOUTS)[1:], indirect=True)
def test_each_row_has_its_own_steps_values(case, out):
    case.convert(out)
    store = open_store(out)
    assert (store.task_name(0), store.cameras, validate(out, deep=True).ok) == (
        "fold",
        ("top",),
        True,
    )
    for number in range(3):
        rows, recorded = store.episode(number), rigs.states(number)
        steps, now = rows["frame_id"], rows["proprioception"][:, -1]
        np.testing.assert_allclose(now[..., :3], rigs.positions(recorded)[steps], atol=1e-6)
        np.testing.assert_allclose(now[..., 7], recorded[steps][:, [2, 5]] / 80, atol=1e-6)
        np.testing.assert_allclose(
            rows["rgb"][:, 0, :, 5, 5], rigs.frames(number)[steps, 5, 5], atol=2.9
        )
        assert (now[-1, 1, 7], rows["action"][-1, 0, 1, 7]) == (0.5, 0)
        assert store.metadata.episodes[number].fps == rigs.FPS


def test_workers_an_interruption_and_an_append_give_the_same_store(case, tmp_path, monkeypatch):
    before, first, second = files(tmp_path / "raw"), tmp_path / "a/s.zarr", tmp_path / "b/s.zarr"
    dry = case.convert(first, dry_run=True)
    assert dry.ok and not first.parent.exists()
    assert case.convert(first, workers=2).rows == dry.rows
    assert case.convert(first).stores[0].status == "up to date"

    commit = StoreBuilder.commit

    def stop_after_one(builder, *arguments):
        commit(builder, *arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreBuilder, "commit", stop_after_one)
        case.convert(second)
    with ThreadPoolExecutor(2) as executor:
        assert case.convert(second, scheduler=executor).stores[0].resumed == 1
    assert files(second) == files(first)

    with monkeypatch.context() as patch:  # As if the last had not been recorded yet.
        patch.setattr("peract2_zarr.conversion.existing.excluded_records", lambda *_: [])
        case.convert(second, exclude=open_store(first).episodes[2].path, overwrite=True)
    assert case.convert(second, append=True).stores[0].added == 1
    assert_same(second, first)
    assert files(tmp_path / "raw") == before


def test_a_bad_episode_is_one_error_and_can_be_skipped(case, out):
    case.spoil()
    with pytest.raises(DataError, match=r"[_e]0*1(\.hdf5)?: .*on_error='skip'"):
        case.convert(out)
    assert not out.exists()
    report = case.convert(out, on_error="skip")
    assert (report.episodes, len(report.skipped)) == (2, 1)
    assert [f.kind for f in audit(case.source, robot=case.robot).faults].count("unreadable") == 1


def test_the_source_can_be_looked_at(case, out, tmp_path):
    rows = case.convert(out).rows
    assert f" {rows} " in str(inspect_keyframes(case.source, robot=case.robot))
    assert view(case.source, tmp_path / "v.html", robot=case.robot, workers=1).episodes == 3


def test_an_episode_past_the_limit_is_refused(case, out, monkeypatch):
    monkeypatch.setattr("peract2_zarr.sources.limits.STEPS", 10)
    with pytest.raises(DataError, match="steps"):
        case.convert(out)
