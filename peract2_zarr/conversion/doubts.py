"""Cheap signs that an episode's values are wrong, although its rows can be made."""

import dataclasses
from collections.abc import Iterable, Sequence

from peract2_zarr.config import Settings
from peract2_zarr.episode import Episode
from peract2_zarr.keyframes import Rule
from peract2_zarr.keyframes.detect import rule_names
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.store.format.metadata import EpisodeRecord


def doubts(
    episode: Episode, settings: Settings, rule: Rule | None, listed: Sequence[int] | None
) -> list[str]:
    """Call it once the frames have been read. No text names the episode, so each is told once."""
    findings = episode.cameras.findings
    found = dict(findings.warnings)
    if is_still(episode.poses).all():
        found.setdefault("still", "no hand ever moves. Check that the poses were recorded")
    rules = rule_names(episode.task, settings, rule) if listed is None else ()
    if "waypoint" in rules and "rest" not in rules and episode.arrivals is None:
        found["rests"] = (
            "no task waypoints are recorded, so the moments at which the arms rest are used in "
            "their place. The keyframes can differ from those of recordings that have them"
        )
    near = [camera for camera, unit in findings.depth_units.items() if unit == "unit"]
    if near and len(near) < len(findings.depth_units):
        found["units"] = (
            f"the depth of {listing(near)} is read as 0..1 between the clipping planes, since it "
            "never exceeds 1, but another camera's is in metres. Pass "
            f"`depth_units={ {near[0]: 'unit'} }` to confirm that, or "
            f"`depth_units={ {near[0]: 'metres'} }`"
        )
    return list(found.values())


class Watch:
    def __init__(self, earlier: Iterable[EpisodeRecord] = ()) -> None:
        self._told: set[str] = set()
        self._units: dict[str, str] = {}
        for record in earlier:
            self._units = (record.depth_units or {}) | self._units

    def see(self, record: EpisodeRecord, name: str) -> EpisodeRecord:
        """`record` with any warning added that only the episodes before it reveal."""
        warnings = list(record.warnings or ())
        for camera, unit in (record.depth_units or {}).items():
            if self._units.setdefault(camera, unit) != unit:
                warnings.append(
                    f"{camera}'s depth exceeds 1 in some episodes only, so the others were wrongly "
                    f"read as 0..1 between the clipping planes. "
                    f"Pass `depth_units={ {camera: 'metres'} }`"
                )
        for warning in (warning for warning in warnings if warning not in self._told):
            notice(f"warning: {name}, and perhaps later episodes: {warning}.")
        self._told.update(warnings)
        return dataclasses.replace(record, warnings=warnings or None)
