"""Python is told the keyword, and the command line the flag."""

import ast
import json
import re

import pytest

from peract2_zarr import DataError, PolicyAdapter, UsageError, open_store, split
from peract2_zarr.messages.options import as_flags
from peract2_zarr.settings.settings import SETTING_FLAGS
from tests.conftest import ROOT
from tests.factories import episode_folder, make_tree
from tests.stores import convert, set_value, write_foreign


@pytest.mark.parametrize(
    ("keyword", "flag"),
    [
        ("`on_error='skip'`", "--on-error skip"),
        ("`masks=True` or `joints=False`", "--masks or --no-joints"),
        ("`tasks=`, `history`", "--tasks, --history"),
        ("`size=1`", "--size 1"),
        ("`tolerance` is 0", "--keyframes.tolerance is 0"),
        ("`cameras=['front', 'my cam']`", "--cameras front 'my cam'"),
        ("`depth_units={'wrist': 'unit'}`", "--depth-units wrist unit"),
        (r"`cameras=['\x1b']`", r"--cameras '\x1b'"),
        ("`other=1` and `size=[` and size=1", "`other=1` and `size=[` and size=1"),
    ],
)
def test_a_keyword_as_its_flag(keyword, flag):
    assert as_flags(keyword, SETTING_FLAGS) == flag


def test_errors(clean, source, out, cli):
    with pytest.raises(UsageError, match=r"^`val_fraction` is 2"):
        split(clean.store, out, val_fraction=2)
    assert "--val-fraction is 2" in cli("split", clean.store, "-o", out, "--val-fraction", 2).err
    (episode_folder(source, 1) / "low_dim_obs.pkl").write_bytes(b"")
    with pytest.raises(DataError, match="pass `on_error='skip'` to"):
        convert(source, out, workers=2)
    assert "pass --on-error skip to" in cli("convert", source, "-o", out).err


def test_what_a_store_has_recorded(source, out, cli):
    (episode_folder(source, 1) / "front_rgb/rgb_0000.png").unlink()
    said = cli("convert", source, "-o", out, "--on-error", "skip").out
    (listed,) = json.loads(cli("info", out, "--json").out)["skipped"]
    for text in (said, listed["reason"], cli("info", out).out):
        assert "pass --cameras wrist_left wrist_right to" in text
    (recorded,) = open_store(out).metadata.skipped
    assert "pass `cameras=['wrist_left', 'wrist_right']` to" in recorded["reason"]


def test_notices(clean, tmp_path, cli, caplog):
    foreign = write_foreign(tmp_path / "f.zarr", clean.store)
    set_value(foreign, "task_id", slice(None), 99)
    cli("info", foreign)
    assert open_store(foreign).tasks[99] == "task_99"
    assert [text.split()[-1] for text in caplog.messages] == ["--task-names.", "`task_names=`."]


def test_only_the_command_line_spells_flags():
    """Except within a whole command, such as `peract2-zarr info --episodes`."""
    package, found = ROOT / "peract2_zarr", []
    for path in set(package.rglob("*.py")) - {
        *package.glob("cli/*"),
        *package.glob("*/options.py"),
    }:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found += re.findall(r"(?<![!-])--[a-z].*", re.sub("`.*?`", "", node.value))
    assert found == []


def test_names_that_look_like_keywords_stay_as_they_are(tmp_path, out, cli):
    task = "press `size=1`"
    source = make_tree(tmp_path / "raw", [task], 1, kinds=())
    for command in (
        ["convert", source, "-o", out],
        ["info", out, "--episodes"],
        ["info", out, "--json"],
        ["stats", out],
        ["keyframes", source, "--json"],
        ["audit", out, out, "--json"],
    ):
        said = cli(*command).out
        assert task in said and "--size" not in said
    (episode_folder(source, 0, task) / "low_dim_obs.pkl").write_bytes(b"")
    assert f"{task}/all_variations" in cli("convert", source, "-o", tmp_path / "b.zarr").err


@pytest.mark.parametrize(
    "flag", ["--config", "--instructions", "--keyframes-file", "--exclude-file", "--exclude", "--x"]
)
def test_a_urls_secrets_are_never_shown(clean, out, cli, flag):
    url = "https://me:s3cr3t@127.0.0.1/a.json?token=s3cr3t"
    for words in ([flag, url], [f"{flag}={url}"]):
        result = cli("convert", clean.source, "-o", out, *words)
        assert (result.status, "s3cr3t" in result.out + result.err) == (2, False)
    for call in (
        lambda: convert(clean.source, out, config=url),
        lambda: convert(clean.source, out, keyframes_file=url),
        lambda: open_store(clean.store, instructions=url),
        lambda: open_store(clean.store, exclude_file=url),
        lambda: PolicyAdapter.load(url),
    ):
        with pytest.raises(UsageError, match=r"^https://127\.0\.0\.1/a\.json is a URL"):
            call()
