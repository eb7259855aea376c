import os
import shutil
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

import peract2_zarr
from peract2_zarr.cli import main
from tests.factories import make_tree
from tests.stores import ZARR_3

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]
NO_RECORDINGS = "the real recordings in ../shared are absent"


def pytest_collection_modifyitems(config, items):
    absent = {"zarr2" if ZARR_3 else "zarr3", *["lerobot"] * (not find_spec("lerobot"))}
    left = [item for item in items if any(map(item.get_closest_marker, absent))]
    config.hook.pytest_deselected(items=left)
    items[:] = [item for item in items if item not in left]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    excused = report.skipped and NO_RECORDINGS in str(report.longrepr)
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test cuts the power, so none can tell. Those about `fsync` watch the calls to this."""
    with mock.patch.object(os, "fsync", os.fstat):
        yield


@pytest.fixture(scope="session")
def shared():
    path = ROOT.parent / "shared"
    if not (path / "data").is_dir():
        pytest.skip(NO_RECORDINGS)
    return path


@pytest.fixture(scope="session")
def mksquashfs():
    return shutil.which("mksquashfs") or pytest.skip("mksquashfs (squashfs-tools) is absent")


@pytest.fixture
def source(tmp_path):
    """A tree of two tasks with three episodes each, which the test may change."""
    return make_tree(tmp_path / "raw")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "store.zarr"


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """The same tree and its store. Shared between tests, so never to be changed."""
    folder = tmp_path_factory.mktemp("clean")
    peract2_zarr.convert(make_tree(folder / "raw"), folder / "store.zarr", progress=False)
    return SimpleNamespace(source=folder / "raw", store=folder / "store.zarr")


@pytest.fixture
def store(clean, tmp_path):
    """A copy of the clean store, which the test may change."""
    return Path(shutil.copytree(clean.store, tmp_path / "store.zarr"))


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    peract2_zarr.make_sample(folder / "raw", size=96, episodes=2, progress=False)
    peract2_zarr.convert(folder / "raw", folder / "sample.zarr", progress=False)
    return SimpleNamespace(source=folder / "raw", store=folder / "sample.zarr")


@pytest.fixture
def demo_folder(sample, tmp_path, monkeypatch):
    """The current folder, holding what a clone does after the demo."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    shutil.copytree(sample.store, "data/sample.zarr")
    (tmp_path / "data/sample").symlink_to(sample.source)
    for name in ("configs", "scripts"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
