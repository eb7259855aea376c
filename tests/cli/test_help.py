"""Every command's help, and the example in it."""

import dataclasses
import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import peract2_zarr
from peract2_zarr.cli import COMMANDS, load
from peract2_zarr.cli.arguments import StoreFilters
from peract2_zarr.settings.settings import SETTING_FLAGS
from tests.released.written import with_grippers_in_percent

CALLS = {"sample": "make_sample", "robot": "draft_robot", "keyframes": "inspect_keyframes"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_has_its_calls_keywords_with_the_same_defaults(command, cli):
    if command.startswith("export "):
        call = getattr(peract2_zarr.export, command.replace(" ", "_"))
    else:
        call = getattr(peract2_zarr, CALLS.get(command, command))
    fields = {field.name: field.default for field in dataclasses.fields(load(command))}
    if "filters" in fields:
        fields |= vars(StoreFilters())
    for name, parameter in inspect.signature(call).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD or name in ("rule", "progress", "batch_size"):
            continue
        required = parameter.default is parameter.empty
        assert fields[name] == (dataclasses.MISSING if required else parameter.default), name


def test_every_setting_has_a_flag_under_its_groups_heading(cli):
    text = cli("convert", "--help").out
    for heading in ("selection", "keyframes", "source", "array", "storage", "running"):
        assert f"{heading} options" in text
    missing = [name for name, flag in SETTING_FLAGS.items() if flag not in text]
    assert missing == ["task_keyframes", "version"]
    assert "--codec" not in cli("audit", "--help").out


@pytest.mark.parametrize("command", ["", "export", *COMMANDS])
def test_the_help_has_an_example_that_runs(command, cli, demo_folder):
    text = cli(*command.split(), "--help").out
    assert f"usage: peract2-zarr {command}" in text
    store = peract2_zarr.open_store("data/sample.zarr")
    np.save("data/rewards.npy", np.ones(len(store)))
    if command == "robot":
        peract2_zarr.export.export_lerobot(store, "data/lerobot", cameras="none")
    if command == "mend":
        with_grippers_in_percent(Path("data/old.zarr"))
    if command == "merge":
        peract2_zarr.split(store, "data/sides")
    (example,) = re.findall(r"Example: peract2-zarr ([^>\n]*)", text)
    result = cli(*shlex.split(example))
    assert (example.startswith(command), result.status) == (True, 0), result.err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_listed_and_refuses_an_empty_call(command, cli):
    assert f"\n  {command} " in cli("--help").out
    assert cli(*command.split()).status == 2


def test_export_takes_its_format_first(cli, sample, tmp_path):
    result = cli("export", "-o", tmp_path / "a", "replay", sample.store)
    assert (result.status, "lerobot, dp3, replay, rerun" in result.err) == (2, True)
    assert cli("export", "rerun", sample.store, "-o", tmp_path / "a.rrd", "--overwrite").status == 2


def test_version_and_an_unknown_command(cli):
    assert cli("--version").out == f"{peract2_zarr.__version__}\n"
    result = cli("convrt")
    assert (result.status, "Did you mean 'convert'" in result.err) == (2, True)
