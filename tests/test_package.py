"""The package as users meet it: imports, installation and its layout."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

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


def test_every_public_name_can_be_listed_without_torch():
    code = """
import inspect, sys
sys.modules["torch"] = None
import peract2_zarr
from peract2_zarr import *
print(convert.__name__, "open_store" in dict(inspect.getmembers(peract2_zarr)))
"""
    assert python(code).stdout == "convert True\n"


@pytest.mark.parametrize("way", ["wheel", "git"])
@pytest.mark.slow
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
    assert (site / "peract2_zarr/robots/aloha.toml").is_file()
