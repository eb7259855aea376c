"""Round to the store's types. A value that does not fit is an error, never wrapped or infinite."""

from typing import Any

import numpy as np

from peract2_zarr.errors import DataError
from peract2_zarr.schema import Array


def narrowed(values: Array, dtype: np.dtype[Any], what: str, option: str | None = None) -> Array:
    """Float64 `values`, rounded once. `option` is the flag that widens the type."""
    low, high, most = values.min(), values.max(), float(np.finfo(dtype).max)
    if not (np.isfinite(low) and np.isfinite(high)):
        raise DataError(f"{what} is NaN or infinite. Correct the recording, or remove it.")
    if max(-low, high) > most:
        wider = option and dtype == np.float16
        raise DataError(
            f"{what} reaches {max(low, high, key=abs):g}, which is beyond {dtype} ({most:g}). "
            f"{f'Pass {option} float32' if wider else 'Correct the recording'}."
        )
    return values.astype(dtype)
