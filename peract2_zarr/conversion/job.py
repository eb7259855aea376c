"""What a worker does with one episode."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import deflate

from peract2_zarr.config import Settings
from peract2_zarr.conversion.doubts import doubts
from peract2_zarr.episode import Episode
from peract2_zarr.geometry.cameras import is_rigid
from peract2_zarr.keyframes import Rule, find_keyframes
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import listing
from peract2_zarr.rows.build import Block, build_rows
from peract2_zarr.rows.cameras import frames_checksum
from peract2_zarr.rows.layout import Layout
from peract2_zarr.rows.states import Timeline
from peract2_zarr.schema import dimension_names, is_small
from peract2_zarr.sources.pickles.unpickle import one_recording
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.store.format.array_meta import COMPACT_ROWS, ArrayMeta, blosc
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.writing.encoded import EncodedRows, encode_rows


@dataclass(frozen=True)
class Converted:
    record: EpisodeRecord
    encoded: EncodedRows
    instructions: tuple[str, ...]
    notes: list[str]


@dataclass(frozen=True)
class Failed:
    """A bad episode. Other failures, such as a full disk, are raised instead."""

    reason: str


@dataclass(frozen=True)
class Recipe:
    """All that turns an episode into chunks. It is sent to the workers."""

    settings: Settings
    layout: Layout
    tasks: list[str]
    rule: Rule | None = None
    spool: str | None = None  # A folder for large chunks, if the workers can reach one.
    keep: bool = True  # False to measure the chunks and drop them.
    metas: dict[str, ArrayMeta] = field(init=False)

    def __post_init__(self) -> None:
        metas = {
            name: ArrayMeta(
                spec,
                chunk_rows=COMPACT_ROWS if self.settings.compact and is_small(name, spec) else 1,
                codecs=(blosc(self.settings.codec),),
                dimension_names=dimension_names(name, spec),
            )
            for name, spec in self.layout.specs(self.settings).items()
        }
        object.__setattr__(self, "metas", metas)

    def metadata(self) -> StoreMetadata:
        """That of a store with no episodes yet."""
        name = None if self.rule is None else getattr(self.rule, "__qualname__", "custom")
        return StoreMetadata(
            tasks=self.tasks,
            cameras=list(self.layout.cameras),
            action=self.settings.action,
            blank=list(self.layout.blank),
            absent=self.layout.absent(self.settings),
            settings=self.settings.recorded() | {"rule": name},
        )

    def steps(self, episode: Episode, listed: Sequence[int] | None) -> list[int]:
        return [key.step for key in find_keyframes(episode, self.settings, self.rule, listed)]

    def encode(self, episode: Episode, listed: Sequence[int] | None = None) -> Converted:
        steps, notes = self.steps(episode, listed), list(episode.notes)
        timeline = Timeline.of(steps, self.settings.observe_every)
        task_id = self.tasks.index(episode.task)
        blocks = build_rows(episode, timeline, self.layout, self.settings, task_id)
        encoded = encode_rows(_watched(blocks, notes), self.metas, self.spool, self.keep)
        if not episode.has_unit_quaternions:
            notes.append("some quaternions are not of unit length, and are stored as they are")
        findings, warnings = (
            episode.cameras.findings,
            doubts(episode, self.settings, self.rule, listed),
        )
        if guessed := [camera for camera, unit in findings.depth_units.items() if unit == "unit"]:
            notes.append(
                f"the depth of {listing(guessed)} never exceeds 1, so it is read as 0..1 between "
                "the clipping planes; pass `embedded_depth='metres'` if it is in metres"
            )
        record = EpisodeRecord(
            task=episode.task,
            variation=episode.variation,
            rows=len(timeline.seen),
            steps=len(episode),
            last_step=steps[-1],
            fingerprint=self._fingerprint(episode, steps),
            fps=episode.fps,
            instructions=list(episode.instructions),
            keyframes=None if self.settings.observe_every is None else steps,
            observe_every=self.settings.observe_every,
            warnings=warnings or None,
            depth_units=dict(findings.depth_units) or None,
        )
        return Converted(record, encoded, episode.instructions, notes)

    def _fingerprint(self, episode: Episode, steps: list[int]) -> str:
        frames = frames_checksum(
            episode, Timeline.of(steps, self.settings.observe_every).seen, self.layout
        )
        rest = json.dumps([steps, episode.variation, episode.instructions, frames])
        return f"{episode.checksum:08x}{deflate.crc32(rest.encode()):08x}"

    def convert(self, ref: EpisodeRef) -> Converted | Failed:
        try:
            with one_recording():
                done = self.encode(ref.load(self.settings), ref.steps)
        except DataError as error:
            return Failed(str(error))
        record = dataclasses.replace(done.record, origin=ref.origin, split=ref.split)
        return dataclasses.replace(done, record=record)

    def fingerprint(self, ref: EpisodeRef) -> str | Failed:
        """What `convert` would record, found without decoding a frame."""
        try:
            with one_recording():
                episode = ref.load(self.settings)
                return self._fingerprint(episode, self.steps(episode, ref.steps))
        except DataError as error:
            return Failed(str(error))


def _watched(blocks: Iterator[Block], notes: list[str]) -> Iterator[Block]:
    for name, rows in blocks:
        if name == "extrinsics" and not is_rigid(rows).all():
            notes.append("some extrinsics are not rigid transforms, and are stored as they are")
        yield name, rows
