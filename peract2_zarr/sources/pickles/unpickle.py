"""Load a pickle without importing or running anything that it names."""

import contextlib
import contextvars
import gc
import pickle
import re
from collections.abc import Iterator
from typing import Any

from peract2_zarr.messages.errors import DataError
from peract2_zarr.sources.pickles import memory_cap
from peract2_zarr.sources.pickles.inert import (
    PickledArray,
    PickledBuffer,
    PickledDtype,
    PickledScalar,
)
from peract2_zarr.sources.pickles.opcodes import check_opcodes

_NUMPY: dict[tuple[str, str], type] = {
    ("numpy", "ndarray"): PickledArray,
    ("numpy", "dtype"): PickledDtype,
    **{
        (f"numpy.{core}.{module}", name): stand_in
        for core in ("core", "_core")
        for module, name, stand_in in [
            ("multiarray", "_reconstruct", PickledArray),
            ("multiarray", "scalar", PickledScalar),
            ("numeric", "_frombuffer", PickledBuffer),
        ]
    },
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
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def readline(self) -> bytes:
        return b""


_kept = contextvars.ContextVar[list[_Unpickler] | None]("kept", default=None)


@contextlib.contextmanager
def one_recording() -> Iterator[None]:
    """Speeds up a block that loads a recording and is done with it by its end.

    Loading makes tens of thousands of containers, so the collector is paused. An unpickler refers
    to all of them, so it is kept to the end: they are then freed in one pass over memory, not two.
    """
    # Whoever turned the collector off, perhaps another thread, turns it on again.
    collecting, kept = gc.isenabled(), _kept.get()
    token = _kept.set([] if kept is None else kept)
    try:
        if collecting:
            gc.disable()
        yield
    finally:
        _kept.reset(token)
        if collecting:
            gc.enable()


def _load(data: bytes) -> Any:
    with one_recording():
        unpickler = _Unpickler(_WholeInput(data))  # type: ignore[arg-type]
        content = unpickler.load()
        if len(data) <= _CAPPED_BYTES and (kept := _kept.get()) is not None:
            kept.append(unpickler)
        return content


def unpickle(data: bytes, name: str) -> Any:
    """The content of the file `name`, with inert stand-ins for its objects."""
    if memory_cap.is_usable() and len(data) <= _CAPPED_BYTES:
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
