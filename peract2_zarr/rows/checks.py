"""Whether an episode fits a layout, and which option converts it if not."""

import itertools
from collections.abc import Sequence

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.config.groups.keyframes import PRESET_RULES
from peract2_zarr.keyframes import find_keyframes
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.text import bullets, counted, listing
from peract2_zarr.model.episode import Episode
from peract2_zarr.rows.layout import Layout
from peract2_zarr.rows.targets import commanded_parts

_MOVING_RADIANS = 0.1


def describe_extra_cameras(names: Sequence[str], layout: Layout) -> str:
    return (
        f"it has the camera {listing(names)}, which the other episodes lack. Pass "
        f"`cameras={list(layout.cameras) or 'none'!r}` to leave that out."
    )


def check_episode(episode: Episode, layout: Layout, settings: Settings, task_id: int) -> list[str]:
    """Everything that stands between the episode and the layout, each with its remedy."""
    if episode.hands != layout.hands:
        return [
            f"it has {counted(episode.hands, 'arm')}, but the other episodes have {layout.hands}. "
            "Convert them apart, with `tasks=`."
        ]
    problems = []
    recorded = episode.cameras.names
    filmed = episode.cameras.filmed
    lacking = [camera for camera in layout.cameras if camera not in recorded]
    if lacking:
        problems.append(
            f"it has no camera {listing(lacking)} (it has: {listing(recorded)}). "
            f"Pass `cameras={list(filmed or recorded) or 'none'!r}` to convert the rest."
        )
    more = [camera for camera in episode.usual_cameras if camera not in layout.cameras]
    if settings.images == "none":
        more = list(filter(episode.cameras.is_calibrated, more))
    if more and layout.cameras and settings.cameras is None and not lacking:
        problems.append(describe_extra_cameras(more, layout))
    if not lacking:
        problems += _rig_differences(episode, layout, settings)
    has_more = any(map(episode.cameras.is_calibrated, recorded)) or settings.images != "none"
    if recorded and has_more and not layout.cameras and settings.cameras is None:
        problems.append(
            "it has cameras, but the other episodes have none. Pass `cameras='none'` to convert "
            "all without."
        )
    has_no_pictures = {"rgb", "depth"}.isdisjoint(layout.kinds)
    if filmed and layout.cameras and settings.images == "auto" and has_no_pictures:
        problems.append(
            "it has camera frames, but the other episodes have none. Pass `images='none'` to "
            "convert all without."
        )
    joints = episode.joint_positions
    joints_move = joints is not None and np.ptp(joints, axis=0).max() > _MOVING_RADIANS
    if joints_move and is_still(episode.poses).all():
        problems.append(
            "its joints move, but no hand ever does, so the poses were not recorded. Record "
            "them, or compute them from the joints."
        )
    count = 0 if joints is None else joints.shape[2]
    if settings.joints and count != layout.joints:
        problems.append(
            f"it has {count or 'no'} joint_positions for an arm, but the other episodes have "
            f"{layout.joints or 'none'}. Pass `joints=False` to convert all without."
        )
    for name in ("ignore_collisions", "observed_ignore_collisions"):
        if getattr(settings, name) and episode.ignore_collisions is None:
            problems.append(f"its ignore_collisions is absent. Leave out `{name}=True`.")
    commanded = commanded_parts(episode, settings)
    if commanded != layout.commanded:
        problems.append(
            f"its commanded targets are {listing(commanded)}, but the other episodes' are "
            f"{listing(layout.commanded)}. Give all the same `command`, or store them apart."
        )
    fingers = episode.finger_positions
    if settings.fingers and (fingers is None or fingers.shape[2] != layout.fingers):
        problems.append(
            f"it has no {layout.fingers} finger positions a hand. Leave out `fingers=True`."
        )
    most = np.iinfo(settings.id_dtype).max
    for what, value in (("variation", episode.variation), ("task id", task_id)):
        if value > most:
            wider = "uint16" if value < 2**16 else "int32"
            remedy = "Renumber it"
            if value < 2**31:
                remedy = f"Pass `id_dtype={wider!r}`"
            problems.append(f"its {what} is {value}; {settings.id_dtype} ends at {most}. {remedy}.")
    return problems


def _rig_differences(episode: Episode, layout: Layout, settings: Settings) -> list[str]:
    """What it has that would be dropped, and calibration that it lacks."""
    cameras = episode.cameras
    problems = []
    odd = [c for c in layout.cameras if cameras.is_calibrated(c) != (c in layout.calibrated)]
    if odd:
        problems.append(
            f"it differs from the other episodes in whether {listing(odd)} has calibration. Give "
            "that for all episodes or for none."
        )
    if layout.kinds and settings.images == "auto":
        for kind in ("rgb", "depth"):
            if kind in layout.kinds:
                stored = layout.cameras_with(kind)
            else:
                stored = ()
            dropped = [c for c in layout.cameras if cameras.has_frames(c, kind) and c not in stored]
            if dropped:
                problems.append(
                    f"it has {kind} for {listing(dropped)}, which the other episodes lack. Pass "
                    f"`images={layout.kinds[0]!r}` to convert all without."
                )
    return problems


def missing_frames(episode: Episode, layout: Layout, steps: Sequence[int]) -> list[str]:
    cameras = episode.cameras
    missing = {}
    for camera, kind in itertools.product(layout.cameras, layout.kinds):
        if camera in cameras.names and camera in layout.cameras_with(kind):
            text = cameras.describe_missing(camera, kind, steps)
            if text:
                missing[camera, kind] = text
    if not missing:
        return []
    lost_cameras = {camera for camera, _ in missing}
    lost_kinds = {kind for _, kind in missing}
    whole = [kind for kind in layout.kinds if kind not in lost_kinds]
    left = [name for name in layout.cameras if name in cameras.names and name not in lost_cameras]
    pictures = [kind for kind in whole if kind != "mask"]
    if lost_kinds == {"mask"}:
        option = "leave out `masks=True`"
    elif left:
        option = f"pass `cameras={left}`"
    else:
        option = f"pass `images={pictures[0] if len(pictures) == 1 else 'none'!r}`"
    first, *rest = missing.values()
    more = f"; also:{bullets(rest, 5)}" if rest else ". "
    remedy = f"{cameras.how_to_restore}, or {option} to convert the rest."
    if all(not cameras.has_frames(*which) for which in missing):
        restore = cameras.how_to_restore[0].lower() + cameras.how_to_restore[1:]
        remedy = f"If it was recorded, {restore}; or {option} to convert the rest."
        return [f"{first}{more}{remedy}"]
    fitting = _fitting_preset(episode, layout)
    if fitting:
        preset, exactly = fitting
        remedy = "" if exactly else f"{remedy} "
        remedy += f"The frames that exist fit the keyframes of {preset}: pass `preset={preset!r}`."
    return [f"{first}{more}{remedy}"]


def _fitting_preset(episode: Episode, layout: Layout) -> tuple[str, bool] | None:
    """A preset whose keyframes all have their frames, and whether no other step has any."""

    def filmed(steps: Sequence[int]) -> bool:
        wanted = itertools.product(layout.cameras, layout.kinds)
        return not any(episode.cameras.describe_missing(*which, steps) for which in wanted)

    present = {step for step in range(len(episode)) if filmed([step])}
    found = []
    if 0 < len(present) <= len(episode) * 0.75:
        for preset in PRESET_RULES:
            steps = [key.step for key in find_keyframes(episode, Settings(preset=preset))]
            if present >= set(steps[:-1]):
                found.append((preset, present <= set(steps)))
    return max(found, key=lambda fit: fit[1], default=None)
