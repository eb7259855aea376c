"""Whether an episode fits a spec, and which option converts it if not."""

import itertools
from collections.abc import Sequence

import numpy as np

from peract2_zarr.keyframes import find_keyframes
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.text import bullets, counted, listing
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.fields import FIELDS
from peract2_zarr.model.row_spec import RowSpec, are_alike, are_steps, describe_spacing
from peract2_zarr.rows.choose_spec import array_of, spacing_of, wanted_signals
from peract2_zarr.rows.targets import commanded_parts
from peract2_zarr.settings import Settings
from peract2_zarr.settings.groups.keyframes import PRESET_RULES

_MOVING_RADIANS = 0.1


def describe_extra_cameras(names: Sequence[str], spec: RowSpec) -> str:
    return (
        f"it has the camera {listing(names)}, which the other episodes lack. Pass "
        f"`cameras={list(spec.cameras) or 'none'!r}` to leave that out."
    )


def check_episode(episode: Episode, spec: RowSpec, settings: Settings, task_id: int) -> list[str]:
    """Everything that stands between the episode and the spec, each with its remedy."""
    if episode.hands != spec.hands:
        return [
            f"it has {counted(episode.hands, 'arm')}, but the other episodes have {spec.hands}. "
            "Convert them apart, with `tasks=`."
        ]
    problems = []
    recorded = episode.cameras.names
    with_frames = episode.cameras.with_frames
    lacking = [camera for camera in spec.cameras if camera not in recorded]
    if lacking:
        problems.append(
            f"it has no camera {listing(lacking)} (it has: {listing(recorded)}). "
            f"Pass `cameras={list(with_frames or recorded) or 'none'!r}` to convert the rest."
        )
    more = [camera for camera in episode.usual_cameras if camera not in spec.cameras]
    if settings.images == "none":
        more = list(filter(episode.cameras.is_calibrated, more))
    if more and spec.cameras and settings.cameras is None and not lacking:
        problems.append(describe_extra_cameras(more, spec))
    if not lacking:
        problems += _rig_differences(episode, spec, settings)
    has_more = any(map(episode.cameras.is_calibrated, recorded)) or settings.images != "none"
    if recorded and has_more and not spec.cameras and settings.cameras is None:
        problems.append(
            "it has cameras, but the other episodes have none. Pass `cameras='none'` to convert "
            "all without."
        )
    has_no_pictures = {"rgb", "depth"}.isdisjoint(spec.kinds)
    if with_frames and spec.cameras and settings.images == "auto" and has_no_pictures:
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
    problems += _signal_differences(episode, spec, settings)
    spacing = spacing_of(episode, settings)
    if are_steps(spec.spacing) and not are_alike(spacing, spec.spacing):
        problems.append(
            f"its targets are {describe_spacing(spacing)}, but the other episodes' are "
            f"{describe_spacing(spec.spacing)}, so their rates differ. Store them apart, or pass "
            "`fps=` if they are meant to have one rate."
        )
    commanded = commanded_parts(episode, settings)
    if commanded != spec.commanded:
        problems.append(
            f"its commanded targets are {listing(commanded)}, but the other episodes' are "
            f"{listing(spec.commanded)}. Give all the same `command`, or store them apart."
        )
    id_dtype = spec.arrays["variation"].dtype
    most = np.iinfo(id_dtype).max
    for what, value in (("variation", episode.variation), ("task id", task_id)):
        if value > most:
            wider = "uint16" if value < 2**16 else "int32"
            remedy = "Renumber it"
            if value < 2**31:
                remedy = f"Pass `id_dtype={wider!r}`"
            problems.append(f"its {what} is {value}; {id_dtype} ends at {most}. {remedy}.")
    return problems


def _signal_differences(episode: Episode, spec: RowSpec, settings: Settings) -> list[str]:
    wanted = {signal.name: signal for signal in wanted_signals(episode, settings)}
    stored = {signal.name: signal for signal in spec.signals}
    problems: dict[str, str] = {}  # By series, so that its two arrays make one problem.
    for name, signal in (stored | wanted).items():
        values = episode.series(signal)
        own = None if values is None else array_of(signal, values, settings)
        theirs = spec.arrays.get(name)
        if signal.setting is None:
            remedy = (
                f"Pass `signals={[n for n in stored if n != name and n not in FIELDS] or 'none'!r}`"
            )
        elif signal.is_optional:
            remedy = f"Pass `{signal.setting}=False`"
        else:
            remedy = f"Leave out `{signal.setting}=True`"
        if own is None and (theirs is not None or not signal.is_optional):
            found = f"it has no {signal.source}"
        elif own != theirs:
            found = f"its {signal.source} is {own}, but the others' is {theirs or 'absent'}"
        elif name in stored and signal.columns != stored[name].columns:
            found = (
                f"its {name} has the columns {listing(signal.columns or ())}, but the others' has "
                f"{listing(stored[name].columns or ())}"
            )
        elif name in stored and signal.labels != stored[name].labels:
            found = f"the numbers of its {name} stand for other texts than the others' do"
        else:
            continue
        problems.setdefault(signal.source, f"{found}. {remedy} to convert all without.")
    return list(problems.values())


def _rig_differences(episode: Episode, spec: RowSpec, settings: Settings) -> list[str]:
    """What it has that would be dropped, and calibration that it lacks."""
    cameras = episode.cameras
    problems = []
    odd = [c for c in spec.cameras if cameras.is_calibrated(c) != (c in spec.calibrated)]
    if odd:
        problems.append(
            f"it differs from the other episodes in whether {listing(odd)} has calibration. Give "
            "that for all episodes or for none."
        )
    if spec.kinds and settings.images == "auto":
        for kind in ("rgb", "depth"):
            if kind in spec.kinds:
                stored = spec.cameras_with(kind)
            else:
                stored = ()
            dropped = [c for c in spec.cameras if cameras.has_frames(c, kind) and c not in stored]
            if dropped:
                problems.append(
                    f"it has {kind} for {listing(dropped)}, which the other episodes lack. Pass "
                    f"`images={spec.kinds[0]!r}` to convert all without."
                )
    return problems


def missing_frames(episode: Episode, spec: RowSpec, steps: Sequence[int]) -> list[str]:
    cameras = episode.cameras
    missing = {}
    for camera, kind in itertools.product(spec.cameras, spec.kinds):
        if camera in cameras.names and camera in spec.cameras_with(kind):
            text = cameras.describe_missing(camera, kind, steps)
            if text:
                missing[camera, kind] = text
    if not missing:
        return []
    lost_cameras = {camera for camera, _ in missing}
    lost_kinds = {kind for _, kind in missing}
    whole = [kind for kind in spec.kinds if kind not in lost_kinds]
    left = [name for name in spec.cameras if name in cameras.names and name not in lost_cameras]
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
    fitting = _fitting_preset(episode, spec)
    if fitting:
        preset, exactly = fitting
        remedy = "" if exactly else f"{remedy} "
        remedy += f"The frames that exist fit the keyframes of {preset}: pass `preset={preset!r}`."
    return [f"{first}{more}{remedy}"]


def _fitting_preset(episode: Episode, spec: RowSpec) -> tuple[str, bool] | None:
    """A preset whose keyframes all have their frames, and whether no other step has any."""

    def is_recorded(steps: Sequence[int]) -> bool:
        wanted = itertools.product(spec.cameras, spec.kinds)
        return not any(episode.cameras.describe_missing(*which, steps) for which in wanted)

    present = {step for step in range(len(episode)) if is_recorded([step])}
    found = []
    if 0 < len(present) <= len(episode) * 0.75:
        for preset in PRESET_RULES:
            steps = [key.step for key in find_keyframes(episode, Settings(preset=preset))]
            if present >= set(steps[:-1]):
                found.append((preset, present <= set(steps)))
    return max(found, key=lambda fit: fit[1], default=None)
