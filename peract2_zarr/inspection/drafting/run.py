"""The text of a draft."""

import json
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peract2_zarr.config.files import local_path
from peract2_zarr.inspection.drafting import survey
from peract2_zarr.inspection.drafting.survey import ArmColumns, Surveyed
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import counted, one_line, printable
from peract2_zarr.sources.readers import table_reader_of
from peract2_zarr.sources.robot import kinematics
from peract2_zarr.sources.robot.form import TO_FILL_IN
from peract2_zarr.sources.robot.table import Table
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file

_TITLE = "# A robot file for peract2-zarr"
_FILE = signed_file("the draft of a robot file", _TITLE.encode(), ".toml")
_TODO = f'"{TO_FILL_IN}"'
_MOST_RADIANS = 7.0


@dataclass(frozen=True)
class Draft:
    """What `draft_robot` wrote.

    Attributes:
        path: The robot file.
        gaps: How many values are left to fill in.
    """

    path: Path
    gaps: int

    def __str__(self) -> str:
        return (
            f"Wrote {printable(self.path)}. Fill in the {counted(self.gaps, 'value')} marked "
            f"{TO_FILL_IN} and check the rest, then convert with it."
        )


def draft_robot(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Draft:
    """Write a commented draft of a robot file from a source's own columns (extra `robots`).

    Args:
        source: A LeRobot dataset, an HDF5 file, or a folder of either.
        out: The .toml file.
        model: The robot's URDF or MJCF. The draft then lists its joints and links too.
        overwrite: Replace an earlier draft, with all that you have filled in.

    Returns:
        A `Draft` with the file's path.
    """
    path = local_path(source)
    reader = table_reader_of(path)
    if reader is None:
        raise UsageError(
            f"{path} holds no LeRobot dataset and no HDF5 file. Check the path. RLBench's "
            "demonstrations need no robot file."
        )
    try:
        tables, episodes = reader.samples(path)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    model_path = None
    if model is not None:
        model_path = Path(os.path.abspath(local_path(model)))
    with publishing([out], _FILE, [path], overwrite) as (staging,):
        lines = _lines(tables, episodes, model_path, staging.out.parent)
        text = "\n".join(lines) + "\n"
        staging.new.write_text(text, "utf-8", errors="replace")
    return Draft(staging.out, text.count(_TODO))


def _value(value: Any) -> str:
    """JSON's texts and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(one_line(text), 100, initial_indent="# ", subsequent_indent="#   ")


def _lines(
    tables: Sequence[Table], episodes: str | None, model: Path | None, folder: Path
) -> Iterator[str]:
    arrays = survey.survey(tables)
    state = survey.state_of(arrays)
    arms = dict.fromkeys(("left", "right"), ArmColumns([], [], False))
    if state is not None:
        arms = survey.arms_in(state)
    yield f"{_TITLE}. Replace each {TO_FILL_IN}, and check the rest."
    yield "# The manual's page on robot files has every key, also for poses, depth and calibration."
    yield ""
    joints: list[str] = []
    if model is not None:
        loaded = kinematics.load_model(model)
        joints = list(loaded.joints)
        yield f"model = {_value(os.path.relpath(model, folder))}"
        yield from _comment(f"Its joints: {', '.join(joints)}")
        yield from _comment(f"Its links: {', '.join(loaded.links)}")
    elif not any(survey.holds_poses(arm.joints) for arm in arms.values()):
        yield f"model = {_TODO}  # URDF or MJCF, relative to this file, unless poses are recorded"
    yield from _source_lines(arrays, state, tables[0], episodes)
    yield from _camera_lines(tables[0])
    for name, arm in arms.items():
        yield ""
        yield f"[{name}]"
        yield from _arm_lines(arm, state, joints, len(arms))
    yield ""
    yield f"# The arrays, with the least and the greatest in {counted(len(tables), 'episode')}:"
    for array in arrays.values():
        yield f"# {one_line(array.name)}"
        for column in array.columns:
            low, high = array.ends([column])
            yield f"#   {one_line(column):<28} {low:>10.4g} {high:>10.4g}"


def _source_lines(
    arrays: dict[str, Surveyed], state: Surveyed | None, table: Table, episodes: str | None
) -> Iterator[str]:
    if state is None:
        yield f"state = {_TODO}  # the array of what was measured; each arm may name its own"
    else:
        yield f"state = {_value(state.name)}  # what was measured"
    command = state and survey.command_of(arrays, state)
    if command:
        name, objection = command
        if objection is None:
            yield f"command = {_value(name)}  # what was commanded, in the same columns"
        else:
            yield f"# {name} is no command: {objection}."
    if episodes is not None:
        yield f"episodes = {_value(episodes)}  # the groups of a file that are episodes"
    if table.fps() is None:
        yield "# fps = 50  # the source does not say how many steps a second it has"


def _camera_lines(table: Table) -> Iterator[str]:
    if not table.picture_arrays:
        yield "# The source has no camera frames."
        return
    yield ""
    yield "[cameras]"
    usual = {camera.rgb: name for name, camera in table.usual_cameras.items()}
    for array in table.picture_arrays:
        if array in table.depth_arrays:
            if table.depth_arrays[array] is None:
                yield f"# {one_line(array)} is depth. Give its camera a depth_scale, such as 0.001."
        elif array not in usual:
            yield f"# {one_line(array)} has frames too. Name it as a camera's rgb or depth."
        elif table.hides_colour_order(array):
            keys = f"rgb = {_value(array)}, colour_order = {_TODO}"
            yield f'{_value(usual[array])} = {{ {keys} }}  # "bgr" from ACT and RoboTwin, or "rgb"'
        else:
            yield f"{_value(usual[array])} = {{ rgb = {_value(array)} }}"


def _arm_lines(
    arm: ArmColumns, state: Surveyed | None, model_joints: list[str], arms: int
) -> Iterator[str]:
    columns = _value(arm.joints) if arm.is_sure else _TODO
    perhaps = ""
    if arm.joints and not arm.is_sure:
        perhaps = f", such as {_value(arm.joints)}"
    if survey.holds_poses(arm.joints):
        rotations = "xyzw, wxyz, rpy, rotation_vector, 6d or matrix"
        yield f"pose = {{ columns = {columns}, rotation = {_TODO} }}  # {rotations}{perhaps}"
    else:
        names = [str(column).removesuffix(".pos") for column in arm.joints]
        if names and set(names) <= set(model_joints):
            joints = _value(names)
        else:
            joints = _TODO
        yield f"tip = {_TODO}  # the model's link between the fingers"
        yield f"joints = {joints}  # the model's names for the columns below"
        yield f"columns = {columns}  # this arm's joints, by name or by number from 0{perhaps}"
        if state is not None and arm.joints:
            yield from _unit_lines(*state.ends(arm.joints))
    if arms == 2:
        yield "# base = [0, 0, 0, 0, 0, 0, 1]  # where it stands, if each arm has its own origin"
    is_sure = arm.is_sure and len(arm.gripper) == 1
    columns = _value(arm.gripper) if is_sure else _TODO
    yield f"gripper = {{ columns = {columns}, closed = {_TODO}, open = {_TODO} }}"
    if state is not None:
        low, high = state.ends(arm.gripper)
        yield from _comment(
            f"It may be {_value(arm.gripper)}, from {low:.4g} to {high:.4g}. Give what it reads "
            "with nothing in it, since fingers that hold an object stop short. Several columns "
            "are averaged."
        )


def _unit_lines(low: float, high: float) -> Iterator[str]:
    if max(-low, high) <= _MOST_RADIANS:
        return
    yield f"# They run from {low:.4g} to {high:.4g}. Radians are (value - zero) * scale:"
    yield f"zero = {_TODO}  # one number, or one for each joint"
    yield f"scale = {_TODO}  # 0.01745329252 for degrees, 0.00153398 for 4096 ticks a turn"
    yield "# For LeRobot's -100 to 100, the scale is a joint's range in radians, divided by 200."
