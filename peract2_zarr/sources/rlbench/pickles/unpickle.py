"""Load a pickle without importing or running anything that it names."""

import contextlib
import copyreg
import pickle
import re
from typing import Any

from peract2_zarr.messages.errors import DataError
from peract2_zarr.sources.gc_pause import keep_to_the_end, one_recording
from peract2_zarr.sources.rlbench.pickles.inert import (
    PickledArray,
    PickledBuffer,
    PickledDtype,
    PickledScalar,
)
from peract2_zarr.sources.rlbench.pickles.opcodes import check_opcodes
from peract2_zarr.workers import memory_cap

_NUMPY: dict[tuple[str, str], type] = {
    ("numpy", "ndarray"): PickledArray,
    ("numpy", "dtype"): PickledDtype,
    ("numpy.core.multiarray", "_reconstruct"): PickledArray,
    ("numpy.core.multiarray", "scalar"): PickledScalar,
    ("numpy.core.numeric", "_frombuffer"): PickledBuffer,
    ("numpy._core.multiarray", "_reconstruct"): PickledArray,
    ("numpy._core.multiarray", "scalar"): PickledScalar,
    ("numpy._core.numeric", "_frombuffer"): PickledBuffer,
}
# Later protocols have opcodes for these; protocol 3 has to name them.
_CONTAINERS = {("builtins", name) for name in ("set", "frozenset", "bytearray")}
# Forks keep these classes in modules of their own, or use a plain namespace.
_FORKED_CLASS = re.compile(r"\w*Observation\w*|\w*Demo|SimpleNamespace|Namespace")
# A file of this size is too small to exceed a limit that only the opcode check enforces.
_CAPPED_BYTES = 16_000_000


class Inert:
    """Any RLBench or PyRep object: its attributes and nothing else."""

    def __init__(self, *_arguments: Any, **_keywords: Any) -> None:
        pass


class _Table(dict[Any, Any]):
    """An `OrderedDict`, whose items the unpickler sets one by one."""

    def __init__(self, *_arguments: Any) -> None:
        pass


class _Refused(Exception):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _NUMPY:
            return _NUMPY[module, name]
        if (module, name) == ("collections", "OrderedDict"):
            return type("Table", (_Table,), {})
        known = module.partition(".")[0] in ("rlbench", "pyrep") or _FORKED_CLASS.fullmatch(name)
        if known or (module, name) in _CONTAINERS:
            # A new class for each file, because a pickle can set attributes on a class.
            return type("Inert", (Inert,), {})
        raise _Refused(f"{module}.{name}"[:200])


class _WholeInput:
    """Offers all bytes at once, so that the unpickler reads exactly what was checked.

    Fed frame by frame, it would drop the end of a frame that stops within an instruction.
    """

    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)

    def peek(self, _size: int = 0) -> memoryview:
        return self._rest

    def read(self, size: int) -> memoryview:
        taken = self._rest[:size]
        self._rest = self._rest[size:]
        return taken

    def readline(self) -> bytes:
        return b""


def _load(data: bytes) -> Any:
    with one_recording():
        unpickler = _Unpickler(_WholeInput(data))  # type: ignore[arg-type]
        content = unpickler.load()
        if len(data) <= _CAPPED_BYTES:
            keep_to_the_end(unpickler)  # It refers to all that was loaded.
        return content


def _cap_suffices(data: bytes) -> bool:
    """Whether a worker can do without the opcode check: see the benchmark `choices`."""
    # A registered pickle extension could bypass the allow list; the opcode check refuses those.
    has_extensions = bool(getattr(copyreg, "_inverted_registry", True))
    return memory_cap.is_usable() and len(data) <= _CAPPED_BYTES and not has_extensions


def unpickle(data: bytes, name: str) -> Any:
    """The content of the file `name`, with inert stand-ins for its objects."""
    if _cap_suffices(data):
        # On any failure the checked way below decides, so that messages do not depend on this.
        with contextlib.suppress(Exception), memory_cap.capped((16 << 20) + 30 * len(data)):
            return _load(data)
    try:
        check_opcodes(data)
        return _load(data)
    except _Refused as error:
        raise DataError(
            f"{name} names {str(error)!r}, which is not on the allow list (RLBench and PyRep "
            "classes, NumPy arrays). Nothing was run. If you trust the file, save it again "
            "without that object."
        ) from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        cause = str(error)[:200] or type(error).__name__
        raise DataError(
            f"{name} is not a readable pickle: {cause}. Download or unpack it again."
        ) from error
