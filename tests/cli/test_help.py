"""Every command's help, and the example in it."""

import re
import shlex

import numpy as np
import pytest

import peract2_zarr
from peract2_zarr.cli import COMMANDS
from peract2_zarr.cli.exporting import FORMATS


@pytest.mark.parametrize("command", ["", *COMMANDS, *(f"export {name}" for name in FORMATS)])
def test_the_help_has_groups_and_an_example_that_runs(command, cli, demo_folder):
    text = cli(*command.split(), "--help").out
    assert f"usage: peract2-zarr {command}" in text
    assert command in ("", "sample", "export") or re.search(r"(output|source) options", text)
    store = peract2_zarr.open_store("data/sample.zarr")
    np.save("data/rewards.npy", np.ones(len(store)))
    if command == "robot":
        peract2_zarr.export.export_lerobot(store, "data/lerobot", cameras="none")
    if command == "merge":
        peract2_zarr.split(store, "data/sides")
    (example,) = re.findall(r"Example: peract2-zarr ([^>\n]*)", text)
    result = cli(*shlex.split(example))
    assert (example.startswith(command), result.status) == (True, 0), result.err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_listed_and_refuses_an_empty_call(command, cli):
    assert f"\n  {command} " in cli("--help").out
    assert cli(command).status == 2


def test_export_takes_its_format_first(cli, sample, tmp_path):
    result = cli("export", "-o", tmp_path / "a", "replay", sample.store)
    assert (result.status, "lerobot, dp3, replay, rerun" in result.err) == (2, True)
    assert cli("export", "rerun", sample.store, "-o", tmp_path / "a.rrd", "--overwrite").status == 2


def test_version_and_an_unknown_command(cli):
    assert cli("--version").out == f"{peract2_zarr.__version__}\n"
    result = cli("convrt")
    assert (result.status, "Did you mean 'convert'" in result.err) == (2, True)
