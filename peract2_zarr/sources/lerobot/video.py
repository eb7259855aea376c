"""Decode single frames of an episode's video, and prove which step each belongs to.

The n-th frame belongs to the n-th step. Rates and headers cannot be trusted for that, so the
file's packets are listed first, which takes no decoding.
"""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deflate
import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import one_line
from peract2_zarr.model.frames import thinning_stride
from peract2_zarr.schema import Array
from peract2_zarr.sources import limits
from peract2_zarr.sources.folders import describe_unreadable
from peract2_zarr.sources.lerobot.open_files import kept_open
from peract2_zarr.sources.tables.frames import LEAST_SIDE, ArrayFrames, WantedFrames

# When a packet is shown, when it is decoded, and whether decoding can start at it.
_PACKET = np.dtype([("pts", "i8"), ("dts", "i8"), ("is_key", "?"), ("checksum", "u4")])
# FFmpeg's numbers, which a frame's tag and the converter share.
_BT601 = 5
_OTHER_MATRICES = (1, 4, 7, 9)
_LIMITED_RANGE = 1
_FULL_RANGE = 2
_HIGHEST_CODE = 4095


@dataclass(frozen=True)
class Clip:
    """An episode's part of a video file. Times are in seconds."""

    member: str
    start: float | None = None  # None if it has the file to itself.
    end: float | None = None
    file_end: float | None = None  # Where the last episode in the file ends.
    may_go_on: bool = False  # Whether frames beyond that are accounted for.
    rival: int | None = None  # Another episode that claims some of its frames.


@dataclass(frozen=True)
class DepthCoding:
    """How LeRobot has brought metres to 12 bits."""

    depth_min: float
    depth_max: float
    shift: float
    use_log: bool

    @functools.cached_property
    def metres(self) -> Array:
        """By code. Holes were clipped to the first, and all that is too far to the last."""
        if self.use_log:
            ends = self.depth_min + self.shift, self.depth_max + self.shift
            metres = np.geomspace(*ends, _HIGHEST_CODE + 1) - self.shift
        else:
            metres = np.linspace(self.depth_min, self.depth_max, _HIGHEST_CODE + 1)
        metres[[0, -1]] = 0
        return metres


class _VideoFile:
    """Frames by their number within a file. Raises PyAV's errors."""

    def __init__(self, path: Path, member: str) -> None:
        # Never a playlist, which would name other files or addresses.
        options = {"format_whitelist": "mov,mp4,matroska,webm,avi"}
        container = require("av").open(str(path.absolute()), options=options)
        weakref.finalize(self, container.close)
        streams = container.streams.video
        if not streams or streams[0].codec_context is None:
            raise DataError(f"{member} holds no video that PyAV reads. Encode it as H.264 or AV1.")
        self._stream = streams[0]
        codec = self._stream.codec_context
        if max(codec.width, codec.height) > limits.FRAME_SIDE:
            raise DataError(
                f"{member} is over the limit of {limits.FRAME_SIDE} pixels a side. Leave the "
                "camera out with `cameras=`."
            )
        codec.thread_count = 1  # The episodes are shared among the cores already.
        self._decoded: Iterator[Any] = iter(())
        self._last_pts = math.inf
        self._list_packets(member)

    def _list_packets(self, member: str) -> None:
        packets = []
        are_shown = []
        for packet in self._stream.container.demux(self._stream):
            if packet.size and packet.pts is not None:
                dts = packet.pts if packet.dts is None else packet.dts
                packets.append((packet.pts, dts, packet.is_keyframe, deflate.adler32(packet)))
                are_shown.append(not packet.is_discard)
            if len(packets) > limits.VIDEO_FRAMES:
                raise DataError(f"{member} has over {limits.VIDEO_FRAMES:,} frames. Cut it up.")
        listed = np.array(packets, _PACKET)
        self.packets = np.sort(listed[np.array(are_shown, bool)], order="pts")
        self._keys = np.sort(listed[listed["is_key"]], order="pts")
        self._key_times = self._keys["pts"].copy()
        ticks = self.packets["pts"] - self.packets["pts"][:1]
        self.times = ticks * float(self._stream.time_base)

    @functools.cached_property
    def frame_seconds(self) -> float | None:
        if len(self.times) < 2:
            return None
        return float(np.median(np.diff(self.times)))

    def frame(self, number: int) -> Any:
        """None if it is damaged."""
        wanted = int(self.packets["pts"][number])
        keys_before = int(self._key_times.searchsorted(wanted, "right"))
        if not keys_before:
            return None
        key_pts, key_dts, *_ = self._keys[keys_before - 1].item()
        is_next = number > 0 and self._last_pts == self.packets["pts"][number - 1]
        is_on_the_way = is_next or key_pts <= self._last_pts < wanted
        self._last_pts = math.inf  # Until the frame has been found.
        if not is_on_the_way:
            self._decoded = _frames_from(self._stream, key_pts, key_dts)
        frame = next((frame for frame in self._decoded if frame.pts >= wanted), None)
        if frame is None or frame.pts != wanted or frame.is_corrupt:
            return None
        self._last_pts = wanted
        return frame


def _frames_from(stream: Any, key_pts: int, key_dts: int) -> Iterator[Any]:
    """Seeking may land on an earlier keyframe, whose packets are then passed over.

    So are those that follow the keyframe but are shown before it, since they lean on earlier ones.
    """
    stream.container.seek(min(key_dts, key_pts), stream=stream)
    has_begun = False
    for packet in stream.container.demux(stream):
        has_begun = has_begun or packet.pts == key_pts
        if has_begun and (packet.pts is None or packet.pts >= key_pts):
            yield from (frame for frame in packet.decode() if frame.pts is not None)


def _thinned(frame: Any) -> Any:
    """Picking pixels from the usual planes is several times as fast as any of FFmpeg's scalers."""
    stride = thinning_stride(frame.height, frame.width)
    height, width = (side // (2 * stride) * 2 for side in (frame.height, frame.width))
    if frame.format.name != "yuv420p" or stride == 1 or min(height, width) < LEAST_SIDE:
        return frame
    planes = []
    for plane, factor in zip(frame.planes, (1, 2, 2), strict=True):
        lines = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
        planes.append(lines[::stride, ::stride][: height // factor, : width // factor])
    return frame.from_ndarray(np.concatenate(planes, axis=None).reshape(-1, width), "yuv420p")


class Video(ArrayFrames):
    """With a `depth` coding, its pictures are metres."""

    def __init__(
        self, wanted: WantedFrames, root: Path, clip: Clip, fps: float, depth: DepthCoding | None
    ) -> None:
        super().__init__(wanted)
        self._path = root / clip.member
        self._clip = clip
        self._fps = fps
        self._depth = depth

    def describe_absent_file(self) -> str | None:
        if self._path.exists():
            return None
        return f"{self._clip.member} is missing"

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (require("av").FFmpegError, OSError) as error:
            cause = one_line(error.strerror or error)
            raise DataError(describe_unreadable(self._path, self._clip.member, cause)) from error

    @functools.cached_property
    def _file(self) -> _VideoFile:
        opener = functools.partial(_VideoFile, self._path, self._clip.member)
        with self._reading():
            if self._clip.start is None:
                return opener()
            status = self._path.stat()
            return kept_open((self._path.absolute(), status.st_mtime_ns, status.st_size), opener)

    @functools.cached_property
    def _numbers(self) -> range:
        """Of the episode's frames within the file."""
        clip = self._clip
        if clip.start is None or clip.end is None:
            return range(len(self._file.times))
        if clip.rival is not None:
            raise DataError(
                f"The list of episodes gives episode {clip.rival} some of the same frames of "
                f"{clip.member}, so it is not known whose they are. Correct their from_timestamp "
                "and to_timestamp in meta/episodes."
            )
        frame_seconds = self._file.frame_seconds or 1 / self._fps
        self._check_file_length(frame_seconds)
        ends = np.array([clip.start, clip.end]) - frame_seconds / 2
        return range(*self._file.times.searchsorted(ends))

    def _check_file_length(self, frame_seconds: float) -> None:
        """A frame that is lost or added early in a file would shift all the episodes after it."""
        clip = self._clip
        times = self._file.times
        lasts = times[-1] + frame_seconds if len(times) else 0
        extra = round((lasts - (clip.file_end or 0)) / frame_seconds)
        if not extra or (extra > 0 and (clip.may_go_on or self.wanted.ignore_extra)):
            return
        remedy = "Leave the camera out with `cameras=`"
        if extra > 0:
            remedy = "Pass `ignore_extra_frames=True` if the last ones are left-overs"
        raise DataError(
            f"{clip.member} has {len(times):,} frames, but its episodes need "
            f"{len(times) - extra:,}, so it is not known which belong to this one. {remedy}."
        )

    def count(self) -> int:
        return len(self._numbers)

    def recorded(self, step: int) -> Array:
        return self.read(step)

    def checksum(self, step: int) -> int:
        self.check_count()
        return int(self._file.packets["checksum"][self._numbers[step]])

    def read(self, step: int) -> Array:
        with self._reading():
            frame = self._decoded(step)
            if self._depth is not None:
                return self._metres(frame, self._depth)
            return self._colour(frame, frame)

    def thinned(self, step: int) -> Array:
        with self._reading():
            frame = self._decoded(step)
            return self._colour(_thinned(frame), frame)

    def _decoded(self, step: int) -> Any:
        frame = self._file.frame(self._numbers[step])
        if frame is None:
            raise DataError(
                f"{self._clip.member} is damaged at step {step}. If you have a whole copy, put "
                "that in its place."
            )
        return frame

    @functools.cached_property
    def _converter(self) -> Any:
        """Newer versions of PyAV start threads unless told, which only compete with the workers."""
        reformat = require("av.video.reformatter").VideoReformatter().reformat
        if "threads" in (reformat.__doc__ or ""):
            return functools.partial(reformat, threads=1)
        return reformat

    def _colour(self, frame: Any, tags: Any) -> Array:
        """Before version 17, PyAV follows a frame's tags only if it is told them."""
        return self._converter(
            frame,
            format="rgb24",
            src_colorspace=tags.colorspace if tags.colorspace in _OTHER_MATRICES else _BT601,
            dst_colorspace=_BT601,
            src_color_range=_FULL_RANGE if tags.color_range == _FULL_RANGE else _LIMITED_RANGE,
            dst_color_range=_LIMITED_RANGE,
        ).to_ndarray()

    def _metres(self, frame: Any, coding: DepthCoding) -> Array:
        if frame.format.name not in ("gray12le", "yuv420p12le", "yuv444p12le"):
            raise DataError(
                f"{self._clip.member} has the pixel format {frame.format.name}, and so no depth "
                "of 12 bits. Pass `images='rgb'` to convert without depth."
            )
        plane = frame.planes[0]
        codes = np.frombuffer(plane, "<u2").reshape(frame.height, -1)[:, : frame.width]
        return coding.metres.take(codes, mode="clip")
