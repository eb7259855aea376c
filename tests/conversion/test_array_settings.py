import json

import numcodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from peract2_zarr import UsageError, open_store, stats, validate
from peract2_zarr.geometry import rotation_angle
from peract2_zarr.rows import resize, states
from peract2_zarr.schema import ArraySpec
from peract2_zarr.store.format.array_meta import ArrayMeta, blosc
from peract2_zarr.store.format.codec import ChunkCodec
from tests.factories import TASKS, change_demo, episode_folder, make_demo, make_tree, pixels
from tests.stores import arrays, assert_same, convert


@pytest.fixture
def converted(clean, out):
    def run(source=clean.source, **settings):
        convert(source, out, overwrite=True, **settings)
        report = validate(out, deep=True)
        assert report.ok, report
        return arrays(out)

    return run


def test_cameras_in_any_order(converted, clean):
    found, whole = converted(cameras=["wrist_right", "front"]), arrays(clean.store)
    for name in ("rgb", "depth", "extrinsics", "intrinsics"):
        np.testing.assert_array_equal(found[name], whole[name][:, [2, 0]])


def test_own_size_and_resizing_when_not_square(converted, tmp_path):
    source = make_tree(tmp_path / "raw", episodes=1, size=(6, 12), kinds=("rgb", "depth", "mask"))
    own, small = converted(source, masks=True), converted(source, masks=True, size=(3, 4))
    assert (own["rgb"].shape[-2:], small["rgb"].shape[-2:]) == ((6, 12), (3, 4))
    np.testing.assert_array_equal(
        own["mask"][0, 0], pixels(0, "front", "mask", 0, (6, 12)) @ [1, 256, 65536]
    )
    for name in ("depth", "mask"):
        np.testing.assert_array_equal(small[name], own[name][..., ::2, ::3])
    np.testing.assert_array_equal(
        small["intrinsics"][0, 0], [[-3, 0, 2], [0, -4.5, 1.5], [0, 0, 1]]
    )


@given(st.integers(4, 40), st.integers(4, 40))
def test_resized_colour_stays_on_its_ray(old, new):
    ramp = np.tile((np.arange(old, dtype=np.uint8) * 6)[None, :, None], (3, 1, 3))
    found = resize.resize_colour(ramp, (2, new))[0, :, 0].astype(float)
    centres = np.arange(new) * old / new
    inside = (centres >= old / new / 2) & (centres <= old - 1 - old / new / 2)
    np.testing.assert_allclose(found[inside], 6 * centres[inside], atol=1.3)
    assert (resize.resize_colour(np.full((old, 5, 3), 255, np.uint8), (new, 3)) == 255).all()


def test_history_and_several_rows_as_the_action(converted, clean):
    found, usual = converted(history=5, action="rows", horizon=2), arrays(clean.store)
    np.testing.assert_array_equal(found["proprioception"][:, 2:], usual["proprioception"])
    np.testing.assert_array_equal(found["proprioception"][2, 0], usual["proprioception"][0, 0])
    assert found["action_mask"][:3].tolist() == [[True, True], [True, True], [True, False]]
    for name in ("action", "action_joints"):
        np.testing.assert_array_equal(found[name][:3], usual[name][[[0, 1], [1, 2], [2, 2]], 0])
    assert converted(history=1)["proprioception"].shape == (18, 1, 2, 8)


def test_a_path_starts_and_ends_on_the_keyframes(converted, clean):
    found, usual = converted(action="path", horizon=9), arrays(clean.store)
    for action, state in (("action", "proprioception"), ("action_joints", "proprioception_joints")):
        np.testing.assert_array_equal(found[action][:, 0], usual[state][:, -1])
        np.testing.assert_array_equal(found[action][:, -1], usual[action][:, 0])
    recorded = np.array([step.left.gripper_pose for step in make_demo()._observations[:2]])
    np.testing.assert_allclose(found["action"][0, 1, 0, :7], recorded.mean(axis=0), atol=1e-4)
    assert found["action"][1, :, 0, 7].tolist() == [1] * 8 + [0]


@given(st.integers(0, 10**6), st.integers(2, 40))
def test_a_path_never_turns_further_than_the_recording(seed, horizon):
    random = np.random.default_rng(seed)
    recorded = np.cumsum(random.normal(size=(12, 2, 8)) * 0.3, axis=0)
    recorded[..., 3:7] *= random.choice([-1, 1], (12, 2, 1)) / np.linalg.norm(
        recorded[..., 3:7], axis=-1, keepdims=True
    )
    path = states.sample_at(recorded, states.path_times(np.array([0, 11]), horizon), True)
    turned, most = (
        rotation_angle(p[1:, :, 3:7], p[:-1, :, 3:7]).sum(axis=0) for p in (path, recorded)
    )
    assert (turned <= most + 1e-9).all()


def test_continuous_quaternions(converted, source, clean):
    def flip(demo):
        demo._observations[4].left.gripper_pose[3:] *= -1

    change_demo(episode_folder(source), flip)
    assert converted(source)["action"][0, 0, 0, 6] < 0
    assert_same(converted(source, continuous_quaternions=True), clean.store)


def test_wider_types_another_codec_and_the_collision_flag(converted, clean, out):
    found = converted(
        depth_dtype="float32", calibration_dtype="float32", codec="zstd", ignore_collisions=True
    )
    assert {found[name].dtype for name in ("depth", "extrinsics", "intrinsics")} == {np.dtype("f4")}
    assert found["extrinsics"][1, 0, 1, 3] == np.float32(0.4)
    np.testing.assert_allclose(found["depth"], arrays(clean.store)["depth"], rtol=1e-3)
    assert found["ignore_collisions"][:3, 0].tolist() == [False, True, True]
    assert json.loads((out / "rgb/.zarray").read_text())["compressor"]["cname"] == "zstd"


def test_the_compact_layout(converted, clean, out):
    assert_same(converted(compact=True), clean.store)
    assert [len(list((out / name).glob("[0-9]*"))) for name in ("action", "rgb")] == [1, 18]


def test_listed_keyframes_and_a_rule_that_cannot_be_pickled(converted, tmp_path):
    (tmp_path / "keys.json").write_text(
        json.dumps({f"{TASKS[0]}/all_variations/episodes/episode1": [2, 5, 9]})
    )
    (tmp_path / "c.toml").write_text('keyframes_file = "keys.json"')
    found = converted(config=tmp_path / "c.toml", rule=lambda episode: [3], workers=2)
    assert found["frame_id"][:6].tolist() == [0, 3, 2, 5, 0, 3]
    (tmp_path / "keys.json").write_text('{"elsewhere": [0, 1]}')
    with pytest.raises(UsageError, match="Unknown key 'elsewhere'"):
        converted(config=tmp_path / "c.toml")


def test_one_arm(converted, tmp_path, out):
    source = make_tree(
        tmp_path / "raw", ["straighten_rope", "close_jar"], 1, hands=1, cameras=["wrist", "front"]
    )
    found, store = converted(source), open_store(out)
    assert (found["action"].shape, found["rgb"].shape) == ((6, 1, 1, 8), (6, 2, 3, 8, 8))
    assert (store.tasks, store.cameras) == (("close_jar", "straighten_rope"), ("front", "wrist"))
    assert list(stats(out)["workspace"]) == ["arm"]
    assert (
        converted(source, task_list=["a", "straighten_rope"])["task_id"].tolist()
        == [1] * 3 + [2] * 3
    )


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32"])
@pytest.mark.parametrize("width", [1, 27, 31, 32, 63, 64, 127, 128, 500])
def test_chunks_made_together_are_what_blosc_makes_of_each(codec, dtype, width):
    rows = np.random.default_rng(0).integers(0, 256, (3, width)).astype(dtype)
    rows[1] = 0  # This one could be compressed, although the first could not.
    meta = ArrayMeta(ArraySpec((width,), rows.dtype), codecs=(blosc(codec),))
    reference = numcodecs.get_codec(blosc(codec))
    assert ChunkCodec(meta).encode_each(rows) == [reference.encode(row) for row in rows]
