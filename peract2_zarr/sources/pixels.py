"""How RLBench packs depth and object handles into RGB pixels."""

import numpy as np

from peract2_zarr.schema import Array

_DEPTH_LEVELS = 2**24 - 1


def pixels_to_metres(pixels: Array, near: float, far: float) -> Array:
    """(H, W) float64 from (H, W, 3), red being the high byte. Float32 would change some pixels."""
    flat = np.ascontiguousarray(pixels).reshape(-1)
    levels = np.empty(flat.size // 3, np.uint32)
    # Read four bytes at every pixel and drop the fourth; the last pixel has no fourth.
    np.right_shift(np.ndarray(len(levels) - 1, ">u4", flat, strides=3), 8, out=levels[:-1])
    levels[-1] = int.from_bytes(flat[-3:].tobytes(), "big")
    metres = levels.view(np.int32) / float(_DEPTH_LEVELS)
    metres *= far - near
    metres += near
    return metres.reshape(pixels.shape[:2])


def metres_to_pixels(metres: Array, near: float, far: float) -> Array:
    unit = np.clip((metres.astype(np.float64) - near) / (far - near), 0, 1)
    levels = np.rint(unit * _DEPTH_LEVELS).astype(">u4")
    return levels.view(np.uint8).reshape(*metres.shape, 4)[..., 1:]


def pixels_to_handles(pixels: Array) -> Array:
    """(H, W) int32 from (H, W, 3), red being the low byte."""
    wide = pixels.astype(np.int32)
    return wide[..., 0] | wide[..., 1] << 8 | wide[..., 2] << 16
