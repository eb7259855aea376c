"""Stand-ins for NumPy's pickle helpers, and the conversion of their contents to arrays.

NumPy never sees a pickle's arguments: the stand-ins only keep them. An array is built, after
checks, when it is asked for, which is also faster since most arrays never are.
"""

import contextlib
import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.values import as_texts, whole_number


class PickledArray(list[Any]):
    """`ndarray` and `_reconstruct`. A list only so that unpickling runs no Python code."""

    __slots__ = ()
    __init__ = object.__init__
    __setstate__ = list.append


class _Call:
    __slots__ = ("arguments", "state")

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class PickledDtype(_Call):
    __slots__ = ()


class PickledScalar(_Call):
    __slots__ = ()


class PickledBuffer(_Call):
    """`_frombuffer`, which protocol 5 uses."""

    __slots__ = ()


_MALFORMED = (TypeError, IndexError, AttributeError, OverflowError, KeyError)


def to_array(value: Any) -> Array:
    """Numbers from a stand-in, a live array, a number or nested lists. Raises `ValueError`."""
    try:
        array = _build(value, [limits.ARRAY_BYTES // 64], 0)
    except _MALFORMED as error:
        raise ValueError("it is not an array of numbers") from error
    if array.dtype.kind not in "fiub":
        raise ValueError("it is not an array of numbers")
    return array


def to_floats(value: Any) -> Array:
    array = to_array(value)
    if array.dtype == np.float64:
        return array
    with np.errstate(invalid="ignore"):  # Casting a signalling NaN.
        return array.astype(np.float64)


def to_whole_number(value: Any, what: str) -> int:
    with contextlib.suppress(ValueError):  # Refused below.
        value = to_floats(value)
    return whole_number(value if isinstance(value, np.ndarray) else None, what)


def to_texts(value: Any) -> list[str]:
    """As `as_texts`, also for stand-ins."""
    with contextlib.suppress(*_MALFORMED):  # Refused below.
        if type(value) in (list, tuple):
            value = [_scalar(item) for item in value]
        elif not isinstance(value, str):
            value = _build(value, [1000], 0)
    return as_texts(value)


def _scalar(value: Any) -> Any:
    if isinstance(value, PickledScalar):
        return _build(value, [1], 0).item()
    return value


def stack_vectors(values: Sequence[Any]) -> Array:
    """(steps, ...) float64 from one small value a step. Raises `ValueError`."""
    kinds = set(map(type, values))
    if kinds <= {float, bool}:
        return np.array(values, np.float64)
    first = to_floats(values[0])
    if first.size > limits.VECTOR_LENGTH:
        raise ValueError(f"it has {first.size:,} numbers; the limit is {limits.VECTOR_LENGTH}")
    alike = _join_alike(values) if kinds == {PickledArray} else None
    if alike is not None:
        return to_floats(alike)
    stacked = np.empty((len(values), *first.shape))
    for step, value in enumerate(values):
        row = to_floats(value)
        if row.shape != first.shape:
            raise ValueError(f"its shape is {first.shape} at step 0 but {row.shape} at step {step}")
        stacked[step] = row
    return stacked


def _join_alike(values: Sequence[Any]) -> Array | None:
    """All the values from one buffer, if they share a shape and a type."""
    try:
        _, shapes, dtypes, fortran, buffers = zip(*[value[0] for value in values], strict=True)
        alike = (
            all(type(side) is int for side in shapes[0])
            and shapes.count(shapes[0]) == len(values)
            and not any(fortran)
            and len(set(map(len, buffers))) == 1
            and len({_dtype(dtype) for dtype in set(dtypes)}) == 1
        )
        shape = (len(values), *shapes[0])
        if alike:
            return _from_bytes(b"".join(buffers), dtypes[0], shape, "C")
        return None
    except (*_MALFORMED, ValueError):
        return None


def _build(value: Any, budget: list[int], depth: int) -> Array:
    kind = type(value)
    if kind is PickledArray:
        _, shape, dtype, fortran, data = value[0]
        if type(data) is list:  # An array of objects.
            return _build(data, budget, depth + 1).reshape(shape)
        return _from_bytes(data, dtype, shape, "F" if fortran else "C")
    if kind is PickledScalar:
        return _from_bytes(value.arguments[1], value.arguments[0], (), "C")
    if kind is PickledBuffer:
        data, dtype, shape, order, *axes = value.arguments
        if order == "K":
            return _from_bytes(data, dtype, shape, "C").transpose(axes[0])
        return _from_bytes(data, dtype, shape, order)
    if kind in (list, tuple):
        if depth > 4:
            raise ValueError("it is nested too deeply")
        items = []
        for item in value:  # Lists may repeat one item, so their size says nothing of the total.
            items.append(_build(item, budget, depth + 1))
            budget[0] -= max(items[-1].size, 1) if type(item) not in (list, tuple) else 1
            if budget[0] < 0:
                raise ValueError("it is over the limit for the size of an array")
        return np.array(items)
    if isinstance(value, np.ndarray | np.generic | int | float | str):
        return np.asarray(value)
    raise TypeError(kind)


def _dtype(pickled: Any) -> np.dtype[Any]:
    return _parse_dtype(pickled.state[1] + pickled.arguments[0])


@functools.lru_cache(64)
def _parse_dtype(code: str) -> np.dtype[Any]:
    if not re.fullmatch(r"[<>|=](f[248]|[iu][1248]|b1|U\d{1,5})", code):
        raise ValueError("it is not an array of numbers")
    return np.dtype(code)


def _from_bytes(data: Any, dtype: Any, shape: Any, order: Any) -> Array:
    kind = _dtype(dtype)
    if len(shape) > 8 or not all(type(side) is int and 0 <= side < 1 << 40 for side in shape):
        raise ValueError("its shape is malformed")
    if math.prod(shape) * kind.itemsize != len(data):
        raise ValueError(f"it claims the shape {tuple(shape)} but holds {len(data):,} bytes")
    return np.frombuffer(data, kind).reshape(shape, order=order)
