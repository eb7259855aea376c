"""The one flat table of states and actions that LeRobot and DP3 make of all episodes."""

import contextlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import peract2_zarr
from peract2_zarr.export.selection import check_episodes
from peract2_zarr.export.workspace import training_store
from peract2_zarr.filetree import FolderTree
from peract2_zarr.filetree.documents import JSON_BYTES, parse_json
from peract2_zarr.geometry.poses import GRIPPER, QUATERNION
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.row_spec import are_steps
from peract2_zarr.model.signals import ACTION_SPACES, JOINT_ARRAYS, STATE
from peract2_zarr.rows.states import make_continuous, on_the_side_of
from peract2_zarr.schema import POSE_NAMES, Array, hand_names
from peract2_zarr.selection.filters import first_of_each_task, several
from peract2_zarr.store.publishing.kinds import Kind, is_litter
from peract2_zarr.store.reading.episodes import StoredEpisode
from peract2_zarr.store.reading.opening import Selection, open_selection
from peract2_zarr.store.reading.store import Store, StoreLike

_CLEAR_MAJORITY = 0.5  # As the mean of signs, so three in four.
_TIE_BREAKER = np.array([0.71, 0.53, 0.41, 0.23])  # At right angles to no usual orientation.


def usual_quaternion(firsts: Array) -> Array:
    """(hands, 4) from each episode's first state, with the sign in which most were recorded."""
    usual = np.zeros((firsts.shape[1], 4))
    for hand, quats in enumerate(firsts[..., QUATERNION].swapaxes(0, 1).astype(np.float64)):
        mean = np.linalg.eigh(quats.T @ quats)[1][:, -1]
        vote = np.sign(quats @ mean).mean()
        if abs(vote) > _CLEAR_MAJORITY:
            side = vote
        else:
            side = mean @ _TIE_BREAKER
        usual[hand] = mean if side >= 0 else -mean
    return usual


def with_continuous_signs(
    states: Array, actions: Array, ends: Array, usual: Array
) -> tuple[Array, Array]:
    """Both are (rows, hands, 8). Each episode starts on the side of `usual`, and never flips."""
    episodes = []
    for episode in np.split(states, ends[:-1]):
        first = on_the_side_of(episode[:1], usual)
        episodes.append(make_continuous(np.concatenate([first, episode[1:]])))
    states = np.concatenate(episodes)
    return states, on_the_side_of(actions, states[..., QUATERNION])


_PROVENANCE = "peract2_zarr_export"


@dataclass(frozen=True)
class ExportTable:
    store: Store  # Its rows run through the episodes, each in the order of time.
    episodes: list[StoredEpisode]
    ends: Array  # (episodes,) the row after each one's last.
    cameras: tuple[str, ...]
    space: str  # One of `ACTION_SPACES`.
    names: list[str]  # Of the columns of `state` and `action`, unless those are as recorded.
    state: Array
    action: Array
    reference_quaternion: Array | None  # (hands, 4) on whose side each episode's quaternions start.

    def rows(self, episode: int) -> range:
        return range(int(self.ends[episode - 1]) if episode else 0, int(self.ends[episode]))

    @property
    def knows_steps(self) -> bool:
        """Negative ones tell only the order of the rows."""
        return "frame_id" in self.store and self.store.read("frame_id").min() >= 0

    @property
    def are_steps(self) -> bool:
        return are_steps(self.store.metadata.spacing)

    def has(self, name: str) -> bool:
        """Whether a camera array holds data for the chosen cameras."""
        any_has_it = len(self.store.cameras_without(name)) < len(self.cameras)
        return any_has_it and name in self.store and not self.store.is_blank(name)

    def require(self, what: str, names: Iterable[str], remedy: str) -> None:
        for name in names:
            if not self.has(name):
                cause = self.store.metadata.absent.get(name, "not in the store")
                if self.store.cameras_without(name):
                    cause = "not recorded for the chosen cameras"
                why = f"it is absent ({cause if self.cameras else 'no cameras'})"
                if self.store.is_blank(name):
                    why = "it is blank"
                raise UsageError(f"{self.store.path}: {what} needs {name}, but {why}. {remedy}.")


def choose_table(
    given: StoreLike, joints: bool, recorded: bool, per_task: int | None, selection: Selection
) -> ExportTable:
    """`selection` is as for `open_store`, where `cameras` may also be `none`."""
    cameras = selection.get("cameras")
    unfilmed = cameras is not None and several(cameras) in ([], ["none"])
    if unfilmed:
        selection = {**selection, "cameras": None}
    store = open_selection(given, selection)
    if not len(store):
        raise DataError(f"{store.path} has no rows. Convert it again.")
    check_episodes(store.path, store.has_episodes)
    episodes = first_of_each_task(store.episodes, per_task)
    store = store.take(np.concatenate([episode.rows for episode in episodes]))
    space = _space_of(store, joints, recorded)
    observed, target = ACTION_SPACES[space]
    store.check_axes("frame_id", "rgb", "depth", "extrinsics", "intrinsics")
    if space == "recorded":
        state = store.read(observed)[:, None]
        action = store.read(target)[:, None] if store.holds(target) else state[..., :0]
    else:
        store.check_axes(observed, target)
        state = store.read(observed)[:, -1]
        action = store.next_targets(target)
    are_finite = np.isfinite(state).all(axis=(1, 2)) & np.isfinite(action).all(axis=(1, 2))
    bad = np.flatnonzero(~are_finite)
    if len(bad):
        raise DataError(
            f"{store.path}: {observed} or {target} is NaN or infinite in row "
            f"{spans(store.row_numbers[bad].tolist(), 10)}. Leave its episode out with `exclude=`."
        )
    ends = np.cumsum([len(episode.rows) for episode in episodes], dtype=np.int64)
    usual = None
    if space == "poses":
        usual = _reference_quaternion(store)
        state, action = with_continuous_signs(state, action, ends, usual)
    return ExportTable(
        store=store,
        episodes=episodes,
        ends=ends,
        cameras=() if unfilmed else store.cameras,
        space=space,
        names=[] if space == "recorded" else _column_names(store.hands, state.shape[2], joints),
        state=state.reshape(len(store), -1).astype(np.float32),
        action=action.reshape(len(store), -1).astype(np.float32),
        reference_quaternion=usual,
    )


def _space_of(store: Store, joints: bool, recorded: bool) -> str:
    if joints and recorded:
        raise UsageError("`joints=True` and `recorded=True` exclude each other. Pass one.")
    if joints:
        store.check_has_poses("`joints=True`")
        if not all(map(store.holds, JOINT_ARRAYS)):
            raise UsageError(
                f"{store.path} has no joint angles. Export poses: leave out `joints=True`."
            )
        return "joints"
    if store.hands and not recorded:
        return "poses"
    if STATE not in [signal.name for signal in store.metadata.signals]:
        raise UsageError(
            f"{store.path} does not have the recording's own state. Convert it again with its "
            "signals, or leave out `recorded=True`."
        )
    return "recorded"


def _column_names(hands: int, width: int, joints: bool) -> list[str]:
    parts = list(POSE_NAMES)
    if joints:
        parts[:GRIPPER] = [f"joint_{number}" for number in range(1, width)]
    if hands == 1:
        return parts
    names = []
    for hand in hand_names(hands):
        names += [f"{hand}_{part}" for part in parts]
    return names


def _reference_quaternion(store: Store) -> Array:
    """By the training store, so that every split and selection gets the same signs."""
    training = training_store(store)
    if not training.has_episodes:
        training = store.whole()
    firsts = training.read("proprioception", [e.rows[0] for e in training.episodes])[:, -1]
    return usual_quaternion(np.nan_to_num(firsts, posinf=0, neginf=0))


def _files(folder: Path) -> list[str]:
    files = []
    for parent, _, names in os.walk(folder):
        for name in names:
            if not is_litter(name):
                files.append(Path(parent, name).relative_to(folder).as_posix())
    return sorted(files)


def write_provenance(folder: Path, member: str, rows: ExportTable, options: dict[str, Any]) -> None:
    """The export's last file. It lists the others, so that only they are ever replaced."""
    store = rows.store
    episodes = []
    for at, episode in enumerate(rows.episodes):
        episodes.append(
            {
                "path": episode.path,
                "identity": episode.identity,
                "task": episode.task,
                "variation": episode.variation,
                "instructions": store.instructions(rows.rows(at)[0]),
            }
        )
    document = {
        "version": peract2_zarr.__version__,
        "store": store.path.name,
        "settings": store.metadata.settings,
        "commanded": store.metadata.commanded or [],
        "space": rows.space,
        "names": rows.names,
        "cameras": rows.cameras,
        **options,
        "episodes": episodes,
        "files": [*_files(folder), member],
    }
    (folder / member).write_text(json.dumps({_PROVENANCE: document}, indent=1) + "\n")


def exported_folder(noun: str, member: str) -> Kind:
    """The kind of output whose provenance is in the file `member`."""

    def unknown_files(folder: Path) -> list[str]:
        ours = set()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            ours = set(
                parse_json(FolderTree(folder).read(member, JSON_BYTES))[_PROVENANCE]["files"]
            )
        return [name for name in _files(folder) if name not in ours]

    return Kind(noun, unknown_files)
