"""One measurement of rows per second, in a process of its own: `read_rate WAY STORE EPOCHS`."""

import collections
import gc
import importlib
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numcodecs.blosc
import numpy as np
import simplejpeg
import torch
from torch.utils.data import DataLoader

from peract2_zarr import open_store
from peract2_zarr.training import KeyframeDataset, make_loader
from peract2_zarr.transforms import ColourJitter, RandomRigid, RandomZoom, SamplePoints
from peract2_zarr.workers.pool import usable_cores

_TABLE = ((-0.3, -0.5, 0.6), (0.7, 0.5, 1.6))


def loading(way: str, store: str, epochs: int) -> float:
    """The loader's start counts, although the baseline's does not."""
    torch.set_num_threads(1)
    loader: Any
    rigid = RandomRigid(shift=0.1, yaw_degrees=45, bounds=_TABLE)
    points = SamplePoints(1024, box=_TABLE)
    options: dict[str, dict[str, Any]] = {
        "make_loader": {},
        "cached": {"cache_mb": 2000},
        "normalise": {"normalise": "quantile"},
        "clouds": {"point_clouds": True},
        "rigid": {"augment": [RandomRigid()]},
        "clouds+rigid": {"point_clouds": True, "augment": [RandomRigid()]},
        "zoom": {"augment": [RandomZoom()]},
        "colour": {"augment": [ColourJitter()]},
        "points": {"augment": [points]},
        "four steps": {
            "augment": [rigid, RandomZoom(), ColourJitter(), points],
            "relative_actions": True,
            "rotation": "6d",
        },
    }
    dense = {"action_horizon": 16}
    augment = [ColourJitter(), RandomZoom()]
    options |= {"dense": dense, "augmented": dense | {"frame_history": 2, "augment": augment}}
    start = time.perf_counter()
    if way in options:
        loader = make_loader(store, 64, shuffle=True, **options[way])
        if way == "cached":
            collections.deque(loader, maxlen=0)  # An epoch to fill the cache.
            start = time.perf_counter()
    else:
        loader = DataLoader(KeyframeDataset(store), 64, shuffle=True)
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


def decoding_jpeg(store: str, epochs: int) -> float:
    """The ceiling: files that are already in memory, each into one reused buffer, on every core."""
    opened, cores = open_store(store), usable_cores()
    array = opened.files.stored("rgb")
    files = [
        bytes(file)
        for row in range(len(opened))
        for file in array.jpegs(row, range(len(opened.cameras)))
    ]

    def work(first: int) -> None:
        buffer = np.ones(opened.spec("rgb").row_bytes, np.uint8)
        for file in files[first::cores] * epochs:
            simplejpeg.decode_jpeg(file, fastupsample=True, buffer=buffer)

    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, range(cores)))
    return epochs * len(opened) / (time.perf_counter() - start)


def with_tensorstore(store: str, epochs: int) -> float:
    """The same frames in shuffled batches, with the next batch always under way."""
    tensorstore, random = importlib.import_module("tensorstore"), np.random.default_rng(0)
    arrays = [
        tensorstore.open({"driver": "zarr", "kvstore": f"file://{store}/{name}"}).result()
        for name in ("rgb", "depth")
    ]
    rows, start = arrays[0].shape[0], time.perf_counter()
    waiting: list[Any] = []
    for order in (random.permutation(rows) for _ in range(epochs)):
        for at in range(0, rows, 64):
            before, waiting = waiting, [array[order[at : at + 64]].read() for array in arrays]
            for future in before:
                future.result()
    for future in waiting:
        future.result()
    return epochs * rows / (time.perf_counter() - start)


def first_batch(store: str, _epochs: int) -> float:
    """Its time, opening included, over that of reading every file of the store."""
    start = time.perf_counter()
    next(iter(make_loader(store, 64)))
    middle = time.perf_counter()
    for folder, _, names in os.walk(store):
        for name in names:
            with open(f"{folder}/{name}", "rb") as file:
                file.read()
    return (middle - start) / (time.perf_counter() - middle)


if __name__ == "__main__":
    gc.collect()  # Importing torch makes a pass of 0.1 s due, which would fall on the clock.
    way, store, epochs = sys.argv[1], sys.argv[2], int(sys.argv[3])
    others = {"bare": decompressing, "tensorstore": with_tensorstore, "first": first_batch}
    others["bare jpeg"] = decoding_jpeg
    print(others[way](store, epochs) if way in others else loading(way, store, epochs))
