"""How RLBench packs depth into RGB pixels, and the generator that did so modulo 255.

RLBench's bimanual fork wrote green and blue modulo 255, not 256, until October 2024, and copies of
it still do. As 256 leaves 1 modulo 255, each byte then holds the sum of the true bytes so far, and
differences undo that. Only a true 0 and a true 255 cannot be told apart.
"""

import numpy as np

from peract2_zarr.schema import Array

_FAR = 2**24 - 1
_AMBIGUITY = 255 << 8  # Between the two levels that an ambiguous pixel may have.
_DIRECTIONS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])
_SMOOTH = 4096  # A bend of this many levels is about a millimetre.


def could_be_modulo(pixels: Array) -> bool:
    return bool(pixels[..., 1].max() < 255 and pixels[..., 2].max() < 255)


def _lower_levels(pixels: Array) -> tuple[Array, Array]:
    """(H, W) levels, taking every ambiguous green for 0; and which those are."""
    red, green, blue = np.moveaxis(pixels.astype(np.int32), -1, 0)
    middle = (green - red) % 255
    low = (blue - green) % 255
    # An ambiguous low byte is taken halfway: under 0.1 mm from either, for planes 13 m apart.
    levels = red << 16 | middle << 8 | np.where(low == 0, 128, low)
    clipped = (middle == 0) & (low == 0) & (red % 255 == 0)  # At the near or the far plane.
    levels[clipped] = np.where(red[clipped] == 0, 0, _FAR)
    return levels, (middle == 0) & ~clipped


def recovered_levels(pixels: Array) -> Array:
    """(H, W) int32 true levels. An ambiguous pixel takes the level that continues a surface."""
    levels, ambiguous = _lower_levels(pixels)
    known = np.pad(np.where(ambiguous, np.nan, levels), 2, constant_values=np.nan)
    width = known.shape[1]
    known = known.reshape(-1)
    offsets = (_DIRECTIONS @ (width, 1))[:, None]
    rows, columns = np.nonzero(ambiguous)
    places = (rows + 2) * width + columns + 2
    lower = np.zeros(len(known))
    lower[places] = levels[ambiguous]
    # The surest are settled first, and then speak for their own neighbours.
    for tolerance in (_SMOOTH / 16, _SMOOTH, 4 * _SMOOTH, np.inf):
        waiting = places[np.isnan(known[places])]
        while len(waiting):
            near = known[waiting + offsets]
            far = known[waiting + 2 * offsets]
            guesses = np.concatenate([2 * near - far, (near + near[::-1]) / 2, near])
            low = np.fmin.reduce(np.abs(guesses - lower[waiting]))
            high = np.fmin.reduce(np.abs(guesses - lower[waiting] - _AMBIGUITY))
            sure = np.fmin(low, high) < tolerance
            known[waiting[sure]] = (lower[waiting] + _AMBIGUITY * (high < low))[sure]
            beside = np.unique(waiting[sure] + offsets)
            waiting = beside[np.isnan(known[beside]) & (lower[beside] > 0)]
    levels[ambiguous] = np.where(np.isnan(known[places]), lower[places], known[places])
    return levels


def looks_modulo(pixels: Array) -> bool:
    """Whether frames, one below the other, show the fault. Plain ones show too little to tell."""
    if not could_be_modulo(pixels):
        return False
    usual = pixels.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    # Read the wrong way, a smooth surface has steps in it wherever a byte wraps round.
    levels, ambiguous = _lower_levels(pixels)
    clear = ~(ambiguous[2:] | ambiguous[1:-1] | ambiguous[:-2])
    as_usual = np.abs(np.diff(usual, 2, axis=0))[clear] < _AMBIGUITY / 3
    as_modulo = np.abs(np.diff(levels, 2, axis=0))[clear] < _AMBIGUITY / 3
    mended = (as_modulo & ~as_usual).sum()
    spoilt = (as_usual & ~as_modulo).sum()
    # Of so many different values, some would have a 255 but for a chance of one in a million.
    varied = len(np.unique(pixels[..., 2])) == 255 and len(np.unique(usual)) > 3600
    return bool(varied or mended > 30 + 2 * spoilt)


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
    return near + levels / float(_FAR) * (far - near)


def metric_levels_to_metres(levels: Array) -> Array:
    """For scripts that packed metres as if they were 0 to 1, which clipped them at 1 m."""
    return np.where(levels == _FAR, 0, levels / float(_FAR))


def pixels_to_levels(pixels: Array) -> Array:
    return _levels(pixels).reshape(pixels.shape[:2])


def pixels_to_metres(pixels: Array, near: float, far: float, half: bool = False) -> Array:
    """(H, W) from (H, W, 3): float64, or with `half` perhaps that already rounded to float16."""
    levels = _levels(pixels)
    if not (half and near >= 1e-4 and far <= 60_000):  # Where float16 is normal and finite.
        return levels_to_metres(levels, near, far).reshape(pixels.shape[:2])
    # Float32 is within 4 units in its last place of the float64 result, so both round to the same
    # float16 except near a tie. Those few pixels are done again in float64; the rest are rounded
    # on their bits, since NumPy's cast to float16 is slow.
    rough = levels.astype(np.float32)
    rough *= np.float32((far - near) / _FAR)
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
    levels = np.rint(unit * _FAR).astype(">u4")
    return levels.view(np.uint8).reshape(*metres.shape, 4)[..., 1:]
