"""What describes a dataset: its rate, its info, its instructions and its episodes."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from peract2_zarr.export.lerobot.features import source_of
from peract2_zarr.export.lerobot.files import FILES_IN_A_FOLDER, PATHS, DatasetWriter
from peract2_zarr.export.policy_advice import describe_policies
from peract2_zarr.export.table import ExportTable
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import counted, one_line
from peract2_zarr.model.row_spec import SAME_RATE
from peract2_zarr.schema import Array
from peract2_zarr.sources.lerobot.exported import PROVENANCE
from peract2_zarr.sources.lerobot.metadata import MODALITY

NOMINAL_FPS = 1


class Rate(NamedTuple):
    fps: int
    recorded: Array | None = None  # (episodes,) the rows a second, unless `fps` only counts rows.

    def describe(self) -> str:
        if self.recorded is None:
            return f"`fps` ({self.fps}) and `timestamp` are nominal: they only count the rows."
        ends = dict.fromkeys(f"{rate:.4g}" for rate in (min(self.recorded), max(self.recorded)))
        true = " to ".join(ends)
        if true == str(self.fps):
            return f"The rows were recorded at {true} a second."
        return f"The rows were recorded at {true} a second, and the export declares {self.fps}."


def choose_rate(rows: ExportTable, given: int | None) -> Rate:
    """Keyframes have no rate. Steps get their own, or `given`, and never a made-up one."""
    try:
        rates = _recorded_rates(rows)
    except ValueError as error:
        if given is None and rows.are_steps:
            raise UsageError(
                f"{rows.store.path} has no one rate to declare: {error}. Pass the rate at which "
                "a policy is to run as `fps=`."
            ) from None
        return Rate(int(given or NOMINAL_FPS))
    nearest = round(float(np.average(rates, weights=np.diff(rows.ends, prepend=0))))
    is_true = rows.are_steps or np.allclose(rates, nearest)
    if is_true and given in (None, nearest):
        return Rate(nearest, rates)
    return Rate(int(given or NOMINAL_FPS))


def _recorded_rates(rows: ExportTable) -> Array:
    """Each episode's rows a second. Raises `ValueError`, with the reason, unless they are one."""
    store = rows.store
    if not rows.knows_steps:
        raise ValueError("it does not know its rows' steps")
    steps = store.read("frame_id")
    gaps = np.unique(np.delete(np.diff(steps), rows.ends[:-1] - 1)).tolist() or [1]
    records = [store.record(episode.id) for episode in rows.episodes]
    recorded = [None if record is None else record.fps for record in records]
    if None in recorded:
        raise ValueError("its recordings do not say how many steps a second they have")
    rates = np.empty(len(recorded))
    for at, fps in enumerate(recorded):
        own = np.unique(np.diff(steps[rows.rows(at)])).tolist() or gaps[:1]
        if len(own) > 1 or own[0] < 1 or fps is None:
            raise ValueError(f"its rows are {own[0]} to {own[-1]} steps apart")
        rates[at] = fps / own[0]
    if rates.max() > SAME_RATE * rates.min():
        raise ValueError(f"its episodes have {rates.min():.3g} to {rates.max():.3g} rows a second")
    if rates.min() <= 0.5:
        raise ValueError(f"its rows are {1 / rates.min():.3g} seconds apart")
    return rates


_CARD = """\
---
task_categories:
- robotics
tags:
- LeRobot
configs:
- config_name: default
  data_files: data/*/*.parquet
---

# Robot demonstrations

{episodes} with {rows}, in LeRobot's format v{version}, exported by peract2-zarr. The licence and
the credit of the original recordings apply. `{provenance}` names each episode's origin.

{columns}

{timing}

{policies}

## Episodes by task

{tasks}

## Features

{features}
"""
_COLUMNS = """\
`observation.state` is the robot at a row, and `action` is its target, in absolute terms.
{targets}
Positions are metres in the world, quaternions are xyzw, and joints are radians.
Both have these columns:

    {names}"""


def add_lines(path: Path, documents: Iterable[dict[str, Any]]) -> None:
    with open(path, "a") as file:
        file.writelines(json.dumps(document) + "\n" for document in documents)


def write_tasks(dataset: DatasetWriter) -> None:
    tasks = [{"task_index": at, "task": text} for at, text in enumerate(dataset.texts)]
    if dataset.version == "2.1":
        add_lines(dataset.folder / "meta/tasks.jsonl", tasks)
        return
    # Unless pandas is told that the text is the index, LeRobot gives row numbers as instructions.
    columns = []
    for name, pandas, numpy in (("task_index", "int64", "int64"), ("task", "unicode", "object")):
        columns.append(
            {
                "name": name,
                "field_name": name,
                "pandas_type": pandas,
                "numpy_type": numpy,
                "metadata": None,
            }
        )
    index = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    table = require("pyarrow").Table.from_pylist(tasks, metadata={"pandas": json.dumps(index)})
    require("pyarrow.parquet").write_table(table, dataset.folder / "meta/tasks.parquet")


def write_info(dataset: DatasetWriter, numbers: dict[str, Any], rate: Rate) -> None:
    """LeRobot warns of any key that it does not know."""
    rows = dataset.rows
    episodes = len(dataset.rows.episodes)
    videos = sum(picture.is_video for picture in dataset.pictures)
    features = numbers | {
        picture.key: picture.describe(dataset.fps) for picture in dataset.pictures
    }
    source = source_of(rows)
    info = {
        "codebase_version": f"v{dataset.version}",
        "robot_type": source.robot_type,
        "fps": dataset.fps,
        "total_episodes": episodes,
        "total_frames": len(rows.store),
        "total_tasks": len(dataset.texts),
        "chunks_size": FILES_IN_A_FOLDER,
        "splits": {"train": f"0:{episodes}"},
        **PATHS[dataset.version],
        **({} if videos else {"video_path": None}),
        "features": features,
    }
    if dataset.version == "2.1":
        info |= {
            "total_videos": videos * episodes,
            "total_chunks": -(-episodes // FILES_IN_A_FOLDER),
        }
    else:
        info |= {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
    (dataset.folder / "meta/info.json").write_text(json.dumps(info, indent=1) + "\n")

    if source.modality is not None:
        (dataset.folder / MODALITY).write_text(json.dumps(source.modality, indent=1) + "\n")

    columns = "The features are the recordings' own, with their columns and units."
    if rows.space != "recorded":
        targets = rows.store.metadata.describe_targets()
        targets = targets or "Targets: the next keyframe, as reached."
        columns = _COLUMNS.format(targets=targets, names=" ".join(rows.names))
    timing = rate.describe()
    if "step" in features:
        timing += " `step` is each row's step in its recording."
    tasks = Counter(episode.task for episode in rows.episodes)
    card = _CARD.format(
        episodes=counted(episodes, "episode"),
        rows=counted(len(rows.store), "row"),
        version=dataset.version,
        provenance=PROVENANCE,
        columns=columns,
        timing=timing,
        policies=describe_policies(rows),
        tasks="\n".join(f"    {count:>6,}  {one_line(task)}" for task, count in tasks.items()),
        features="\n".join(f"    {k}: {f['dtype']} {f['shape']}" for k, f in features.items()),
    )
    (dataset.folder / "README.md").write_text(card, "utf-8")
