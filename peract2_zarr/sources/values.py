"""Numbers and texts in whichever form a user or a file gives them."""

import contextlib
from typing import Any

import numpy as np

from peract2_zarr.messages.errors import DataError


def whole_number(value: Any, what: str) -> int:
    with contextlib.suppress(ValueError):
        array = np.asarray(value)
        if array.dtype.kind in "fiub":
            number = float(array.item())
            if number.is_integer() and number >= 0:
                return int(number)
    raise DataError(f"{what} is not a whole number from 0 up. Correct it.")


def as_texts(value: Any) -> list[str]:
    """The texts in a string, a list or an array of strings. Raises `ValueError`."""
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if isinstance(value, str):
        value = [value]
    if not isinstance(value, list | tuple) or not all(isinstance(text, str) for text in value):
        raise ValueError("it is not a list of texts")
    return list(map(str, value))
