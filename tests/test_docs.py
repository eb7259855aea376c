"""The examples in the README and the docs, each page run as a user's script would be."""

import doctest
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import peract2_zarr
from tests import rigs
from tests.conftest import ROOT

BLOCK = re.compile(
    r"(?P<skip><!-- not run -->\n)?```(?P<language>sh|python)\n(?P<code>.*?)```\n"
    r"(?:\n```text\n(?P<output>.*?)```)?",
    re.DOTALL,
)
END = "-- the end of an example --"
# As on macOS, where a script without a guard is most easily broken.
PRELUDE = """
import multiprocessing as _multiprocessing, os as _os, subprocess as _subprocess, sys as _sys
_multiprocessing.set_start_method("spawn")
_os.environ["PATH"] = _os.path.dirname(_sys.executable) + _os.pathsep + _os.environ["PATH"]
"""


def examples_in(page):
    return [block for block in BLOCK.finditer(page.read_text()) if not block["skip"]]


PAGES = list(filter(examples_in, (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))))


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Just as scripts/demo.sh makes it, so that the pages show what a reader gets."""
    folder = tmp_path_factory.mktemp("demo")
    peract2_zarr.make_sample(folder / "raw", progress=False)
    peract2_zarr.convert(folder / "raw", folder / "sample.zarr", progress=False)
    return SimpleNamespace(source=folder / "raw", store=folder / "sample.zarr")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_print_what_the_page_shows(page, demo_folder):
    examples = examples_in(page)
    script = PRELUDE
    for example in examples:
        if example["language"] == "python":
            script += example["code"]
        else:
            script += f"_subprocess.run(['bash', '-ec', {example['code']!r}], check=True)\n"
        script += f"print({END!r}, flush=True)\n"
    (demo_folder / "examples.py").write_text(script)
    done = subprocess.run([sys.executable, "examples.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    *outputs, _ = done.stdout.split(f"{END}\n")
    for example, printed in zip(examples, outputs, strict=True):
        if example["language"] == "sh" and example["output"] is None:
            continue
        shown = example["output"] or ""
        assert doctest.OutputChecker().check_output(shown, printed, flags), printed


def test_the_readme_leads_from_a_dataset_to_the_robot(tmp_path, cli, monkeypatch):
    blocks = list(BLOCK.finditer((ROOT / "README.md").read_text()))
    command, program = (block["code"] for block in blocks if "data/mine.zarr" in block["code"])
    monkeypatch.chdir(tmp_path)
    rigs.write_lerobot(tmp_path / "my_dataset")
    assert cli(*command.split()[1:]).status == 0

    batches, sent = [], []
    robot = SimpleNamespace(
        state=lambda: rigs.states(0)[3],
        frames=lambda: {"top": rigs.frames(0)[3]},
        send=sent.append,
    )

    def policy(item):
        """Repeat the action that was trained on for this very state."""
        for states, _, actions in batches:
            for state, action in zip(states, actions, strict=True):
                if state.equal(item["state"]):
                    return action

    exec(program, {"train": lambda *batch: batches.append(batch), "policy": policy, "robot": robot})
    np.testing.assert_allclose(sent, [rigs.commands(0)[3]], atol=1e-4)
