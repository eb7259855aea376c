"""What people write without this package: one process, Pillow, and zarr's own calls.

    baseline.py convert TREE INFO.json OUT    the published arrays of the episodes that INFO lists
    baseline.py compare OUT OTHER             print the arrays of OUT that differ in OTHER
    baseline.py load STORE WORKERS            print the rows a second of a torch DataLoader

INFO is what `peract2-zarr info --episodes --json` prints. It spares the baseline the search for
the episodes, and gives it the same order. Only RLBench's own layout of a recording is understood.
"""

import gc
import json
import pickle
import sys
import time
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from PIL import Image

ZARR_2 = zarr.__version__.startswith("2.")
TRAINED_ON = ("rgb", "depth", "extrinsics", "intrinsics", "proprioception", "action")


class WithoutSimulator(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        helpers = ("ndarray", "dtype", "_reconstruct", "scalar", "_frombuffer")
        if module.partition(".")[0] == "numpy" and name in helpers:
            path = module if np.__version__ >= "2" else module.replace("._core", ".core")
            return super().find_class(path, name)
        return type(name, (), {})


def choose_keyframes(hands: list[list[Any]]) -> list[int]:
    """The published rule, one step at a time."""
    grippers = [[hand.gripper_open for hand in step] for step in hands]
    end, found, pause = len(hands) - 1, [0], 0
    for at, step in enumerate(hands):
        at_rest = all(np.allclose(hand.joint_velocities, 0, atol=0.1) for hand in step)
        unchanged = all(other == grippers[at] for other in grippers[max(at - 2, 0) : at + 2])
        stopped = at_rest and unchanged and at < end - 1 and pause <= 0
        pause = 4 if stopped else pause - 1
        if at not in (0, end - 1) and (stopped or at == end or grippers[at] != grippers[at - 1]):
            found.append(at)
    return found


def read_frame(folder: Path, camera: str, kind: str, step: int) -> Any:
    path = folder / f"{camera}_{kind}" / f"{kind}_{step:04d}.png"
    with Image.open(path if path.exists() else path.with_name(f"{step}.png")) as image:
        return np.asarray(image)


def read_depth(folder: Path, camera: str, step: int, misc: dict[str, Any]) -> Any:
    levels = np.sum(read_frame(folder, camera, "depth", step) * np.array([65536, 256, 1]), axis=2)
    near, far = (misc[f"{camera}_camera_{plane}"] for plane in ("near", "far"))
    return near + levels / (256**3 - 1) * (far - near)


def make_rows(folder: Path, cameras: list[str], with_frames: bool) -> dict[str, Any]:
    with open(folder / "low_dim_obs.pkl", "rb") as file:
        steps = WithoutSimulator(file).load()._observations
    hands = [[step.left, step.right] if hasattr(step, "left") else [step] for step in steps]
    keyframes = choose_keyframes(hands)
    observed, rows = keyframes[:-1], {}
    for suffix, field, history in (("", "gripper_pose", 3), ("_joints", "joint_positions", 1)):
        states = np.array(
            [[np.append(getattr(h, field), h.gripper_open) for h in hands[at]] for at in keyframes],
            np.float32,
        )
        padded = np.concatenate([states[:1]] * (history - 1) + [states])
        rows[f"proprioception{suffix}"] = np.stack(
            [padded[row : row + history] for row in range(len(observed))]
        )
        rows[f"action{suffix}"] = states[1:, np.newaxis]
    for name in ("extrinsics", "intrinsics") if cameras else ():
        matrices = [[steps[at].misc[f"{c}_camera_{name}"] for c in cameras] for at in observed]
        rows[name] = np.array(matrices).astype(np.float16)
    if with_frames:
        colour = [[read_frame(folder, c, "rgb", at) for c in cameras] for at in observed]
        depth = [[read_depth(folder, c, at, steps[at].misc) for c in cameras] for at in observed]
        rows["rgb"] = np.array(colour).transpose(0, 1, 4, 2, 3)
        rows["depth"] = np.array(depth).astype(np.float16)
    return rows


def convert(tree: str, info_file: str, out: str) -> None:
    info, arrays = json.loads(Path(info_file).read_text()), {}
    options: dict[str, Any] = {} if ZARR_2 else {"zarr_format": 2}
    zarr.open_group(out, mode="w-", **options)
    options["compressor"] = numcodecs.Blosc("lz4", 1, numcodecs.Blosc.SHUFFLE)
    for episode in info["episode_list"]:
        rows = make_rows(Path(tree, episode["path"]), info["cameras"], "rgb" in info["arrays"])
        labels = {
            "task_id": info["tasks"][episode["task"]]["id"],
            "variation": episode["variation"],
        }
        rows |= {name: np.full(len(rows["action"]), n, np.uint8) for name, n in labels.items()}
        for name, values in rows.items():
            if name not in arrays:
                shape, chunks = ((count, *values.shape[1:]) for count in (0, 1))
                arrays[name] = zarr.create(
                    shape, chunks=chunks, dtype=values.dtype, store=f"{out}/{name}", **options
                )
            arrays[name].append(values)


def compare(out: str, other: str) -> None:
    for name, array in zarr.open_group(out, mode="r").arrays():
        twin = zarr.open_array(f"{other}/{name}", mode="r")
        runs = (slice(at, at + 256) for at in range(0, array.shape[0], 256))
        if array.shape != twin.shape or any(array[r].tobytes() != twin[r].tobytes() for r in runs):
            print(name)


class RowsOfZarr:
    """With the cache of compressed chunks that zarr 2 offers, as training code tends to use it."""

    def __init__(self, path: str) -> None:
        store = zarr.LRUStoreCache(zarr.DirectoryStore(path), None) if ZARR_2 else path
        group = zarr.open_group(store, mode="r")
        self.arrays = {n: group[n] for n in (*TRAINED_ON, "task_id", "variation") if n in group}

    def __len__(self) -> int:
        return self.arrays["action"].shape[0]

    def __getitem__(self, row: int) -> dict[str, Any]:
        return {name: np.asarray(array[row]) for name, array in self.arrays.items()}


def load(store: str, workers: str) -> None:
    import torch

    torch.set_num_threads(1)
    numcodecs.blosc.use_threads = False
    rows: Any = RowsOfZarr(store)
    loader = torch.utils.data.DataLoader(
        rows, 64, shuffle=True, num_workers=int(workers), persistent_workers=int(workers) > 0
    )
    gc.collect()  # As for our loaders, see read_rate.py.
    began = time.perf_counter()
    count = sum(len(batch["action"]) for _epoch in range(3) for batch in loader)
    print(count / (time.perf_counter() - began))


if __name__ == "__main__":
    commands: dict[str, Any] = {"convert": convert, "compare": compare, "load": load}
    commands[sys.argv[1]](*sys.argv[2:])
