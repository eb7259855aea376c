"""One measurement of rows per second, in a process of its own: `read_rate WAY STORE EPOCHS`."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numcodecs.blosc
import numpy as np
import torch
from torch.utils.data import DataLoader

from peract2_zarr import open_store
from peract2_zarr.cores import usable_cores
from peract2_zarr.training import KeyframeDataset, make_loader


def loading(way: str, store: str, epochs: int) -> float:
    """Timed as the baseline times itself: from the first batch's request."""
    torch.set_num_threads(1)
    loader: Any
    if way == "make_loader":
        loader = make_loader(store, 64, shuffle=True)
    else:
        loader = DataLoader(KeyframeDataset(store), 64, shuffle=True)
    start = time.perf_counter()
    rows = sum(len(batch["rgb"]) for _ in range(epochs) for batch in loader)
    return rows / (time.perf_counter() - start)


def decompressing(store: str, epochs: int) -> float:
    """The ceiling: chunks that are already in memory, into a reused batch, on every core."""
    opened, cores = open_store(store), usable_cores()
    chunks = {n: [p.read_bytes() for p in Path(store, n).glob("[0-9]*")] for n in ("rgb", "depth")}
    batch = {name: np.ones((64, opened.spec(name).row_bytes), np.uint8) for name in chunks}

    def work(first: int) -> None:
        for row in list(range(first, len(opened), cores)) * epochs:
            for name, out in batch.items():
                numcodecs.blosc.decompress(chunks[name][row], out[row % 64])

    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(cores)))
    return epochs * len(opened) / (time.perf_counter() - start)


if __name__ == "__main__":
    way, store, epochs = sys.argv[1], sys.argv[2], int(sys.argv[3])
    print(decompressing(store, epochs) if way == "bare" else loading(way, store, epochs))
