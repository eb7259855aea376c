"""The real output of earlier commits. Never edit those JSON files."""

import base64
import json
from pathlib import Path

import zarr

from peract2_zarr.store.format.array_meta import CHECKSUM_FILE


def members(commit):
    return json.loads(Path(__file__).with_name(f"written_by_{commit}.json").read_text())


def unpack(commit, name, path):
    for member, text in members(commit)[name].items():
        (path / member).parent.mkdir(parents=True, exist_ok=True)
        is_binary = text.startswith("base64:")
        (path / member).write_bytes(base64.b64decode(text[7:]) if is_binary else text.encode())
    return path


def with_grippers_in_percent(path):
    """As bbfb8e7 stored a gripper that reads from 0 to 100."""
    group = zarr.open_group(str(unpack("bbfb8e7", "default.zarr", path)), mode="r+")
    for name in ("proprioception", "action", "proprioception_joints", "action_joints"):
        values = group[name][...]
        values[..., -1] *= 100
        group[name][...] = values
        (path / name / CHECKSUM_FILE).unlink()
    return path
