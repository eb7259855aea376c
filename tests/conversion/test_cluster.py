"""On a real Dask cluster of separate processes, bound to 127.0.0.1."""

import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from peract2_zarr import DataError, UsageError
from peract2_zarr.conversion import cluster as cluster_module
from peract2_zarr.store.writing.builder import StoreBuilder
from tests import rigs
from tests.factories import TASKS, episode_folder
from tests.servers import serving
from tests.stores import convert, files

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore::DeprecationWarning:(distributed|dask|tornado)",
)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_the_command_gives_the_same_bytes(client, sample, out, cli):
    assert (
        cli("convert", sample.source, "-o", out, "--scheduler", client.scheduler.address).status
        == 0
    )
    assert files(out) == files(sample.store)


def test_workers_fetch_from_a_server(client, clean, out, tmp_path, monkeypatch):
    shutil.make_archive(str(tmp_path / "all"), "zip", clean.source)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    client.run(lambda: os.environ.update(no_proxy="127.0.0.1"))
    with serving(tmp_path) as server:
        report = convert(f"{server.url}/all.zip", out, scheduler=client)
    assert (files(out), report.fetched) == (files(clean.store), server.sent)


def test_a_lost_workers_episodes_run_again(client, clean, out, monkeypatch):
    before, commit = client.run(os.getpid), StoreBuilder.commit

    def kill_then_commit(builder, *arguments):
        if builder.episodes == 1:
            os.kill(min(before.values()), signal.SIGKILL)
        commit(builder, *arguments)

    monkeypatch.setattr(StoreBuilder, "commit", kill_then_commit)
    convert(clean.source, out, scheduler=client)
    assert files(out) == files(clean.store)
    client.wait_for_workers(2)


def test_a_worker_that_cannot_see_the_source_says_so_at_the_start(client, clean, out):
    def blind(on):
        os.real_access = getattr(os, "real_access", os.access)
        os.access = (lambda *_: False) if on else os.real_access

    client.wait_for_workers(2)
    worker = min(client.nthreads())
    client.run(blind, True, workers=[worker])
    try:
        with pytest.raises(DataError, match=f"{worker} cannot see the source"):
            convert(clean.source, out, scheduler=client)
    finally:
        client.run(blind, False, workers=[worker])
    assert not out.parent.exists()


@pytest.mark.parametrize("way", ["client", "executor"])
def test_no_job_runs_on_after_convert_has_raised(client, source, out, tmp_path, way):
    (episode_folder(source, 1) / "low_dim_obs.pkl").write_bytes(b"")
    (log := tmp_path / "log").mkdir()

    def slow_rule(episode):
        (mark := log / f"{episode.checksum}").write_text("started")
        time.sleep(0.3 if episode.variation or episode.task == TASKS[0] else 1)
        mark.write_text("ended")
        return []

    scheduler = client if way == "client" else client.get_executor(pure=False)
    with pytest.raises(DataError, match="episode1"):
        convert(source, out, scheduler=scheduler, rule=slow_rule, workers=2)
    seen = files(log)
    assert set(seen.values()) == {b"ended"}
    time.sleep(0.5)
    assert files(log) == seen


def test_workers_that_cannot_write_send_their_chunks(sample, out):
    with ThreadPoolExecutor(2) as executor:
        convert(sample.source, out, scheduler=executor)
    assert files(out) == files(sample.store)


def test_no_scheduler_at_the_address(clean, out, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as own:  # Bound by this test, and not listening.
        own.bind(("127.0.0.1", 0))
        with pytest.raises(UsageError, match="No Dask scheduler answers"):
            convert(clean.source, out, scheduler=f"tcp://127.0.0.1:{own.getsockname()[1]}")


@pytest.mark.parametrize("kind", ["lerobot", "hdf5"])
def test_the_other_readers_give_the_same_bytes_too(client, tmp_path, out, kind):
    source = (rigs.write_lerobot if kind == "lerobot" else rigs.write_hdf5)(tmp_path / "fold")
    robot = rigs.usual_robot(tmp_path, kind)
    convert(source, out, robot=robot, scheduler=client)
    convert(source, tmp_path / "local.zarr", robot=robot)
    assert files(out) == files(tmp_path / "local.zarr")


@pytest.mark.parametrize("frames", ["blosc", "jpeg"])
def test_without_a_robot_file(client, tmp_path, out, frames):
    root = rigs.write_lerobot(tmp_path / "fold", "3.0")
    convert(root, tmp_path / "s.zarr", preset="dense", frames=frames)
    convert(root, out, preset="dense", frames=frames, scheduler=client.scheduler.address)
    assert files(out) == files(tmp_path / "s.zarr")
