"""Tell each warning once, as soon as it is seen, and notice episodes that disagree."""

import dataclasses
from collections.abc import Iterable

from peract2_zarr.progress import notice
from peract2_zarr.store.format.metadata import EpisodeRecord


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
                    f"read as 0..1 between the clipping planes. Pass --depth-units {camera} metres"
                )
        for warning in (warning for warning in warnings if warning not in self._told):
            notice(f"warning: {name}, and perhaps later episodes: {warning}.")
        self._told.update(warnings)
        return dataclasses.replace(record, warnings=warnings or None)
