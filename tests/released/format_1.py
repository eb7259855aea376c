"""A store of format version 1, written with plain zarr. Released stores look so: never edit it."""

import zlib

import numpy as np

from tests.stores import add_array, open_for_writing


def _episode(task):
    origin = f"{task}/all_variations/episodes/episode0"
    counts = {"variation": 0, "rows": 1, "steps": 30, "last_step": 29}
    return {"task": task, "origin": origin, "split": None, "fingerprint": "0" * 16, **counts}


def write_format_1(path):
    pose = np.float32([0.2, 0.1, 0.9, 0, 1, 0, 0, 1])
    tasks = ["bimanual_pick_laptop", "bimanual_lift_tray"]
    values = {
        "rgb": np.arange(288).astype("u1").reshape(2, 3, 3, 4, 4),
        "depth": np.full((2, 3, 4, 4), 1.5, "f2"),
        "mask": np.ones((2, 3, 4, 4), "i4"),
        "extrinsics": np.tile(np.eye(4, dtype="f2"), (2, 3, 1, 1)),
        "intrinsics": np.tile(np.eye(3, dtype="f2"), (2, 3, 1, 1)),
        "proprioception": np.tile(pose, (2, 3, 2, 1)),
        **dict.fromkeys(
            ("action", "proprioception_joints", "action_joints"), np.tile(pose, (2, 1, 2, 1))
        ),
        "task_id": np.uint8([0, 1]),
        "variation": np.uint8([0, 0]),
        "episode_id": np.int32([0, 1]),
        "frame_id": np.int32([0, 0]),
    }
    group = open_for_writing(path)
    for name, rows in values.items():
        add_array(group, name, rows, fill_value=99)  # No row equals it, so every chunk is written.
        checksums = [zlib.crc32(file.read_bytes()) for file in sorted((path / name).glob("[0-9]*"))]
        (path / name / ".crc32").write_bytes(np.array(checksums, "<u4").tobytes())
    group.attrs["peract2_zarr"] = {
        "format_version": 1,
        "tasks": tasks,
        "cameras": ["front", "wrist_left", "wrist_right"],
        "arrays": sorted(values),
        "action": "keyframe",
        "absent": {},
        "blank": [],
        "settings": None,
        "instructions": {tasks[0]: {"0": ["lift the red laptop"]}},
        "episodes": list(map(_episode, tasks)),
        "skipped": [],
        "edits": [],
    }
    return path
