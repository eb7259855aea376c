"""The store that commit 4feab90 converts `make_episode(folder, 0)` to, written file by file."""

import json
import zlib

import numpy as np

from peract2_zarr import TASKS
from tests import factories
from tests.stores import LZ4

SETTINGS = {
    "action": "keyframe",
    "calibration_dtype": "float16",
    "codec": "lz4",
    "compact": False,
    "continuous_quaternions": False,
    "depth_dtype": "float16",
    "embedded_depth": "auto",
    "history": 3,
    "horizon": 1,
    "id_dtype": "uint8",
    "ignore_collisions": False,
    "joints": True,
    "keyframes": {
        "angle_tolerance": None,
        "gripper_threshold": 0.5,
        "half_life": None,
        "max_angle": 90.0,
        "max_distance": 0.3,
        "min_angle": 2.0,
        "min_distance": 0.005,
        "rest_speed": 0.1,
        "rules": None,
        "stride": 1,
        "tolerance": 0.05,
        "turn_angle": None,
    },
    "masks": False,
    "preset": "default",
    "rule": None,
    "size": None,
    "task_keyframes": {},
}
KEYS = [0, 4, 7, 11]
TEXTS = ["do it 0", "please do it 0"]


def fingerprint(folder, cameras=factories.CAMERAS):
    """It depends on how this NumPy and this Pillow write the source."""
    frames = [
        zlib.adler32((folder / f"{camera}_{kind}/{kind}_{step:04d}.png").read_bytes())
        for kind in ("rgb", "depth")
        for camera in cameras
        for step in KEYS[:-1]
    ]
    rest = json.dumps([KEYS, 0, TEXTS, zlib.crc32(np.array(frames, "<u4").tobytes())])
    recording = zlib.crc32((folder / "low_dim_obs.pkl").read_bytes())
    return f"{recording:08x}{zlib.crc32(rest.encode()):08x}"


def write_converted(path, folder, values):
    """`values` are the episode's rows, by array."""
    for name, rows in values.items():
        (path / name).mkdir(parents=True)
        chunks = [LZ4.encode(rows[at : at + 1]) for at in range(len(rows))]
        for at, chunk in enumerate(chunks):
            (path / name / (str(at) + ".0" * (rows.ndim - 1))).write_bytes(chunk)
        (path / name / ".crc32").write_bytes(np.array([*map(zlib.crc32, chunks)], "<u4").tobytes())
        array = {
            "chunks": [1, *rows.shape[1:]],
            "compressor": LZ4.get_config(),
            "dtype": rows.dtype.str,
            "fill_value": 0.0 if rows.dtype.kind == "f" else 0,
            "filters": None,
            "order": "C",
            "shape": rows.shape,
            "zarr_format": 2,
        }
        (path / name / ".zarray").write_text(json.dumps(array, sort_keys=True))
    record = {
        "fingerprint": fingerprint(folder),
        "last_step": 11,
        "origin": "bimanual_lift_ball/all_variations/episodes/episode0",
        "rows": 3,
        "split": None,
        "steps": 12,
        "task": "bimanual_lift_ball",
        "variation": 0,
    }
    metadata = {
        "absent": {},
        "action": "keyframe",
        "arrays": sorted(values),
        "blank": [],
        "cameras": factories.CAMERAS,
        "edits": [],
        "episodes": [record],
        "format_version": 1,
        "instructions": {"bimanual_lift_ball": {"0": TEXTS}},
        "settings": SETTINGS,
        "skipped": [],
        "tasks": TASKS,
    }
    (path / ".zattrs").write_text(json.dumps({"peract2_zarr": metadata}, sort_keys=True))
    (path / ".zgroup").write_text('{"zarr_format": 2}')
    return path
