"""The text of a draft."""

import os
import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Literal

from peract2_zarr.filetree.user_files import local_path
from peract2_zarr.inspection.drafting import survey
from peract2_zarr.inspection.drafting.arms import TODO, ArmLines, comment, toml
from peract2_zarr.inspection.drafting.survey import ArmDraft
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import counted, one_line, printable, unknown
from peract2_zarr.model.signals import COMMAND, STATE
from peract2_zarr.sources.registry import table_reader_of
from peract2_zarr.sources.robot_file import models
from peract2_zarr.sources.robot_file.keys import TO_FILL_IN
from peract2_zarr.sources.tables.table import Table
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file

_TITLE = "# A robot file for peract2-zarr"
_FILE = signed_file("the draft of a robot file", _TITLE.encode(), ".toml")
Template = Literal["aloha", "robomimic", "robotwin"]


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
        if not self.gaps:
            return f"Wrote {printable(self.path)}. Check it, and then convert with it."
        return (
            f"Wrote {printable(self.path)}. Fill in the {counted(self.gaps, 'value')} marked "
            f"{TO_FILL_IN} and check the rest, then convert with it."
        )


def draft_robot(
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    template: Template | None = None,
    overwrite: bool = False,
) -> Draft:
    """Write a commented draft of a robot file from a source's own columns (extra `robots`).

    Args:
        source: A LeRobot dataset, an HDF5 file, or a folder of either.
        out: The .toml file.
        model: The robot's URDF or MJCF. The draft then matches its joints with the columns.
        template: Write the ready robot file for this layout, in place of a draft.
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
    if template not in (None, *typing.get_args(Template)):
        raise UsageError(unknown("template", template, typing.get_args(Template)))
    try:
        tables, episodes = reader.samples(path)
    except DataError as error:
        raise DataError(f"{path}: {error}") from error
    model_path = None
    if model is not None:
        model_path = Path(os.path.abspath(local_path(model)))
    with publishing([out], _FILE, [path], overwrite) as (staging,):
        if template is None:
            lines = _lines(tables, episodes, model_path, staging.out.parent)
        else:
            lines = _template_lines(template, model_path, staging.out.parent)
        text = "\n".join(lines) + "\n"
        staging.new.write_text(text, "utf-8", errors="replace")
    return Draft(staging.out, text.count(TODO))


def _template_lines(name: str, model: Path | None, folder: Path) -> Iterator[str]:
    yield f"{_TITLE}."
    file = resources.files("peract2_zarr") / "robots" / f"{name}.toml"
    for line in file.read_text("utf-8").splitlines():
        if model is not None and line == f"model = {TODO}":
            line = f"model = {toml(os.path.relpath(model, folder))}"
        yield line


def _lines(
    tables: Sequence[Table], episodes: str | None, model: Path | None, folder: Path
) -> Iterator[str]:
    arrays = survey.survey(tables)
    state = survey.main_array(arrays, tables[0], STATE)
    command = survey.main_array(arrays, tables[0], COMMAND)
    arms, is_count_sure = dict.fromkeys(("left", "right"), ArmDraft([], [])), False
    if state is not None:
        arms, is_count_sure = survey.arms_in(state)
    yield f"{_TITLE}. Replace each {TO_FILL_IN}: it marks what the source does not prove."
    yield "# The manual's page on robot files has every key, also for poses, depth and calibration."
    yield "# To take every step as it was recorded, delete the model and the arms."
    yield ""
    loaded = None if model is None else models.load_model(model)
    if model is not None and loaded is not None:
        yield f"model = {toml(os.path.relpath(model, folder))}"
        yield from comment(f"Its joints: {', '.join(loaded.joints)}")
        yield from comment(f"Its links: {', '.join(loaded.links)}")
    elif not all(arm.pose for arm in arms.values()):
        yield f"model = {TODO}  # URDF or MJCF, relative to this file, unless poses are recorded"
    if state is None:
        yield f"state = {TODO}  # the array of what was measured; each arm may name its own"
    else:
        yield f"state = {toml(state.name)}  # what was measured"
    if state is not None and command is not None and survey.is_next_state(command, state):
        yield f"# {one_line(command.name)} is no command: it is only the next state."
        command = None
    elif state is not None and command is not None and survey.is_followed(command, state):
        yield f"command = {toml(command.name)}  # the state follows it"
    elif command is not None:
        yield f"command = {TODO}  # {one_line(command.name)}, or delete this if it is relative"
        command = None
    if episodes is not None:
        yield f"episodes = {toml(episodes)}  # the groups of a file that are episodes"
    if tables[0].fps() is None:
        yield "# fps = 50  # the source does not say how many steps a second it has"
    yield from _camera_lines(tables[0])
    if not is_count_sure:
        yield ""
        yield "# The columns do not show how many arms there are, or which is which. One arm is"
        yield "# called [arm], and two are [left] and [right]."
    lines = ArmLines(state, command, loaded, len(arms) == 2)
    for name, arm in arms.items():
        yield ""
        yield f"[{name}]"
        yield from lines.of(arm)
    yield ""
    yield f"# The arrays, with the least and the greatest in {counted(len(tables), 'episode')}:"
    for array in arrays.values():
        yield f"# {one_line(array.name)}"
        for column in array.columns:
            low, high = array.ends([column])
            yield f"#   {one_line(column):<28} {low:>10.4g} {high:>10.4g}"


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
            keys = f"rgb = {toml(array)}, colour_order = {TODO}"
            yield f'{toml(usual[array])} = {{ {keys} }}  # "bgr" from ACT and RoboTwin, or "rgb"'
        else:
            yield f"{toml(usual[array])} = {{ rgb = {toml(array)} }}"
