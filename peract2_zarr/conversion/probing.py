"""A first look at a few episodes, which decides what a store's arrays are."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

from peract2_zarr.config import Settings
from peract2_zarr.keyframes import Rule, find_keyframes
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.episode import Episode
from peract2_zarr.rows.layout import Layout, choose_layout
from peract2_zarr.schema import BIMANUAL_CAMERAS, IMAGE_SIZE, Mend
from peract2_zarr.sources.garbage import one_recording
from peract2_zarr.sources.protocol import EpisodeRef

_IF_NONE_IS_READ = Layout(2, BIMANUAL_CAMERAS, (), (), IMAGE_SIZE, 7)
_PROBES = 3
_MOST_GUESSES = 12  # After so many episodes whose first frame cannot be read, none is expected.


@dataclass
class FirstLook:
    layout: Layout = _IF_NONE_IS_READ
    mends: set[Mend] = field(default_factory=set)
    rows: int = 0  # The most that one of them gives.


def probe(refs: list[EpisodeRef], settings: Settings, rule: Rule | None) -> FirstLook:
    """The layout is the one that most suggest, so that one odd episode does not set it."""
    filmed = [ref for ref in refs if ref.recording.has_frames]
    refs = filmed or refs
    spread = dict.fromkeys([0, len(refs) // 2, len(refs) - 1, *range(len(refs))])
    look = FirstLook()
    layouts = Counter[Layout]()
    guesses = Counter[Layout]()
    cameras: dict[str, None] = {}
    for ref in (refs[at] for at in spread):
        with contextlib.suppress(DataError), one_recording():  # Reported when its turn comes.
            episode = ref.load(settings)
            cameras |= dict.fromkeys(episode.cameras.names)
            try:
                layout = choose_layout(episode, settings, ref.steps, bool(filmed), guess_size=False)
                layouts[layout] += 1
            except DataError:
                layout = choose_layout(episode, settings, ref.steps, bool(filmed))
                guesses[layout] += 1
            look.mends |= _depth_mends(episode, layout, settings, ref.steps[0] if ref.steps else 0)
            look.rows = max(look.rows, _most_rows(episode, ref, settings, rule))
            del episode
        has_majority = max(layouts.values(), default=0) > _PROBES // 2
        if has_majority or layouts.total() == _PROBES or guesses.total() == _MOST_GUESSES:
            break
    if layouts or guesses:
        look.layout = (layouts or guesses).most_common(1)[0][0]
        for camera in settings.named_cameras():
            if camera not in cameras:
                raise UsageError(unknown("camera", camera, [*cameras, "none"]))
    return look


def _most_rows(episode: Episode, ref: EpisodeRef, settings: Settings, rule: Rule | None) -> int:
    if rule is not None or settings.observe_every is not None:
        return len(episode)
    return len(find_keyframes(episode, settings, None, ref.steps))


def _depth_mends(episode: Episode, layout: Layout, settings: Settings, step: int) -> set[Mend]:
    """Only a frame shows whether the unit `metres` applies to PNGs."""
    if "depth" in layout.kinds:
        for camera in layout.cameras:
            if settings.depth_unit(camera) == "metres":
                with contextlib.suppress(DataError):
                    episode.cameras.frame(camera, "depth", step)
    return episode.findings.mended
