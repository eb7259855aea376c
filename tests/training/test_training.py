import itertools
import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, DistributedSampler, default_collate

from peract2_zarr import DataError, UsageError, annotate, geometry, merge, stats
from peract2_zarr.training import KeyframeDataset, Normaliser, make_loader
from peract2_zarr.training.sampling import Sampling
from tests.conftest import ROOT
from tests.factories import TASKS, make_tree
from tests.stores import arrays, assert_same, convert


def rows_of(batch):
    return (3 * batch["episode_id"] + (batch["frame_id"] + 1) // 4).tolist()


def assert_one_exact_epoch(batches, path):
    batches, expected = (
        list(batches),
        arrays(path),
    )  # Held together: none may reuse another's memory.
    order = np.argsort([row for batch in batches for row in rows_of(batch)])
    assert_same(
        {name: torch.cat([b[name] for b in batches]).numpy()[order] for name in expected}, expected
    )
    for batch in batches:
        assert list(batch["task"]) == [TASKS[row // 9] for row in rows_of(batch)]
        assert [text[-1] for text in batch["instruction"]] == list(
            map(str, batch["variation"].tolist())
        )


@pytest.mark.parametrize("context", [None, "fork", "spawn"])
def test_a_stock_dataloader(clean, context):
    dataset = KeyframeDataset(clean.store)
    assert dataset[3]["rgb"].shape == (3, 3, 8, 8)
    workers = {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": context}
    loader = DataLoader(dataset, 8, shuffle=True, **(workers if context else {}))
    drawn = []
    for epoch in range(2):
        dataset.set_epoch(epoch)
        assert_one_exact_epoch(batches := list(loader), clean.store)
        texts = {
            row: text
            for b in batches
            for row, text in zip(rows_of(b), b["instruction"], strict=True)
        }
        assert texts == {row: dataset[row]["instruction"] for row in range(18)}
        drawn.append(texts)
    assert drawn[0] != drawn[1]


def test_a_distributed_sampler(clean):
    dataset = KeyframeDataset(clean.store)
    loaders = [
        DataLoader(dataset, 4, sampler=DistributedSampler(dataset, 2, rank)) for rank in (0, 1)
    ]
    assert_one_exact_epoch(itertools.chain(*loaders), clean.store)


def test_collating_is_right_whatever_was_done_to_the_items(clean):
    dataset, rgb = KeyframeDataset(clean.store), torch.from_numpy(arrays(clean.store)["rgb"][:3])
    items = dataset.__getitems__([0, 1, 2])
    assert default_collate(items)["rgb"].data_ptr() == items[0]["rgb"].data_ptr()
    assert torch.equal(default_collate(items[::-1])["rgb"], rgb.flip(0))
    assert torch.equal(default_collate(items[:2])["rgb"], rgb[:2])
    for item in items:
        item["rgb"] = item["rgb"].transpose(-1, -2)
    assert torch.equal(default_collate(items)["rgb"], rgb.transpose(-1, -2))

    class Doubled(KeyframeDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)["frame_id"] * 2

    assert next(iter(DataLoader(Doubled(clean.store), 3))).tolist() == [0, 8, 14]


def test_the_loader_is_exact_and_shuffles_by_seed_and_epoch(clean):
    loader = make_loader(clean.store, 4, threads=3, prefetch=2)
    epochs = [list(loader) for _ in range(3)]
    for batches in epochs:
        assert_one_exact_epoch(batches, clean.store)
    orders = [list(map(rows_of, batches)) for batches in epochs]
    assert (len(loader), orders[0] != orders[1]) == (5, True)
    again = make_loader(clean.store, 4, threads=1, prefetch=0)
    again.set_epoch(2)
    assert list(map(rows_of, again)) == orders[2]
    assert list(map(rows_of, make_loader(clean.store, 4, seed=1))) != orders[0]
    assert list(map(rows_of, make_loader(clean.store, 16, False, drop_last=True))) == [
        list(range(16))
    ]


def test_a_kept_view_protects_its_batch_from_reuse(clean):
    kept = [batch["rgb"][0].numpy()[1] for batch in make_loader(clean.store, 1, False)]
    np.testing.assert_array_equal(kept, arrays(clean.store)["rgb"][:, 1])


@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 7), st.booleans())
def test_ranks_get_disjoint_rows_in_equal_numbers_of_batches(rows, size, ranks, drop_last):
    assume(rows >= ranks * (size if drop_last else 1))
    plans = [Sampling(rows, size, True, drop_last, False, 0, rank, ranks) for rank in range(ranks)]
    batches = [[batch.rows for batch in plan.batches(1)] for plan in plans]
    assert {len(b) for b in batches} == {len(plans[0])}
    sizes = {len(batch) for own in batches for batch in own}
    assert sizes <= ({size} if drop_last else set(range(1, size + 1)))
    seen = np.concatenate([batch for own in batches for batch in own]).tolist()
    assert len(set(seen)) == len(seen)
    assert drop_last or size == 1 or len(seen) == rows


def test_balanced_tasks(clean):
    loaders = [
        make_loader(clean.store, 4, episodes=[0, 1, 2, 3], balance_tasks=True, rank=r, world_size=2)
        for r in (0, 1)
    ]
    epochs = [list(loader) for loader in loaders]
    for batches in epochs:
        assert Counter(task for batch in batches for task in batch["task"]) == dict.fromkeys(
            TASKS, 3
        )
    first, second = ({row for batch in batches for row in rows_of(batch)} for batches in epochs)
    assert not first & second


def test_resuming_after_every_batch(clean):
    def flat(batches):
        return [(rows_of(batch), batch["instruction"]) for batch in batches]

    loader, whole, saved = make_loader(clean.store, 5), [], []
    for batch in itertools.chain.from_iterable(itertools.repeat(loader, 2)):
        whole.append(batch)
        saved.append(json.loads(json.dumps(loader.state_dict())))
    for done, state in enumerate(saved[:-1], 1):
        fresh = make_loader(clean.store, 5)
        fresh.load_state_dict(state)
        fresh.set_epoch(state["epoch"])
        assert flat(batch for _ in range(2 - state["epoch"]) for batch in fresh) == flat(
            whole[done:]
        )
    with pytest.raises(UsageError, match="batch_size: 5 saved, 6 now"):
        make_loader(clean.store, 6).load_state_dict(saved[0])


def test_errors_reach_the_caller_and_no_thread_stays(store):
    def threads():
        return [t for t in threading.enumerate() if t.name.startswith("peract2-zarr")]

    loader = make_loader(store, 2, False)
    for _ in loader:
        assert threads()
        break
    assert not threads()
    held = iter(loader)
    next(held)
    loader.close()
    assert not threads()
    (store / "rgb/9.0.0.0.0").unlink()
    with pytest.raises(DataError, match="rgb, row 9"):
        list(loader)
    assert not threads()


@pytest.mark.parametrize("way", ["dataset", "loader"])
def test_options(clean, way):
    options = {
        "relative_actions": True,
        "rotation": "6d",
        "point_clouds": True,
        "cameras": ["wrist_left"],
        "arrays": ["action", "proprioception"],
        "transform": lambda item: item | {"twice": 2 * item["action"]},
    }
    if way == "loader":
        (batch,) = make_loader(clean.store, 18, False, **options)
    else:
        (batch,) = DataLoader(KeyframeDataset(clean.store, **options), 18)
    values = arrays(clean.store)
    assert set(batch) == {"action", "proprioception", "point_cloud", "twice", "task", "instruction"}
    motion, history = (
        geometry.convert_pose(batch[n], "6d", "xyzw") for n in ("action", "proprioception")
    )
    target = geometry.absolute_pose(motion, history[:, -1:]).numpy()
    np.testing.assert_allclose(
        geometry.pose_to_matrix(target), geometry.pose_to_matrix(values["action"]), atol=1e-5
    )
    points = geometry.depth_to_points(
        *(values[name][:, 1:2] for name in ("depth", "intrinsics", "extrinsics"))
    )
    np.testing.assert_allclose(batch["point_cloud"].numpy(), np.moveaxis(points, -1, 2), atol=1e-6)
    assert torch.equal(batch["twice"], 2 * batch["action"])


def test_batches_are_filled_in_pinned_memory_where_cuda_exists(clean, monkeypatch):
    pinned, empty = [], torch.empty

    def allocate(*arguments, pin_memory=False, **options):
        tensor = empty(*arguments, **options)
        pinned.extend([tensor] * pin_memory)
        return tensor

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: pinned.append(self) or self)
    assert_one_exact_epoch(batches := list(make_loader(clean.store, 9)), clean.store)
    assert all(any(b[name] is t for t in pinned) for b in batches for name in ("rgb", "action"))


def test_a_normaliser_loads_the_statistics(clean, tmp_path):
    (tmp_path / "stats.json").write_text(json.dumps(stats(clean.store)))
    action = torch.from_numpy(arrays(clean.store)["action"])
    for mode in ("standard", "quantile", "range"):
        normaliser = Normaliser(tmp_path / "stats.json", mode=mode)
        torch.testing.assert_close(normaliser.inverse(scaled := normaliser(action)), action)
    torch.testing.assert_close(scaled[..., :3].amax(dim=0), torch.ones(1, 2, 3))


@pytest.mark.slow
def test_the_example_policy_learns(sample):
    command = [sys.executable, ROOT / "scripts/train_example.py", sample.store]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    losses = list(map(float, re.findall(r"loss (\S+)", output)))
    assert losses[-1] < losses[0] / 3
    assert re.search(r"held out.*position [\d.]+ cm, rotation [\d.]+ degrees, gripper", output)
    assert len(re.findall(r"step \d+: 18 numbers", output)) == 3


RANK = """
import sys, torch.distributed as dist
from peract2_zarr.training import make_loader
store, file, rank = sys.argv[1:]
early = make_loader(store, 4)
dist.init_process_group("gloo", f"file://{file}", world_size=2, rank=int(rank))
loaders = early, make_loader(store, 4), make_loader(store, 4, world_size=1)
rows = [[(3 * b["episode_id"] + (b["frame_id"] + 1) // 4).tolist() for b in it] for it in loaders]
print([sum(batches, []) for batches in rows])
dist.destroy_process_group()
"""


def test_two_real_ranks_get_disjoint_rows_whichever_is_made_first(clean, tmp_path):
    command = [sys.executable, "-c", RANK, clean.store, tmp_path / "rendezvous"]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    ranks = [subprocess.Popen([*command, r], stdout=subprocess.PIPE, env=loopback) for r in "01"]
    first, second = (
        json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks
    )
    for made in (0, 1):
        assert sorted(first[made] + second[made]) == list(range(18))
    assert sorted(first[2]) == sorted(second[2]) == list(range(18))


def test_a_state_is_loaded_before_the_process_group_exists(clean):
    loader = make_loader(clean.store, 4, rank=0, world_size=2)
    next(iter(loader))
    early = make_loader(clean.store, 4)
    early.load_state_dict(loader.state_dict())
    with pytest.raises(UsageError, match="world_size: 2 saved, 1 now"):
        iter(early)


def test_weights(store):
    weights = np.float32([0, 1, 5] * 6)
    annotate(store, "weight", weights)
    for given_as in (weights, "weight"):
        loader = make_loader(store, 6, weights=given_as, arrays=["episode_id", "frame_id"])
        drawn = Counter(row for _ in range(40) for batch in loader for row in rows_of(batch))
        np.testing.assert_allclose([drawn[row] / 40 for row in range(18)], weights / 2, atol=0.25)
    lopsided = make_loader(store, 18, weights=np.arange(18) ** 2, balance_tasks=True)
    assert Counter(next(iter(lopsided))["task"]) == dict.fromkeys(TASKS, 9)
    with pytest.raises(UsageError, match="weights"):
        loader.load_state_dict(make_loader(store, 6).state_dict())
    for wrong in (weights[1:], -weights, "rgb"):
        with pytest.raises(UsageError, match="weights"):
            make_loader(store, weights=wrong)


def test_several_stores_read_as_their_merge(clean, tmp_path):
    paths = [tmp_path / "a.zarr", tmp_path / "b.zarr", clean.store]
    for path, tasks in zip(paths, (["own", TASKS[1]], ["other"]), strict=False):
        convert(make_tree(path.with_suffix(""), tasks, 1, seed=len(tasks) * 1000), path)
    merged = merge(paths, tmp_path / "m.zarr").path
    for selection in ({}, {"tasks": ["other", TASKS[1]], "cameras": ["wrist_left"]}):
        (joined,), (whole,) = (make_loader(p, 64, **selection) for p in (paths, merged))
        assert {n: np.asarray(v).tolist() for n, v in joined.items()} == {
            n: np.asarray(v).tolist() for n, v in whole.items()
        }
    convert(clean.source, paths[0], size=4, overwrite=True)
    with pytest.raises(UsageError, match=r"(?s)rgb: .*4, 4.*arrays="):
        KeyframeDataset(paths)
    assert len(KeyframeDataset(paths, arrays=["action"])) == 39


@pytest.mark.parametrize(("name", "advice"), [("num_workers", "threads="), ("sampler", "weights=")])
def test_dataloader_arguments_get_advice(clean, name, advice):
    with pytest.raises(UsageError, match=f"{name} is an argument of torch's DataLoader.*{advice}"):
        make_loader(clean.store, **{name: 2})
