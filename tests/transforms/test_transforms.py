import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from peract2_zarr import DataError, UsageError, annotate, geometry, open_store, stats
from peract2_zarr.training import KeyframeDataset, Normaliser, make_loader
from peract2_zarr.transforms import (
    ColourJitter,
    ConvertRotation,
    Mirror,
    PointClouds,
    RandomRigid,
    RandomZoom,
    RelativeActions,
    SamplePoints,
)
from tests.factories import CAMERAS

vectors = st.tuples(*[st.floats(-1, 1)] * 3)
mirrors = st.builds(
    Mirror,
    vectors.filter(lambda v: np.linalg.norm(v) > 0.1),
    vectors,
    st.just(1),
    cameras=st.just(CAMERAS),
)
rigids = st.builds(RandomRigid, st.floats(0, 1), st.floats(0, 180))
BOX = ((-0.3, -0.5, 0.7), (0.7, 0.5, 1.6))


@pytest.fixture(scope="module")
def batch(sample):
    return PointClouds()(open_store(sample.store)[[1, 5]])


def run(steps, batch, seed=0):
    random = np.random.default_rng(seed)
    for step in steps:
        batch = step(batch, random)
    return batch


def test_mixed_precision_training_does_not_round_the_geometry(batch):
    steps = [RandomRigid(), RandomZoom(), Mirror((0, 1, 0), probability=1, cameras=CAMERAS)]

    def values():
        moved = run(steps, {name: torch.tensor(rows) for name, rows in batch.items()})
        camera = moved["intrinsics"], moved["extrinsics"]
        points = geometry.depth_to_points(moved["depth"], *camera)
        return *camera, points, *geometry.points_to_pixels(points[:, :, 0], *camera)

    with torch.autocast("cpu", torch.bfloat16):
        mixed = values()
    torch.testing.assert_close(mixed, values(), rtol=0, atol=0)


def distances(batch):
    """(rows, poses, hands, 4 points on the hand, cameras, H, W) from each point of the scene."""
    poses = np.concatenate([batch["proprioception"], batch["action"]], axis=1)
    on_hand = np.array([[0, 0, 0, 1], [0.1, 0, 0, 1], [0, 0, 0.1, 1]]).T
    tips = np.moveaxis((geometry.pose_to_matrix(poses) @ on_hand)[..., :3, :], -1, -2)
    cloud = np.moveaxis(batch["point_cloud"], 2, -1)
    return np.linalg.norm(tips[..., None, None, None, :] - cloud[:, None, None, None], axis=-1)


@settings(max_examples=15)
@given(
    st.lists(rigids | mirrors | st.just(ColourJitter()), min_size=1, max_size=3), st.integers(0, 9)
)
def test_hands_keep_their_distance_from_the_scene_and_depth_gives_the_cloud(batch, steps, seed):
    before = {name: values.copy() for name, values in batch.items()}
    moved, expected = run(steps, batch, seed), distances(batch)
    if sum(isinstance(step, Mirror) for step in steps) % 2:
        expected = expected[:, :, ::-1][:, :, :, :, [0, 2, 1]][..., ::-1]
    np.testing.assert_allclose(distances(moved), expected, atol=1e-4)
    np.testing.assert_allclose(PointClouds()(moved)["point_cloud"], moved["point_cloud"], atol=1e-4)
    assert geometry.cameras.is_rigid(moved["extrinsics"]).all()
    assert ("action_joints" in moved) == all(isinstance(step, ColourJitter) for step in steps)
    np.testing.assert_equal(batch, before)


@settings(max_examples=15)
@given(mirrors)
def test_mirroring_twice_changes_nothing(batch, mirror):
    texts = ["push the Left button, then the rightmost; leftovers stay", "alright"]
    once = run([mirror], batch | {"instruction": texts, "ignore_collisions": np.eye(2, dtype=bool)})
    assert once["instruction"] == [
        "push the Right button, then the leftmost; leftovers stay",
        "alright",
    ]
    assert once["ignore_collisions"].tolist() == [[False, True], [True, False]]
    twice = run([mirror], once)
    assert twice.pop("instruction") == texts
    for name in twice.keys() & batch.keys():
        np.testing.assert_allclose(twice[name], batch[name], atol=1e-5, err_msg=name)


@settings(max_examples=15)
@given(st.sampled_from([0.53, 0.77, 1.0, 1.23, 1.91]), st.integers(0, 9))
def test_a_zoomed_pixel_keeps_its_colour_and_its_place_in_the_world(batch, factor, seed):
    zoomed = run([RandomZoom(factor, factor)], batch, seed)
    for row, camera in np.ndindex(2, 3):
        filmed = zoomed["depth"][row, camera] > 0
        points = np.moveaxis(zoomed["point_cloud"][row, camera], 0, -1)[filmed]
        calibration = (batch[name][row, camera] for name in ("intrinsics", "extrinsics"))
        pixels, depths = geometry.points_to_pixels(points, *calibration)
        u, v = np.rint(pixels).astype(int).clip(0, 95).T
        assert np.isclose(depths, batch["depth"][row, camera, v, u], atol=1e-3).mean() > 0.97
        colours = zoomed["rgb"][row, camera][:, filmed] == batch["rgb"][row, camera][:, v, u]
        assert colours.mean() > 0.97 and filmed.mean() == pytest.approx(
            min(factor, 1) ** 2, abs=0.03
        )


def test_targets_stay_within_bounds(sample):
    rows = open_store(sample.store, arrays=["proprioception", "action"])[list(range(12)) * 20]
    free, bound = (run([RandomRigid(0.3, 90, b)], rows)["action"][..., :3] for b in (None, BOX))
    inside = [((BOX[0] <= xyz) & (xyz <= BOX[1])).all() for xyz in (free, bound)]
    assert inside == [False, True]
    assert (bound != rows["action"][..., :3]).any(axis=(1, 2, 3)).mean() > 0.95


@pytest.mark.parametrize("method", ["random", "farthest"])
def test_sampled_points_are_pixels_within_the_box(batch, method):
    points = run([SamplePoints(200, BOX, method)], batch)["points"][1]
    pixels = np.concatenate([batch["point_cloud"][1], batch["rgb"][1] / np.float32(255)], axis=1)
    known = {tuple(pixel) for pixel in np.moveaxis(pixels, 1, -1).reshape(-1, 6)}
    assert len({tuple(point) for point in points} & known) == 200
    assert ((BOX[0] < points[:, :3]) & (points[:, :3] < BOX[1])).all()
    gaps = np.linalg.norm(points[:, None, :3] - points[:, :3], axis=-1) + np.eye(200)
    assert (gaps.min() > 0.04) == (method == "farthest")
    assert run([SamplePoints(10**5, BOX, method, False)], batch)["points"].shape == (2, 10**5, 3)
    with pytest.raises(DataError, match="no point within"):
        run([SamplePoints(5, ((8, 8, 8), (9, 9, 9)))], batch)


def every_step():
    return [
        RandomZoom(0.8, 1.3),
        SamplePoints(50, BOX),
        RandomRigid(bounds=BOX),
        Mirror((0, 1, 0), cameras=CAMERAS),
        ColourJitter(hue_degrees=20),
    ]


def test_torch_gives_what_numpy_gives(batch):
    expected = run(every_step(), batch, 3)
    found = run(every_step(), {name: torch.from_numpy(values) for name, values in batch.items()}, 3)
    assert found.keys() == expected.keys() and (expected["rgb"] != batch["rgb"]).mean() > 0.5
    for name, values in found.items():
        assert values.numpy().dtype == expected[name].dtype
        np.testing.assert_allclose(values, expected[name], atol=1 if name == "rgb" else 1e-4)


@pytest.mark.parametrize(
    "step", [RelativeActions(), ConvertRotation("6d"), ConvertRotation("wxyz")]
)
def test_each_option_has_an_inverse(batch, step):
    found = step.inverse(changed := step(batch))["action"]
    assert not np.array_equal(changed["action"], batch["action"])
    np.testing.assert_allclose(*map(geometry.pose_to_matrix, (found, batch["action"])), atol=1e-6)


def test_augmentation_depends_on_seed_epoch_and_row_alone(sample):
    options = {
        "augment": every_step(),
        "point_clouds": True,
        "relative_actions": True,
        "rotation": "6d",
    }

    def by_row(batches):
        items = [
            dict(zip(b, row, strict=True)) for b in batches for row in zip(*b.values(), strict=True)
        ]
        items.sort(key=lambda item: (item["episode_id"], item["frame_id"]))
        return [
            {n: v if isinstance(v, str) else v.numpy().tobytes() for n, v in i.items()}
            for i in items
        ]

    loader = make_loader(sample.store, 5, threads=3, **options)
    first, running = by_row(loader), iter(loader)
    head, state = [next(running)], loader.state_dict()
    resumed = make_loader(sample.store, 5, threads=1, **options)
    resumed.load_state_dict(state)
    dataset = KeyframeDataset(sample.store, **options)
    dataset.set_epoch(1)
    second = by_row([*head, *resumed])
    assert second == by_row(DataLoader(dataset, 7, num_workers=2)) == by_row(DataLoader(dataset, 1))
    assert all(a != b for a, b in zip(first, second, strict=True))
    assert "action_joints" not in first[0]


def test_steps_get_what_they_need_and_leave_nothing_stale(store):
    batch = next(
        iter(make_loader(store, 2, arrays=["action"], augment=[RandomRigid(), SamplePoints(9)]))
    )
    assert set(batch) == {"action", "points", "task", "instruction"}
    annotate(store, "object_pose", np.ones((18, 7)))
    annotate(store, "reward", np.ones(18))
    with pytest.raises(UsageError, match=r"whether object_pose stays true.*keep="):
        make_loader(store, augment=RandomRigid())
    assert "reward" in KeyframeDataset(store, augment=RandomRigid(keep=["object_pose"]))[0]
    with pytest.raises(UsageError, match="no partner for wrist_left"):
        make_loader(store, cameras=CAMERAS[:2], arrays=["rgb"], augment=Mirror((0, 1, 0)))


@pytest.mark.parametrize(("rotation", "given"), [("xyzw", None), ("6d", "6d"), ("wxyz", "wxyz")])
def test_absolute_pose_in_the_loaders_format(clean, rotation, given):
    plain, relative = (
        next(iter(make_loader(clean.store, 18, False, rotation=rotation, relative_actions=on)))
        for on in (False, True)
    )
    target = geometry.absolute_pose(relative["action"], relative["proprioception"][:, -1:], given)
    matrices = (
        geometry.pose_to_matrix(geometry.convert_pose(x, rotation, "xyzw"))
        for x in (target, plain["action"])
    )
    torch.testing.assert_close(*matrices)


def test_a_rotations_format_is_never_guessed(clean):
    batch = next(iter(make_loader(clean.store, 18, rotation="6d", relative_actions=True)))
    with pytest.raises(UsageError, match='rotation="6d"'):
        geometry.absolute_pose(batch["action"], batch["proprioception"][:, -1:])
    batch = next(iter(make_loader(clean.store, 18, rotation="wxyz", relative_actions=True)))
    with pytest.raises(UsageError, match='rotation="wxyz"'):
        Normaliser(stats(clean.store), "relative_action")(batch["action"])


@pytest.mark.parametrize(
    ("rotation", "relative"), [*itertools.product(["xyzw", "wxyz", "6d"], [0, 1])]
)
def test_the_normaliser_in_every_format(clean, rotation, relative):
    (batch,) = make_loader(clean.store, 18, rotation=rotation, relative_actions=relative)
    name = ["action", "relative_action"][relative]
    normaliser = Normaliser(stats(clean.store), name, "range", rotation)
    assert normaliser(batch["action"]).abs().max() == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(normaliser.inverse(normaliser(batch["action"])), batch["action"])
    if rotation == "6d":
        with pytest.raises(UsageError, match="the loader's rotation"):
            Normaliser(stats(clean.store), name)(batch["action"])


@pytest.mark.parametrize("size", [(5, 7), (70, 70)])
def test_colours_follow_the_law_for_bytes_and_floats(size):
    rgb = np.random.default_rng(0).integers(0, 256, (2, 2, 3, *size), np.uint8)
    light, contrast, saturation = 1 + 0.4 * (2 * np.random.default_rng(5).random((2, 4)) - 1).T[:3]
    expected = []
    for frames, b, c, s in zip(rgb / 255, light, contrast, saturation, strict=True):
        grey = 0.299 * frames[:, :1] + 0.587 * frames[:, 1:2] + 0.114 * frames[:, 2:]
        expected.append(np.clip(0.5 + c * (b * (grey + s * (frames - grey)) - 0.5), 0, 1))
    jitter = ColourJitter(0.4, 0.4, 0.4)
    assert abs(run([jitter], {"rgb": rgb}, 5)["rgb"] - 255 * np.array(expected)).max() <= 0.501
    np.testing.assert_allclose(run([jitter], {"rgb": rgb / 255}, 5)["rgb"], expected, atol=1e-9)


@pytest.mark.parametrize("valid", [4000, 400, 30])
def test_every_pixel_in_the_box_is_as_likely_and_none_comes_twice(valid):
    depth = np.zeros(8192, np.float32)
    depth[np.linspace(0, 8191, valid).astype(int)] = np.arange(1, valid + 1)
    rows = {"depth": np.broadcast_to(depth.reshape(2, 64, 64), (300, 2, 64, 64))}
    rows |= {
        "intrinsics": np.tile(np.eye(3), (300, 2, 1, 1)),
        "extrinsics": np.tile(np.eye(4), (300, 2, 1, 1)),
    }
    box = [[-1, -1, 0], [1e9, 1e9, valid * 2 / 3 + 0.5]]
    drawn = run([SamplePoints(20, box, colour=False)], rows)["points"][..., 2]
    assert all(len(set(row)) == 20 for row in drawn)
    shares = np.histogram(drawn, 4, (0.5, box[1][2]))[0] / drawn.size
    np.testing.assert_allclose(shares, 0.25, atol=0.02)


@pytest.mark.parametrize("step", [RandomZoom(0.5, 2), ColourJitter(hue_degrees=9)])
def test_the_pixel_steps_never_leave_a_tensors_device(batch, step):
    """Nothing can be read from the device `meta`."""
    rows = {name: torch.from_numpy(values).to("meta") for name, values in batch.items()}
    for name, values in run([step], rows).items():
        assert (values.device.type, values.shape) == ("meta", rows[name].shape)
