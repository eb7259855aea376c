"""What rows are, and the one test of whether two kinds of rows go together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np

from peract2_zarr.messages.text import differences
from peract2_zarr.model.fields import CALIBRATION, ID_ARRAYS, IMAGE_ARRAYS
from peract2_zarr.model.robot import Robot
from peract2_zarr.model.signals import BUILT_IN, Signal
from peract2_zarr.schema import FLAW_TEXTS, IMAGE_SIZE, ArraySpec, Flaw

Spacing = float | Literal["keyframes", "steps", "mixed"] | None
"""How far ahead targets lie: seconds, a keyframe, or a step at an unknown rate. None if unknown."""

SAME_RATE = 1.1  # The most by which one rate may exceed another that counts as the same.


@dataclass(frozen=True, kw_only=True)
class RowSpec:
    """A conversion is made to one, a store holds one, and a recipe carries it to the robot."""

    arrays: dict[str, ArraySpec]
    hands: int  # 0 without poses.
    own_signals: tuple[Signal, ...] = ()  # Those that are not built in.
    cameras: tuple[str, ...] = ()
    size: tuple[int, int] = IMAGE_SIZE  # The height and width that frames and intrinsics have.
    blank: tuple[str, ...] = ()  # Arrays of zeros that hold no data.
    # By array, the cameras that do not record it. Their depth is holes, and their calibration NaN.
    lacking: dict[str, tuple[str, ...]] = field(default_factory=dict)
    action: str = "keyframe"  # keyframe, rows, path, or unknown.
    commanded: tuple[str, ...] = ()  # The parts of the built-in targets that are commands.
    spacing: Spacing = None
    # (hands, 4) near which each episode's quaternions start, if they are continuous.
    reference_quaternion: tuple[tuple[float, ...], ...] | None = None
    robot: Robot | None = None  # How its own vectors become poses and joints, and back.
    jpeg: tuple[int, ...] = ()  # The qualities at which its colour was compressed, in turn.
    flaws: tuple[Flaw, ...] = ()  # Those that keep its values from meaning what others' do.

    @property
    def signals(self) -> list[Signal]:
        return [signal for signal in (*BUILT_IN, *self.own_signals) if signal.name in self.arrays]

    @property
    def kinds(self) -> tuple[str, ...]:
        """The arrays that hold frames."""
        return tuple(n for n in IMAGE_ARRAYS if n in self.arrays and n not in self.blank)

    @property
    def calibrated(self) -> tuple[str, ...]:
        held = [name for name in CALIBRATION if name in self.arrays]
        return self.cameras_with(held[0]) if held else ()

    def cameras_with(self, name: str) -> tuple[str, ...]:
        return tuple(camera for camera in self.cameras if camera not in self.lacking.get(name, ()))

    def length(self, name: str) -> int:
        """Of an array's history or horizon. 1 if there is no such array."""
        return self.arrays[name].shape[0] if name in self.arrays else 1

    def to_json(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self, enc_hook=str))

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "RowSpec":
        return msgspec.convert(document, cls, dec_hook=lambda _kind, name: np.dtype(name))


def row_differences(
    one: RowSpec, other: RowSpec, words: tuple[str, str], names: Collection[str] | None = None
) -> list[str]:
    """A line for each way in which the rows do not go together. `names` are the arrays that count.

    Ids can be made to fit, robots differ only in how their values were brought to our units, and
    compression does not change what a frame shows.
    """
    if names is None:
        names = {*one.arrays, *other.arrays}
    shown = _shown(one, names), _shown(other, names)
    if "unknown" in (one.action, other.action):
        shown[0]["actions"] = shown[1]["actions"]
    lines = differences(*shown, words)
    has_targets = any(signal.is_target and signal.name in names for signal in one.signals)
    if has_targets and not are_alike(one.spacing, other.spacing):
        first, second = describe_spacing(one.spacing), describe_spacing(other.spacing)
        lines.append(f"targets: {first} {words[0]}, {second} {words[1]}")
    for spec, rest, word in ((one, other, words[0]), (other, one, words[1])):
        flaws = [flaw for flaw in spec.flaws if flaw not in rest.flaws]
        lines += [f"{word}, {FLAW_TEXTS[flaw]}" for flaw in flaws]
    return lines


def _shown(spec: RowSpec, names: Collection[str]) -> dict[str, Any]:
    held = [name for name in spec.arrays if name in names and name not in ID_ARRAYS]
    shown: dict[str, Any] = {name: str(spec.arrays[name]) for name in held}
    for signal in spec.own_signals:
        if signal.name in held:
            shown[f"columns of {signal.name}"] = list(signal.columns or ()) or "unnamed"
            shown[f"{signal.name} is"] = signal.moment
            shown[f"labels of {signal.name}"] = signal.labels
    shown["cameras"] = list(spec.cameras)
    shown["cameras without"] = {n: list(spec.lacking[n]) for n in held if spec.lacking.get(n)}
    shown["blank"] = [name for name in spec.blank if name in held]
    shown["actions"] = spec.action
    shown["commanded parts of the targets"] = list(spec.commanded)
    return shown


def are_alike(one: Spacing, other: Spacing) -> bool:
    """Whether two spacings may mean the same."""
    if one is None or other is None:
        return True
    if isinstance(one, str) or isinstance(other, str):
        return one == other or {one, other}.isdisjoint(("keyframes", "mixed"))
    return max(one, other) <= SAME_RATE * min(one, other)


def are_steps(spacing: Spacing) -> bool:
    """Whether the rows are evenly spaced steps of their recordings, and not keyframes."""
    return spacing not in (None, "keyframes", "mixed")


def describe_spacing(spacing: Spacing) -> str:
    if isinstance(spacing, float | int):
        return f"{spacing:.3g} s ahead"
    words = {"keyframes": "the next keyframe", "steps": "the next step"}
    return words.get(spacing or "", "of several kinds")
