"""Round to the store's types. A value that does not fit is an error, never wrapped or infinite."""

import numpy as np

from peract2_zarr.errors import DataError
from peract2_zarr.schema import Array, ArraySpec

_HALF_NORMAL = 2.0**-14
_DROPPED_BITS = 42
_REBIAS_AND_ROUND = np.uint64((2**41 - 1 - ((1023 - 15) << 52)) % 2**64)


def narrow_into(values: Array, out: Array, what: str, option: str | None = None) -> None:
    """Round float64 `values` once into `out`. `option` is the flag that widens the type."""
    low, high, most = values.min(), values.max(), float(np.finfo(out.dtype).max)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise DataError(f"{what} is NaN or infinite. Correct the recording, or remove it.")
    if max(-low, high) > most:
        wider = option and out.dtype == np.float16
        raise DataError(
            f"{what} reaches {max(low, high, key=abs):g}, which is beyond {out.dtype} "
            f"({most:g}). {f'Pass {option} float32' if wider else 'Correct the recording'}."
        )
    if out.dtype != np.float16 or low < _HALF_NORMAL:
        out[...] = values
        return
    # Round to nearest even on the bits. NumPy's own cast gives the same, three times slower.
    bits = np.ascontiguousarray(values, np.float64).view(np.uint64)
    rounded = bits >> np.uint64(_DROPPED_BITS)
    rounded &= np.uint64(1)
    rounded += bits
    rounded += _REBIAS_AND_ROUND
    np.right_shift(rounded, np.uint64(_DROPPED_BITS), out=out.view(np.uint16), casting="unsafe")


def narrowed(values: Array, spec: ArraySpec, what: str, option: str | None = None) -> Array:
    out = np.empty(values.shape, spec.dtype)
    narrow_into(values, out, what, option)
    return out
