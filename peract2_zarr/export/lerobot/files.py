"""Write the Parquet and video files of a run of episodes. Each worker writes whole files."""

import contextlib
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from peract2_zarr.export.lerobot.features import Picture
from peract2_zarr.export.lerobot.statistics import count_pixels, describe
from peract2_zarr.export.table import ExportTable
from peract2_zarr.messages.extras import require
from peract2_zarr.schema import Array

Version = Literal["3.0", "2.1"]

FILES_IN_A_FOLDER = 1000
_PLACE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_FOLDER = "chunk-{episode_chunk:03d}"
_EPISODE = "episode_{episode_index:06d}"
PATHS = {
    "3.0": {
        "data_path": f"data/{_PLACE}.parquet",
        "video_path": f"videos/{{video_key}}/{_PLACE}.mp4",
    },
    "2.1": {
        "data_path": f"data/{_FOLDER}/{_EPISODE}.parquet",
        "video_path": f"videos/{_FOLDER}/{{video_key}}/{_EPISODE}.mp4",
    },
}
# Training reads frames in random order, so every second one has to stand by itself.
_X264 = {"crf": "18", "preset": "veryfast", "g": "2", "bf": "0", "threads": "1"}
_X264["x264-params"] = "cpu-independent=1"  # With AVX-512, its bytes otherwise vary between runs.
_READ_ROWS = 8
_GROUP_ROWS = 256  # With lossless frames, which are held until their row group is written.


@dataclass(frozen=True)
class Written:
    rows: int
    pixels: dict[str, Array]  # By feature, as `count_pixels` gives them.
    episodes: list[dict[str, Any]]  # Format 2.1 lists them in files that all workers share.


@dataclass(frozen=True)
class DatasetWriter:
    """All that the workers need."""

    folder: Path
    version: Version
    rows: ExportTable
    columns: dict[str, Array]
    pictures: list[Picture]
    texts: list[str]
    fps: int

    def _path(self, template: str, number: int, key: str = "") -> Path:
        chunk, file = divmod(number, FILES_IN_A_FOLDER)
        place = {"chunk_index": chunk, "file_index": file, "episode_chunk": chunk}
        path = self.folder / template.format(**place, episode_index=number, video_key=key)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, part: tuple[int, range]) -> Written:
        """The files with this number, which hold these episodes."""
        number, episodes = part
        parquet = require("pyarrow.parquet")
        paths = PATHS[self.version]
        pixels = defaultdict[str, Any](int)
        listed = []
        with contextlib.ExitStack() as stack:
            videos = {}
            for picture in self.pictures:
                if picture.is_video:
                    path = self._path(paths["video_path"], number, picture.key)
                    videos[picture.key] = stack.enter_context(_video(path, picture, self.fps))
            schema = self._table(range(0), defaultdict(list)).schema
            data = parquet.ParquetWriter(self._path(paths["data_path"], number), schema)
            stack.enter_context(data)
            for episode in episodes:
                rows = self.rows.rows(episode)
                own = defaultdict[str, Any](int)
                has_only_videos = len(videos) == len(self.pictures)
                for group in _runs(rows, len(rows) if has_only_videos else _GROUP_ROWS):
                    data.write_table(self._table(group, self._encode(group, videos, own)))
                listed.append(self._describe(episode, own))
                for key, counts in own.items():
                    pixels[key] += counts
        total = sum(episode["length"] for episode in listed)
        if self.version == "2.1":
            return Written(total, dict(pixels), listed)
        table = require("pyarrow").Table.from_pylist(list(self._index(number, listed)))
        parquet.write_table(table, self._path(f"meta/episodes/{_PLACE}.parquet", number))
        return Written(total, dict(pixels), [])

    def _encode(
        self, rows: range, videos: dict[str, Callable[[Array], None]], pixels: dict[str, Any]
    ) -> dict[str, list[bytes]]:
        """Feed the videos, add to the pixel counts, and return the files of lossless frames."""
        files = defaultdict(list)
        for run in _runs(rows, _READ_ROWS):
            read = {}
            for name in {p.array for p in self.pictures}:
                read[name] = self.rows.store.read(name, run)
            for picture in self.pictures:
                frames = read[picture.array][:, picture.camera]
                pixels[picture.key] += count_pixels(frames)
                for frame in frames:
                    if picture.is_video:
                        videos[picture.key](frame)
                    else:
                        files[picture.key].append(_image_file(frame))
        return files

    def _table(self, rows: range, files: dict[str, list[bytes]]) -> Any:
        """Hugging Face's `datasets` knows a column of images only by the schema's metadata."""
        arrow = require("pyarrow")
        columns = {}
        features = dict[str, Any]()
        for key, values in self.columns.items():
            columns[key] = arrow.array(values[rows.start : rows.stop].ravel())
            features[key] = {"dtype": values.dtype.name, "_type": "Value"}
            for length in values.shape[:0:-1]:
                columns[key] = arrow.FixedSizeListArray.from_arrays(columns[key], length)
                features[key] = {"feature": features[key], "length": length, "_type": "Sequence"}
        image = arrow.struct({"bytes": arrow.binary(), "path": arrow.string()})
        for key in (picture.key for picture in self.pictures if not picture.is_video):
            columns[key] = arrow.array([(file, None) for file in files[key]], image)
            features[key] = {"_type": "Image"}
        return arrow.table(
            columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}
        )

    def _describe(self, episode: int, pixels: dict[str, Array]) -> dict[str, Any]:
        rows = self.rows.rows(episode)
        own = slice(rows.start, rows.stop)
        return {
            "episode_index": episode,
            "tasks": [
                self.texts[at] for at in dict.fromkeys(self.columns["task_index"][own].tolist())
            ],
            "length": len(rows),
            "stats": describe(self.columns, pixels, own),
        }

    def _index(self, number: int, listed: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Where format 3.0 finds each episode within the files."""
        videos = [f"videos/{picture.key}" for picture in self.pictures if picture.is_video]
        chunk, file = divmod(number, FILES_IN_A_FOLDER)
        first = self.rows.rows(listed[0]["episode_index"]).start
        for episode in listed:
            rows = self.rows.rows(episode["episode_index"])
            stats = episode.pop("stats")
            entry = episode | {"dataset_from_index": rows.start, "dataset_to_index": rows.stop}
            for prefix in ("data", "meta/episodes", *videos):
                entry[f"{prefix}/chunk_index"] = chunk
                entry[f"{prefix}/file_index"] = file
            for video in videos:
                entry[f"{video}/from_timestamp"] = (rows.start - first) / self.fps
                entry[f"{video}/to_timestamp"] = (rows.stop - first) / self.fps
            for feature, measures in stats.items():
                for measure, value in measures.items():
                    entry[f"stats/{feature}/{measure}"] = value
            yield entry


def _runs(rows: range, most: int) -> Iterator[range]:
    return (rows[at : at + most] for at in range(0, len(rows), most))


@contextlib.contextmanager
def _video(path: Path, picture: Picture, fps: int) -> Iterator[Callable[[Array], None]]:
    """Gives a function that adds a frame of shape (3, H, W)."""
    av = require("av")
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", fps, _X264)
        codec = stream.codec_context
        codec.height, codec.width = picture.size
        codec.pix_fmt = picture.pixel_format

        def add(frame: Array) -> None:
            pixels = np.stack(list(frame), axis=-1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))

        yield add
        container.mux(stream.encode())


def _image_file(frame: Array) -> bytes:
    """A PNG of colour, or a TIFF of metres in float32."""
    image = require("PIL.Image")
    file = io.BytesIO()
    if frame.ndim == 3:
        image.fromarray(np.stack(list(frame), axis=-1)).save(file, "PNG", compress_level=1)
    else:
        image.fromarray(frame.astype(np.float32)).save(file, "TIFF", compression="tiff_lzw")
    return file.getvalue()
