"""How RLBench packs depth into RGB pixels."""

import numpy as np

from peract2_zarr.schema import Array

_DEPTH_LEVELS = 2**24 - 1
# Float16's exponent bias, half of its last place, and 8 to centre the band around a tie.
_REBIAS_AND_ROUND = np.uint32((0x1000 + 8 - ((127 - 15) << 23)) % 2**32)


def _levels(pixels: Array) -> Array:
    """(H * W,) int32, red being the high byte."""
    flat = np.ascontiguousarray(pixels).reshape(-1)
    levels = np.empty(flat.size // 3, np.uint32)
    # Read four bytes at every pixel and drop the fourth; the last pixel has no fourth.
    np.right_shift(np.ndarray(len(levels) - 1, ">u4", flat, strides=3), 8, out=levels[:-1])
    levels[-1] = int.from_bytes(flat[-3:].tobytes(), "big")
    return levels.view(np.int32)


def levels_to_metres(levels: Array, near: float, far: float) -> Array:
    return near + levels / float(_DEPTH_LEVELS) * (far - near)


def pixels_to_metres(pixels: Array, near: float, far: float, half: bool = False) -> Array:
    """(H, W) from (H, W, 3): float64, or with `half` perhaps that already rounded to float16."""
    levels = _levels(pixels)
    if not (half and near >= 1e-4 and far <= 60_000):  # Where float16 is normal and finite.
        return levels_to_metres(levels, near, far).reshape(pixels.shape[:2])
    # Float32 is within 4 units in its last place of the float64 result, so both round to the same
    # float16 except near a tie. Those few pixels are done again in float64; the rest are rounded
    # on their bits, since NumPy's cast to float16 is slow.
    rough = levels.astype(np.float32)
    rough *= np.float32((far - near) / _DEPTH_LEVELS)
    rough += np.float32(near)
    bits = rough.view(np.uint32)
    bits += _REBIAS_AND_ROUND
    near_a_tie = np.flatnonzero((bits & np.uint32(0x1FF0)) == 0)
    bits >>= np.uint32(13)
    metres = bits.astype(np.uint16).view(np.float16)
    metres[near_a_tie] = levels_to_metres(levels[near_a_tie], near, far)
    return metres.reshape(pixels.shape[:2])


def metres_to_pixels(metres: Array, near: float, far: float) -> Array:
    unit = np.clip((metres.astype(np.float64) - near) / (far - near), 0, 1)
    levels = np.rint(unit * _DEPTH_LEVELS).astype(">u4")
    return levels.view(np.uint8).reshape(*metres.shape, 4)[..., 1:]
