"""Read back what `export lerobot` wrote, which says by itself what its columns are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import deflate
import msgspec
import numpy as np

from peract2_zarr.geometry.poses import GRIPPER, POSITION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.episode import Command, Episode, Findings, identity_of
from peract2_zarr.model.fields import CALIBRATION
from peract2_zarr.schema import POSE_NAMES, Array
from peract2_zarr.settings import Settings
from peract2_zarr.sources.lerobot.entries import Entry
from peract2_zarr.sources.lerobot.metadata import read_document
from peract2_zarr.sources.lerobot.table import DatasetFolder, LeRobotTable
from peract2_zarr.sources.quaternions import with_unit_quaternions
from peract2_zarr.sources.robot_file.keys import CameraKeys
from peract2_zarr.sources.tables.cameras import read_cameras
from peract2_zarr.sources.tables.signals import BOOKKEEPING, named_numbers
from peract2_zarr.sources.tables.table import Texts

PROVENANCE = "meta/peract2_zarr.json"
_OF_ROWS = ("observation.state", "action", "timestamp", "step", "variation")


def camera_keys(cameras: Sequence[str]) -> list[str]:
    """The names become folders, so they keep only letters, digits, `-` and `_`."""
    plain = [re.sub(r"[^\w-]", "_", camera)[:50] for camera in cameras]
    distinct = len({name.lower() for name in plain}) == len(plain)
    if distinct:
        return plain
    return [f"{name}_{at}" for at, name in enumerate(plain)]


class Label(msgspec.Struct, frozen=True):
    path: str
    task: str
    variation: int
    instructions: tuple[str, ...]
    identity: str | None = None


class _Provenance(msgspec.Struct):
    names: list[str]
    cameras: list[str]
    episodes: list[Label]
    timing: str
    commanded: list[str] = []
    rates: list[float] = []  # Each episode's rows a second, of which `fps` is only near.


class _Document(msgspec.Struct):
    peract2_zarr_export: _Provenance


@dataclass(frozen=True)
class ExportEntry:
    """What the export knows of one episode."""

    label: Label
    cameras: dict[str, CameraKeys]
    commanded: tuple[str, ...]
    is_timed: bool
    rate: float | None


def exported_episodes(dataset: DatasetFolder, entries: list[Entry]) -> list[ExportEntry] | None:
    """One for each entry. None unless the dataset is an export of poses, as it was written."""
    if not (dataset.root / PROVENANCE).exists():
        return None
    told = read_document(dataset.root, PROVENANCE, _Document).peract2_zarr_export
    has_poses = any(name.endswith("qw") for name in told.names)
    if not has_poses or [entry.index for entry in entries] != list(range(len(told.episodes))):
        return None
    cameras = _cameras(dataset, told.cameras)
    is_timed = told.timing == "recorded"
    rates = dict(enumerate(told.rates))
    return [
        ExportEntry(label, cameras, tuple(told.commanded), is_timed, rates.get(at))
        for at, label in enumerate(told.episodes)
    ]


def _cameras(dataset: DatasetFolder, names: list[str]) -> dict[str, CameraKeys]:
    arrays = {*dataset.picture_arrays, *(dataset.info.features.keys() - dataset.info.videos)}

    def present(array: str) -> str | None:
        if array in arrays:
            return array
        return None

    cameras = {}
    for name, key in zip(names, camera_keys(names), strict=True):
        camera = CameraKeys(
            rgb=present(f"observation.images.{key}"),
            depth=present(f"observation.depth.{key}"),
            depth_scale=1,
            intrinsics=present(f"intrinsics.{key}"),
            extrinsics=present(f"extrinsics.{key}"),
        )
        if camera.rgb or camera.depth or camera.extrinsics:
            cameras[name] = camera
    return cameras


def episode_from_export(
    table: LeRobotTable, exported: ExportEntry, settings: Settings, texts: tuple[str, ...] | None
) -> Episode:
    """Each row is a step, and one more step is the last row's target, which has no frame."""
    states = _by_hand(table, "observation.state")
    actions = _by_hand(table, "action")
    if states.shape != actions.shape:
        raise DataError("its states and actions differ in shape. Export the store again.")
    track = np.concatenate([states, actions[-1:]])
    command = None
    if "poses" in exported.commanded:  # Each is its own step's, and the last was never reached.
        track[-1] = states[-1]
        commands = np.concatenate([actions, actions[-1:]])
        command = Command(commands[..., GRIPPER], commands[..., :-1])
    elif exported.commanded and exported.is_timed:
        command = Command(np.concatenate([actions, actions[-1:]])[..., -1])
    elif exported.commanded:
        command = Command(np.concatenate([states[:1], actions])[..., -1])

    keyposes = None
    if not exported.is_timed and "poses" not in exported.commanded:
        is_target = (track[1:, :, POSITION] == actions[:, :, POSITION]).all(axis=(1, 2))
        keyposes = (0, *(np.flatnonzero(is_target) + 1).tolist())
    findings = Findings()
    cameras = read_cameras(table, exported.cameras, {}, len(states), settings.ignore_extra_frames)
    poses = with_unit_quaternions(track[..., :-1], findings, "a pose")
    checksum = deflate.crc32(track.tobytes())
    told = _texts(table, exported.label) if texts is None else Texts(texts)
    return Episode(
        task=exported.label.task,
        variation=exported.label.variation,
        poses=poses,
        gripper_open=np.clip(track[..., GRIPPER], 0, 1),
        cameras=cameras,
        instructions=told.first,
        text_changes=told.changes,
        checksum=checksum,
        identity=exported.label.identity or identity_of(checksum, poses),
        fps=settings.fps or (exported.rate or table.fps() if exported.is_timed else None),
        command=command,
        keyposes=keyposes,
        findings=findings,
        notes=_describe_left_out(table),
    )


def _describe_left_out(table: LeRobotTable) -> tuple[str, ...]:
    """The last target is a step here, and no series has a value for that."""
    known = (*BOOKKEEPING, *_OF_ROWS)
    others = [name for name in table.number_arrays if name not in known]
    others = [name for name in others if name.partition(".")[0] not in CALIBRATION]
    if not others:
        return ()
    return (
        f"{listing(others, 12)} is left out, since an export is read as poses. To keep it, pass "
        "`preset='dense'` and a robot file with just state = \"observation.state\"",
    )


def text_for(instructions: Sequence[str], task: str) -> str:
    """The one text that a row gets in an export."""
    text = next((text for text in instructions if text.strip()), task)
    return text.encode(errors="replace").decode()


def _texts(table: LeRobotTable, label: Label) -> Texts:
    """The dataset's own, since they may have been corrected. If not, the other wordings hold."""
    told = table.texts()
    if told.first == (text_for(label.instructions, label.task),):
        return Texts(label.instructions, told.changes)
    return told


def _by_hand(table: LeRobotTable, name: str) -> Array:
    values = named_numbers(table, name)
    if values.ndim != 2 or values.shape[1] not in (len(POSE_NAMES), 2 * len(POSE_NAMES)):
        raise DataError(f"{name} has the shape {values.shape}. Export the store again.")
    return values.reshape(len(values), -1, len(POSE_NAMES))
