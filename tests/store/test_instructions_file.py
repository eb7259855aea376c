"""The `instructions.json` in a folder matches the stores in it."""

import json
import shutil

import pytest

from peract2_zarr import DataError, open_store, subset, validate
from tests.factories import TASKS
from tests.stores import convert, write_foreign


def beside(out):
    return json.loads((out.parent / "instructions.json").read_text())


def by_variation(*texts):
    return {"0": list(texts), "1": list(texts)}


def test_a_replaced_stores_texts_go_unless_another_has_them(clean, out):
    convert(clean.source, out, instructions=dict.fromkeys(TASKS, ("old", "shared")))
    other = out.with_name("other.zarr")
    convert(clean.source, other, tasks=TASKS[0], instructions={TASKS[0]: "shared"})
    (out.parent / "instructions.json").write_text(json.dumps(beside(out) | {"mine": {"0": ["x"]}}))
    convert(clean.source, out, overwrite=True, tasks=TASKS[0], instructions={TASKS[0]: "new"})
    assert beside(out) == {TASKS[0]: by_variation("shared", "new"), "mine": {"0": ["x"]}}
    subset(open_store(out, instructions={TASKS[0]: "newer"}), other, overwrite=True)
    assert beside(out)[TASKS[0]] == by_variation("new", "newer")


def test_the_texts_of_a_deleted_store_are_set_aside(clean, out):
    convert(clean.source, out, instructions=dict.fromkeys(TASKS, "old"))
    shutil.rmtree(out)
    convert(clean.source, out, instructions=dict.fromkeys(TASKS, "new"))
    assert beside(out) == dict.fromkeys(TASKS, by_variation("new"))
    assert "old" in (out.parent / "instructions.json.aside-1").read_text()


def test_a_foreign_store_keeps_the_texts_that_it_relies_on(clean, out):
    convert(clean.source, out)
    foreign = write_foreign(out.with_name("theirs.zarr"), out)
    convert(clean.source, out, overwrite=True, instructions=dict.fromkeys(TASKS, "new"))
    assert "do it 0" in open_store(foreign).instructions(0)


def test_a_damaged_file(clean, out, tmp_path):
    foreign = write_foreign(out.with_name("theirs.zarr"), clean.store)
    (file := out.parent / "instructions.json").write_text('{"a": ')
    for call in (
        lambda: convert(clean.source, out),
        lambda: open_store(foreign).instructions(0),
        lambda: subset(foreign, tmp_path / "a.zarr"),
    ):
        with pytest.raises(DataError, match=r"instructions\.json is no UTF-8 table"):
            call()
    assert (validate(foreign).ok, file.read_text(), out.exists()) == (False, '{"a": ', False)
    assert open_store(foreign, instructions={}).instructions(0) == ()
    file.unlink()
    assert convert(clean.source, out).episodes == 6
