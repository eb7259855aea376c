"""An episode has one name, its path, wherever episodes are shown, chosen or left out."""

import json
import shutil

import pytest

from peract2_zarr import UsageError, open_store, subset, validate, view
from peract2_zarr.export import export_replay
from peract2_zarr.training import KeyframeDataset, make_loader
from tests.factories import TASKS, make_episode, make_tree
from tests.stores import assert_same, convert

PATHS = [f"{task}/all_variations/episodes/episode{n}" for task in TASKS for n in range(3)]
BAD = [PATHS[1], PATHS[5]]
KEPT = [path for path in PATHS if path not in BAD]


def paths(store):
    return [episode.path for episode in open_store(store).episodes]


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "bad.txt").write_text(f"# Suspects\n{BAD[0]}  # a reason\n\n{BAD[1]}\n")
    return tmp_path / "bad.txt"


def test_converting_subsetting_and_reading_leave_out_the_same(clean, tmp_path, listed, cli):
    for command, source in (("convert", clean.source), ("subset", clean.store)):
        for at, flags in enumerate([("--exclude", *BAD), ("--exclude-file", listed)]):
            out = tmp_path / f"{command}{at}.zarr"
            assert cli(command, source, "-o", out, *flags).status == 0
            assert paths(out) == KEPT and validate(out, deep=True).ok
            assert_same(out, tmp_path / "convert0.zarr")
    expected = open_store(tmp_path / "convert0.zarr")["action"][:].tolist()
    for options in ({"exclude": BAD}, {"exclude_file": listed}, {"episodes": KEPT}):
        assert open_store(clean.store, **options)["action"][:].tolist() == expected
        assert len(KeyframeDataset(clean.store, **options)) == len(expected)
        (batch,) = make_loader(clean.store, 99, shuffle=False, **options)
        assert batch["action"].tolist() == expected


@pytest.mark.parametrize("kind", ["source", "store"])
def test_viewing_and_exporting(clean, tmp_path, listed, cli, kind):
    given = getattr(clean, kind)
    page = view(given, tmp_path / "v.html", exclude_file=listed).path.read_text()
    index = json.loads(page.split('id="index">')[1].split("</script>")[0])
    assert sorted(episode["name"] for episode in index["episodes"]) == KEPT
    assert "Shows 1 of 6" in cli("view", given, "-o", tmp_path / "v.html", "--episodes", BAD[1]).out
    export_replay(given, tmp_path / "replay", exclude=BAD)
    text = "".join(file.read_text() for file in (tmp_path / "replay").glob("*.jsonl"))
    assert [path for path in PATHS if path in text] == KEPT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("{0}\r\n{1}\r\n", "utf-8-sig"),
        ("{0}\r{1}", "utf-8"),
        ('  "{0}",\n\t./{1}/ \n{0}\n', "utf-8"),
        ("{0} # détour\n/downloads/{1}\n", "utf-8"),
    ],
)
def test_a_list_as_people_save_it(clean, tmp_path, text, encoding):
    (tmp_path / "bad.txt").write_bytes(text.format(*BAD).encode(encoding))
    assert paths(open_store(clean.store, exclude_file=tmp_path / "bad.txt")) == KEPT


@pytest.mark.parametrize(
    ("name", "message"),
    [(PATHS[0] + "0", "episode00"), ("episode1", "Give the whole path"), (PATHS, "[Ee]very")],
)
def test_a_name_that_fits_none_or_several_is_an_error(clean, out, name, message):
    for call in (convert, subset):
        with pytest.raises(UsageError, match=message):
            call(clean.source if call is convert else clean.store, out, exclude=name)
    assert not out.exists()


def test_names_outlive_editing_and_an_append_brings_no_episode_back(clean, tmp_path, out):
    convert(clean.source, out, exclude=BAD)
    assert paths(subset(out, tmp_path / "less.zarr", exclude=KEPT[0]).path) == KEPT[1:]
    convert(clean.source, out, append=True, exclude=BAD[:1])
    assert paths(out) == KEPT
    assert "excluded before, so it stays out" in str(convert(clean.source, out))
    assert convert(clean.source, out, overwrite=True).episodes == 6


@pytest.mark.parametrize("is_readable", [True, False])
def test_what_was_excluded_stays_out_until_it_is_recorded_anew(source, tmp_path, out, is_readable):
    if not is_readable:
        (source / BAD[0] / "low_dim_obs.pkl").write_bytes(b"cut")
    convert(source, out, exclude=BAD[0], tasks=BAD[0].split("/")[0])
    copy = subset(out, tmp_path / "copy.zarr").path
    for store in (out, copy):
        convert(source, store, append=True)
        assert sorted(paths(store)) == sorted(set(PATHS) - {BAD[0]})
    shutil.rmtree(source / BAD[0])
    make_episode(source / BAD[0], seed=77)
    assert convert(source, out, append=True).episodes == 6


def test_excluding_from_val_says_nothing_of_train(tmp_path):
    for seed, split in enumerate(("train", "val")):
        make_tree(tmp_path / "raw" / split, seed=seed * 1000, kinds=())
    report = convert(tmp_path / "raw", tmp_path / "out", exclude=f"val/{PATHS[2]}")
    assert [store.notes for store in report.stores] == [(), ()]


def test_one_list_serves_train_and_val(tmp_path):
    for seed, split in enumerate(("train", "val")):
        make_tree(tmp_path / "raw" / split, seed=seed * 1000, kinds=())
    names = [f"train/{PATHS[0]}", f"val/{PATHS[1]}"]
    convert(tmp_path / "raw", tmp_path / "whole")
    convert(tmp_path / "raw", tmp_path / "less", exclude=names)
    for split, name in zip(("train", "val"), names, strict=True):
        expected = [f"{split}/{path}" for path in PATHS if f"{split}/{path}" != name]
        assert paths(tmp_path / f"less/{split}.zarr") == expected
        assert paths(open_store(tmp_path / f"whole/{split}.zarr", exclude=names)) == expected


def test_info_lists_the_names_and_keyframes_says_what_takes_a_store(clean, cli):
    printed = cli("info", clean.store, "--episodes").out
    assert all(path in printed for path in PATHS)
    refused = cli("keyframes", clean.store)
    assert refused.status == 2 and "audit" in refused.err and "view" in refused.err
