"""Within an episode, each row has to follow from the one before."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from peract2_zarr.inspection.validation.values import Loaded
from peract2_zarr.messages.faults import Fault, ValidationReport
from peract2_zarr.model.fields import LABEL_ARRAYS
from peract2_zarr.model.signals import POSE_ARRAYS
from peract2_zarr.rows.states import Timeline, chain, target_indices
from peract2_zarr.schema import Array
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.reading.episodes import (
    Links,
    distinct_episode_ids,
    group_rows,
    next_keyframes,
    same_state,
)
from peract2_zarr.store.reading.group import Group

_UNCHAINED = "the history does not continue the rows before it"
_COMMAND = "the action is not the next state, so it is taken to be a command"
_DESIGNS = {
    _UNCHAINED: "the history is not the keyframes before, so it is taken to be the steps before",
    "the target is not the next row's proprioception": _COMMAND,
    "the target is not the next row's proprioception_joints": _COMMAND,
}


def check_chaining(loaded: dict[str, Loaded], group: Group, report: ValidationReport) -> Array:
    """Add the faults to `report`, and return each row's episode, or -1 where it is unknown."""
    metadata = group.metadata
    values = {name: found.values for name, found in loaded.items()}
    ids = np.zeros(0, int)
    if "episode_id" in loaded:
        ids = np.where(loaded["episode_id"].known, values["episode_id"].astype(np.int64), -1)
    if not all(name in loaded for name in (*POSE_ARRAYS, *LABEL_ARRAYS)):
        is_whole = all(found.known.all() for found in loaded.values())
        if not group.has_poses and is_whole and {"episode_id", *LABEL_ARRAYS} <= loaded.keys():
            report.faults += _check_records(values, group)
        return ids
    whole = np.logical_and.reduce([found.known for found in loaded.values()])
    if "episode_id" not in loaded:
        ids = _infer_episodes(values, metadata, report)
    elif not metadata.episodes and whole.all():
        ids = distinct_episode_ids(ids, np.stack([values["task_id"], values["variation"]], axis=1))
    damaged = not whole.all()
    found = defaultdict[tuple[str, str, bool], list[int]](list)
    links = 0
    steps = values.get("frame_id") if len(ids) else None
    for rows in group_rows(ids, steps):
        # An episode that has lost rows would only repeat the fault in other words.
        if ids[rows[0]] >= 0 and whole[rows].all() and not (damaged and (ids < 0).any()):
            episode = {name: array[rows] for name, array in values.items()}
            record = metadata.episodes[int(ids[rows[0]]) : int(ids[rows[0]]) + 1]
            theirs = not (record and record[0].fingerprint) and not metadata.settings
            if theirs:
                links += len(rows) - 1
            for name, bad, message in _check_rows(episode, metadata, *record):
                found[name, message, theirs] += rows[bad].tolist()
    for (name, message, theirs), bad_rows in found.items():
        # What holds for much of a store that other code wrote is its design, not damage.
        if theirs and message in _DESIGNS and len(bad_rows) > max(links / 3, 2):
            report.notes.append(f"In {len(bad_rows):,} rows of {name}, {_DESIGNS[message]}.")
        else:
            report.faults += [Fault(name, message, row) for row in bad_rows]
    if "episode_id" in loaded and not damaged:
        report.faults += _check_records(values, group)
    return ids


def _infer_episodes(
    values: dict[str, Array], metadata: StoreMetadata, report: ValidationReport
) -> Array:
    history = values["proprioception"]
    target = next_keyframes(values["action"], metadata.action)
    labels = np.stack([values["task_id"], values["variation"]], axis=1)
    links = Links.of(history, target, labels)
    starts = links.starts
    linked = ~links.broken[~starts]
    # An edit writes episode ids whenever it can find them, so without any it could not.
    given_up = not metadata.episodes and any(e["command"] != "pack" for e in metadata.edits)
    if given_up or history.shape[1] < 2 or (len(linked) > 2 and linked.mean() < 0.5):
        report.notes.append(
            "The store has no episode ids and its history does not reveal them, as after a "
            "shuffle, so chaining is not checked."
        )
        return np.zeros(0, int)
    return np.maximum(np.cumsum(starts | (np.arange(len(starts)) == 0)) - 1, 0)


def _check_rows(
    episode: dict[str, Array], metadata: StoreMetadata, record: EpisodeRecord | None = None
) -> Iterator[tuple[str, Array, str]]:
    """The keyframes' rows have to follow from each other, and any between them from those."""
    if record is None or record.keyframes is None or "frame_id" not in episode:
        yield from _check_episode(episode, metadata)
        return
    steps = np.append(episode["frame_id"], record.keyframes[-1:])
    is_key = np.isin(steps, record.keyframes)
    if not is_key[0] or steps[is_key].tolist() != record.keyframes:
        yield (
            "frame_id",
            np.arange(len(steps) - 1) == 0,
            "the episode's keyframes are not as written",
        )
        return
    keys = is_key[:-1]
    for name, bad, message in _check_episode({n: v[keys] for n, v in episode.items()}, metadata):
        yield name, np.isin(np.arange(len(keys)), np.flatnonzero(keys)[bad]), message
    expected = {name: np.full(len(keys), episode[name][0]) for name in ("task_id", "variation")}
    for state, action in (("proprioception", "action"), ("proprioception_joints", "action_joints")):
        if state in episode and action in episode:
            track = np.concatenate([episode[state][:, -1], episode[action][keys][-1:, 0]])
            lengths = episode[state].shape[1], episode[action].shape[1]
            expected[state] = chain(track, *lengths, is_key)[0]
            track[np.flatnonzero(is_key)[1:]] = episode[action][keys][:, 0]  # They may be commands.
            expected[action] = chain(track, *lengths, is_key)[1]
    if "action_mask" in episode:
        expected["action_mask"] = target_indices(is_key, episode["action_mask"].shape[1])[1]
    for name, values in expected.items():
        yield (
            name,
            ~keys & ~same_state(episode[name], values),
            "it does not fit the keyframes around it",
        )
    if "repeats" in episode and record.observe_every:
        counts = Timeline(steps, is_key).repeats(record.observe_every)
        yield "repeats", episode["repeats"] != counts, "it is not the count that the steps give"


def _check_episode(
    episode: dict[str, Array], metadata: StoreMetadata
) -> Iterator[tuple[str, Array, str]]:
    """Array name, a mask of bad rows, and what is wrong with them."""

    def differs(a: Array, b: Array, first: bool) -> Array:
        """Compare each row of `a` with its successor in `b`; blame the first or the second."""
        bad = ~same_state(a[:-1], b[1:])
        if first:
            return np.append(bad, False)
        return np.append(False, bad)

    history = episode["proprioception"]
    unchained = differs(history[:, 1:], history[:, :-1], first=False)
    unchained[0] = not same_state(history[:1, 1:], history[:1, :-1])[0]
    yield "proprioception", unchained, _UNCHAINED
    path = metadata.action == "path"
    for target, state in (("action", "proprioception"), ("action_joints", "proprioception_joints")):
        if target not in episode or state not in episode:
            continue
        action = episode[target]
        current = episode[state][:, -1]
        reached = _reached_part(target, metadata)
        ahead = next_keyframes(action, metadata.action)
        bad = differs(ahead[..., reached], current[..., reached], first=True)
        yield target, bad, f"the target is not the next row's {state}"
        if path and metadata.settings:
            bad = ~same_state(action[:, 0, :, reached], current[..., reached])
            yield target, bad, "the path starts elsewhere"
        elif metadata.action == "rows":
            bad = differs(action[:, 1:], action[:, :-1], first=True)
            yield target, bad, "the later targets are not the next row's"
    if "action_mask" in episode:
        mask = episode["action_mask"]
        bad = ~same_state(mask, target_indices(np.ones(len(mask) + 1, bool), mask.shape[1])[1])
        yield "action_mask", bad, "it does not mark the padding"
    for name in ("task_id", "variation"):
        usual = np.sort(episode[name])[len(history) // 2]
        yield name, episode[name] != usual, "it differs from the rest of the episode"
    if "frame_id" in episode:
        bad = np.append(False, np.diff(episode["frame_id"]) == 0)
        yield "frame_id", bad, "the step occurs twice in the episode"


def _reached_part(target: str, metadata: StoreMetadata) -> slice:
    """Those of a target's numbers that are the next state, and no command."""
    commanded = metadata.commanded or []
    part = "poses" if target == "action" else "joint_positions"
    if part in commanded:
        return slice(0)
    return slice(-1 if commanded else None)


def _check_records(values: dict[str, Array], group: Group) -> Iterator[Fault]:
    metadata = group.metadata
    groups = {
        int(values["episode_id"][rows[0]]): rows for rows in group_rows(values["episode_id"], None)
    }
    for number, record in enumerate(metadata.episodes):
        rows = groups.get(number, np.zeros(0, int))
        if len(rows) != record.rows or not len(rows):
            message = f"the episode has {len(rows)} rows, but was written with {record.rows}"
            yield Fault("episode_id", message, episode=number, origin=record.origin)
            continue
        if record.task in metadata.tasks:
            task = metadata.tasks.index(record.task)
        else:
            task = -1
        for name, written in (("task_id", task), ("variation", record.variation)):
            if not group.arrays[name].hand_edited and (values[name][rows] != written).all():
                yield Fault(name, f"the episode was written with {written}", int(rows[0]))
        if "frame_id" in values and record.steps is not None:
            for row in rows[values["frame_id"][rows] >= record.steps].tolist():
                yield Fault("frame_id", f"the recording has only {record.steps} steps", row)
