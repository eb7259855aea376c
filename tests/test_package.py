"""The package as users meet it: imports, help, installation and the examples in the docs."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import venv

import pytest

import peract2_zarr
from peract2_zarr import cli as commands
from tests.conftest import ROOT


def python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True
    )


def test_the_core_imports_no_extra(clean, out):
    code = """
import sys, peract2_zarr as p
[getattr(p, name) for name in (*p.__all__, "export", "geometry", "keyframes")]
p.convert(sys.argv[1], sys.argv[2], progress=False)
p.open_store(sys.argv[2])[0]
print([m for m in ("torch", "dask", "matplotlib", "rerun", "PIL", "zarr") if m in sys.modules])
"""
    assert python(code, clean.source, out).stdout == "[]\n"


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [
        ("matplotlib", "plot", "keyframes {} --plot plots"),
        ("PIL.Image", "view", "view {} -o v.html"),
        ("rerun", "rerun", "export rerun {} -o a.rrd"),
        ("distributed", "dask", "convert {} -o a.zarr --scheduler unused"),
    ],
)
def test_a_missing_extra_gives_the_command(
    module, extra, command, clean, tmp_path, cli, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    result = cli(*command.format(clean.source).split())
    assert (result.status, f'pip install ".[{extra}]"' in result.err) == (2, True)
    assert os.listdir() == []


def test_training_without_torch():
    assert (
        "pip install torch"
        in python("import sys; sys.modules['torch'] = None; import peract2_zarr.training").stderr
    )


@pytest.mark.parametrize("command", commands.COMMANDS)
def test_every_command_has_help_and_refuses_an_empty_call(command, cli):
    assert command in cli("--help").out
    result = cli(command, "--help")
    assert (result.status, f"usage: peract2-zarr {command}" in result.out) == (0, True)
    assert cli(command).status == 2


def test_version_and_an_unknown_command(cli):
    assert cli("--version").out == f"{peract2_zarr.__version__}\n"
    result = cli("convrt")
    assert (result.status, "Did you mean 'convert'" in result.err) == (2, True)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installed_outside_the_checkout(way, tmp_path):
    """Dependencies come from this environment, so that only the package itself is installed."""

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    if way == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT)
        target = next((tmp_path / "dist").glob("*.whl"))
    elif (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    venv.create(tmp_path / "env")
    site = next((tmp_path / "env").glob("lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(
        "env/bin/python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        target,
    )
    assert str(site) in run(
        "env/bin/python", "-c", "import peract2_zarr; print(peract2_zarr.__file__)"
    )
    run("env/bin/peract2-zarr", "sample", "raw", "--size", "32", "--episodes", "1")
    assert "2 episodes" in run("env/bin/peract2-zarr", "convert", "raw", "-o", "s.zarr")
    assert "Shows all" in run("env/bin/peract2-zarr", "view", "s.zarr", "-o", "s.html")


BLOCK = re.compile(r"(<!-- not run -->\n)?```(sh|python)\n(.*?)```", re.DOTALL)
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if any(not skip for skip, _, _ in BLOCK.findall(path.read_text()))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, sample, tmp_path, cli, monkeypatch):
    """In order, in a folder that holds what the demo makes."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (tmp_path / "data/sample").symlink_to(sample.source)
    peract2_zarr.convert("data/sample", "data/sample.zarr")
    names = {}
    for skip, language, text in BLOCK.findall(page.read_text()):
        if not skip and language == "python":
            exec(text, names)
        for line in text.splitlines() if not skip and language == "sh" else ():
            command, _, redirected = line.partition(" > ")
            program, *arguments = shlex.split(command, comments=True)
            result = cli(*arguments)
            assert (program, result.status) == ("peract2-zarr", 0), f"{line}\n{result.err}"
            if redirected:
                (tmp_path / redirected).write_text(result.out)
