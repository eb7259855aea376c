"""One recipe for the loaders and the adapter, and its statistics."""

import itertools
import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from peract2_zarr import (
    DataError,
    PolicyAdapter,
    Recipe,
    StoreWriter,
    UsageError,
    geometry,
    open_store,
    stats,
    subset,
)
from peract2_zarr.training import KeyframeDataset, Normaliser, make_loader
from peract2_zarr.transforms import ColourJitter, Mirror, RandomRigid, RandomZoom, SamplePoints
from tests.factories import live_episode, wandering
from tests.stores import arrays, convert, set_value, write_episodes

MODES = ("standard", "range", "quantile")
BOX = ((-0.3, -0.5, 0.6), (0.7, 0.5, 1.6))


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    path = tmp_path_factory.mktemp("dense") / "dense.zarr"
    return write_episodes(path, [wandering(seed) for seed in range(4)], preset="dense")


def everything(path, **options):
    (batch,) = make_loader(path, 10**6, False, **options)
    return batch


def by_hand(values, mode):
    """Value by value, in plain Python."""
    columns = values.reshape(-1, values.shape[-2] * values.shape[-1]).T.tolist()
    result = []
    for column in columns:
        ordered, last = sorted(column), len(column) - 1

        def at(share, ordered=ordered, last=last):
            below = min(int(share * last), last - 1)
            return ordered[below] + (share * last - below) * (ordered[below + 1] - ordered[below])

        mean = sum(column) / len(column)
        deviation = (sum((x - mean) ** 2 for x in column) / len(column)) ** 0.5
        low, high = {
            "standard": (mean - deviation, mean + deviation),
            "range": (ordered[0], ordered[-1]),
            "quantile": (at(0.01), at(0.99)),
        }[mode]
        result.append([2 * (x - low) / (high - low) - 1 for x in column])
    return np.array(result).T.reshape(values.shape)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_gives_the_values_worked_out_by_hand(dense, mode):
    stored, batch = arrays(dense), everything(dense, normalise=mode)
    for name in ("action", "proprioception", "action_joints", "proprioception_joints"):
        np.testing.assert_allclose(batch[name], by_hand(stored[name], mode), atol=1e-4)
    normaliser = Normaliser(stats(dense), "action", mode)
    scaled = normaliser(torch.from_numpy(stored["action"]))
    np.testing.assert_allclose(scaled, by_hand(stored["action"], mode), atol=1e-4)


def test_padding_is_no_part_of_the_statistics(dense):
    options = {"relative_actions": True, "action_space": "joints", "action_horizon": 9}
    plain, scaled = everything(dense, **options), everything(dense, normalise="standard", **options)
    real = plain["action_mask"]
    expected = by_hand(plain["action"][real].numpy(), "standard")
    np.testing.assert_allclose(scaled["action"][real], expected, atol=1e-4)


def test_the_statistics_follow_the_weights(dense):
    weights = open_store(dense).read("episode_id") == 2
    drawn = make_loader(dense, weights=weights, normalise="range").recipe.statistics
    assert drawn == make_loader(dense, episodes=2, normalise="range").recipe.statistics


def shifted(batch, generators):
    assert batch["rgb"].shape[1:] == (1, 3, 8, 8) and "points" in batch
    return batch | {"action": batch["action"] + np.float32([50, 0, 0, 0, 0, 0, 0, 0])}


@pytest.mark.parametrize("steps", [[RandomRigid(2, 180)], [SamplePoints(4), shifted]])
def test_they_come_after_augmentation_alike_on_every_rank_and_from_no_frame(dense, tmp_path, steps):
    blind = shutil.copytree(dense, tmp_path / "blind.zarr")
    for chunk in (*blind.glob("rgb/[0-9]*"), *blind.glob("depth/[0-9]*")):
        chunk.unlink()
    options = {"augment": [*steps, RandomZoom(), ColourJitter()], "normalise": "quantile"}
    found = [make_loader(blind, rank=r, world_size=2, **options).recipe.statistics for r in (0, 1)]
    assert found[0] == found[1] == KeyframeDataset(dense, **options).recipe.statistics
    scaled = everything(dense, **options)["action"].abs()
    assert (scaled < 1.1).float().mean() > 0.97 and scaled[..., 0].max() > 0.8


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("relative", [False, True])
def test_a_parked_arm_is_not_blown_up(tmp_path, mode, relative):
    episode = wandering(0, steps=400, filmed=False)
    tremor = np.random.default_rng(0).normal(0, 2e-5, (400, 7))
    episode["poses"][:, 0] = episode["poses"][0, 0] + tremor
    episode["gripper_open"][:, 0] = 0.9 + tremor[:, 0]
    episode["poses"][-3:, 0, 2] += 0.03, 0.06, 0.09
    path = write_episodes(tmp_path / "a.zarr", [episode], preset="dense", compact=True)
    parked = everything(path, normalise=mode, relative_actions=relative)["action"][:, 0, 0]
    assert parked.abs().max() <= 8.001
    assert (parked[:-3] - parked[:-3].mean(0)).abs().max() < 0.2
    own = Normaliser(stats(path), "action", mode)(everything(path)["action"])
    assert own.abs().max() <= 8.001


def test_each_real_task_alone_is_scaled_to_about_one(shared, out):
    convert(shared / "data/peract2_test", out)
    options = {"relative_actions": True, "rotation": "6d", "normalise": "quantile"}
    for task in {episode.task for episode in open_store(out).episodes}:
        loader = make_loader(out, tasks=task, augment=RandomRigid(), **options)
        batches = [batch for _ in range(30) for batch in loader]
        for name in ("action", "proprioception"):
            sizes = torch.cat([batch[name] for batch in batches]).abs()
            assert (sizes <= 1.5).float().mean() >= 0.98 and sizes.max() <= 10, (task, name)


def test_the_normaliser_refuses_values_that_its_statistics_are_not_of(tmp_path):
    pushes = [wandering(seed, filmed=False) for seed in range(3)]
    for at, push in enumerate(pushes):
        push["poses"][..., :3] = np.linspace([0, 0, 1], [2, 0.005 * at, 1], 30)[:, None]
    path = write_episodes(tmp_path / "a.zarr", pushes)
    plain = everything(path, relative_actions=True)["action"]
    turned = everything(path, relative_actions=True, augment=RandomRigid())["action"]
    with pytest.raises(UsageError, match=r"do not fit.*name relative_action"):
        Normaliser(stats(path), "action")(plain)
    normaliser = Normaliser(stats(path), "relative_action", "range", scale_rotation=False)
    assert normaliser(plain).abs().max() <= 1.001
    with pytest.raises(UsageError, match=r"number 1 of hand.*`normalise=`"):
        normaliser(turned)


@pytest.mark.parametrize(
    ("space", "relative", "rotation"),
    [*itertools.product(["poses", "joints"], [False, True], ["xyzw", "wxyz", "6d"])],
)
@pytest.mark.parametrize(("mode", "horizon"), [(None, 3), *zip(MODES, [None, 4, 1], strict=True)])
def test_decoding_gives_the_stored_target(dense, space, relative, rotation, mode, horizon):
    options = {"action_space": space, "relative_actions": relative, "rotation": rotation}
    loader = make_loader(dense, 29, False, normalise=mode, action_horizon=horizon, **options)
    batch, recipe = next(iter(loader)), Recipe.from_state_dict(loader.state_dict())
    stored = arrays(dense)["action" if space == "poses" else "action_joints"][:29, 0]
    expected = stored[np.minimum(np.arange(29)[:, None] + np.arange(horizon or 1), 28)]
    decoded = recipe.decode(batch["action"], batch)
    if (space, rotation) == ("poses", "6d"):  # No part of the batch shows a quaternion's sign.
        decoded[..., 3:7] *= decoded[..., 4:5].sign()
    np.testing.assert_allclose(decoded, expected, atol=1e-5)
    adapter, episode = PolicyAdapter(recipe), wandering(0)
    for step in range(29):
        item = adapter.encode(**wandering_step(episode, step))
        for name, values in item.items():
            torch.testing.assert_close(values, batch[name][step], atol=1e-6, rtol=0)
        np.testing.assert_allclose(adapter.decode(batch["action"][step]), expected[step], atol=1e-5)
    assert {"rgb", "proprioception", "proprioception_joints"} < item.keys()


def wandering_step(episode, step):
    seen = {name: episode[name][step] for name in ("poses", "gripper_open", "joint_positions")}
    seen |= {name: {"top": episode[name]["top"][step]} for name in ("rgb", "depth")}
    return seen | {name: episode[name] for name in ("extrinsics", "intrinsics")}


def test_validation_has_the_statistics_and_nothing_random(sample, tmp_path):
    steps = [RandomRigid(), Mirror((0, 1, 0)), RandomZoom(), ColourJitter(), SamplePoints(8, BOX)]
    train = make_loader(sample.store, augment=steps, rotation="6d", normalise="range")
    train.recipe.save(tmp_path / "recipe.json")
    recipe = Recipe.load(tmp_path / "recipe.json")
    assert recipe == train.recipe == pickle.loads(pickle.dumps(recipe))
    assert [type(step) for step in recipe.augment] == [type(step) for step in steps]
    turned = subset(sample.store, tmp_path / "val.zarr", cameras=recipe.cameras[::-1]).path
    val = make_loader(turned, shuffle=False, recipe=recipe)
    (first,), (second,) = val, val
    (same,) = DataLoader(KeyframeDataset(turned, recipe=recipe), 64)
    stored, trained = arrays(sample.store), next(iter(train))
    for name, values in first.items():
        np.testing.assert_equal(*map(np.asarray, (values, second[name])))
        np.testing.assert_equal(*map(np.asarray, (values, same[name])))
        assert np.asarray(values).dtype.char == np.asarray(trained[name]).dtype.char
    assert first.keys() == trained.keys() and (first["rgb"].numpy() == stored["rgb"]).all()
    scaling = recipe.statistics["action"]
    expected = (
        geometry.convert_pose(stored["action"], "xyzw", "6d") - scaling.centre
    ) / scaling.scale
    np.testing.assert_allclose(first["action"], expected, atol=1e-5)
    again = make_loader(sample.store, recipe=recipe, augment=recipe.augment)
    again.load_state_dict(train.state_dict() | {"epoch": 0, "batch": 0})
    assert torch.equal(next(iter(again))["action"], trained["action"])


def test_task_ids_are_the_recipes(tmp_path):
    for name, tasks in {"train": "abc", "other": "dc"}.items():
        with StoreWriter(tmp_path / name / "s.zarr") as writer:
            for task in tasks:
                writer.add_arrays(task, **wandering(0, hands=1, filmed=False))
    recipe = make_loader(tmp_path / "train/s.zarr").recipe
    batch = everything(tmp_path / "other/s.zarr", recipe=recipe)
    assert dict(zip(batch["task"], batch["task_id"].tolist(), strict=True)) == {"d": 3, "c": 2}
    adapter = PolicyAdapter(recipe)
    adapter.reset(task="c")
    item = adapter.encode(
        poses=[[0, 0, 0, 0, 0, 0, 1]], gripper_open=[1], joint_positions=[[0] * 7]
    )
    torch.testing.assert_close(item["task_id"], batch["task_id"][-1])


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"preset": "default"}, {}, "targets: the next step in the recipe, the next keyframe here"),
        ({"size": 4}, {}, r"rgb: .*8, 8\) uint8 in the recipe, .*4, 4"),
        ({"continuous_quaternions": True}, {}, "continuous_quaternions: False in the recipe"),
        ({}, {"relative_actions": False}, "relative_actions: True in the recipe, False given"),
        ({}, {"augment": SamplePoints(3)}, "has to be the recipe's"),
        ({}, {"camera": "top"}, "Unknown keyword 'camera'. Did you mean 'cameras'"),
    ],
)
def test_what_does_not_fit_a_recipe_is_refused(dense, out, settings, options, message):
    recipe = make_loader(dense, relative_actions=True).recipe
    write_episodes(out, [wandering(7)], **{"preset": "dense"} | settings)
    with pytest.raises(UsageError, match=message):
        make_loader(out, recipe=recipe, **options)


def blur(batch, generators):
    return batch


@pytest.mark.parametrize("options", [{"augment": [RandomZoom(), blur]}, {"transform": dict}])
def test_a_step_that_cannot_be_saved_is_refused(dense, tmp_path, options):
    loader = make_loader(dense, **options)
    with pytest.raises(UsageError, match=r"your own (blur|dict).*without_own_steps"):
        loader.recipe.save(tmp_path / "recipe.json")
    state = json.loads(json.dumps(loader.state_dict()))
    loader.load_state_dict(state)
    with pytest.raises(UsageError, match=r"your own (blur|dict), which a checkpoint cannot hold"):
        PolicyAdapter.from_state_dict(state)
    loader.recipe.without_own_steps().save(tmp_path / "recipe.json")
    assert len(Recipe.load(tmp_path / "recipe.json").augment) == ("augment" in options)


@pytest.mark.parametrize("make", [make_loader, KeyframeDataset])
def test_a_checkpoint_of_another_recipe_is_refused(dense, tmp_path, make):
    torch.save(make(dense, normalise="range").state_dict(), tmp_path / "state.pt")
    state = torch.load(tmp_path / "state.pt", weights_only=True)
    make(dense, normalise="range", augment=ColourJitter()).load_state_dict(state)
    with pytest.raises(UsageError, match="normalise: range saved, standard now"):
        make(dense, normalise="standard").load_state_dict(state)
    with pytest.raises(UsageError, match="the statistics of action"):
        make(dense, normalise="range", augment=[shifted_pose]).load_state_dict(state)


def shifted_pose(batch, generators):
    return batch | {"action": batch["action"] + np.float32([1, 0, 0, 0, 0, 0, 0, 0])}


def test_bad_files_and_values_are_named(dense, store, tmp_path):
    (tmp_path / "r.json").write_text('{"arrays": []}')
    with pytest.raises(UsageError, match=r"r\.json: This is not what a recipe's"):
        Recipe.load(tmp_path / "r.json")
    with pytest.raises(UsageError, match="a saved recipe"):
        make_loader(dense).recipe.save(tmp_path / "r.json")
    with pytest.raises(UsageError, match="Did you mean 'quantile'"):
        make_loader(dense, normalise="quantiles")
    with pytest.raises(UsageError, match="RandomRigid moves the hands"):
        make_loader(dense, action_space="joints", augment=RandomRigid())
    set_value(store, "action", (4, 0, 0, 0), np.nan)
    (store / "action/.crc32").unlink()
    with pytest.raises(DataError, match=r"action is NaN.*row 4 of .*episode1\)"):
        make_loader(store, normalise="range")


def test_a_row_without_a_point_is_named(dense):
    loader = make_loader(dense, 2, False, episodes=2, augment=SamplePoints(4, [[8] * 3, [9] * 3]))
    with pytest.raises(DataError, match=r"row 58 of .*dense.zarr \(wander/2\) has no point within"):
        next(iter(loader))


def test_continuous_quaternions_have_one_sign_in_a_store_and_beside_it(tmp_path):
    episodes = [wandering(0, filmed=False) for _ in range(3)]
    episodes[1]["poses"][:, 0, 3:] *= -1
    episodes[2]["poses"][::2, 1, 3:] *= -1
    settings = {"preset": "dense", "continuous_quaternions": True}
    train = write_episodes(tmp_path / "a/train.zarr", episodes[:2], **settings)
    write_episodes(train, episodes[2:], append=True)
    first, *others = arrays(train)["action"].reshape(3, 29, 1, 2, 8)
    np.testing.assert_array_equal(others, [first, first])
    val = write_episodes(tmp_path / "b/val.zarr", episodes[1:2], **settings)
    recipe = make_loader(train).recipe
    assert not np.array_equal(arrays(val)["action"], first)
    np.testing.assert_array_equal(everything(val, recipe=recipe)["action"], first)
    np.testing.assert_array_equal(everything([train, val])["action"][-29:], first)
    seen = {name: episodes[1][name][0] for name in ("poses", "gripper_open", "joint_positions")}
    item = PolicyAdapter(recipe).encode(**seen)
    np.testing.assert_array_equal(item["proprioception"], arrays(train)["proprioception"][0])


def test_the_scene_is_not_moved_under_pictures_without_calibration(out):
    episode = {k: v for k, v in live_episode(0).items() if not k.endswith("trinsics")}
    with StoreWriter(out) as writer:
        writer.add_arrays("push", **episode)
    with pytest.raises(UsageError, match=r"no calibration for top.*same pixels other targets"):
        make_loader(out, augment=RandomRigid())
    assert len(make_loader(out, augment=RandomRigid(), arrays=["proprioception", "action"])) == 1


def test_statistics_of_two_arms_do_not_fit_one(clean):
    normaliser = Normaliser(stats(clean.store, depth=False))
    recipe = make_loader(clean.store, normalise="standard").recipe
    for call in (normaliser, normaliser.inverse, lambda values: recipe.decode(values, {})):
        with pytest.raises(UsageError, match="for 2 hands of 8 values"):
            call(torch.zeros(5, 1, 1, 8))
