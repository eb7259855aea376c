"""Which rows come when, and with which random numbers."""

import copy
import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader

from peract2_zarr import PolicyAdapter, UsageError, info, merge, open_store, stats, subset
from peract2_zarr.training import KeyframeDataset, make_loader
from peract2_zarr.training.sampling import Sampling
from peract2_zarr.transforms import RandomRigid
from tests.factories import CAMERAS, wandering
from tests.stores import write_episodes
from tests.training.test_recipe import everything
from tests.training.test_training import rows_of

MOVED = {"arrays": ["action"], "augment": RandomRigid()}


def targets(batches):
    return [bytes(action.numpy()) for batch in batches for action in batch["action"]]


@pytest.mark.parametrize(
    "options",
    [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}, {"batch_size": 1}],
)
@pytest.mark.parametrize("wrap", [copy.deepcopy, lambda dataset: ConcatDataset([dataset])])
def test_a_dataset_draws_afresh_by_itself(clean, options, wrap):
    def three_epochs():
        dataset = wrap(KeyframeDataset(clean.store, **MOVED))
        loader = DataLoader(dataset, **{"batch_size": 5} | options)
        return targets(itertools.chain(loader, loader, loader))

    drawn = three_epochs()
    assert len(set(drawn)) == 3 * 18 and drawn == three_epochs()


@pytest.mark.parametrize("epoch", [None, 4])
def test_each_draw_of_a_row_is_its_own(clean, epoch):
    dataset = KeyframeDataset(clean.store, **MOVED)
    weights = [1] + [0] * 17
    ranks = [
        make_loader(clean.store, 4, weights=weights, rank=r, world_size=2, **MOVED) for r in (0, 1)
    ]
    for drawn in (dataset, *ranks) if epoch else ():
        drawn.set_epoch(epoch)
    assert len(set(targets(DataLoader(dataset, 4, sampler=[0] * 18)))) == 18
    assert len(set(targets(itertools.chain(*ranks)))) == 18


def test_a_datasets_state_goes_on_with_its_draws(clean):
    dataset, resumed = (KeyframeDataset(clean.store, **MOVED) for _ in range(2))
    first = targets(DataLoader(dataset, 5))
    resumed.load_state_dict(dataset.state_dict())
    assert first != targets(DataLoader(dataset, 5)) == targets(DataLoader(resumed, 5))


@pytest.mark.parametrize("looks", [1, 3])
def test_a_look_on_one_rank_changes_nothing(clean, looks):
    looked, other = (make_loader(clean.store, 2, rank=0, world_size=2) for _ in range(2))
    for _ in range(3):
        for _ in range(looks):
            next(iter(looked))
        assert list(map(rows_of, looked)) == list(map(rows_of, other))


@pytest.mark.parametrize(("ranks", "batches"), [(1, 1), (2, 1), (2, 2)])
def test_loops_that_always_stop_early_still_get_new_rows(clean, ranks, batches):
    loader = make_loader(clean.store, 2, rank=0, world_size=ranks)
    drawn = {
        row for _ in range(80) for b in itertools.islice(loader, batches) for row in rows_of(b)
    }
    assert len(drawn) == 18


def test_an_epoch_that_was_saved_at_its_last_batch_is_not_repeated(clean):
    loader = make_loader(clean.store, 5)
    states = [loader.state_dict() for _ in loader]
    second = list(map(rows_of, loader))
    for state, left in zip(states, [3, 2, 1, 0], strict=True):
        resumed = make_loader(clean.store, 5)
        resumed.load_state_dict(state)
        resumed.set_epoch(0)
        assert len(list(resumed)) == left
        assert list(map(rows_of, resumed)) == second


def test_a_loader_is_pickled_with_its_position(clean):
    loader = make_loader([clean.store] * 2, 5, normalise="range", cache_mb=1, **MOVED)
    list(loader)
    assert targets(pickle.loads(pickle.dumps(loader))) == targets(loader)


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 7), st.booleans())
def test_even_batches_have_one_size_and_each_row_once(rows, size, ranks, shuffle):
    plans = [Sampling(rows, size, shuffle, False, False, 0, r, ranks, True) for r in range(ranks)]
    batches = [plan.batches(0) for plan in plans]
    assert len({tuple(len(batch.rows) for batch in own) for own in batches}) == 1
    real = [row for own in batches for batch in own for row in batch.rows[batch.is_real]]
    assert sorted(real) == list(range(rows))


@pytest.fixture
def pair(tmp_path):
    def write(name, tasks):
        for seed, task in enumerate(tasks):
            episode = wandering(seed + len(tasks), steps=11, hands=1)
            options = {"preset": "dense", "fps": 10, "append": seed > 0}
            write_episodes(tmp_path / name / "s.zarr", [episode], task, **options)
        return tmp_path / name / "s.zarr"

    return write("sim", "aaab"), write("real", "c")


@pytest.mark.parametrize(
    ("balance", "expected"),
    [(False, {"a": 15, "b": 5, "c": 30}), (True, {"a": 10, "b": 10, "c": 30})],
)
def test_each_store_gets_its_share(pair, balance, expected):
    loader = make_loader(pair, store_weights=[0.4, 0.6], balance_tasks=balance)
    assert Counter(task for batch in loader for task in batch["task"]) == expected
    with pytest.raises(UsageError, match="store_weights"):
        make_loader(pair, store_weights=[0.5, 0.5]).load_state_dict(loader.state_dict())
    with pytest.raises(UsageError, match="one number for each of the 2 stores"):
        make_loader(pair, store_weights=[1])
    with pytest.raises(UsageError, match=r"No row of .*sim"):
        make_loader(pair, store_weights=[1, 1], tasks="c")


def test_several_stores_work_wherever_one_does(pair, tmp_path, cli):
    merged, joined = open_store(merge(pair, tmp_path / "m.zarr").path), open_store(pair)
    np.testing.assert_equal(joined[:], merged[:])
    assert [(e.id, e.path) for e in joined.episodes] == [(e.id, e.path) for e in merged.episodes]
    assert stats(pair) == stats(merged) and "50" in cli("stats", *pair).out
    assert PolicyAdapter(pair).recipe.rows.signals == PolicyAdapter(merged).recipe.rows.signals
    options = {"action_horizon": 3, "frame_history": 2, "normalise": "range", "episodes": [1, 4]}
    for name, values in everything(merged, **options).items():
        np.testing.assert_array_equal(everything(joined, **options)[name], values, name)
    assert set(everything(pair, tasks="c")["task_id"].tolist()) == {2}
    assert len(open_store([joined.select(tasks="c"), pair[0]], cache_mb=1)) == 50
    with pytest.raises(UsageError, match=r"needs one store.*merge"):
        info(joined)


def test_cameras_are_matched_by_name(clean, tmp_path):
    turned = subset(clean.store, tmp_path / "turned.zarr", cameras=CAMERAS[::-1]).path
    options = {"arrays": ["action"], "point_clouds": True}
    clouds = everything([clean.store, turned], **options)["point_cloud"]
    assert torch.equal(clouds[:18], clouds[18:])
    only_second = [open_store(clean.store).take([]), turned]
    assert open_store(only_second).cameras == CAMERAS
    fewer = [subset(clean.store, tmp_path / f"{c}.zarr", cameras=c).path for c in CAMERAS[:2]]
    assert len(open_store(fewer, arrays="action")) == 36
    with pytest.raises(UsageError, match=r"cameras: \['front'\] in"):
        make_loader(fewer, **options)


@pytest.mark.parametrize(
    ("settings", "meaning"),
    [
        ({"preset": "waypoints"}, "the next keyframe"),
        ({"preset": "dense", "fps": 50}, "0.02 s ahead"),
    ],
)
def test_actions_that_mean_different_things_are_refused(pair, out, settings, meaning):
    write_episodes(out, [wandering(0, hands=1)], **settings)
    with pytest.raises(UsageError, match=rf"(?s)targets: 0\.1 s ahead.*{meaning}"):
        make_loader([pair[0], out])
    assert len(open_store([pair[0], out], arrays="rgb")) > 40
    write_episodes(
        out,
        [wandering(0, hands=1)],
        preset="dense",
        fps=50,
        keyframes={"stride": 5},
        overwrite=True,
    )
    assert len(open_store([pair[0], out])) == 46
