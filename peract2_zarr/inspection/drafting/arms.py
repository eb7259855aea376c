"""The lines of a draft for one arm. Whatever is not proved is left to fill in."""

import dataclasses
import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peract2_zarr.inspection.drafting import names
from peract2_zarr.inspection.drafting.names import Column
from peract2_zarr.inspection.drafting.survey import ArmDraft, Surveyed, is_near
from peract2_zarr.messages.text import listing, one_line
from peract2_zarr.schema import Array
from peract2_zarr.sources.robot_file.keys import TO_FILL_IN
from peract2_zarr.sources.robot_file.models import Model

TODO = f'"{TO_FILL_IN}"'
_MOST_RADIANS = 7.0
_DEGREE = 0.01745329252
_UNITS = {"radians": (0, 1), "degrees": (0, _DEGREE), "4096 ticks a turn": (2048, 0.00153398)}


def toml(value: Any) -> str:
    """JSON's texts and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def comment(text: str) -> list[str]:
    return textwrap.wrap(one_line(text), 100, initial_indent="# ", subsequent_indent="#   ")


@dataclass(frozen=True)
class ArmLines:
    state: Surveyed | None
    command: Surveyed | None  # None unless the draft names it.
    model: Model | None
    has_two_arms: bool

    def of(self, arm: ArmDraft) -> Iterator[str]:
        joints: list[str] = []
        if not arm.pose:
            arm, joints = self._matched(arm)
            yield from self._model_lines(joints)
        if arm.joints or not arm.pose:
            yield from self._joint_lines(arm, joints)
        if arm.pose:
            yield from self._pose_lines(arm)
        if self.has_two_arms and joints and not any(map(names.side_of, joints)):
            yield f"base = {TODO}  # where this copy of the model stands: [x, y, z, qx, qy, qz, qw]"
        elif self.has_two_arms:
            yield "# base = [0, 0, 0, 0, 0, 0, 1]  # where it stands, if each has its own origin"
        yield from self._gripper_lines(arm)

    def _matched(self, arm: ArmDraft) -> tuple[ArmDraft, list[str]]:
        """With the model's names for its joints, and with any waist or lift that carries it."""
        if self.model is None or self.state is None or not arm.joints:
            return arm, []
        known = list(self.model.joints)
        joints = [names.joint_in_model(column, known) or "" for column in arm.joints]
        carrying = self.model.joints_above(joints[-1]) if all(joints) else []
        if not carrying or len(set(joints)) < len(joints) or not set(joints) <= set(carrying):
            return arm, []
        others = [column for column in self.state.columns if names.kind_of(column) != "unrelated"]
        found = {
            names.namesake(column, known): column for column in others if column not in arm.joints
        }
        body = [joint for joint in carrying if joint in found and joint not in joints]
        columns = [*(found[joint] for joint in body), *arm.joints]
        return dataclasses.replace(
            arm, joints=columns, why=arm.why and "the model has these joints"
        ), [*body, *joints]

    def _model_lines(self, joints: list[str]) -> Iterator[str]:
        perhaps = ""
        if self.model is not None and joints:
            perhaps = f", one of: {listing(self.model.links_below(joints[-1]), 8)}"
        yield f"tip = {TODO}  # the model's link between the fingers{one_line(perhaps)}"
        if joints:
            yield f"joints = {toml(joints)}  # matched with the columns by name"
        else:
            yield f"joints = {TODO}  # the model's names for the columns below"

    def _joint_lines(self, arm: ArmDraft, joints: list[str]) -> Iterator[str]:
        if arm.why:
            yield f"columns = {toml(arm.joints)}  # {arm.why}"
        else:
            yield f"columns = {TODO}  # this arm's joints, by name or by number from 0"
            yield from comment(f"They may be {toml(arm.joints)}.") if arm.joints else ()
        yield from self._command_keys(arm.joints, bool(arm.why), ", or [] if it has no joints")
        if self.state is not None and arm.joints:
            yield from self._unit_lines(arm, joints)

    def _commanded(self, columns: Sequence[Column]) -> list[Column] | None:
        """Their partners in the command, by name, or by position if it has no other names."""
        assert self.state is not None and self.command is not None
        own = self.command.columns
        if own == self.state.columns or set(columns) <= {c for c in own if isinstance(c, str)}:
            return list(columns)
        if len(own) == len(self.state.columns) and isinstance(own[0], int):
            return [self.state.columns.index(column) for column in columns]
        found = [names.namesake(column, own) for column in columns]
        return None if None in found else [column for column in found if column is not None]

    def _command_keys(self, columns: list[Column], is_sure: bool, otherwise: str) -> Iterator[str]:
        if self.state is None or self.command is None:
            return
        found = self._commanded(columns)
        if found is None or not is_near(self.command.of(found), self.state.of(columns)):
            yield f"command_columns = {TODO}  # the same in the command{otherwise}"
        elif found != columns and isinstance(found[0], str):
            yield f"command_columns = {toml(found) if is_sure else TODO}  # named alike"
        elif not is_sure and self.command.columns != self.state.columns:
            yield f"command_columns = {TODO}  # the same in the command"

    def _unit_lines(self, arm: ArmDraft, joints: list[str]) -> Iterator[str]:
        assert self.state is not None
        values = np.nan_to_num(self.state.of(arm.joints))
        low, high = values.min(), values.max()
        largest = max(-low, high)
        fitting = [
            unit for unit, conversion in _UNITS.items() if self._fits(values, joints, *conversion)
        ]
        seen = f"They run from {low:.4g} to {high:.4g}"
        is_lerobots = all(str(column).endswith(".pos") for column in arm.joints)
        is_beyond_100 = 100.5 < largest <= 360 and (is_lerobots or joints)
        if largest <= _MOST_RADIANS and "radians" in fitting and arm.why:
            fits = ", within the model's limits" if joints else ""
            yield f"# {seen}{fits}, so they are radians and need no scale."
            return
        if is_beyond_100 and "degrees" in fitting and arm.why:
            yield f"# {seen}. A value beyond 100 proves degrees, and not LeRobot's -100 to 100."
            yield f"scale = {_DEGREE}"
            yield "# zero = 0  # what they read where the model has 0, if you calibrated otherwise"
            return
        text = f"{seen}."
        if _MOST_RADIANS < largest <= 100.5:
            text += " That proves neither degrees nor LeRobot's -100 to 100."
        if joints:
            text += f" The model's limits allow: {listing(fitting)}."
        yield from comment(f"{text} Radians are (value - zero) * scale:")
        yield f"zero = {TODO}  # one number, or one for each joint"
        yield f"scale = {TODO}  # 1 for radians, {_DEGREE} for degrees, 0.00153398 for 4096 ticks"
        if _MOST_RADIANS < largest <= 100.5:
            yield "# For -100 to 100, the scale is each joint's range in radians, divided by 200."

    def _fits(self, values: Array, joints: list[str], zero: float, scale: float) -> bool:
        if self.model is None or not joints:
            return True
        radians = (values - zero) * scale
        low, high = np.array([self.model.joints[name].plausible_range for name in joints]).T
        return bool(((low <= radians) & (radians <= high)).all()) and np.abs(radians).max() > 0.11

    def _pose_lines(self, arm: ArmDraft) -> Iterator[str]:
        assert self.state is not None
        keys = [f"columns = {toml(arm.pose) if arm.rotation else TODO}"]
        is_in_radians = np.nanmax(np.abs(self.state.of(arm.pose[3:])), initial=0) <= _MOST_RADIANS
        keys.append(f"rotation = {toml(arm.rotation) if arm.rotation else TODO}")
        if not is_in_radians:
            keys.append(f"rotation_scale = {TODO}")
        if np.nanmax(np.abs(self.state.of(arm.pose[:3]))) > 3:
            keys.append(f"position_scale = {TODO}")
        if self.command is not None and self._commanded(arm.pose) is None:
            has_poses = any(
                names.kind_of(column) in ("pose", "unknown")
                and names.side_of(column) == names.side_of(arm.pose[0])
                for column in self.command.columns
            )
            keys.append(f"command_columns = {TODO if has_poses else '[]'}")
        else:
            lines = self._command_keys(arm.pose, bool(arm.rotation), "")
            keys += [line.partition("  # ")[0] for line in lines]
        yield f"pose = {{ {', '.join(keys)} }}"
        if arm.rotation is None:
            rotations = "xyzw, wxyz, rpy, rotation_vector, 6d or matrix"
            yield from comment(f"It may be {toml(arm.pose)}. The rotation is {rotations}.")

    def _gripper_lines(self, arm: ArmDraft) -> Iterator[str]:
        columns = toml(arm.gripper) if arm.is_gripper_sure else TODO
        keys = [f"columns = {columns}", f"closed = {TODO}", f"open = {TODO}"]
        text = (
            "Give what it reads with nothing in it, since fingers that hold an object stop short."
        )
        if self.state is not None and arm.gripper:
            low, high = self.state.ends(arm.gripper)
            which = (
                "It runs" if arm.is_gripper_sure else f"It may be {toml(arm.gripper)}, which runs"
            )
            text = f"{which} from {low:.4g} to {high:.4g}. {text} Several columns are averaged."
        if self.state is not None and self.command is not None:
            told = self._commanded(arm.gripper) if arm.gripper else None
            keys, more = self._with_command(keys, arm, told)
            text += more
        yield f"gripper = {{ {', '.join(keys)} }}"
        yield from comment(text)

    def _with_command(
        self, keys: list[str], arm: ArmDraft, told: list[Column] | None
    ) -> tuple[list[str], str]:
        assert self.state is not None and self.command is not None
        own_ends = [f"command_closed = {TODO}", f"command_open = {TODO}"]
        if told is None:
            return [*keys, f"command_columns = {TODO}", *own_ends], ""
        columns = f"command_columns = {toml(told) if arm.is_gripper_sure else TODO}"
        low, high = self.command.ends(told)
        text = f" Its command runs from {low:.4g} to {high:.4g}."
        commanded = np.nan_to_num(self.command.of(told).mean(axis=1))
        measured = np.nan_to_num(self.state.of(arm.gripper).mean(axis=1))
        if arm.is_gripper_sure and np.ptp(commanded) and not np.ptp(measured):
            return [columns, *keys[1:]], f"{text} The reading never moves, so only that counts."
        if told != arm.gripper and isinstance(told[0], str):
            keys = [*keys, columns]
        rest = np.abs(commanded - measured)
        is_in_one_unit = np.quantile(rest, 0.2) <= 0.1 * max(
            np.ptp(measured), np.abs(measured).max() / 10
        )
        is_in_one_unit &= np.ptp(commanded) <= 10 * np.ptp(measured) + np.abs(measured).max()
        if is_in_one_unit and np.abs(commanded).max() <= 1.5 * np.abs(measured).max():
            return keys, text
        return [*keys, *own_ends], text
