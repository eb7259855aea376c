"""Make an episode of named arrays, and try a robot file on a source before any work is done."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import deflate
import numpy as np

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.episode import Command, Episode, Findings, identity_of
from peract2_zarr.model.robot import ColumnGroup, Robot, States
from peract2_zarr.model.signals import COMMAND, STATE
from peract2_zarr.schema import Array
from peract2_zarr.selection.filters import spread
from peract2_zarr.selection.names import TABLE_MARK
from peract2_zarr.settings import Settings
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.robot_file.arms import describe_grippers, read_arms
from peract2_zarr.sources.robot_file.columns import robot_of
from peract2_zarr.sources.robot_file.keys import CameraKeys
from peract2_zarr.sources.robot_file.load import RobotFile
from peract2_zarr.sources.signals import chosen_signals
from peract2_zarr.sources.tables.camera_choice import chosen_cameras
from peract2_zarr.sources.tables.cameras import read_cameras
from peract2_zarr.sources.tables.signals import Series
from peract2_zarr.sources.tables.table import MisfitError, Table, Texts

SAMPLES = 24  # How many episodes a draft looks at.
_TRIALS = 3


def episode_from_table(
    table: Table,
    file: RobotFile,
    task: str,
    variation: int,
    settings: Settings,
    texts: tuple[str, ...] | None,
) -> Episode:
    """`texts` are the user's own, if there are any."""
    findings = Findings(mended=set(table.mended))
    try:
        described = chosen_cameras(table, file, settings)
        series = Series(table, file)
        robot = robot_of(file, series)
        states, command = _states(series, robot, file, findings)
        assert states.poses is not None and states.gripper_open is not None
        hands = dict(zip(file.arms, states.poses.swapaxes(0, 1), strict=True))
        cameras = read_cameras(table, described, hands, series.steps, settings.ignore_extra_frames)
        told = table.texts(file.form.instructions) if texts is None else Texts(texts)
    except MisfitError as error:
        if file.path is None:
            raise
        raise MisfitError(f"{file.path} does not fit it. {error}") from error

    declared, notes = chosen_signals(list(series.signals.values()), settings, bool(file.arms))
    notes += _describe_left_out(table, series, described, settings)
    notes += describe_grippers(robot) if robot else []
    motion = series.motion()
    checksum = deflate.crc32(motion.tobytes())
    identity = identity_of(checksum, motion)
    taken = list(_taken_columns(robot, series)) if robot and robot.arms else []
    checksums = [deflate.crc32(columns.tobytes()) for columns in taken]
    return Episode(
        task=task,
        variation=variation,
        poses=states.poses,
        gripper_open=states.gripper_open,
        cameras=cameras,
        joint_positions=states.joint_positions,
        instructions=told.first,
        text_changes=told.changes,
        checksum=checksums[0] if taken else checksum,
        whole_checksum=series.checksum(),
        findings=findings,
        identity=TABLE_MARK + identity[len(TABLE_MARK) :],
        former_identities=tuple(dict.fromkeys(map(identity_of, checksums, taken))),
        notes=tuple(notes),
        fps=settings.fps or file.form.fps or table.fps(),
        command=command,
        signals={signal.name: series.values[signal.name] for signal in declared},
        declared=declared,
        robot=robot,
        dataset=functools.partial(table.dataset, described),
    )


def _states(
    series: Series, robot: Robot | None, file: RobotFile, findings: Findings
) -> tuple[States, Command | None]:
    if robot is not None and robot.arms:
        return read_arms(robot, file, series.values, findings)
    for name in (STATE, COMMAND):
        values = series.values.get(name)
        if values is not None and not np.isfinite(values).all():
            series.check_finite([(name, at) for at in range(values.shape[1])])
    return States(np.zeros((series.steps, 0)), np.zeros((series.steps, 0, 7)), None), None


def _taken_columns(robot: Robot, series: Series) -> Iterator[Array]:
    """Those that the arms lie in, and then those of the same file without and with a command."""
    named: list[ColumnGroup | None] = []
    measured: list[ColumnGroup | None] = []
    with_command: list[ColumnGroup | None] = []
    for arm in robot.arms:
        was, told = arm.measured, arm.commanded
        named += [*was.parts, told.gripper, told.joints, told.pose]
        measured += was.parts
        with_command += [*was.parts, *map(_in_the_command, (was.gripper, was.joints, was.pose))]
    choices = [named, measured]
    if COMMAND in series.values and series.values[COMMAND].shape == series.values[STATE].shape:
        choices.append(with_command)
    for parts in choices:
        yield np.concatenate([part.recorded(series.values) for part in parts if part], axis=1)


def _in_the_command(part: ColumnGroup | None) -> ColumnGroup | None:
    if part is None or any(name != STATE for name, _ in part.columns):
        return None
    return ColumnGroup(tuple((COMMAND, at) for _, at in part.columns))


def _describe_left_out(
    table: Table, series: Series, cameras: Mapping[str, CameraKeys], settings: Settings
) -> list[str]:
    named = {value for camera in cameras.values() for value in vars(camera).values()}
    notes = [
        f"{name} is left out: {why}" for name, why in series.left_out.items() if name not in named
    ]
    if settings.cameras is None and settings.images == "auto":
        unused = [name for name in table.picture_arrays if name not in named]
        if unused:
            notes.append(f"{listing(unused)} is left out, since [cameras] does not name it")
        if not table.picture_arrays:
            notes.append("the source has no camera frames, so the store has no cameras")
    return notes


def check_fit(refs: Sequence[EpisodeRef], settings: Settings) -> None:
    """Raise if the robot file fits none of a few episodes, since skipping them would not help."""
    misfits = []
    for ref in spread(refs, _TRIALS):
        try:
            doubts = ref.load(settings).findings.doubts
        except MisfitError as error:
            misfits.append(f"{ref.location}: {error}")
        except DataError:  # Reported when its turn comes.
            continue
        else:
            if not doubts:
                return
            misfits.append(f"{ref.location}: {settings.robot} does not fit it. {doubts[0]}")
    if misfits:
        raise UsageError(misfits[0])
