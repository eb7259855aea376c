"""The episodes of one store, or of some sources, each loaded on demand."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from peract2_zarr.filetree.places import Place
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.rows.from_source import load_with_rows
from peract2_zarr.rows.from_store import StoredRecording
from peract2_zarr.rows.view import EpisodeRows
from peract2_zarr.selection.filters import Candidates, Choice, first_of_each_task
from peract2_zarr.selection.names import EpisodeNames, Episodes, Named
from peract2_zarr.settings import Settings
from peract2_zarr.sources.protocol import EpisodeRef


@dataclass(frozen=True)
class EpisodeCollection:
    paths: list[Place]
    refs: list[EpisodeRef]
    settings: Settings
    rule: Rule | None = None
    all_cameras: bool = False
    is_store: bool = False
    has_episodes: bool = True  # If not, each row stands for itself.

    @property
    def title(self) -> str:
        return listing((path.name for path in self.paths), 3)

    @property
    def skips_bad_episodes(self) -> bool:
        """Damage to a store is never skipped."""
        return not self.is_store and self.settings.on_error == "skip"

    def named(self) -> list[Named]:
        return [ref.named(self.settings, ref.number) for ref in self.refs]

    def choose(self, episodes: Episodes, per_task: int | None) -> list[EpisodeRef]:
        names = EpisodeNames(self.named(), self.title)
        among = Candidates.of(names, {ref.number: ref for ref in self.refs})
        (kept,) = Choice(among).episodes(episodes, in_that_order=True).kept
        return first_of_each_task([self.refs[at] for at in kept], per_task)

    def load(self, ref: EpisodeRef) -> EpisodeRows:
        if isinstance(ref.recording, StoredRecording):
            return ref.recording.load_rows(ref.task)
        return load_with_rows(ref, self.settings, self.rule, self.all_cameras)

    def load_each(self, refs: Iterable[EpisodeRef]) -> Iterator[tuple[EpisodeRef, EpisodeRows]]:
        loaded = 0
        for ref in refs:
            try:
                rows = self.load(ref)
            except DataError as error:
                if not self.skips_bad_episodes:
                    raise
                notice(f"Skipped {error}")
                continue
            loaded += 1
            yield ref, rows
        if not loaded:
            raise DataError(f"No episode of {listing(self.paths)} could be read, as told above.")
