"""LeRobot 3.0 with all episodes in one table and one video, where the work has to stay linear.

As a program it writes such a dataset: `shared_files.py OUT EPISODES video|image`.
"""

import functools
import io
import json
import sys
from pathlib import Path

from benchmarks.measure import TOOL, in_turns, need, report, run
from benchmarks.workspace import Workspace

_EPISODES = 200
_STEPS = 60
_FPS = 30
_KEY = "observation.images.top"
_ROBOT = """state = "observation.state"
[arm]
pose = { columns = [0, 1, 2, 3, 4, 5, 6], rotation = "xyzw" }
gripper = { columns = [7], closed = 0, open = 1 }
"""


def shared(space: Workspace) -> None:
    need("pyarrow", "av", "PIL")
    for kind in ("video", "image"):
        jobs = {}
        for count in (_EPISODES, space.factor * _EPISODES):
            source = _dataset(space, count, kind)
            command = (*TOOL, "convert", source, "-o", space.out, "--robot", source / "robot.toml")
            jobs[f"{count:,} episodes"] = functools.partial(run, *command, fresh=space.out)
        found = in_turns(jobs, space.repeats)
        for name, result in found.items():
            report(f"{kind}, {name}: seconds", result.seconds)
            report(f"{kind}, {name}: largest process, MB", result.megabytes)
        few, many = found.values()
        report(
            f"{kind}: times as long at {space.factor} times the episodes",
            many.seconds / few.seconds,
        )


def _dataset(space: Workspace, count: int, kind: str) -> Path:
    command = (sys.executable, "-m", "benchmarks.shared_files")
    return space.built(f"shared-{kind}-{count}", lambda path: run(*command, path, count, kind))


def _write(root: Path, count: int, kind: str) -> None:
    """A video's table has a row group for each episode, as LeRobot writes it. Images have one."""
    import av
    import numpy as np
    import pyarrow
    import pyarrow.parquet as parquet
    from PIL import Image

    for folder in ("meta/episodes/chunk-000", "data", "videos"):
        (root / folder).mkdir(parents=True)
    episodes, steps = np.divmod(np.arange(count * _STEPS), _STEPS)
    state = np.zeros((len(steps), 8), np.float32)
    state[:, 0] = steps / 100
    state[:, 1] = episodes / 1e4
    state[:, 6] = 1
    state[:, 7] = steps < _STEPS // 2
    columns = {"episode_index": episodes, "frame_index": steps, "timestamp": steps / _FPS}
    table = pyarrow.table(columns | {"task_index": episodes % 2, "observation.state": list(state)})
    numbers = np.arange(count)
    listed: dict[str, object] = {"episode_index": numbers, "length": 0 * numbers + _STEPS}
    for prefix in ("data", f"videos/{_KEY}"):
        listed |= {f"{prefix}/chunk_index": 0 * numbers, f"{prefix}/file_index": 0 * numbers}
    listed[f"videos/{_KEY}/from_timestamp"] = numbers * _STEPS / _FPS
    listed[f"videos/{_KEY}/to_timestamp"] = (numbers + 1) * _STEPS / _FPS
    scene = np.random.default_rng(0).integers(0, 255, (32, 32 + _STEPS, 3), np.uint8)
    frames = [scene[:, step : step + 32].copy() for step in range(_STEPS)]
    if kind == "video":
        with av.open(str(root / "videos/0.mp4"), "w") as container:
            stream = container.add_stream("libx264", _FPS, {"g": "2", "preset": "ultrafast"})
            stream.width = stream.height = 32
            for step in steps:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frames[step], "rgb24")))
            container.mux(stream.encode())
    else:
        cells = []
        for frame in frames:
            file = io.BytesIO()
            Image.fromarray(frame).save(file, "PNG")
            cells.append({"bytes": file.getvalue(), "path": None})
        table = table.append_column(_KEY, pyarrow.array(cells * count))
    group = _STEPS if kind == "video" else len(table)
    parquet.write_table(table, root / "data/0.parquet", row_group_size=group, use_dictionary=False)
    parquet.write_table(pyarrow.table(listed), root / "meta/episodes/chunk-000/file-000.parquet")
    tasks = pyarrow.table({"task_index": [0, 1], "task": ["push", "pull"]})
    parquet.write_table(tasks, root / "meta/tasks.parquet")
    info = {
        "codebase_version": "v3.0",
        "fps": _FPS,
        "data_path": "data/{file_index}.parquet",
        "video_path": "videos/{file_index}.mp4",
        "features": {_KEY: {"dtype": kind, "shape": [32, 32, 3]}},
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "robot.toml").write_text(_ROBOT)


if __name__ == "__main__":
    _write(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
