"""Named series of numbers with one entry for each step. Each is declared once, here or by a source.

Rows, validation, windows, normalising, exports and the adapter loop over the declarations.
"""

from dataclasses import dataclass
from typing import Any, Literal

STATE = "state"
COMMAND = "command"
HOW_TO_GET_POSES = (
    "Convert the recordings with a robot file that describes the arms: `peract2-zarr robot` drafts "
    "one."
)

Kind = Literal["pose", "joints", "values"]
"""How a signal is interpolated, made relative and scaled. The first two end in a gripper."""

Moment = Literal["observed", "reached", "commanded"]
"""What a row holds of it: its own step, its target's, or the command that leads to its target."""


@dataclass(frozen=True)
class Signal:
    name: str  # Of its array in a store.
    moment: Moment = "observed"
    columns: tuple[str, ...] | None = None  # Their names, if the source has any.
    recorded_as: tuple[str, ...] = ()  # The source's arrays. Several lie side by side.
    feature: dict[str, Any] | None = None  # How a LeRobot dataset describes it.
    labels: tuple[str, ...] | None = None  # The texts for which its whole numbers stand.
    # The rest is for those that are built in.
    kind: Kind = "values"
    meaning: str = "as recorded"
    series: str | None = None  # The episode's, if that has another name.
    time_axis: str | None = None  # Without one, a row holds one step.
    dimensions: tuple[str, ...] = ()  # Of one step.
    dtype: str | None = None  # Without one, it is the recording's own.
    setting: str | None = None  # Which asks for it.
    is_optional: bool = False  # Whether a recording may lack it although it is asked for.

    @property
    def is_target(self) -> bool:
        return self.moment != "observed"

    @property
    def source(self) -> str:
        """The name of its series in an episode."""
        return self.series or self.name


_POSES: dict[str, Any] = {
    "kind": "pose",
    "series": "poses",
    "meaning": "x y z (m, world), qx qy qz qw, gripper_open",
    "dimensions": ("hand", "pose"),
    "dtype": "float32",
    "is_optional": True,
}
_JOINTS: dict[str, Any] = _POSES | {
    "kind": "joints",
    "series": "joint_positions",
    "meaning": "joint angles (rad), gripper_open",
    "dimensions": ("hand", "joint"),
    "setting": "joints",
}
_FLAGS: dict[str, Any] = {"series": "ignore_collisions", "dimensions": ("hand",), "dtype": "bool"}

BUILT_IN = (
    Signal("proprioception", time_axis="history", **_POSES),
    Signal("action", "commanded", time_axis="horizon", **_POSES),
    Signal("proprioception_joints", time_axis="now", **_JOINTS),
    Signal("action_joints", "commanded", time_axis="horizon", **_JOINTS),
    Signal(
        "ignore_collisions",
        "reached",
        meaning="as recorded at the next keyframe",
        setting="ignore_collisions",
        **_FLAGS,
    ),
    Signal(
        "observed_ignore_collisions",
        meaning="as recorded at the observed step",
        setting="observed_ignore_collisions",
        **_FLAGS,
    ),
    Signal(
        "finger_positions",
        meaning="each finger's opening, as recorded",
        dimensions=("hand", "finger"),
        dtype="float32",
        setting="fingers",
    ),
)

POSE_TARGETS = next(signal for signal in BUILT_IN if signal.name == "action")
POSE_ARRAYS = tuple(signal.name for signal in BUILT_IN if signal.kind == "pose")
JOINT_ARRAYS = tuple(signal.name for signal in BUILT_IN if signal.kind == "joints")
ACTION_SPACES = {"poses": POSE_ARRAYS, "joints": JOINT_ARRAYS, "recorded": (STATE, COMMAND)}
"""For each, the array of the state and that of the targets."""
