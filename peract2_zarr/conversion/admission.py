"""The last checks of an episode whose rows have been made, before it joins a store."""

from collections.abc import Sequence

from peract2_zarr.filetree.documents import Json
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.model.episode import Episode
from peract2_zarr.schema import Flaw
from peract2_zarr.store.format.metadata import EpisodeRecord


def warnings_of(episode: Episode) -> dict[Flaw, str]:
    """Call it once the frames have been read. No text names the episode, so each is told once."""
    found = dict(episode.findings.warnings)
    if episode.hands and is_still(episode.poses).all() and Flaw.FROZEN_POSE not in found:
        found[Flaw.STILL] = "no hand ever moves. Check that the poses were recorded"
    return found


class Admission:
    """Tells each warning once, and refuses an episode that does not go with the earlier ones."""

    def __init__(self, earlier: Sequence[EpisodeRecord] = (), settings: Json | None = None) -> None:
        rules = (settings or {}).get("keyframes", {})
        has_old_gripper_rule = rules.get("version") == 1 and "gripper" in rules["rules"]
        self._only_flips = bool(earlier) and has_old_gripper_rule
        self._told: set[str] = set()
        self._units: dict[str, str] = {}
        for record in earlier:
            self._units = (record.depth_units or {}) | self._units

    def admit(self, record: EpisodeRecord, name: str) -> None:
        if self._only_flips and record.grips is not None:
            raise UsageError(
                f"{name} has a continuous gripper, whose moves are missed by the rules with which "
                "the store was begun. Convert all of it again with `overwrite=True`, or write new "
                "episodes to another store."
            )
        for camera, unit in (record.depth_units or {}).items():
            if self._units.setdefault(camera, unit) != unit:
                raise UsageError(
                    f"{name} has {camera}'s depth in {unit}, but the store's episodes were read as "
                    f"{self._units[camera]}, and the two must not be mixed. Convert them all "
                    f"again, with `overwrite=True` `depth_units={ {camera: unit} }`."
                )
        for warning in record.warnings or ():
            if warning not in self._told:
                notice(f"warning: {name}, and perhaps later episodes: {warning}.")
            self._told.add(warning)
