"""What a worker does with one episode."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import deflate

from peract2_zarr.config import Settings
from peract2_zarr.config.recorded import ROBOT_FILE
from peract2_zarr.conversion.admission import warnings_of
from peract2_zarr.keyframes import Keyframe, Rule, find_keyframes
from peract2_zarr.keyframes.gripper import grips_of, has_two_values
from peract2_zarr.messages.errors import DataError
from peract2_zarr.model.episode import Episode, Grip
from peract2_zarr.rows.build import build_rows
from peract2_zarr.rows.cameras import frames_checksum
from peract2_zarr.rows.layout import Layout, choose_layout
from peract2_zarr.rows.states import Timeline
from peract2_zarr.schema import dimension_names, is_small
from peract2_zarr.sources.garbage import one_recording
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.robot.file import read_robot
from peract2_zarr.store.format.array_meta import COMPACT_ROWS, ArrayMeta, blosc, unmasked_fill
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
class Converter:
    """All that turns an episode into chunks. It is sent to the workers."""

    settings: Settings
    layout: Layout
    tasks: list[str]
    rule: Rule | None = None
    spool: str | None = None  # A folder for large chunks, if the workers can reach one.
    keep: bool = True  # False to measure the chunks and drop them.
    metas: dict[str, ArrayMeta] = field(init=False)

    def __post_init__(self) -> None:
        metas = {}
        for name, spec in self.layout.specs(self.settings).items():
            metas[name] = ArrayMeta(
                spec,
                chunk_rows=COMPACT_ROWS if self.settings.compact and is_small(name, spec) else 1,
                codecs=(blosc(self.settings.codec),),
                fill_value=unmasked_fill(spec),
                dimension_names=dimension_names(name, spec),
            )
        object.__setattr__(self, "metas", metas)

    def metadata(self) -> StoreMetadata:
        """That of a store with no episodes yet."""
        name = None
        if self.rule is not None:
            name = getattr(self.rule, "__qualname__", "custom")
        settings = self.settings.recorded(name)
        if self.settings.robot is not None:
            settings[ROBOT_FILE] = read_robot(self.settings.robot).recorded()
        return StoreMetadata(
            tasks=self.tasks,
            cameras=list(self.layout.cameras),
            action=self.settings.action,
            blank=list(self.layout.blank),
            absent=self.layout.absent(self.settings),
            commanded=list(self.layout.commanded) or None,
            lacking=self.layout.lacking() or None,
            settings=settings,
        )

    def keyframes(self, episode: Episode, listed: Sequence[int] | None) -> list[Keyframe]:
        return find_keyframes(episode, self.settings, self.rule, listed)

    def encode(self, episode: Episode, listed: Sequence[int] | None = None) -> Converted:
        keyframes = self.keyframes(episode, listed)
        steps = [keyframe.step for keyframe in keyframes]
        timeline = Timeline.of(steps, self.settings.observe_every)
        task_id = self.tasks.index(episode.task)
        blocks = build_rows(episode, timeline, self.layout, self.settings, task_id)
        encoded = encode_rows(blocks, self.metas, self.spool, self.keep)
        findings = episode.findings
        warnings = warnings_of(episode)
        units = {c: unit for c, unit in findings.depth_units.items() if c in self.layout.cameras}
        record = dataclasses.replace(
            self._signature(episode, steps, self.layout),
            reasons=_steps_by_reason(keyframes),
            fps=episode.fps,
            keyframes=None if self.settings.observe_every is None else steps,
            observe_every=self.settings.observe_every,
            warnings=list(warnings.values()) or None,
            flaws=[flaw.value for flaw in warnings] or None,
            depth_units=units or None,
            mended=sorted(mend.value for mend in findings.mended) or None,
            grips=self._grips(episode),
        )
        return Converted(record, encoded, episode.instructions, list(episode.notes))

    def _grips(self, episode: Episode) -> list[Grip] | None:
        """Unless the rows show them by themselves, as they do for a gripper of two values."""
        if episode.command is None and all(map(has_two_values, episode.gripper_open.T)):
            return None
        return grips_of(episode, self.settings.keyframes_for(episode.task))

    def _signature(self, episode: Episode, steps: list[int], layout: Layout) -> EpisodeRecord:
        """The part of its record that tells it from other episodes."""
        seen = Timeline.of(steps, self.settings.observe_every).seen
        changes = list(episode.text_changes)
        frames = frames_checksum(episode, seen, layout)
        rest = _checksum([steps, episode.variation, episode.instructions, frames, *changes])
        read = _checksum([seen, layout.cameras, layout.kinds, self.settings.gripper_range])
        content = _checksum([frames, episode.gripper_open[seen].astype("f4").tolist()])
        return EpisodeRecord(
            task=episode.task,
            variation=episode.variation,
            rows=len(seen),
            steps=len(episode),
            last_step=steps[-1],
            fingerprint=f"{episode.checksum:08x}{rest}",
            instructions=list(episode.instructions),
            text_changes=changes or None,
            identity=episode.identity,
            content=f"{read}:{content}",
        )

    def convert(self, ref: EpisodeRef) -> Converted | Failed:
        try:
            with one_recording():
                done = self.encode(ref.load(self.settings), ref.steps)
        except DataError as error:
            return Failed(str(error))
        return dataclasses.replace(done, record=_placed(done.record, ref))

    def signature(self, ref: EpisodeRef, own_layout: bool = False) -> EpisodeRecord | Failed:
        """What `convert` would record to tell it from others, found without decoding a frame.

        With `own_layout`, the settings and the episode decide which frames count.
        """
        try:
            with one_recording():
                episode = ref.load(self.settings)
                steps = [keyframe.step for keyframe in self.keyframes(episode, ref.steps)]
                layout = choose_layout(episode, self.settings) if own_layout else self.layout
                return _placed(self._signature(episode, steps, layout), ref)
        except DataError as error:
            return Failed(str(error))


def _placed(record: EpisodeRecord, ref: EpisodeRef) -> EpisodeRecord:
    suffix = ref.suffix or None
    return dataclasses.replace(record, origin=ref.origin, split=ref.split, suffix=suffix)


def _checksum(values: object) -> str:
    return f"{deflate.crc32(json.dumps(values).encode()):08x}"


def _steps_by_reason(keyframes: Sequence[Keyframe]) -> dict[str, list[int]]:
    """Without stride, which in a dense store would list every step."""
    steps: dict[str, list[int]] = {}
    for keyframe in keyframes:
        for reason in keyframe.reasons:
            if reason != "stride":
                steps.setdefault(reason, []).append(keyframe.step)
    return steps


def fingerprint_in(result: EpisodeRecord | Failed | None) -> str | None:
    if isinstance(result, EpisodeRecord):
        return result.fingerprint
    return None
