"""LeRobot's loaders at their best, in its own environment.

`lerobot_loaders prepare DATASET FOLDER` makes their copies of a 2.1 dataset, and `lerobot_loaders
torchcodec|lance|augmented FOLDER` prints shuffled rows a second.
"""

import importlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_BATCHES = 20
_HORIZON = 16


def prepare(dataset: Path, folder: Path) -> None:
    root = shutil.copytree(dataset, folder / "dataset")
    converter = importlib.import_module("lerobot.scripts.convert_dataset_v21_to_v30")
    converter.convert_dataset("local/corpus", root=root, push_to_hub=False)
    program = Path(sys.executable).with_name("lerobot-lance-convert")
    subprocess.run([program, "--root", root, "--out", folder / "lance"], check=True)


def _transforms() -> Any:
    """Its own, after the resize: brightness, contrast, saturation and a random affine map."""
    own = importlib.import_module("lerobot.transforms")
    v2 = importlib.import_module("torchvision.transforms.v2")
    config = own.ImageTransformsConfig(enable=True, max_num_transforms=4)
    config.tfs = {
        name: config.tfs[name] for name in ("brightness", "contrast", "saturation", "affine")
    }
    return v2.Compose([v2.Resize((240, 320)), own.ImageTransforms(config)])


def load(way: str, folder: Path) -> float:
    """With a worker on every core and frames as bytes, not counting their first batches."""
    torch = importlib.import_module("torch")
    info = json.loads((folder / "dataset/meta/info.json").read_text())
    times = {"action": [step / info["fps"] for step in range(_HORIZON)]}
    options: dict[str, Any] = {"delta_timestamps": times, "return_uint8": True}
    workers: dict[str, Any] = {"num_workers": len(os.sched_getaffinity(0))}
    if way == "augmented":
        videos = [name for name, own in info["features"].items() if own["dtype"] == "video"]
        times |= {name: [-1 / info["fps"], 0] for name in videos}
        options["image_transforms"] = _transforms()
    if way == "lance":
        lance = importlib.import_module("lerobot_lancedb")
        rows = lance.LanceDBDataset(root=folder / "lance", **options)
        workers["multiprocessing_context"] = lance.lance_mp_context()
    else:
        datasets = importlib.import_module("lerobot.datasets.lerobot_dataset")
        options["video_backend"] = "torchcodec"
        rows = datasets.LeRobotDataset("local/corpus", root=folder / "dataset", **options)
    batches = iter(torch.utils.data.DataLoader(rows, 64, shuffle=True, **workers))
    for _ in range(workers["num_workers"]):
        next(batches)
    start = time.perf_counter()
    count = sum(len(batch["action"]) for batch in itertools.islice(batches, _BATCHES))
    return count / (time.perf_counter() - start)


if __name__ == "__main__":
    job, *paths = sys.argv[1:]
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": f"{paths[-1]}/cache"}
    if job == "prepare":
        prepare(*map(Path, paths))
    else:
        print(load(job, Path(paths[0])))
