"""Find the columns that a robot file names among an episode's signals."""

import numpy as np

from peract2_zarr.messages.text import counted, listing, unknown
from peract2_zarr.model.kinematics import Numbers
from peract2_zarr.model.robot import (
    ROTATION_COLUMNS,
    Arm,
    ArmColumns,
    Column,
    GripperColumns,
    JointColumns,
    PoseColumns,
    Robot,
)
from peract2_zarr.sources import limits
from peract2_zarr.sources.robot_file.keys import ArmKeys, Arrays, Columns, PartKeys, PoseKeys
from peract2_zarr.sources.robot_file.load import RobotFile
from peract2_zarr.sources.tables.signals import Series, by_step
from peract2_zarr.sources.tables.table import MisfitError

Found = tuple[Column, ...]


def robot_of(file: RobotFile, series: Series) -> Robot | None:
    arms = []
    users: dict[Column, tuple[str, object]] = {}
    for name, keys in file.arms.items():
        try:
            measured = _measured(keys, series)
            _claim_columns(name, keys, measured, series, users)
            commanded = _commanded(keys, measured, series)
        except MisfitError as error:
            raise MisfitError(f"[{name}]: {error}") from error
        arms.append(Arm(name, measured, commanded, file.chain(name), keys.base))
    if len({len(arm.measured.joints.columns) for arm in arms if arm.measured.joints}) > 1:
        raise MisfitError("The arms differ in their joint_positions. Give both the same number.")
    columns = [
        c
        for arm in arms
        for part in (*arm.measured.parts, *arm.commanded.parts)
        for c in part.columns
    ]
    series.check_finite(columns)
    widths = {name: by_step(series.values[name]).shape[1] for name, _ in columns}
    cameras = file.form.cameras or {}
    turns = {name: keys.turn for name, keys in cameras.items() if keys.flip or keys.rotate}
    if arms or turns or file.form.relative_columns:
        return Robot(tuple(arms), widths, file.form.relative_columns or (), turns)
    return None


def _claim_columns(
    arm: str,
    keys: ArmKeys,
    measured: ArmColumns,
    series: Series,
    users: dict[Column, tuple[str, object]],
) -> None:
    """A column has one use, but a joint of the model, such as a waist, may carry both arms."""
    for kind, part in vars(measured).items():
        for at, column in enumerate(part.columns if part else ()):
            user = f"{arm}'s {kind}"
            joint = (keys.joints[at], keys.base) if kind == "joints" and keys.joints else object()
            other, its_joint = users.setdefault(column, (user, joint))
            if its_joint != joint:
                raise MisfitError(
                    f"Both {other} and {user} take {series.title(column)}. Give each its own "
                    "columns, unless both name it as one joint of the model."
                )


def _measured(keys: ArmKeys, series: Series) -> ArmColumns:
    joints = pose = gripper = None
    if keys.state is not None:
        joints = _joints(_find(keys.state, keys.columns, series), keys, keys.zero, keys.scale, "")
    if keys.pose is not None and keys.pose.state is not None:
        pose = _pose(_find(keys.pose.state, keys.pose.columns, series), keys.pose, False)
    if keys.gripper is not None and keys.gripper.state is not None:
        closed, opened = keys.gripper.measured_ends
        assert closed is not None and opened is not None
        columns = _find(keys.gripper.state, keys.gripper.columns, series)
        gripper = GripperColumns(columns, closed, opened)
    return ArmColumns(joints, pose, gripper)


def _commanded(keys: ArmKeys, measured: ArmColumns, series: Series) -> ArmColumns:
    joints = pose = gripper = None
    if measured.joints and keys.command and keys.command_columns != ():
        columns = _find_commanded(keys, measured.joints.columns, series)
        _check_count(columns, measured.joints.columns, keys)
        zero = keys.zero if keys.command_zero is None else keys.command_zero
        joints = _joints(columns, keys, zero, keys.command_scale or keys.scale, "command_")
    if measured.pose and keys.pose and keys.pose.command and keys.pose.command_columns != ():
        pose = _pose(_find_commanded(keys.pose, measured.pose.columns, series), keys.pose, True)
    if keys.gripper and keys.gripper.command:
        own = measured.gripper.columns if measured.gripper else ()
        columns = _find_commanded(keys.gripper, own, series)
        if not keys.gripper.command_columns:
            _check_count(columns, own, keys.gripper)
        closed, opened = keys.gripper.commanded_ends
        assert closed is not None and opened is not None
        gripper = GripperColumns(columns, closed, opened)
    return ArmColumns(joints, pose, gripper)


def _joints(
    columns: Found, keys: ArmKeys, zero: float | Numbers, scale: float | Numbers, prefix: str
) -> JointColumns:
    count = len(columns)
    if keys.joints is not None and len(keys.joints) != count:
        raise MisfitError(f"It has {len(keys.joints)} joints, but {count} columns. Name those.")
    for name, given in (("zero", zero), ("scale", scale)):
        if np.size(given) not in (1, count):
            raise MisfitError(
                f"{prefix}{name} needs one number, or one for each of the {count} joints."
            )
    return JointColumns(columns, tuple(np.ravel(zero).tolist()), tuple(np.ravel(scale).tolist()))


def _pose(columns: Found, keys: PoseKeys, is_commanded: bool) -> PoseColumns:
    rotation, position_scale, rotation_scale = (
        keys.rotation,
        keys.position_scale,
        keys.rotation_scale,
    )
    if is_commanded:
        rotation = keys.command_rotation or rotation
        position_scale = keys.command_position_scale or position_scale
        rotation_scale = keys.command_rotation_scale or rotation_scale
    assert rotation is not None
    width = 3 + ROTATION_COLUMNS[rotation]
    if len(columns) != width:
        whose, prefix = ("commanded pose", "command_") if is_commanded else ("pose", "")
        raise MisfitError(
            f"The {whose} has {len(columns)} columns, but a position with {rotation} has {width}. "
            f"Correct its {prefix}columns or its {prefix}rotation."
        )
    return PoseColumns(columns, rotation, position_scale or 1.0, rotation_scale)


def _check_count(commanded: Found, measured: Found, keys: PartKeys) -> None:
    if len(commanded) != len(measured):
        raise MisfitError(
            f"{listing(keys.command or ())} has {counted(len(commanded), 'column')}, but "
            f"{listing(keys.state or ())} has {len(measured)}. Name the columns that they share, "
            "or the command's own as command_columns."
        )


def _find_commanded(keys: PartKeys, measured: Found, series: Series) -> Found:
    assert keys.command is not None
    if keys.command_columns:
        return _find(keys.command, keys.command_columns, series)
    assert keys.state is not None
    every = series.columns_of(keys.command)
    of_state = series.columns_of(keys.state)
    if len(every) == len(of_state) and not all(map(series.names_in, keys.command)):
        return tuple(every[of_state.index(column)] for column in measured)
    try:
        return _find(keys.command, keys.columns, series)
    except MisfitError as error:
        raise MisfitError(
            f"{error} Name the command's own as command_columns, which is [] for joints or a pose "
            "that it lacks."
        ) from error


def _find(arrays: Arrays, wanted: Columns | None, series: Series) -> Found:
    every = series.columns_of(arrays)
    if not wanted:
        if len(every) > limits.VECTOR_LENGTH:
            raise MisfitError(f"{arrays[0]} has {len(every):,} columns. Name those to take.")
        return tuple(every)
    names: list[str | None] = []
    for array in arrays:
        names += series.names_in(array) or [None] * len(series.columns_of((array,)))
    found = []
    for column in wanted:
        if isinstance(column, str) and names.count(column) > 1:
            raise MisfitError(
                f"{listing(arrays)} has several columns called {column}. Give them by number."
            )
        if isinstance(column, str) and column in names:
            found.append(every[names.index(column)])
        elif str(column).isdecimal() and int(column) < len(every):
            found.append(every[int(column)])
        else:
            known = names if all(names) else range(len(every))
            why = ""
            if isinstance(column, str) and not all(names):
                why = f" The source has no name for each of its {len(every)} columns."
            raise MisfitError(f"In {listing(arrays)}: {unknown('column', column, known)}{why}")
    return tuple(found)
