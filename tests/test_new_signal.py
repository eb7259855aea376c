"""A signal that a source declares, and of which no other module knows."""

import numpy as np
import pyarrow.parquet as parquet

from peract2_zarr import PolicyAdapter, StoreWriter, open_store, validate
from peract2_zarr.export import export_lerobot
from peract2_zarr.training import make_loader
from tests.factories import wandering


def test_it_is_stored_chunked_normalised_exported_and_live(out, tmp_path):
    episode = wandering(0, filmed=False)
    touch = np.random.default_rng(0).uniform(100, 900, (30, 2)).astype(np.float32)
    with StoreWriter(out, preset="dense", fps=10) as writer:
        declared = {"signals": {"touch": touch}, "columns": {"touch": ["thumb", "index"]}}
        writer.add_arrays("t", **episode, **declared, commanded_signals={"suction": -touch})
    np.testing.assert_array_equal(open_store(out).read("touch"), touch[:-1])
    assert validate(out, deep=True).ok

    options = {"shuffle": False, "frame_history": 2, "action_horizon": 3}
    batch = next(iter(make_loader(out, **options)))
    np.testing.assert_array_equal(batch["touch"][5], touch[4:6])
    np.testing.assert_array_equal(batch["suction"][5], -touch[5:8])

    loader = make_loader(out, normalise="standard", **options)
    scaled = next(iter(loader))["touch"]
    expected = (touch[5] - touch[:-1].mean(axis=0)) / touch[:-1].std(axis=0)
    np.testing.assert_allclose(scaled[5, -1], expected, atol=0.06)

    adapter = PolicyAdapter(loader.recipe)
    for step in range(6):
        item = adapter.encode(touch=touch[step], **{n: v[step] for n, v in episode.items()})
    np.testing.assert_array_equal(item["touch"], scaled[5])

    root = export_lerobot(out, tmp_path / "export", progress=False)
    table = parquet.read_table(next(root.glob("data/*/*.parquet")))
    (name,) = [name for name in table.column_names if name.endswith("touch")]
    np.testing.assert_array_equal(table[name].to_pylist(), touch[:-1])
    assert '"thumb"' in (root / "meta/info.json").read_text()


def test_an_export_that_is_read_as_poses_names_what_it_leaves_out(out, tmp_path, cli):
    touch = np.linspace(0, 1, 60, dtype=np.float32).reshape(30, 2)
    with StoreWriter(out, preset="dense", fps=10) as writer:
        writer.add_arrays("t", **wandering(0, filmed=False), signals={"touch": touch})
    root = export_lerobot(out, tmp_path / "export", progress=False)
    assert "touch is left out" in cli("convert", root, "-o", tmp_path / "poses.zarr").out

    (robot := tmp_path / "robot.toml").write_text('state = "observation.state"')
    kept = tmp_path / "kept.zarr"
    assert cli("convert", root, "-o", kept, "--preset", "dense", "--robot", robot).status == 0
    np.testing.assert_array_equal(open_store(kept).read("touch"), touch[:-1])
