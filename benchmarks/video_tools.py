"""The parts of the video benchmark that run as processes: `repeat`, `decode` and `psnr`."""

import itertools
import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import numpy as np
import pyarrow
import pyarrow.parquet as parquet
from av.video.reformatter import VideoReformatter

from peract2_zarr import open_store
from peract2_zarr.sources.lerobot.entries import read_entries
from peract2_zarr.sources.lerobot.metadata import read_info
from peract2_zarr.workers.pool import usable_cores

_DATA = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
_VIDEO = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"


def repeat(source: Path, out: Path, count: int) -> None:
    """A 2.1 dataset of so many episodes, from those of `source` that have their videos."""
    entries = read_entries(source, read_info(source))
    filmed = [e for e in entries if all((source / c.member).exists() for c in e.clips.values())]
    (out / "meta").mkdir(parents=True)
    listed, rows = [], 0
    for number, entry in zip(range(count), itertools.cycle(filmed)):
        place = {"episode_chunk": number // 1000, "episode_index": number}
        table = parquet.read_table(source / entry.tables[0])
        steps = np.arange(len(table))
        numbers = {
            "episode_index": 0 * steps + number,
            "index": rows + steps,
            "task_index": 0 * steps,
        }
        for name, values in numbers.items():
            table = table.drop_columns([name] if name in table.column_names else [])
            table = table.append_column(name, pyarrow.array(values))
        parquet.write_table(_unlike_the_others(table, number), _new(out / _DATA.format(**place)))
        for key, clip in entry.clips.items():
            shutil.copyfile(source / clip.member, _new(out / _VIDEO.format(video_key=key, **place)))
        listed.append({"episode_index": number, "tasks": ["the task"], "length": len(steps)})
        rows += len(steps)

    lines = {
        "episodes": listed,
        "episodes_stats": [{"episode_index": number, "stats": {}} for number in range(count)],
        "tasks": [{"task_index": 0, "task": "the task"}],
    }
    for name, documents in lines.items():
        (out / f"meta/{name}.jsonl").write_text("".join(json.dumps(d) + "\n" for d in documents))
    info = json.loads((source / "meta/info.json").read_text())
    info |= {"total_episodes": count, "total_frames": rows, "splits": {"train": f"0:{count}"}}
    info |= {
        "codebase_version": "v2.1",
        "chunks_size": 1000,
        "data_path": _DATA,
        "video_path": _VIDEO,
    }
    (out / "meta/info.json").write_text(json.dumps(info))


def _unlike_the_others(table: pyarrow.Table, number: int) -> pyarrow.Table:
    """Copies would be found out, and compared frame by frame."""
    field = table.schema.field("observation.state")
    states = np.array(table[field.name].to_pylist()) * (1 + 1e-6 * number)
    column = pyarrow.array(states.tolist(), field.type)
    return table.set_column(table.schema.get_field_index(field.name), field, column)


def _new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _decode_file(path: Path) -> None:
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        converter = VideoReformatter()
        for frame in container.decode(video=0):
            converter.reformat(frame, format="rgb24", threads=1).to_ndarray()


def decode(dataset: Path) -> None:
    """Every frame to RGB, on every core, and nothing else."""
    with ProcessPoolExecutor(usable_cores()) as pool:
        list(pool.map(_decode_file, sorted(dataset.rglob("*.mp4"))))


def psnr(store: Path, dataset: Path) -> float:
    """In dB, of the first episode's stored frames against its video."""
    opened = open_store(store)
    errors = []
    with av.open(str(min(dataset.rglob("*.mp4")))) as container:
        for row, frame in enumerate(container.decode(video=0)):
            stored = opened.read("rgb", [row])[0, 0].transpose(1, 2, 0).astype(np.float32)
            errors.append(np.mean((stored - frame.to_ndarray(format="rgb24")) ** 2))
    return float(10 * np.log10(255**2 / np.mean(errors)))


if __name__ == "__main__":
    job, first, *rest = sys.argv[1:]
    if job == "repeat":
        repeat(Path(first), Path(rest[0]), int(rest[1]))
    elif job == "decode":
        decode(Path(first))
    else:
        print(psnr(Path(first), Path(rest[0])))
