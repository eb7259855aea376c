"""Walk over a pickle's opcodes before it is loaded, to refuse what would exhaust memory.

CPython's unpickler believes the numbers in its input: one damaged byte can make it fill
gigabytes with an empty memo table. `pickletools` could check every opcode, but takes several
times as long as loading. So a regular expression skips runs of harmless opcodes, and
`pickletools` looks at the rest.
"""

import functools
import io
import pickle
import pickletools
import re

from peract2_zarr.sources import limits

_RUN = 128
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_OPCODES = {ord(opcode.code): opcode for opcode in pickletools.opcodes}
_REFUSED = {"EXT1", "EXT2", "EXT4", "PERSID", "BINPERSID", "NEXT_BUFFER"}


@functools.cache
def _harmless() -> re.Pattern[bytes]:
    def counted(padding: bytes, lengths: list[int]) -> bytes:
        return b"(?:%s)" % b"|".join(b"\\x%02x%s.{%d}" % (n, padding, n) for n in lengths)

    common = [56, 128, 72, 48, 16, 8]  # Bytes in a pose, a transform and so on: tried first.
    short = counted(b"", common + [n for n in range(256) if n not in common])
    # All that protocol 4 writes for an array, up to its bytes: this is most of a recording.
    array = (
        rb"h.h.K\x00\x85\x94h.\x87\x94R\x94\(K\x01(?:K.\x85\x94|K.K.\x86\x94|\))h.\x89C"
        + counted(b"", common)
        + rb"\x94t\x94b"
    )
    alternatives = [
        b"h." + array,
        rb"h.G.{8}",
        rb"[hKq].",
        rb"[\x94()\]}NRtbuesa\x81\x85-\x89\x8f-\x93\x98]",
        rb"[C\x8c]" + short,
        rb"G.{8}",
        rb"[jJ].{4}",
        rb"M..",
        rb"r..[\x00-\x0f]\x00",
        rb"\x96" + counted(rb"\x00{7}", common),
    ]
    return re.compile(b"(?:%s){0,%d}" % (b"|".join(alternatives), _RUN), re.DOTALL)


def check_opcodes(data: bytes) -> None:
    """Raise `pickle.UnpicklingError` unless every length and index in `data` is plausible."""
    skip = _harmless().match
    stream = io.BytesIO(data)
    position = instructions = 0
    while True:
        end = skip(data, position).end()  # type: ignore[union-attr]
        instructions += min(end - position, _RUN) + 1  # An upper bound.
        if instructions > limits.PICKLE_INSTRUCTIONS:
            raise pickle.UnpicklingError(
                f"it is over the limit of {limits.PICKLE_INSTRUCTIONS:,} instructions"
            )
        if end >= len(data):
            raise pickle.UnpicklingError("it is truncated")
        opcode = _OPCODES.get(data[end])
        if opcode is None or opcode.name in _REFUSED:
            raise pickle.UnpicklingError(f"byte {end:,} is no allowed pickle instruction")
        if opcode.name == "STOP":
            return
        position = _after_argument(opcode, data, end + 1, stream)


def _after_argument(
    opcode: pickletools.OpcodeInfo, data: bytes, start: int, stream: io.BytesIO
) -> int:
    if opcode.arg is None:
        return start
    width = _LENGTH_BYTES.get(opcode.arg.n)
    if width:
        length = int.from_bytes(data[start : start + width], "little")
        if length > limits.ARRAY_BYTES:
            raise pickle.UnpicklingError(
                f"it claims a value of {length:,} bytes; the limit is {limits.ARRAY_BYTES:,}"
            )
        return min(start + width + length, len(data))
    stream.seek(start)
    try:
        value = opcode.arg.reader(stream)
    except ValueError as error:
        cut = stream.tell() >= len(data)
        raise pickle.UnpicklingError("it is truncated" if cut else str(error)[:200]) from error
    if opcode.name == "FRAME" and stream.tell() + value > len(data):
        raise pickle.UnpicklingError("it is truncated")
    if opcode.name in ("PUT", "LONG_BINPUT") and value > min(start, limits.PICKLE_INSTRUCTIONS):
        raise pickle.UnpicklingError(f"byte {start:,} holds an impossible memo index")
    return stream.tell()
