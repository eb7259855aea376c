"""Stream a replay, at its own times or at others, in its own axes or in Unity's."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from peract2_zarr.export.replay.format import read_manifest, read_records
from peract2_zarr.filetree.documents import Json
from peract2_zarr.filetree.user_files import local_path
from peract2_zarr.geometry import slerp
from peract2_zarr.messages.errors import DataError, UsageError


@dataclass(frozen=True)
class Replay:
    """One episode's file. Iterating gives its time steps as dicts, one in memory at a time."""

    path: Path

    def _only(self, key: str) -> Json:
        for _, record in read_records(self.path):
            if key in record:
                return record
        raise DataError(f"{self.path} has no {key} record: it may be truncated. Export it again.")

    @property
    def header(self) -> Json:
        """The first record, with `meta` and `scene`."""
        return self._only("meta")

    @property
    def summary(self) -> Json:
        """The episode's duration, and its numbers of records and keyframes."""
        return self._only("summary")["summary"]

    def __iter__(self) -> Iterator[Json]:
        return (record for _, record in read_records(self.path) if "agents" in record)

    def sample(self, times: Iterable[float]) -> Iterator[Json]:
        """Stream the state at times of your choice. Beyond either end it stays as at that end.

        Args:
            times: Seconds, in ascending order.

        Yields:
            A record with `t`, `agents` and `events`. `p`, `v` and `w` are interpolated linearly and
                `q` by slerp, and the rest is held. Each event comes once, with the first time that
                is not before it.
        """
        records = iter(self)
        before = after = next(records, None)
        if before is None:
            raise DataError(f"{self.path} has no time step. Export it again.")
        previous = -np.inf
        for time in times:
            if time < previous:
                raise UsageError(f"The times have to ascend, but {time} follows {previous}.")
            previous = time
            events = []
            while after is not None and after["t"] <= time:
                events += after.get("events", [])
                before = after
                after = next(records, None)
            agents = before["agents"]
            if after is not None and before["t"] < time:
                fraction = (time - before["t"]) / (after["t"] - before["t"])
                agents = {
                    name: _between(agent, after["agents"].get(name, agent), fraction)
                    for name, agent in agents.items()
                }
            yield {"t": time, "agents": agents, "events": events}

    def at(self, time: float) -> Json:
        """The agents' state at one time. It reads from the start; use `sample` for many."""
        return next(self.sample([time]))["agents"]


def _between(a: Json, b: Json, fraction: float) -> Json:
    mixed = {}
    for key in ("p", "v", "w"):
        if key in a and key in b:
            mixed[key] = [x + fraction * (y - x) for x, y in zip(a[key], b[key], strict=True)]
    return (
        a
        | mixed
        | {"q": slerp(np.array(a["q"], float), np.array(b["q"], float), fraction).tolist()}
    )


def open_replay(folder: str | os.PathLike[str]) -> dict[str, Replay]:
    """Open a replay folder for reading.

    Args:
        folder: The folder with `manifest.json`.

    Returns:
        Each episode's `Replay` by its id, in the manifest's order.
    """
    path = local_path(folder)
    return {entry["id"]: Replay(path / entry["file"]) for entry in read_manifest(path)["episodes"]}


def to_unity(agent: Json) -> Json:
    """Convert an agent's state to Unity's left-handed axes.

    Exchanging y and z is a mirror, so axes of rotation change their sign as well.

    Args:
        agent: One entry of a record's `agents`.

    Returns:
        A copy with `p`, `v`, `w` and `u` in Unity's axes, and `q` as (x, y, z, w).
    """

    def swap(vector: list[float], sign: int = 1) -> list[float]:
        return [sign * vector[0], sign * vector[2], sign * vector[1]]

    mappings = {
        "p": swap,
        "v": swap,
        "w": lambda w: swap(w, -1),
        "q": lambda q: [*swap(q[1:], -1), q[0]],
        "u": lambda u: [*swap(u[:3]), *swap(u[3:], -1)],
    }
    return agent | {key: mapping(agent[key]) for key, mapping in mappings.items() if key in agent}
