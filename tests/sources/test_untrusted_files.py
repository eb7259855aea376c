"""Pickles and PNGs from anywhere give a result or our own error, and nothing runs."""

import io
import os
import pickle
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from peract2_zarr import DataError, Settings
from peract2_zarr.sources import limits
from peract2_zarr.sources.png import decode_png, encode_png
from peract2_zarr.sources.rlbench.demo import episode_from_demo
from peract2_zarr.sources.rlbench.depth import pixels_to_metres
from peract2_zarr.sources.rlbench.pickles.inert import to_array
from peract2_zarr.sources.rlbench.pickles.unpickle import unpickle
from tests.conftest import ROOT
from tests.factories import dumps, episode_folder, make_demo, make_episode, pixels, unit_depth
from tests.stores import convert


class Reduces:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "name", ["low_dim_obs.pkl", "variation_number.pkl", "variation_descriptions.pkl"]
)
def test_another_global_is_refused_by_name_and_does_not_run(source, out, tmp_path, name, workers):
    (episode_folder(source) / name).write_bytes(
        pickle.dumps(Reduces(os.mkdir, (str(tmp_path / "ran"),)))
    )
    try:
        said, stopped = convert(source, out, workers=workers), False
    except DataError as error:
        said, stopped = error, True
    assert f"{name} names 'posix.mkdir', which is not on the allow" in str(said)
    assert stopped == (name != "variation_number.pkl")  # The recording has that number too.
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "name", ["this s", "numpy load", "builtins eval", "rlbenchx Scene", "numpy ndarray.tofile"]
)
def test_nothing_is_imported(name):
    with pytest.raises(DataError, match="allow list"):
        unpickle(b"\x80\x04c" + name.replace(" ", "\n").encode() + b"\n.", "x.pkl")
    assert "this" not in sys.modules


def test_simulator_classes_are_inert_and_one_file_cannot_change_them_for_the_next():
    record = unpickle(
        b"\x80\x03cpyrep.objects.shape\nShape\nK\x07\x85R}X\x01\x00\x00\x00aK\x01sb.", "x.pkl"
    )
    assert vars(record) == {"a": 1}
    unpickle(b"\x80\x03crlbench.demo\nDemo\nN}X\x04\x00\x00\x00leftK\x01s\x86b.", "x.pkl")
    assert not hasattr(unpickle(dumps(make_demo()), "x.pkl"), "left")
    assert "rlbench" not in sys.modules


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x80\x04Nr\xff\xff\xff\x7f.", "impossible memo index"),
        (b"Np2000000000\n.", "impossible memo index"),
        (b"\x80\x05\x96" + struct.pack("<Q", 1 << 40) + b".", "the limit is"),
        (b"\x80\x04\x95" + struct.pack("<Q", 1 << 40) + b"N.", "truncated"),
        (b"\x80\x04\x82\x01.", "no allowed pickle instruction"),
        (b"", "truncated"),
    ],
)
def test_impossible_numbers_are_refused_before_loading(data, message):
    with pytest.raises(DataError, match=message):
        unpickle(data, "x.pkl")


def test_an_instruction_may_cross_the_end_of_a_frame_without_changing_its_meaning():
    try:
        assert unpickle(b"\x80\x04\x95" + struct.pack("<Q", 3) + b"C\x03abc.", "x.pkl") == b"abc"
    except DataError as error:  # Newer releases of Python refuse it.
        assert "before end of frame" in str(error)


def test_limits(source, out, monkeypatch):
    rebuild, arguments, state = np.zeros(2).__reduce__()
    claims = Reduces(rebuild, arguments, (1, (10**11,), *state[2:]))
    nested = [0.0] * 1000
    for _ in range(3):
        nested = [nested] * 1000
    monkeypatch.setattr(limits, "ARRAY_BYTES", 64_000)
    for value, message in (
        (claims, "claims the shape"),
        (Reduces(np.ndarray, ((10**11,),)), "not an array"),
        (nested, "over the limit"),
    ):
        with pytest.raises(ValueError, match=message):
            to_array(unpickle(dumps(value), "x.pkl"))
    with pytest.raises(DataError, match="the limit is 50,000"):
        episode_from_demo(make_demo()._observations * 5000, "task", Settings())
    os.truncate(episode_folder(source) / "low_dim_obs.pkl", 3 * 10**9)
    with pytest.raises(DataError, match=r"the limit is 2\.0 GB"):
        convert(source, out)
    monkeypatch.setattr(limits, "PICKLE_INSTRUCTIONS", 1000)
    with pytest.raises(DataError, match="limit of 1,000 instructions"):
        unpickle(dumps([[] for _ in range(2000)]), "x.pkl")


def with_size(png, width, height):
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def test_a_png_whose_header_lies():
    png = encode_png(pixels(0, "a", "b", 0))
    for size, message in (
        ((60000, 60000), "the limit is 8192"),
        ((8, 9), "too few"),
        ((8, 7), "damaged"),
    ):
        with pytest.raises(ValueError, match=message):
            decode_png(with_size(png, *size))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "LA", "1"])
def test_decoding_equals_pillows(mode):
    ramp = (
        np.add.outer(np.arange(300), np.arange(211))[..., None]
        + pixels(0, "a", "b", 0, (300, 211)) // 32
    )
    image, stream = Image.fromarray(ramp.astype(np.uint8)).convert(mode), io.BytesIO()
    image.save(stream, "PNG")
    np.testing.assert_array_equal(decode_png(stream.getvalue()), np.asarray(image.convert("RGB")))


@pytest.mark.parametrize(
    "planes",
    [
        (0.009999999776482582, 4.5),
        (0.009999999776482582, 10.0),
        (1e-4, 60000),
        (0.5, 0.75),
        (0, 1.2),
    ],
)
def test_the_fast_depth_equals_float64_at_every_level(planes):
    near, far = planes
    for red in range(0, 256, 16):
        levels = np.arange(red << 16, (red + 16) << 16, dtype=">u4")
        frame = levels.view(np.uint8).reshape(1024, 1024, 4)[..., 1:]
        exact = np.float16(near + levels.reshape(1024, 1024) / (2**24 - 1) * (far - near))
        assert np.array_equal(np.float16(pixels_to_metres(frame, near, far, half=True)), exact)
    np.testing.assert_array_equal(
        pixels_to_metres(frame, near, far), near + unit_depth(frame) * (far - near)
    )


@pytest.mark.parametrize("guard", ["opcode check", *["memory cap"] * (sys.platform == "linux")])
@pytest.mark.slow
def test_mutations_give_a_result_or_our_own_error(tmp_path, guard):
    folder = make_episode(episode_folder(tmp_path / "raw"))
    command = [sys.executable, "-W", "error", "-m", "tests.sources.mutate", folder, guard]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    converted, refused, megabytes = map(int, done.stdout.split())
    assert converted > 50
    assert refused > 500
    assert megabytes < 300
