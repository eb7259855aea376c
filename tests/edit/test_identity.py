"""An episode stays itself through every edit, and a name never comes to mean another."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from peract2_zarr import (
    DataError,
    UsageError,
    audit,
    merge,
    open_store,
    pack,
    rechunk,
    split,
    subset,
)
from peract2_zarr.export import export_lerobot, export_replay
from peract2_zarr.selection.exclude_file import line_for
from tests.factories import TASKS, episode_folder, make_episode, make_tree, wandering
from tests.stores import convert, write_episodes, write_foreign

ODD_NAMES = [None, None, "1", "001", "take", "take #2", "#3", "a/take", 'say "x",', "é\n@0000abcd"]


def paths(store, **selection):
    return [episode.path for episode in open_store(store, **selection).episodes]


def identities(store):
    return [episode.identity for episode in open_store(store).episodes]


def takes(store):
    """Each recording has its own variation."""
    return [episode.variation for episode in open_store(store).episodes]


class Edits(RuleBasedStateMachine):
    """`printed` has each name that was ever shown, with its line for a file and its recording."""

    @initialize(names=st.lists(st.sampled_from(ODD_NAMES), min_size=3, max_size=4))
    def start(self, names):
        self.folder, self.made, self.recorded, self.printed = Path(tempfile.mkdtemp()), 0, 0, []
        self.store = self.record(self.fresh(), names)

    def teardown(self):
        shutil.rmtree(getattr(self, "folder", ""), ignore_errors=True)

    def fresh(self):
        self.made += 1
        return self.folder / f"{self.made}/s.zarr"

    def record(self, path, names):
        numbers = range(self.recorded, self.recorded + len(names))
        self.recorded += len(names)
        episodes = [wandering(n, 4, filmed=False) | {"variation": n} for n in numbers]
        return self.shown(write_episodes(path, episodes, names=names, append=True, compact=True))

    def shown(self, path):
        episodes = open_store(path).episodes
        assert len({episode.path for episode in episodes}) == len(episodes)
        for episode in episodes:
            assert [e.id for e in open_store(path, episodes=episode.path).episodes] == [episode.id]
            line = line_for(episode.path, episode.identity[:8], "a reason # with a mark")
            self.printed.append((episode.path, line, episode.variation))
        return path

    @rule(name=st.sampled_from(ODD_NAMES))
    def append(self, name):
        self.record(self.store, [name])

    @rule(names=st.lists(st.sampled_from(ODD_NAMES), min_size=1, max_size=2), first=st.booleans())
    def merge_another(self, names, first):
        stores = [self.store, self.record(self.fresh(), names)][:: -1 if first else 1]
        self.store = self.shown(merge(stores, self.fresh(), progress=False).path)

    @precondition(lambda self: len(takes(self.store)) > 2)
    @rule(side=st.integers(0, 1))
    def take_a_half(self, side):
        halves = split(self.store, self.fresh().parent, val_fraction=0.5, progress=False)
        self.store = self.shown(halves[side].path)

    @precondition(lambda self: len(takes(self.store)) > 1)
    @rule(data=st.data(), keep=st.booleans())
    def exclude(self, data, keep):
        name, line, take = data.draw(st.sampled_from(self.printed))
        (file := self.folder / "exclude.txt").write_text(line, "utf-8")
        expected = [own for own in takes(self.store) if own != take]
        assert takes(open_store(self.store, exclude_file=file)) == expected
        try:
            assert takes(open_store(self.store, exclude=name)) == expected
        except UsageError as error:  # Since it was shown, another recording has got that name.
            assert "fits" in str(error)
            assert len({own for other, _, own in self.printed if other.startswith(name)}) > 1
        if keep:
            self.store = self.shown(subset(self.store, self.fresh(), exclude_file=file).path)


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=12, stateful_step_count=8)


def test_the_identity_follows_from_the_recording_alone(clean, tmp_path, out):
    expected = identities(clean.store)
    moved = shutil.copytree(clean.source, tmp_path / "val")
    episode_folder(moved, 2).rename(episode_folder(moved, 7))
    convert(moved, out, preset="dense", size=4, cameras=["front"], gripper_range=(0, 2))
    edited = subset(out, tmp_path / "a.zarr", drop_idle=True).path
    edited = rechunk(edited, tmp_path / "b.zarr", shuffle=True).path
    assert identities(pack(edited, tmp_path / "c.zarr.zip").path) == expected
    assert len(set(expected)) == 6
    convert(export_lerobot(clean.store, tmp_path / "lerobot"), tmp_path / "back.zarr")
    assert identities(tmp_path / "back.zarr") == expected
    export_replay(clean.source, tmp_path / "replay")
    headers = [file.read_text() for file in sorted((tmp_path / "replay").glob("*.jsonl"))]
    assert all(identity in text for identity, text in zip(expected, headers, strict=True))


def test_another_codes_store_keeps_its_names_and_identities(clean, tmp_path):
    foreign = write_foreign(tmp_path / "f.zarr", clean.store)
    names, known = paths(foreign), identities(foreign)
    fewer = subset(foreign, tmp_path / "fewer.zarr", exclude=names[0], drop_idle=True).path
    assert (paths(fewer), identities(fewer)) == (names[1:], known[1:]) and len(set(known)) == 6
    assert paths(fewer, exclude=names[:3]) == names[3:]


def test_two_recordings_with_one_path(clean, tmp_path):
    other = make_tree(tmp_path / "tuesday", seed=500)
    convert([clean.source, other], both := tmp_path / "both.zarr", images="none")
    first, second = (own for own in paths(both) if own.startswith(paths(clean.store)[0]))
    assert first == f"{paths(clean.store)[0]}@{identities(clean.store)[0][:8]}"
    with pytest.raises(UsageError, match=f"fits .*{second}"):
        open_store(both, exclude=paths(clean.store)[0])
    with pytest.raises(UsageError, match="Unknown episode"):
        open_store(both, exclude=first[:-8] + "12345678")
    (keys := tmp_path / "keys.json").write_text(json.dumps({second: [0, 2, 5]}))
    options = {"exclude": first, "instructions": {second: ["mine"]}, "keyframes_file": keys}
    convert([clean.source, other], less := tmp_path / "less.zarr", images="none", **options)
    store = open_store(less, episodes=second)
    assert (store.read("frame_id").tolist(), store.instructions(0)) == ([0, 2], ("mine",))
    assert paths(less) == paths(both)[1:] == paths(less, exclude=first)
    assert paths(clean.store, exclude=first) == paths(clean.store)[1:]


def test_a_doubled_store_loses_just_its_duplicates(clean, tmp_path):
    twice = merge([clean.store] * 2, tmp_path / "twice.zarr").path
    assert all(name.endswith(".2") for name in audit(twice, out=tmp_path / "s.txt").suspects)
    once = subset(twice, tmp_path / "once.zarr", exclude_file=tmp_path / "s.txt").path
    assert identities(once) == identities(clean.store)
    assert paths(once, exclude_file=tmp_path / "s.txt") == paths(once)


def test_a_repeat_whose_pictures_differ_is_kept(tmp_path):
    same, relit = wandering(0), wandering(0)
    relit["rgb"]["top"][1:] //= 2
    stores = [
        write_episodes(tmp_path / f"{at}.zarr", [own]) for at, own in enumerate((same, relit, same))
    ]
    merged = merge(stores, tmp_path / "m.zarr", drop_repeats=True)
    assert merged.episodes == 2 and "of 2.zarr repeats wander/0 of 0.zarr" in str(merged)
    assert [f.kind for f in audit(stores).findings] == ["duplicate", "same_motion"]


def test_a_new_recording_is_not_taken_for_the_one_that_had_its_name(source, tmp_path, out):
    convert(source, out)
    old = open_store(out).episodes[1]
    (file := tmp_path / "bad.txt").write_text(line_for(old.path, old.identity[:8]))
    kept = subset(out, tmp_path / "kept.zarr", exclude_file=file).path
    episode_folder(source, 1).rename(episode_folder(source, 8))
    episode_folder(source, 2).rename(episode_folder(source, 9))
    make_episode(episode_folder(source, 1), 77, variation=1)
    with pytest.raises(UsageError, match=r"that of .*episode8"):
        convert(source, kept, append=True, exclude_file=file)
    report = convert(source, kept, append=True)
    assert "an edit took it out" in str(report) and "under another name" in str(report)
    assert report.stores[0].added == 1 and paths(kept)[-1].startswith(f"{old.path}@")
    assert len(paths(kept, exclude_file=file)) == 6
    shutil.rmtree(episode_folder(source, 8))
    assert convert(source, out, overwrite=True, exclude_file=file).episodes == 6


def test_one_file_serves_every_part_and_a_typing_mistake_is_still_an_error(tmp_path):
    for seed, name in enumerate(("train", "val")):
        make_tree(tmp_path / "raw" / name, seed=seed * 1000, kinds=())
    (episode_folder(tmp_path / "raw/train", 1) / "low_dim_obs.pkl").write_bytes(b"cut")
    (unreadable,) = audit(tmp_path / "raw/train").suspects
    names = [
        unreadable,
        f"val/{TASKS[0]}/all_variations/episodes/episode0",
        unreadable.replace(*TASKS),
    ]
    convert(tmp_path / "raw", tmp_path / "out", on_error="skip", tasks=TASKS[0])
    train, val = (tmp_path / "out" / name for name in ("train.zarr", "val.zarr"))
    halves = split(val, tmp_path / "halves")
    assert [len(paths(store, exclude=names)) for store in (train, val)] == [2, 2]
    held_out = paths(halves[1].path)
    assert paths(halves[0].path, exclude=[*held_out, names[0]]) == paths(halves[0].path)
    for store in (train, val, halves[0].path):
        with pytest.raises(UsageError, match="Unknown episode"):
            open_store(store, exclude=names[1] + "7")


def test_digits_are_a_name_where_episodes_are_named_so(tmp_path, cli, out):
    episodes = [wandering(n, filmed=False) | {"variation": n} for n in range(3)]
    store = write_episodes(tmp_path / "s.zarr", episodes, names=["1", "2", "003"])
    assert cli("subset", store, "-o", out, "--exclude", "1", "003").status == 0
    assert takes(out) == [1] == takes(open_store(store, episodes=1))
    assert "Unknown episode '0'" in cli("subset", store, "-o", out, "--exclude", "0").err


def test_a_split_hardly_changes_when_an_episode_is_dropped_and_keeps_copies_together(tmp_path):
    episodes = [wandering(n % 14, 4, filmed=False) | {"variation": n} for n in range(18)]
    store = write_episodes(tmp_path / "s.zarr", episodes, compact=True)

    def held_out(at, **selection):
        halves = split(open_store(store, **selection), tmp_path / str(at), val_fraction=0.3)
        train, val = ({take % 14 for take in takes(half.path)} for half in halves)
        assert not train & val
        return val

    before = held_out("all")
    moved = [(held_out(at, exclude=at) ^ before) - {at} for at in range(14)]
    assert len(before) == 4 and max(map(len, moved)) == 1 and moved[:4] == [set()] * 4


@pytest.fixture
def leaky(tmp_path):
    make_tree(tmp_path / "raw/train", TASKS[:1])
    make_tree(tmp_path / "raw/val", TASKS[:1], 1, seed=50)
    shutil.copytree(
        episode_folder(tmp_path / "raw/train", 2), episode_folder(tmp_path / "raw/val", 1)
    )
    return tmp_path / "raw"


def test_splits_that_share_a_recording_are_refused_with_what_to_exclude(leaky, tmp_path, cli):
    out = tmp_path / "out"
    for flags in (["--dry-run"], []):
        refused = cli("convert", leaky, "-o", out, *flags)
        assert refused.status == 1 and not list(out.glob("*.zarr"))
    remedy = refused.err.split("Pass ")[1].strip().rstrip(".").split()
    assert remedy == ["--exclude", f"train/{TASKS[0]}/all_variations/episodes/episode2"]
    assert cli("convert", leaky, "-o", out, *remedy).status == 0
    assert convert(leaky / "train", out / "train.zarr", append=True).episodes == 2
    with pytest.raises(DataError, match="share 1 recording"):
        convert(leaky / "train", out / "train.zarr", overwrite=True)
    assert "share 1 recording" in str(convert(leaky, tmp_path / "published", preset="3dfa"))
    frame = episode_folder(leaky / "val", 1) / "front_rgb/rgb_0000.png"
    shutil.copy(frame.with_name("rgb_0001.png"), frame)
    assert np.sum([s.episodes for s in convert(leaky, tmp_path / "relit").stores]) == 5
