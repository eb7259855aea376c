"""The examples in the README and the docs, each page run as a user's script would be."""

import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT

BLOCK = re.compile(r"(<!-- not run -->\n)?```(sh|python)\n(.*?)```", re.DOTALL)
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if any(not skip for skip, _, _ in BLOCK.findall(path.read_text()))
]
# As on macOS, where a script without a guard is most easily broken.
PRELUDE = """
import multiprocessing as _multiprocessing, os as _os, subprocess as _subprocess, sys as _sys
_multiprocessing.set_start_method("spawn")
_os.environ["PATH"] = _os.path.dirname(_sys.executable) + _os.pathsep + _os.environ["PATH"]
"""


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_the_examples_run(page, demo_folder):
    script = PRELUDE + "".join(
        text
        if language == "python"
        else f"_subprocess.run(['bash', '-ec', {text!r}], check=True)\n"
        for skip, language, text in BLOCK.findall(page.read_text())
        if not skip
    )
    (demo_folder / "examples.py").write_text(script)
    done = subprocess.run([sys.executable, "examples.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
