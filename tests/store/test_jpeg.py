"""Stores whose colour frames are JPEG files, held against Pillow and against plain zarr."""

import io
import itertools
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from peract2_zarr import (
    DataError,
    PolicyAdapter,
    StoreWriter,
    UsageError,
    merge,
    open_store,
    pack,
    rechunk,
    split,
    subset,
    validate,
)
from peract2_zarr.export import export_lerobot
from peract2_zarr.store.format import jpeg
from peract2_zarr.training import KeyframeDataset, make_loader
from tests import rigs
from tests.interruptions import interrupted
from tests.servers import serving
from tests.stores import ZARR_3, arrays, assert_same, convert, files

FORMATS = [2, pytest.param(3, marks=pytest.mark.zarr3)]


@pytest.fixture(scope="module")
def lossy(sample, tmp_path_factory):
    path = tmp_path_factory.mktemp("jpeg") / "j.zarr"
    convert(sample.source, path, frames="jpeg")
    return path


def jpeg_files(path):
    """Of all rows and cameras, in whichever order and chunks."""
    found = []
    for name, data in files(path / "rgb").items():
        if not name.startswith("."):
            found += map(bytes, jpeg.files_in(data))
    return sorted(found)


def psnr(one, other):
    return 10 * np.log10(255**2 / np.mean((one.astype(float) - other) ** 2))


def test_only_the_colours_change_and_any_program_decodes_them(sample, lossy):
    exact, found = arrays(sample.store), open_store(lossy)[:]
    assert_same(found, exact, set(exact) - {"rgb"})
    assert open_store(lossy).metadata.format_version == 2
    assert 30 < psnr(found["rgb"], exact["rgb"]) < 60
    first = jpeg.files_in((lossy / "rgb/0.0.0.0.0").read_bytes())[0]
    by_pillow = np.array(Image.open(io.BytesIO(first))).transpose(2, 0, 1)
    assert psnr(by_pillow, exact["rgb"][0, 0]) > 30 and psnr(by_pillow, found["rgb"][0, 0]) > 33


def test_the_quality_counts_and_info_says_lossy(sample, lossy, out, cli):
    assert (
        cli("convert", sample.source, "-o", out, "--frames", "jpeg", "--jpeg-quality", 40).status
        == 0
    )
    exact = arrays(sample.store)["rgb"]
    assert psnr(open_store(out).read("rgb"), exact) < psnr(open_store(lossy).read("rgb"), exact) - 2
    assert "Lossy" in cli("info", out).out and "Lossy" not in cli("info", sample.store).out
    for options in ({"jpeg_quality": 80}, {"frames": "jpeg", "jpeg_quality": 101}):
        with pytest.raises(UsageError, match="jpeg_quality"):
            convert(sample.source, out.with_name("other.zarr"), **options)


@pytest.mark.parametrize("zarr_format", FORMATS)
def test_zarr_and_xarray_need_no_import(lossy, out, tmp_path, zarr_format):
    rechunk(lossy, out, zarr_format=zarr_format)
    code = f"""
import numpy, xarray, zarr
by_zarr = zarr.open_group({str(out)!r}, mode="r")["rgb"][:]
by_xarray = xarray.open_zarr({str(out)!r}, consolidated=False)["rgb"].values
numpy.save({str(tmp_path / "read.npy")!r}, [by_zarr, by_xarray])"""
    subprocess.run([sys.executable, "-c", code], check=True)
    np.testing.assert_array_equal(
        np.load(tmp_path / "read.npy"), [open_store(lossy).read("rgb")] * 2
    )


def test_edits_copy_the_files(lossy, tmp_path, monkeypatch):
    monkeypatch.setattr(jpeg, "compress", None)
    halves = split(lossy, tmp_path / "halves", val_fraction=0.5)
    merge([half.path for half in halves], tmp_path / "m.zarr")
    rechunk(tmp_path / "m.zarr", tmp_path / "r.zarr", shuffle=True, codec="zstd")
    assert jpeg_files(tmp_path / "r.zarr") == jpeg_files(lossy)
    subset(lossy, tmp_path / "s.zarr", cameras=["wrist_left", "front"], episodes=[1])
    assert set(jpeg_files(tmp_path / "s.zarr")) < set(jpeg_files(lossy))
    chosen = open_store(lossy, cameras=["wrist_left", "front"], episodes=[1])
    np.testing.assert_array_equal(open_store(tmp_path / "s.zarr").read("rgb"), chosen.read("rgb"))
    assert all(validate(tmp_path / f"{name}.zarr", deep=True).ok for name in "mrs")


def test_rechunk_changes_the_frames_only_when_asked(sample, lossy, tmp_path, cli):
    rechunk(sample.store, tmp_path / "j.zarr", frames="jpeg")
    assert jpeg_files(tmp_path / "j.zarr") == jpeg_files(lossy)
    rechunk(lossy, tmp_path / "b.zarr", frames="blosc")
    assert_same(tmp_path / "b.zarr", open_store(lossy)[:])
    assert "Lossy" in cli("info", tmp_path / "b.zarr").out
    with pytest.raises(DataError, match="rechunk --frames"):
        merge([sample.store, lossy], tmp_path / "m.zarr")


@pytest.mark.parametrize("layout", [{}, {"compact": True}, {"zarr_format": 3, "rows_per_shard": 4}])
def test_layouts_packs_and_urls(lossy, tmp_path, layout):
    if "zarr_format" in layout and not ZARR_3:
        layout = {"rows_per_chunk": 3}
    rechunk(lossy, tmp_path / "r.zarr", **layout)
    pack(tmp_path / "r.zarr", tmp_path / "p.zarr.zip")
    expected = open_store(lossy).read("rgb")
    np.testing.assert_array_equal(arrays(tmp_path / "r.zarr")["rgb"], expected)
    with serving(tmp_path) as server:
        for name in ("r.zarr", "p.zarr.zip"):
            for path in (tmp_path / name, f"{server.url}/{name}"):
                (batch,) = make_loader(path, 100, shuffle=False)
                np.testing.assert_array_equal(batch["rgb"], expected)


DAMAGE = {
    "a flipped bit": lambda data: data[:900] + bytes([data[900] ^ 4]) + data[901:],
    "cut short": lambda data: data[:-50],
    "zeros": lambda data: bytes(len(data)),
    "empty": lambda data: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_frame_is_an_error_that_names_its_row(lossy, out, damage):
    chunk = shutil.copytree(lossy, out) / "rgb/5.0.0.0.0"
    chunk.write_bytes(DAMAGE[damage](chunk.read_bytes()))
    for read in (lambda: KeyframeDataset(out)[5], lambda: list(make_loader(out))):
        with pytest.raises(DataError, match=r"row 5\b"):
            read()
    with pytest.raises(DataError, match=r"row 5\b"):
        subset(out, out.with_name("copy.zarr"))
    assert not validate(out, deep=True).ok


def test_a_killed_run_resumes_and_an_append_keeps_the_kind(clean, tmp_path):
    convert(clean.source, tmp_path / "whole.zarr", frames="jpeg")
    for after in itertools.count(5, 37):
        out = tmp_path / str(after) / "s.zarr"
        with interrupted(after) as state:
            convert(clean.source, out, frames="jpeg")
        if not state.fired:
            break
        convert(clean.source, out, frames="jpeg")
        assert files(out) == files(tmp_path / "whole.zarr")
    assert after > 100
    convert(clean.source, tmp_path / "a.zarr", frames="jpeg", episodes=[0])
    convert(clean.source, tmp_path / "a.zarr", append=True)
    assert jpeg_files(tmp_path / "a.zarr") == jpeg_files(tmp_path / "whole.zarr")


def test_live_frames_go_through_the_same_compression(out, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (30, 33, 47, 3), np.uint8)
    with StoreWriter(out, preset="dense", frames="jpeg", jpeg_quality=70, fps=10) as writer:
        writer.add_arrays("t", state=rigs.states(0), command=rigs.commands(0), rgb={"top": frames})
    rechunk(out, tmp_path / "again.zarr", frames="jpeg", jpeg_quality=50)
    for path in (out, tmp_path / "again.zarr"):
        loader = make_loader(path, 30, shuffle=False)
        adapter = PolicyAdapter.from_state_dict(loader.state_dict())
        item = adapter.encode(state=rigs.states(0)[7], rgb={"top": frames[7]})
        np.testing.assert_array_equal(item["rgb"], next(iter(loader))["rgb"][7])
        assert not np.array_equal(item["rgb"][0].permute(1, 2, 0), frames[7])


def test_an_export_has_the_decoded_frames(lossy, tmp_path, out):
    export_lerobot(lossy, tmp_path / "back", frames="lossless", progress=False)
    convert(tmp_path / "back", out)
    np.testing.assert_array_equal(open_store(out).read("rgb"), open_store(lossy).read("rgb"))


def test_a_store_that_dwarfs_its_source_is_offered_as_jpeg(shared, out, cli):
    command = ["convert", shared / "data/robots/cloth", "-o", out, "--preset", "dense"]
    command += ["--episodes", 1]
    planned = cli(*command, "--dry-run").out
    assert "--frames jpeg" in planned
    assert "--frames jpeg" not in cli(*command, "--frames", "jpeg").out
    assert sum(map(len, files(out).values())) < 60e6
