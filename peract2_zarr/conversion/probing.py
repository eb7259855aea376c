"""A first look at a few episodes, which decides what a store's arrays are."""

import contextlib
import dataclasses
import functools
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from peract2_zarr.keyframes import Rule, find_keyframes
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.episode import Dataset, Episode
from peract2_zarr.model.frames import Cameras
from peract2_zarr.model.row_spec import RowSpec, row_differences
from peract2_zarr.rows.choose_spec import choose_rows
from peract2_zarr.schema import Mend
from peract2_zarr.settings import Settings
from peract2_zarr.sources.gc_pause import one_recording
from peract2_zarr.sources.protocol import EpisodeRef

_PROBES = 3
_MOST_GUESSES = 12  # After so many episodes whose first frame cannot be read, none is expected.


@dataclass
class FirstLook:
    spec: RowSpec
    mends: set[Mend] = field(default_factory=set)
    dataset: Dataset | None = None
    common_size: tuple[int, int] | None = None  # For cameras of several, if none was chosen.
    rows: int = 0  # The most that one of them gives.


def probe(refs: list[EpisodeRef], settings: Settings, rule: Rule | None) -> FirstLook:
    """The rows are those that most suggest, so that one odd episode does not set them."""
    with_frames = [ref for ref in refs if ref.recording.has_frames]
    refs = with_frames or refs
    spread = dict.fromkeys([0, len(refs) // 2, len(refs) - 1, *range(len(refs))])
    look = FirstLook(_without_any_episode(settings))
    suggested: list[RowSpec] = []
    guessed: list[RowSpec] = []
    cameras: dict[str, None] = {}
    for ref in (refs[at] for at in spread):
        with contextlib.suppress(DataError), one_recording():  # Reported when its turn comes.
            episode = ref.load(settings)
            cameras |= dict.fromkeys(episode.cameras.names)
            choose = functools.partial(
                choose_rows,
                episode,
                settings,
                ref.steps,
                bool(with_frames),
                has_own_rule=rule is not None,
            )
            try:
                spec = choose(guess_size=False)
                suggested.append(spec)
            except DataError:
                spec = choose()
                guessed.append(spec)
            look.common_size = look.common_size or _common_size(episode, spec, settings)
            look.dataset = look.dataset or episode.dataset()
            look.mends |= _depth_mends(episode, spec, settings, ref.steps[0] if ref.steps else 0)
            look.rows = max(look.rows, _most_rows(episode, ref, settings, rule))
            del episode, choose
        has_majority = bool(suggested) and _votes(suggested[0], suggested) > _PROBES // 2
        if has_majority or len(suggested) == _PROBES or len(guessed) == _MOST_GUESSES:
            break
    specs = suggested or guessed
    if specs:
        look.spec = max(specs, key=lambda spec: _votes(spec, specs))
        for camera in settings.named_cameras():
            if camera not in cameras:
                raise UsageError(unknown("camera", camera, [*cameras, "none"]))
    return look


def _common_size(episode: Episode, spec: RowSpec, settings: Settings) -> tuple[int, int] | None:
    """That of most cameras, or else the largest. With poses, the user has to choose."""
    if episode.hands or settings.size is not None:
        return None
    sizes = Counter[tuple[int, int]]()
    for kind in spec.kinds:
        for camera in spec.cameras_with(kind):
            with contextlib.suppress(DataError):  # Reported when its turn comes.
                sizes[episode.cameras.frame(camera, kind, 0).shape[:2]] += 1
    if len(sizes) < 2:
        return None
    return max(sizes, key=lambda size: (sizes[size], size[0] * size[1]))


def _votes(spec: RowSpec, specs: list[RowSpec]) -> int:
    return sum(
        spec.size == other.size and not row_differences(spec, other, ("", "")) for other in specs
    )


def _without_any_episode(settings: Settings) -> RowSpec:
    """The run then only reports why none can be read."""
    return choose_rows(
        Episode("", 0, np.tile(np.eye(7)[6], (2, 2, 1)), np.ones((2, 2)), Cameras()),
        dataclasses.replace(settings, cameras=()),
    )


def _most_rows(episode: Episode, ref: EpisodeRef, settings: Settings, rule: Rule | None) -> int:
    if rule is not None or settings.observe_every is not None:
        return len(episode)
    return len(find_keyframes(episode, settings, None, ref.steps))


def _depth_mends(episode: Episode, spec: RowSpec, settings: Settings, step: int) -> set[Mend]:
    """Only a frame shows whether the unit `metres` applies to PNGs."""
    if "depth" in spec.kinds:
        for camera in spec.cameras:
            if settings.depth_unit(camera) == "metres":
                with contextlib.suppress(DataError):
                    episode.cameras.frame(camera, "depth", step)
    return episode.findings.mended
