"""Decode single frames of an episode's video, and prove which step each belongs to.

The n-th frame belongs to the n-th step. Rates and timestamps cannot be trusted for that, so the
episode's packets are listed first, which takes no decoding.
"""

import bisect
import contextlib
import functools
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import deflate

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import one_line
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.folders import describe_unreadable

_SEEK_MARGIN_FRAMES = 16  # A packet is stored at most so far from where it is shown.


@dataclass(frozen=True)
class Clip:
    """An episode's part of a video file. Times are in seconds."""

    member: str
    start: float | None = None  # None if it has the file to itself.
    end: float | None = None
    file_end: float | None = None  # Where the last episode in the file ends.


class _Packet(NamedTuple):
    pts: int  # When it is shown.
    dts: int  # When it is decoded.
    checksum: int


class Video:
    """Implements `Frames`."""

    def __init__(self, root: Path, clip: Clip, fps: float) -> None:
        self._root = root
        self._clip = clip
        self._fps = fps
        self._keys: list[_Packet] = []  # Those at which decoding can start.
        self._decoded: Iterator[Any] = iter(())
        self._last_pts = math.inf

    def describe_missing(self) -> str | None:
        is_there = (self._root / self._clip.member).exists()
        if is_there:
            return None
        return f"{self._clip.member} is missing"

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        member = self._clip.member
        try:
            yield
        except (require("av").FFmpegError, OSError) as error:
            self._last_pts = math.inf
            cause = one_line(error.strerror or error)
            raise DataError(describe_unreadable(self._root / member, member, cause)) from error

    @functools.cached_property
    def _stream(self) -> Any:
        path = (self._root / self._clip.member).absolute()
        # Never a playlist, which would name other files or addresses.
        options = {"format_whitelist": "mov,mp4,matroska,webm,avi"}
        container = require("av").open(str(path), options=options)
        weakref.finalize(self, container.close)
        streams = container.streams.video
        if not streams or streams[0].codec_context is None:
            raise DataError(f"{self._clip.member} holds no video that PyAV reads. Copy it again.")
        codec = streams[0].codec_context
        if max(codec.width, codec.height) > limits.FRAME_SIDE:
            raise DataError(
                f"{self._clip.member} is over the limit of {limits.FRAME_SIDE} pixels a side. "
                "Leave the camera out with `cameras=`."
            )
        codec.thread_count = 1  # The episodes are shared among the cores already.
        return streams[0]

    @functools.cached_property
    def _packets(self) -> list[_Packet]:
        """The episode's, in the order in which they are shown."""
        with self._reading():
            stream = self._stream
            clip = self._clip
            tick = 1 / (self._fps * float(stream.time_base))  # One frame, in the stream's unit.
            low = -math.inf
            high = math.inf
            if clip.start is not None and clip.end is not None:
                self._check_file_length(stream)
                zero = stream.start_time or 0
                low = zero + (clip.start * self._fps - 0.5) * tick
                high = zero + (clip.end * self._fps - 0.5) * tick
                stream.container.seek(int(low - _SEEK_MARGIN_FRAMES * tick), stream=stream)
            own: list[_Packet] = []
            for packet in stream.container.demux(stream):
                if not packet.size or packet.pts is None:
                    continue
                dts = packet.pts if packet.dts is None else packet.dts
                if dts > high + _SEEK_MARGIN_FRAMES * tick or len(own) > 2 * limits.STEPS:
                    break
                listed = _Packet(packet.pts, dts, deflate.adler32(packet))
                if packet.is_keyframe:
                    self._keys.append(listed)
                if low <= packet.pts < high and not packet.is_discard:
                    own.append(listed)
        self._keys.sort()
        return sorted(own)

    def _check_file_length(self, stream: Any) -> None:
        """A frame that is lost or added early in a file would shift all the episodes after it."""
        rate = float(stream.average_rate or self._fps)
        expected = round((self._clip.file_end or 0) * rate)
        extra = stream.frames - expected
        # A whole second more is an episode that the dataset no longer lists.
        if stream.frames and extra and extra < rate:
            raise DataError(
                f"{self._clip.member} has {stream.frames:,} frames, but its episodes need "
                f"{expected:,}, so it is not known which belong to this one. Download it again."
            )

    def count(self) -> int:
        return len(self._packets)

    def checksum(self, step: int) -> int:
        return self._packets[step].checksum

    @functools.cached_property
    def _converter(self) -> Any:
        return require("av.video.reformatter").VideoReformatter()

    def read(self, step: int) -> Array:
        wanted = self._packets[step].pts
        keys_before = bisect.bisect_right(self._keys, wanted, key=lambda key: key.pts)
        frame = None
        with self._reading():
            if keys_before:
                key = self._keys[keys_before - 1]
                is_on_the_way = key.pts <= self._last_pts + 1 and self._last_pts < wanted
                if not is_on_the_way:
                    self._decoded = _frames_from(self._stream, key)
                frame = next((frame for frame in self._decoded if frame.pts >= wanted), None)
            if frame is None or frame.pts != wanted or frame.is_corrupt:
                self._last_pts = math.inf
                raise DataError(
                    f"{self._clip.member} is damaged at step {step}. Download or record it again."
                )
            self._last_pts = wanted
            return self._converter.reformat(frame, format="rgb24").to_ndarray()


def _frames_from(stream: Any, key: _Packet) -> Iterator[Any]:
    """Seeking may land on an earlier keyframe, whose packets are then passed over.

    So are those that follow the keyframe but are shown before it, since they lean on earlier ones.
    """
    stream.container.seek(min(key.dts, key.pts), stream=stream)
    has_begun = False
    for packet in stream.container.demux(stream):
        has_begun = has_begun or packet.pts == key.pts
        if has_begun and (packet.pts is None or packet.pts >= key.pts):
            yield from (frame for frame in packet.decode() if frame.pts is not None)
