"""Depth in any unit or packing gives the right metres, or a refusal whose remedy does."""

import shutil

import numpy as np
import pytest
from PIL import Image

from peract2_zarr import DataError, StoreWriter, UsageError, info, make_sample, open_store, view
from tests.factories import (
    FAR,
    NEAR,
    each_step,
    episode_folder,
    live_episode,
    make_demo,
    make_tree,
    unit_depth,
)
from tests.stores import arrays, convert, remedy


def rewrite_depth(source, write):
    """`write` gets each frame's path, camera and depth as 0..1, and saves it in another way."""
    for path in list(source.rglob("depth_*.png")):
        with Image.open(path) as image:
            unit = unit_depth(np.asarray(image))
        path.unlink()
        write(path, path.parent.name.removesuffix("_depth"), unit)


def metres(unit):
    return NEAR + unit * (FAR - NEAR)


def millimetres(unit):
    return np.rint(1000 * metres(unit)).astype(np.uint16)


def as_npy(values):
    return lambda path, camera, unit: np.save(path.with_suffix(".npy"), values(camera, unit))


def packed(unit, modulo=256):
    levels = np.rint(unit * (2**24 - 1)).astype(int)
    pixels = np.stack([levels >> 16, (levels >> 8) % modulo, levels % modulo], axis=-1)
    return Image.fromarray(pixels.astype(np.uint8))


@pytest.mark.parametrize(
    ("write", "is_proven"),
    [
        (as_npy(lambda _, unit: unit), False),
        (as_npy(lambda _, unit: metres(unit)[..., None]), True),
        (as_npy(lambda _, unit: np.asfortranarray(unit, ">f4")), False),
        (as_npy(lambda camera, unit: metres(unit) if camera == "front" else unit), False),
        (as_npy(lambda _, unit: millimetres(unit)), False),
        (as_npy(lambda _, unit: 1000 * metres(unit)), False),
        (lambda path, _, unit: Image.fromarray(millimetres(unit)).save(path), False),
    ],
)
def test_depth_as_forks_write_it(source, clean, out, cli, write, is_proven):
    rewrite_depth(source, write)
    result = cli("convert", source, "-o", out)
    assert (result.status == 0) == is_proven == out.exists()
    if not is_proven:
        assert cli("convert", source, "-o", out, *remedy(result.err)).status == 0
    np.testing.assert_allclose(arrays(out)["depth"], arrays(clean.store)["depth"], atol=0.004)


def embed(front, wrist):
    def change(step):
        step.front_depth, step.wrist_depth = np.full((8, 8), front), np.full((8, 8), wrist)

    return change


def one_arm(root):
    return make_tree(root, ["a"], 2, hands=1, cameras=["front", "wrist"], kinds=())


def test_one_episode_proves_a_cameras_unit_for_its_whole_source(tmp_path, out):
    source, options = one_arm(tmp_path / "raw"), {"images": "depth", "overwrite": True}
    each_step(source, embed(1.5, 0.8))
    with pytest.raises(UsageError, match=r"of wrist never exceeds 1.*{'wrist': 'unit'}"):
        convert(source, out, on_error="skip", **options)
    with pytest.raises(UsageError, match="of wrist never exceeds 1"):
        view(source, tmp_path / "page.html")
    for unit, expected in (("unit", metres(0.8)), ("metres", 0.8)):
        convert(source, out, depth_units={"wrist": unit}, **options)
        assert arrays(out)["depth"][0, :, 0, 0].tolist() == np.float16([1.5, expected]).tolist()
    each_step(episode_folder(source, 1, "a"), embed(1.5, 1.2))
    convert(source, out, workers=2, **options)
    assert arrays(out)["depth"][[0, -1], 1, 0, 0].tolist() == np.float16([0.8, 1.2]).tolist()
    each_step(one_arm(tmp_path / "other"), embed(1.5, 0.8))
    with pytest.raises(UsageError, match=r"other, the depth of wrist"):
        convert([source, tmp_path / "other"], out, **options)
    with pytest.raises(DataError, match=r"reaches 1\.5.*depth_units={'front': 'metres'}"):
        convert(source, out, embedded_depth="unit", **options)
    with pytest.raises(UsageError, match="Did you mean 'wrist'"):
        convert(source, out, depth_units={"wirst": "unit"}, **options)


def test_a_scale_for_one_camera_does_not_shrink_another(tmp_path, out):
    source, options = one_arm(tmp_path / "raw"), {"images": "depth", "depth_scale": 0.001}
    each_step(source, embed(1500.0, 1.2))
    with pytest.raises(DataError, match=r"wrist_depth.*inside the lens"):
        convert(source, out, embedded_depth="scaled", **options)
    convert(source, out, depth_units={"front": "scaled"}, **options)
    assert arrays(out)["depth"][0, :, 0, 0].tolist() == np.float16([1.5, 1.2]).tolist()


def test_a_writer_keeps_the_unit_that_a_demo_has_proved(out):
    def demo(depth):
        made = make_demo(cameras=["front"])
        for step in made._observations:
            step.perception_data["front_depth"] = np.full((8, 8), depth)
        return made

    with StoreWriter(out, images="depth") as writer:
        with pytest.raises(DataError, match="never exceeds 1"):
            writer.add_demo(demo(0.8), "a")
        for depth in (1.5, 0.8):
            writer.add_demo(demo(depth), "a")
    assert arrays(out)["depth"][[0, -1], 0, 0, 0].tolist() == np.float16([1.5, 0.8]).tolist()


def test_plain_arrays_in_millimetres(out):
    episode = live_episode(0) | {"depth": {"top": np.full((4, 4, 4), 800.0)}}
    with StoreWriter(out, joints=False) as writer, pytest.raises(DataError, match="hardly metres"):
        writer.add_arrays("a", **episode)
    with StoreWriter(out, joints=False, embedded_depth="scaled", depth_scale=0.001) as writer:
        writer.add_arrays("a", **episode)
    assert (arrays(out)["depth"] == np.float16(0.8)).all()


@pytest.mark.parametrize("modulo", [256, 255])
def test_pngs_that_hold_metres(tmp_path, out, modulo):
    true = np.add.outer(np.linspace(0.5, 1.1, 64), np.linspace(0, 0.2, 64))
    source = make_tree(tmp_path / "raw", ["a"], 1, cameras=["front"], size=(64, 64))
    rewrite_depth(source, lambda path, *_: packed(true.clip(0, 1), modulo).save(path))
    convert(source, out, embedded_depth="metres", depth_dtype="float32")
    np.testing.assert_allclose(arrays(out)["depth"][0, 0], true * (true < 1), atol=1e-4)


def test_depth_written_modulo_255_is_recovered_except_as_published(sample, tmp_path, out):
    source = shutil.copytree(sample.source / "bimanual_lift_tray", tmp_path / "bimanual_lift_tray")
    options = {"depth_dtype": "float32", "keyframes": {"rules": ["gripper"]}, "overwrite": True}
    convert(source, tmp_path / "sound.zarr", **options)
    with pytest.raises(DataError, match="not written modulo 255"):
        convert(source, out, depth_encoding="mod255", **options)
    one = episode_folder(tmp_path, 1, "bimanual_lift_tray")
    rewrite_depth(one, lambda path, _, unit: packed(unit, 255).save(path))

    def share_right(**more):
        convert(source, out, **options, **more)
        error = np.abs(arrays(out)["depth"] - arrays(tmp_path / "sound.zarr")["depth"])
        return (error < 1e-4).mean()

    assert (share_right() > 0.999, info(out)["warnings"]) == (True, [])
    assert [r.mended for r in open_store(out).metadata.episodes] == [None, ["depth_modulo_255"]]
    assert share_right(preset="3dfa") < 0.6
    assert "modulo 255" in info(out)["warnings"][0]
    assert convert(source, out).stores[0].status == "up to date"


def test_a_camera_that_sees_a_bare_wall_goes_with_the_others(sample, tmp_path, out):
    def write(path, camera, unit):
        packed(np.full_like(unit, 0.4) if camera == "front" else unit, 255).save(path)

    source = shutil.copytree(sample.source / "bimanual_lift_tray", tmp_path / "bimanual_lift_tray")
    rewrite_depth(source, write)
    convert(source, out, depth_dtype="float32")
    np.testing.assert_allclose(arrays(out)["depth"][:, 0], metres(0.4), atol=1e-4)


@pytest.mark.parametrize("size", [8, 9, 12, 16, 23, 32, 48])
@pytest.mark.slow
def test_no_sample_is_taken_for_faulty(tmp_path, out, size):
    make_sample(tmp_path / "raw", size=size, episodes=2, seed=size, progress=False)
    convert(tmp_path / "raw", out)
    assert info(out)["warnings"] == info(out)["mended"] == []
