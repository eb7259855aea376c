"""Every real dataset without a robot file, held against its files as pyarrow and h5py read them."""

import json

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet as parquet
import pytest

from peract2_zarr import PolicyAdapter, Recipe, UsageError, open_store, stats, validate
from peract2_zarr.export import export_dp3, export_lerobot
from peract2_zarr.training import make_loader
from tests.stores import arrays, convert

PUBLIC = ["agibot", "aloha_human", "g1_dex1", "gr1_valid", "reachy2", "realman", "so101_degrees"]
DATASETS = [f"public/{name}/{name}" for name in PUBLIC]
DATASETS += [f"robots/{name}" for name in ("g1", "cloth", "so101_v3", "aloha")]


def tables(root):
    paths = sorted(root.glob("data/*/*.parquet"))
    table = pyarrow.concat_tables([parquet.read_table(path) for path in paths])
    return {name: table[name].to_pylist() for name in table.column_names}


def vectors(root):
    """State and command of all steps, and the episodes' lengths."""
    if (root / "meta").is_dir():
        table = tables(root)
        lengths = np.unique(table["episode_index"], return_counts=True)[1]
        return np.array(table["observation.state"]), np.array(table["action"]), lengths
    states, commands = [], []
    for path in sorted([*root.rglob("*.h5"), *root.rglob("*.hdf5")]):
        with h5py.File(path) as file:
            states.append(file.get("observation.state", file.get("observations/qpos"))[()])
            commands.append(file["action"][()])
    return np.concatenate(states), np.concatenate(commands), [len(own) for own in states]


@pytest.fixture(scope="module", params=DATASETS)
def recorded(request, shared, tmp_path_factory):
    root, out = shared / "data" / request.param, tmp_path_factory.mktemp("recorded") / "s.zarr"
    convert(root, out, preset="dense", images="none")
    return root, out


def test_batches_hold_the_sources_numbers(recorded):
    root, out = recorded
    state, command, lengths = vectors(root)
    assert validate(out, deep=True).ok and "state" in json.dumps(stats(out), default=str)
    (batch,) = make_loader(out, len(state), shuffle=False, action_horizon=5)
    last = np.repeat(np.cumsum(lengths) - 1, lengths)[:, None]
    ahead = np.arange(len(state))[:, None] + np.arange(5)
    np.testing.assert_array_equal(batch["state"], np.float32(state))
    np.testing.assert_array_equal(batch["action"], np.float32(command)[np.minimum(ahead, last)])
    np.testing.assert_array_equal(batch["action_mask"], ahead <= last)


def test_decoding_gives_the_recorded_commands(recorded, tmp_path):
    root, out = recorded
    state, command, _ = vectors(root)
    loader = make_loader(out, 40, shuffle=False, action_horizon=5, normalise="quantile")
    loader.recipe.save(tmp_path / "recipe.json")
    batch, adapter = next(iter(loader)), PolicyAdapter(Recipe.load(tmp_path / "recipe.json"))
    np.testing.assert_array_equal(adapter.encode(state=state[30])["state"], batch["state"][30])
    scale = np.abs(command).max(axis=0) + 1
    found = adapter.decode(batch["action"][30])
    np.testing.assert_allclose(found / scale, command[30:35] / scale, atol=1e-6)
    with pytest.raises(UsageError, match=str(state.shape[1])):
        adapter.encode(state=state[30, 1:])


def test_exports_give_the_dataset_back(recorded, tmp_path):
    root, out = recorded
    state, command, lengths = vectors(root)
    export_dp3(out, tmp_path / "dp.zarr", points=0, progress=False)
    found = arrays(tmp_path / "dp.zarr/data")
    np.testing.assert_array_equal(found["state"], np.float32(state))
    np.testing.assert_array_equal(found["action"], np.float32(command))
    fps = 30 if open_store(out).metadata.spacing == "steps" else None
    export_lerobot(out, tmp_path / "back", fps=fps, progress=False)
    for ours, theirs in zip(vectors(tmp_path / "back"), (state, command, lengths), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    if not (root / "meta").is_dir():
        return
    old, new = (
        json.loads((own / "meta/info.json").read_text()) for own in (root, tmp_path / "back")
    )
    true_rate = 18 if root.name == "cloth" else old["fps"]  # Its recorder could not keep up.
    assert (new["fps"], new["robot_type"]) == (true_rate, old.get("robot_type"))
    before, after = tables(root), tables(tmp_path / "back")
    for name in set(before) & set(old["features"]) - {"index", "episode_index", "timestamp"}:
        np.testing.assert_array_equal(np.ravel(after[name]), np.ravel(before[name]), name)
        assert new["features"][name].get("names") == old["features"][name].get("names")
    if (root / "meta/modality.json").exists():
        kept, given = (own / "meta/modality.json" for own in (tmp_path / "back", root))
        for part in ("state", "action"):
            assert json.loads(kept.read_text())[part] == json.loads(given.read_text())[part]


def test_the_humanoids_26_commands_with_its_robot_file(shared, out):
    root = shared / "data/robots/g1"
    convert(root, out, robot=root.with_suffix(".toml"), preset="dense", images="none", episodes=[0])
    state, command, _ = vectors(root)
    batch = next(iter(make_loader(out, 50, shuffle=False, action_space="recorded")))
    assert batch["action"].shape == (50, 1, 26)
    np.testing.assert_array_equal(batch["action"][:, 0], np.float32(command[:50]))
    np.testing.assert_array_equal(batch["state"], np.float32(state[:50]))
