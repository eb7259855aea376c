"""LeRobot's own writer on a store's rows: `lerobot_writer STORE OUT video|lossless|h264`.

It runs in LeRobot's environment, and prints the seconds that it took once all was imported.
"""

import importlib
import sys
import time
from typing import Any

from peract2_zarr import open_store
from peract2_zarr.workers.pool import usable_cores


def write(path: str, out: str, frames: str) -> float:
    datasets = importlib.import_module("lerobot.datasets.lerobot_dataset")
    options: dict[str, Any] = {"image_writer_threads": 2 * usable_cores()}
    if frames == "h264":  # Its fastest way: no temporary images, and the codec as we set it.
        encoder = importlib.import_module("lerobot.configs.video").RGBEncoderConfig
        options = {
            "streaming_encoding": True,
            "rgb_encoder": encoder("h264", crf=18, preset="veryfast"),
        }
    start, store = time.perf_counter(), open_store(path)
    vector = {"dtype": "float32", "shape": (8 * store.hands,), "names": None}
    picture = {
        "dtype": "image" if frames == "lossless" else "video",
        "shape": (*store.spec("rgb").shape[2:], 3),
        "names": ["height", "width", "channels"],
    }
    keys = [f"observation.images.{camera}" for camera in store.cameras]
    features = {"observation.state": vector, "action": vector} | dict.fromkeys(keys, picture)
    dataset = datasets.LeRobotDataset.create("local/x", 1, features, root=out, **options)
    for episode in store.episodes:
        for row in episode.rows:
            frame = dict(zip(keys, store["rgb"][row].transpose(0, 2, 3, 1).copy(), strict=True))
            frame["observation.state"] = store["proprioception"][row, -1].ravel()
            frame["action"] = store["action"][row, 0].ravel()
            dataset.add_frame(frame | {"task": episode.task})
        dataset.save_episode()
    dataset.finalize()
    return time.perf_counter() - start


if __name__ == "__main__":
    print(write(*sys.argv[1:]))
