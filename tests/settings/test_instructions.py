import json

import numpy as np
import pytest

from peract2_zarr import StoreWriter, UsageError, annotate, merge, open_store, subset
from peract2_zarr.training import KeyframeDataset, make_loader
from tests.factories import TASKS, live_episode, make_tree
from tests.stores import convert


def texts(path, **options):
    store = open_store(path, **options)
    return [store.instructions(episode.rows[0]) for episode in store.episodes]


def test_each_episode_keeps_its_own_through_appends_and_edits(tmp_path):
    for path, thing in (("a", "apple"), ("a", "knife"), ("a", None), ("b", "cup")):
        with StoreWriter(tmp_path / path, joints=False, images="rgb", append=True) as writer:
            writer.add_arrays("pick", **live_episode(0) | {"instructions": [thing] * bool(thing)})
    merge([tmp_path / "b", tmp_path / "a"], tmp_path / "m.zarr")
    assert texts(tmp_path / "m.zarr") == [("cup",), ("apple",), ("knife",), ()]
    (batch,) = make_loader(tmp_path / "m.zarr", 12, False)
    assert batch["instruction"][::3] == ["cup", "apple", "knife", ""]


def test_supplied_texts(tmp_path, out, cli, caplog):
    source = make_tree(tmp_path / "raw", extras=False, kinds=())
    last = f"{TASKS[1]}/all_variations/episodes/episode2"
    table = {"coordinated_lift_ball": "lift", TASKS[1]: {"0": ["a", "b"], "1": "c"}, last: ["own"]}
    (tmp_path / "texts.json").write_text(json.dumps(table), "utf-16")
    expected = [*[("lift",)] * 3, ("a", "b"), ("c",), ("own",)]
    convert(source, tmp_path / "bare/s.zarr")
    assert texts(tmp_path / "bare/s.zarr", instructions=table) == expected
    subset(open_store(tmp_path / "bare/s.zarr", instructions=table), tmp_path / "kept/s.zarr")
    assert cli("convert", source, "-o", out, "--instructions", tmp_path / "texts.json").status == 0
    assert texts(out) == texts(tmp_path / "kept/s.zarr") == expected
    assert KeyframeDataset(out, instructions={TASKS[0]: "new"})[0]["instruction"] == "new"
    assert f"no texts for {TASKS[1]}" in caplog.text
    for wrong, message in (
        ({"bimanual_lift_tray": ["x"]}, "the tasks here are"),
        ({TASKS[0]: {"a": 1}}, "Write it"),
    ):
        with pytest.raises(UsageError, match=message):
            convert(source, out, instructions=wrong)


def test_a_users_own_array_wins(store):
    annotate(store, "instruction", [f"row {row}" for row in range(18)])
    assert next(iter(make_loader(store, 2, False)))["instruction"] == ["row 0", "row 1"]
    assert KeyframeDataset(store, arrays=["action"])[4]["instruction"] == "row 4"
    annotate(store, "instruction", np.arange(36).reshape(18, 2), overwrite=True)
    assert KeyframeDataset(store)[4]["instruction"].tolist() == [8, 9]


@pytest.mark.parametrize(
    "edit", [lambda old: ["new"], lambda old: [*old, "new"], lambda old: old[1:]]
)
def test_an_edited_file_beside_the_store_is_pointed_out(clean, out, caplog, edit):
    convert(clean.source, out)
    convert(clean.source, out.with_name("other.zarr"), instructions=dict.fromkeys(TASKS, "more"))
    texts(out)
    assert "other texts" not in caplog.text
    table = json.loads((path := out.with_name("instructions.json")).read_text())
    table[TASKS[0]]["0"] = edit(table[TASKS[0]]["0"])
    path.write_text(json.dumps(table))
    convert(clean.source, out)
    assert texts(out) == texts(clean.store)
    assert caplog.text.count(f"pass `instructions={str(path)!r}") == 1
    assert texts(out, instructions=path)[0] == tuple(table[TASKS[0]]["0"])
