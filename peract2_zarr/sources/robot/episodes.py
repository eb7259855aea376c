"""Make an episode of named arrays, and try a robot file on a source before any work is done."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import deflate
import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.episode import Episode, Findings, identity_of
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.robot.arms import read_arms
from peract2_zarr.sources.robot.camera_choice import chosen_cameras
from peract2_zarr.sources.robot.cameras import read_cameras
from peract2_zarr.sources.robot.file import Robot
from peract2_zarr.sources.robot.signals import Signals
from peract2_zarr.sources.robot.table import MisfitError, Table, Texts

T = TypeVar("T")

SAMPLES = 24  # How many episodes a draft looks at.
_TRIALS = 3


def episode_from_table(
    table: Table,
    robot: Robot,
    task: str,
    variation: int,
    settings: Settings,
    texts: tuple[str, ...] | None,
) -> Episode:
    """`texts` are the user's own, if there are any."""
    findings = Findings(mended=set(table.mended))
    signals = Signals(table)
    try:
        described = chosen_cameras(table, robot.form.cameras, settings)
        states, command = read_arms(signals, robot, findings)
        assert states.poses is not None
        hands = dict(zip(robot.arms, states.poses.swapaxes(0, 1), strict=True))
        cameras = read_cameras(
            table, described, hands, len(states.poses), settings.ignore_extra_frames
        )
        told = table.texts(robot.form.instructions) if texts is None else Texts(texts)
    except MisfitError as error:
        raise MisfitError(f"{robot.path} does not fit it. {error}") from error

    columns = np.concatenate(signals.taken, axis=1)  # As recorded, whatever the robot's model.
    checksum = deflate.crc32(columns.tobytes())
    notes = []
    is_chosen = settings.cameras is not None or settings.images != "auto"
    named = {array for camera in described.values() for array in (camera.rgb, camera.depth)}
    unused = [name for name in table.picture_arrays if name not in named]
    if unused and not is_chosen:
        notes.append(f"{listing(unused)} is left out, since [cameras] does not name it")
    if not table.picture_arrays and not is_chosen:
        notes.append("the source has no camera frames, so the store has no cameras")
    return Episode(
        task=task,
        variation=variation,
        poses=states.poses,
        gripper_open=states.gripper_open,
        cameras=cameras,
        joint_positions=states.joint_positions,
        instructions=told.first,
        text_changes=told.changes,
        checksum=checksum,
        findings=findings,
        identity=identity_of(checksum, columns),
        notes=tuple(notes),
        fps=settings.fps or robot.form.fps or table.fps(),
        command=command,
    )


def needs_robot_file(source: Path, what: str) -> UsageError:
    return UsageError(
        f"{source} holds {what}, whose columns have to be explained by a robot file. Write a draft "
        f"with `peract2-zarr robot {shlex.quote(str(source))} -o robot.toml`, finish it, and pass "
        "`robot='robot.toml'`."
    )


def spread(items: Sequence[T], count: int) -> list[T]:
    """So many of them, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(at)] for at in places]


def check_fit(refs: Sequence[EpisodeRef], settings: Settings) -> None:
    """Raise if the robot file fits none of a few episodes, since skipping them would not help."""
    misfits = []
    for ref in spread(refs, _TRIALS):
        try:
            ref.load(settings)
        except MisfitError as error:
            misfits.append(f"{ref.location}: {error}")
        except DataError:  # Reported when its turn comes.
            continue
        else:
            return
    if misfits:
        raise UsageError(misfits[0])
