"""The episodes of a store, as a reader gives those of a source."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import deflate
import numpy as np

from peract2_zarr.filetree.places import Place
from peract2_zarr.geometry.poses import GRIPPER, POSE, QUATERNION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.episode import Episode, Findings
from peract2_zarr.model.fields import CALIBRATION, IMAGE_ARRAYS, is_small
from peract2_zarr.model.frames import Cameras
from peract2_zarr.model.signals import JOINT_ARRAYS, POSE_ARRAYS
from peract2_zarr.rows.stored_grips import stored_grips
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.schema import POSE_NAMES, Array, Flaw
from peract2_zarr.selection.names import Named
from peract2_zarr.settings import Settings
from peract2_zarr.sources.protocol import EpisodeRef, OwnTexts
from peract2_zarr.sources.tables.table import Texts
from peract2_zarr.store.format.metadata import EpisodeRecord
from peract2_zarr.store.reading.store import Store


def stored_refs(store: Store, has_cameras: bool) -> list[EpisodeRef]:
    """If its episodes are unknown, each row stands for one."""
    if not len(store):
        raise DataError(f"{store.path} has no rows. Convert it again.")
    store.check_axes(*POSE_ARRAYS, *JOINT_ARRAYS, "finger_positions")
    if has_cameras:
        store.check_axes("rgb", "depth", *CALIBRATION)
    if store.has_episodes:
        groups = {episode.id: episode.rows for episode in store.episodes}
        names = {named.number: named for named in store.episode_names().episodes}
    else:
        groups = {int(row): np.array([at]) for at, row in enumerate(store.row_numbers)}
        names = {row: Named(f"row{row}", row) for row in groups}
    refs = []
    for number, rows in groups.items():
        named = names[number]
        record = store.record(number)
        ref = EpisodeRef(
            recording=StoredRecording(store, rows, named, record, has_cameras),
            task=store.task_name(rows[0]),
            origin=named.path,
            split=record.split if record else None,
            suffix=named.suffix,
            number=number,
            known_as=named,
        )
        refs.append(ref)
    return refs


@dataclass(frozen=True, eq=False)
class StoredRecording:
    """Implements `Recording`."""

    store: Store
    rows: Array
    named: Named
    record: EpisodeRecord | None
    has_frames: bool
    packed_bytes = None

    @property
    def location(self) -> str:
        return self.named.name

    @property
    def needs(self) -> Place:
        return self.store.path

    @property
    def size(self) -> int:
        return len(self.rows)

    def stated_variation(self) -> int:
        return int(self.store.read("variation", self.rows[:1])[0])

    def load(self, task: str, settings: Settings, own_texts: OwnTexts) -> Episode:
        return self._episode(task)

    def _episode(self, task: str) -> Episode:
        store = self.store
        states = np.zeros((len(self.rows), 0, len(POSE_NAMES)))
        if store.hands:
            states = self._with_last_target(*POSE_ARRAYS)
        if not (np.isfinite(states).all() and states[..., QUATERNION].any(axis=-1).all()):
            numbers = spans(store.row_numbers[self.rows].tolist())
            raise DataError(
                f"{store.path}: a pose in row {numbers} is NaN, infinite or has a zero quaternion. "
                "`peract2-zarr validate` names it."
            )
        joints = None
        if set(JOINT_ARRAYS) <= set(store.arrays):
            joints = self._with_last_target(*JOINT_ARRAYS)[..., :GRIPPER]
        declared = [signal for signal in store.metadata.signals if signal.name in store]
        declared = [signal for signal in declared if is_small(signal.name, store.spec(signal.name))]
        names = [*(signal.name for signal in declared), *filter(store.holds, ["finger_positions"])]
        former = None if self.record is None else self.record.former_identities
        return Episode(
            task=task,
            variation=self.stated_variation(),
            poses=states[..., POSE],
            gripper_open=states[..., GRIPPER],
            cameras=self._cameras(),
            joint_positions=joints,
            instructions=store.instructions(self.rows[0]),
            text_changes=self._text_changes(),
            fps=self.record.fps if self.record and self._steps() is not None else None,
            signals={name: store.read(name, self.rows) for name in names},
            declared=tuple(declared),
            robot=store.metadata.robot,
            former_identities=None if former is None else tuple(former),
            identity=self.named.identity() or "",
            findings=self._findings(),
        )

    def _with_last_target(self, state: str, action: str) -> Array:
        current = self.store.read(state, self.rows)[:, -1]
        target = self.store.take(self.rows[-1:]).next_targets(action)
        return np.concatenate([current, target]).astype(np.float64)

    def _text_changes(self) -> tuple[tuple[int, str], ...]:
        if not (self.store.holds("instruction") or (self.record and self.record.text_changes)):
            return ()
        texts = [next(iter(self.store.instructions(row)), "") for row in self.rows]
        return Texts.of_steps(texts).changes

    def _findings(self) -> Findings:
        findings = Findings()
        if self.record is not None:
            pairs = zip(self.record.flaws or (), self.record.warnings or (), strict=False)
            findings.warnings = {Flaw(flaw): text for flaw, text in pairs if flaw in list(Flaw)}
            findings.glitches = set(self.record.glitches or ())
        return findings

    def _cameras(self) -> Cameras:
        store = self.store
        names = store.cameras if self.has_frames else ()
        chunks = _Chunks(store, self.rows)
        sources = {}
        calibrations = {}
        for at, camera in enumerate(names):
            for kind in IMAGE_ARRAYS:
                sources[camera, kind] = _StoredFrames(chunks, at, kind)
            if chunks.has(at, "extrinsics"):
                calibrations[camera] = functools.partial(chunks.calibration, at)
        return Cameras(names, sources, calibrations, "Convert it again")

    def _steps(self) -> Array | None:
        record = self.record
        if record is None or record.last_step is None or "frame_id" not in self.store.arrays:
            return None
        steps = self.store.read("frame_id", self.rows)
        return np.append(steps, record.last_step) if self.store.hands else steps

    def load_rows(self, task: str) -> EpisodeRows:
        store = self.store
        record = self.record
        episode = self._episode(task)
        steps = self._steps()
        commands = None
        if store.metadata.commanded:
            commands = store.take(self.rows).next_targets()
        grips = stored_grips(store, self.rows, record)
        return EpisodeRows(
            episode=episode,
            name=self.named.name,
            keyframes=self._keyframes(steps),
            observed=np.arange(len(self.rows)),
            is_open=grips.is_open,
            grip_progress=grips.progress,
            cameras=episode.cameras.names,
            steps=steps,
            recorded_steps=record.steps if record else None,
            cropped=any(settings["cropped"] for settings in store.metadata.known_settings()),
            commands=commands,
            numbers=store.row_numbers[self.rows],
            jpeg=tuple(store.metadata.jpeg),
        )

    def _keyframes(self, steps: Array | None) -> dict[int, tuple[str, ...]]:
        """With the reasons for each, as far as the store has recorded them."""
        record = self.record
        is_key = np.ones(len(self.rows) + bool(self.store.hands), bool)
        if record and record.keyframes and steps is not None:
            is_key[1:-1] = np.isin(steps[1:-1], record.keyframes)
        keyframes = np.flatnonzero(is_key).tolist()
        if record is None or record.reasons is None or steps is None:
            return dict.fromkeys(keyframes, ())
        by_step = defaultdict(list)
        for reason, chosen in record.reasons.items():
            for step in chosen:
                by_step[step].append(reason)
        return {at: tuple(by_step.get(int(steps[at]), ["stride"])) for at in keyframes}


class _Chunks:
    """A chunk holds all cameras, so the last of each kind is kept, and is decoded only once."""

    def __init__(self, store: Store, rows: Array) -> None:
        self.store = store
        self.rows = rows
        self._last: dict[str, tuple[int, Array]] = {}

    def has(self, camera: int, name: str) -> bool:
        store = self.store
        is_held = name in store and not store.is_blank(name)
        return is_held and store.cameras[camera] not in store.cameras_without(name)

    def frames(self, kind: str, step: int) -> Array:
        if kind not in self._last or self._last[kind][0] != step:
            self._last[kind] = step, self.store.read(kind, [self.rows[step]])[0]
        return self._last[kind][1]

    @functools.cached_property
    def _matrices(self) -> tuple[Array, Array]:
        """Other code may have stored extrinsics alone, which still show how a camera moves."""
        extrinsics = self.store.read("extrinsics", self.rows).astype(np.float64)
        if "intrinsics" not in self.store:
            return extrinsics, np.full((*extrinsics.shape[:2], 3, 3), np.nan)
        return extrinsics, self.store.read("intrinsics", self.rows).astype(np.float64)

    def calibration(self, camera: int, step: int) -> tuple[Array, Array]:
        extrinsics, intrinsics = self._matrices
        return extrinsics[step, camera], intrinsics[step, camera]


@dataclass(frozen=True)
class _StoredFrames:
    """Implements `FrameSource`. A step is a position among the episode's rows."""

    chunks: _Chunks
    camera: int
    kind: str

    @property
    def exists(self) -> bool:
        return self.chunks.has(self.camera, self.kind)

    def describe_missing(self, steps: Sequence[int]) -> str | None:
        if self.exists:
            return None
        if self.chunks.store.metadata.blank:
            return "the store's frames are blank"
        return "not in the store"

    def frame(self, step: int, rough: bool = False) -> Array:
        frame = self.chunks.frames(self.kind, step)[self.camera]
        if self.kind == "rgb":
            return frame.transpose(1, 2, 0)
        return frame

    def checksum(self, step: int) -> int:
        return deflate.adler32(self.frame(step).tobytes())
