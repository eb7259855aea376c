"""What macOS and Windows lack, taken away from a process on this system."""

import subprocess
import sys

import pytest

from peract2_zarr import pack
from tests.stores import arrays, convert, files

SPAWNING = """
import multiprocessing, os, sys
import peract2_zarr

multiprocessing.set_start_method("spawn")
print("started")
MAIN = os.getpid()

def middle(episode):
    assert os.getpid() != MAIN
    return [len(episode) // 2]

peract2_zarr.convert(sys.argv[1], sys.argv[2], rule=middle, workers=2)
print(peract2_zarr.audit(sys.argv[2], workers=2).episodes)
"""

WINDOWS = """
import os, sys
import numcodecs, tqdm, tyro, asyncio, random, concurrent.futures.thread  # As they are.

sys.modules["fcntl"] = sys.modules["resource"] = None
del os.pread, os.O_NONBLOCK, os.register_at_fork, os.sched_getaffinity
import peract2_zarr
from peract2_zarr.cli import main

for path in sys.argv[1:3]:
    print(peract2_zarr.open_store(path)["rgb"][:].sum(), peract2_zarr.validate(path, deep=True).ok)
sys.exit(main(sys.argv[3:]))
"""


def middle(episode):
    return [len(episode) // 2]


def run(folder, script, *arguments):
    (folder / "script.py").write_text(script)
    command = [sys.executable, "script.py", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_a_script_without_a_main_guard_where_workers_are_spawned(clean, out, tmp_path):
    done = run(tmp_path, SPAWNING, clean.source, out)
    assert (done.returncode, done.stdout.split()) == (0, ["started", "6"]), done.stderr
    convert(clean.source, tmp_path / "forked.zarr", rule=middle)
    assert files(out) == files(tmp_path / "forked.zarr")


@pytest.mark.parametrize("command", ["convert", "subset"])
def test_windows_reads_stores_and_says_what_writing_needs(clean, out, tmp_path, command):
    packed = pack(clean.store, tmp_path / "s.zip", progress=False).path
    given = clean.source if command == "convert" else clean.store
    done = run(tmp_path, WINDOWS, clean.store, packed, command, given, "-o", out)
    assert done.stdout.split() == [str(arrays(clean.store)["rgb"].sum()), "True"] * 2, done.stderr
    assert (done.returncode, "under WSL" in done.stderr, out.parent.exists()) == (2, True, False)
