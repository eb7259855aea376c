"""Whether an episode fits a layout, and which option converts it if not."""

import itertools
from collections.abc import Sequence

import numpy as np

from peract2_zarr.config import Settings
from peract2_zarr.config.settings import PRESET_RULES
from peract2_zarr.episode import Episode
from peract2_zarr.keyframes import find_keyframes
from peract2_zarr.messages.text import bullets, counted, listing
from peract2_zarr.rows.layout import Layout, filmed_cameras


def check_episode(episode: Episode, layout: Layout, settings: Settings, task_id: int) -> list[str]:
    """Everything that stands between the episode and the layout, each with its remedy."""
    if episode.hands != layout.hands:
        return [
            f"it has {counted(episode.hands, 'arm')}, but the other episodes have {layout.hands}. "
            "Convert them apart, with `tasks=`."
        ]
    problems = []
    recorded, filmed = episode.cameras.names, filmed_cameras(episode)
    if lacking := [camera for camera in layout.cameras if camera not in recorded]:
        problems.append(
            f"it has no camera {listing(lacking)} (it has: {listing(recorded)}). "
            f"Pass `cameras={list(filmed or recorded) or 'none'!r}` to convert the rest."
        )
    if recorded and not layout.cameras and settings.cameras is None:
        problems.append(
            "it has cameras, but the other episodes have none. Pass `cameras='none'` to convert "
            "all without."
        )
    if filmed and layout.cameras and settings.images == "auto" and "rgb" not in layout.kinds:
        problems.append(
            "it has camera frames, but the other episodes have none. Pass `images='none'` to "
            "convert all without."
        )
    joints = episode.joint_positions
    if settings.joints and joints is None:
        problems.append("its joint_positions are absent. Pass `joints=False` to convert the rest.")
    elif settings.joints and joints is not None and joints.shape[2] != layout.joints:
        problems.append(
            f"its arms do not have {layout.joints} joints like the others. Pass `joints=False`."
        )
    for name in ("ignore_collisions", "observed_ignore_collisions"):
        if getattr(settings, name) and episode.ignore_collisions is None:
            problems.append(f"its ignore_collisions is absent. Leave out `{name}=True`.")
    fingers = episode.finger_positions
    if settings.fingers and (fingers is None or fingers.shape[2] != layout.fingers):
        problems.append(
            f"it has no {layout.fingers} finger positions a hand. Leave out `fingers=True`."
        )
    most = np.iinfo(settings.id_dtype).max
    for what, value in (("variation", episode.variation), ("task id", task_id)):
        if value > most:
            wider = "uint16" if value < 2**16 else "int32"
            remedy = f"Pass `id_dtype={wider!r}`" if value < 2**31 else "Renumber it"
            problems.append(f"its {what} is {value}; {settings.id_dtype} ends at {most}. {remedy}.")
    return problems


def missing_frames(episode: Episode, layout: Layout, steps: Sequence[int]) -> list[str]:
    cameras = episode.cameras
    missing = {
        (camera, kind): text
        for camera in layout.cameras
        for kind in layout.kinds
        if camera in cameras.names and (text := cameras.describe_missing(camera, kind, steps))
    }
    if not missing:
        return []
    whole = [kind for kind in layout.kinds if all(kind != lost for _, lost in missing)]
    left = [c for c in layout.cameras if c in cameras.names and all(c != at for at, _ in missing)]
    pictures = [kind for kind in whole if kind != "mask"]
    if len(whole) == len(layout.kinds) - 1 and "mask" in set(layout.kinds) - set(whole):
        option = "leave out `masks=True`"
    elif left:
        option = f"pass `cameras={left}`"
    else:
        option = f"pass `images={pictures[0] if len(pictures) == 1 else 'none'!r}`"
    first, *rest = missing.values()
    more = f"; also:{bullets(rest, 5)}" if rest else ". "
    remedy = f"Unpack the task again, or {option} to convert the rest."
    if all(not cameras.has_frames(*which) for which in missing):
        remedy = f"If it was recorded, unpack the task again; or {option} to convert the rest."
    elif fitting := _fitting_preset(episode, layout):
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
    for preset in PRESET_RULES if len(present) <= len(episode) * 0.75 else ():
        steps = [key.step for key in find_keyframes(episode, Settings(preset=preset))]
        if present >= set(steps[:-1]):
            found.append((preset, present <= set(steps)))
    return max(found, key=lambda fit: fit[1], default=None)
