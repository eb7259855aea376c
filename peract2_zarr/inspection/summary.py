"""What a store holds, at a glance."""

from collections import Counter
from typing import Any

import numpy as np

from peract2_zarr.messages.options import worded
from peract2_zarr.messages.text import counted, listing, one_line, printable, table
from peract2_zarr.model.fields import FIELDS
from peract2_zarr.model.signals import Signal
from peract2_zarr.schema import FLAW_TEXTS
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.reading.store import Store, StoreLike


def info(store: StoreLike, *, episodes: bool = False) -> dict[str, Any]:
    """Describe a store's arrays, tasks and provenance.

    Args:
        store: A store in a folder, in a zip file or at a URL.
        episodes: List the episodes with their ids and paths.

    Returns:
        A dict that can be written as JSON. Among its keys are `rows`, `episodes`, `cameras`,
            `arrays` (with each one's shape and dtype), `signals` (with their columns), `tasks`,
            `settings` and `warnings`. The list of episodes is `episode_list`.
    """
    store = open_store(store)
    metadata = store.metadata
    listed = {"episode_list": _episode_list(store)} if episodes else {}
    by_task = None
    if store.has_episodes:
        by_task = Counter(e.task for e in store.episodes)
    notes = metadata.describe_absences()
    targets = metadata.describe_targets()
    if targets:
        notes.append(targets)
    texts = 0
    for by_variation in metadata.instructions.values():
        texts += sum(map(len, by_variation.values()))
    return listed | {
        "path": str(store.path),
        "format_version": None if store.files.is_foreign else metadata.format_version,
        "zarr_format": store.files.zarr_format,
        "rows": len(store),
        "episodes": None if by_task is None else by_task.total(),
        "hands": store.hands,
        "cameras": list(store.cameras),
        "arrays": {name: _array_entry(store, name) for name in store.arrays},
        "signals": {signal.name: _signal_entry(signal) for signal in metadata.signals},
        "absent": metadata.absent,
        "lacking": store.lacking(),
        "blank": metadata.blank,
        "lossy": bool(metadata.jpeg),
        "jpeg": metadata.jpeg,
        "tasks": _task_entries(store, by_task),
        "instructions": texts,
        "settings": metadata.settings,
        "skipped": [entry | {"reason": worded(entry["reason"])} for entry in metadata.skipped],
        "edits": metadata.edits,
        "commanded": metadata.commanded or [],
        "notes": notes,
        "fps": sorted({record.fps for record in metadata.episodes if record.fps}),
        "mended": metadata.describe_mends(),
        "warnings": [*map(worded, metadata.describe_warnings()), *_flaws(store)],
    }


def _flaws(store: Store) -> list[str]:
    lines = []
    for flaw, ids in store.backend.flaws.items():
        first = one_line(store.metadata.episodes[ids[0]].name)
        lines.append(
            f"Warning, for {counted(len(ids), 'episode')} (first {first}): {FLAW_TEXTS[flaw]}."
        )
    if store.metadata.spacing == "mixed":
        lines.append(
            "Warning: its targets lie at different distances in time. Convert its parts apart."
        )
    return lines


def _array_entry(store: Store, name: str) -> dict[str, Any]:
    spec = store.spec(name)
    return {
        "shape": [len(store), *spec.shape],
        "dtype": str(spec.dtype),
        "rows_per_chunk": store.files.stored(name).meta.chunk_rows,
    }


def _signal_entry(signal: Signal) -> dict[str, Any]:
    return {
        "commanded": signal.is_target,
        "columns": signal.columns and list(signal.columns),
        "recorded_as": list(signal.recorded_as),
    }


def _meaning(name: str, signal: dict[str, Any] | None) -> str:
    if signal is None:
        return FIELDS[name].meaning if name in FIELDS else ""
    words = "commanded" if signal["commanded"] else "measured"
    if signal["recorded_as"] not in ([], [name]):
        words += f", as {listing(signal['recorded_as'], 3)}"
    if signal["columns"]:
        words += f": {listing(signal['columns'], 3)}"
    return words


def _task_entries(store: Store, episodes: Counter[str] | None) -> dict[str, Any]:
    ids, counts = np.unique(store.read("task_id"), return_counts=True)
    entries = {}
    for task_id, rows in zip(ids.tolist(), counts.tolist(), strict=True):
        task = store.tasks[task_id]
        count = None if episodes is None else episodes[task]
        entries[task] = {"id": task_id, "episodes": count, "rows": rows}
    return entries


def _episode_list(store: Store) -> list[dict[str, Any]]:
    return [
        {
            "id": episode.id,
            "path": episode.path,
            "identity": episode.identity,
            "task": episode.task,
            "variation": episode.variation,
            "rows": len(episode.rows),
        }
        for episode in store.episodes
    ]


def _rates(rates: list[float]) -> str:
    ends = dict.fromkeys(f"{rate:g}" for rate in rates[:1] + rates[-1:])
    if rates:
        return f"; {' to '.join(ends)} steps a second"
    return ""


def format_info(found: dict[str, Any]) -> str:
    if "episode_list" in found:
        columns = ["id", "path", "variation", "rows"]
        return table(columns, [[entry[key] for key in columns] for entry in found["episode_list"]])
    episodes = "episodes unknown (no ids, and the rows are not in their order)"
    if found["episodes"] is not None:
        episodes = counted(found["episodes"], "episode")
    made = []
    if found["format_version"] is None:
        made = ["written by other code"]
    if found["settings"]:
        made += [f"preset {found['settings']['preset']}"]
    made += [edit["command"] for edit in found["edits"]]
    arrays = []
    for name, a in found["arrays"].items():
        arrays.append(
            [name, tuple(a["shape"]), a["dtype"], _meaning(name, found["signals"].get(name))]
        )
    tasks = []
    for name, task in found["tasks"].items():
        count = "-" if task["episodes"] is None else task["episodes"]
        tasks.append([task["id"], name, count, task["rows"]])
    hands = counted(found["hands"], "hand") if found["hands"] else "No poses"
    lines = [
        f"{found['path']}: {counted(found['rows'], 'row')}, {episodes}",
        f"{hands}; cameras: {listing(found['cameras'])}; "
        f"{counted(found['instructions'], 'instruction')}" + _rates(found["fps"]),
        f"Zarr format {found['zarr_format']}; {', then '.join(made)}",
        "",
        table(["array", "shape", "dtype", "holds"], arrays),
        *found["notes"],
        "",
        table(["id", "task", "episodes", "rows"], tasks),
        *(f"Skipped {entry['origin']}: {entry['reason']}" for entry in found["skipped"]),
        *found["mended"],
        *found["warnings"],
    ]
    return printable("\n".join(lines))
