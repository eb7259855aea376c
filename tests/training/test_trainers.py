"""Lightning and Accelerate themselves, in two processes."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def run_ranks(trainer, store, folder, ranks):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "OMP_NUM_THREADS": "1"}
    shared |= {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks)}
    shared["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    command = [sys.executable, Path(__file__).with_name("ranks.py"), trainer, store, folder]
    processes = []
    for rank in map(str, range(ranks)):
        environment = os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}
        with open(folder / f"{rank}.out", "w") as out:
            processes.append(subprocess.Popen(command, env=environment, stdout=out, cwd=folder))
    try:
        assert [process.wait(timeout=300) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
    return [json.loads(p.read_text().splitlines()[-1]) for p in sorted(folder.glob("*.out"))]


@pytest.mark.parametrize(
    ("trainer", "ranks", "checkpoints"),
    [("lightning", 2, 12), ("lightning", 1, 21), ("accelerate", 2, 9)],
)
def test_a_run_resumes_exactly_from_every_checkpoint(clean, tmp_path, trainer, ranks, checkpoints):
    results = run_ranks(trainer, clean.store, tmp_path, ranks)
    batches = [tuple(batch) for whole, _ in results for batch in whole]
    assert len(batches) == len(set(batches)) == 3 * 6
    for whole, resumed in results:
        assert len(resumed) == checkpoints
        for name, seen in resumed.items():
            assert seen == whole[int(name.split("=")[1]) :], name
