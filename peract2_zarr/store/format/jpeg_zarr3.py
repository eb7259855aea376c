"""The same chunks of JPEG files for Zarr format 3. Only zarr 3 imports this, by its entry point."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Any

from zarr.abc.codec import ArrayBytesCodec

from peract2_zarr.store.format.array_meta import JPEG
from peract2_zarr.store.format.jpeg import JpegFrames


@dataclass(frozen=True)
class JpegFramesCodec(ArrayBytesCodec):
    quality: int
    height: int
    width: int

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "JpegFramesCodec":
        return cls(**data["configuration"])

    def to_dict(self) -> dict[str, Any]:
        return {"name": JPEG, "configuration": asdict(self)}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError  # As zarr asks of a codec whose chunks vary in size.

    async def _decode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        frames = await asyncio.to_thread(JpegFrames(**asdict(self)).decode, chunk_data.to_bytes())
        return chunk_spec.prototype.nd_buffer.from_numpy_array(frames.reshape(chunk_spec.shape))

    async def _encode_single(self, chunk_data: Any, chunk_spec: Any) -> Any:
        frames = chunk_data.as_numpy_array()
        chunk = await asyncio.to_thread(JpegFrames(**asdict(self)).encode, frames)
        return chunk_spec.prototype.buffer.from_bytes(chunk)
