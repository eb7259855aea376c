"""What a worker does with one episode, and the last checks before that joins the others."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import deflate

from peract2_zarr.filetree.documents import Json
from peract2_zarr.keyframes import Keyframe, Rule, find_keyframes
from peract2_zarr.keyframes.gripper import grips_of, has_two_values
from peract2_zarr.keyframes.quality import is_still
from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.model.episode import Dataset, Episode, Grip
from peract2_zarr.model.fields import FIELDS, dimension_names, is_small
from peract2_zarr.model.kinematics import seams_of
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.rows.build import build_rows
from peract2_zarr.rows.cameras import frames_checksum
from peract2_zarr.rows.choose_spec import absent_arrays, choose_rows
from peract2_zarr.rows.targets import timeline_of
from peract2_zarr.schema import ArraySpec, Flaw
from peract2_zarr.selection.tasks import current_name
from peract2_zarr.settings import Settings
from peract2_zarr.settings.settings import ROBOT_FILE
from peract2_zarr.sources.gc_pause import one_recording
from peract2_zarr.sources.protocol import EpisodeRef
from peract2_zarr.sources.robot_file.load import read_robot
from peract2_zarr.store.format.array_meta import COMPACT_ROWS, ArrayMeta, blosc, jpeg, unmasked_fill
from peract2_zarr.store.format.metadata import EpisodeRecord, StoreMetadata
from peract2_zarr.store.writing.encoded import EncodedRows, encode_rows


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


_SIGNAL_CHUNK_BYTES = 1 << 20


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
    spec: RowSpec
    tasks: list[str]
    rule: Rule | None = None
    spool: str | None = None  # A folder for large chunks, if the workers can reach one.
    keep: bool = True  # False to measure the chunks and drop them.
    dataset: Dataset | None = None
    metas: dict[str, ArrayMeta] = field(init=False)

    def __post_init__(self) -> None:
        metas = {}
        for name, array in self.spec.arrays.items():
            is_jpeg = name == "rgb" and self.spec.jpeg
            metas[name] = ArrayMeta(
                array,
                chunk_rows=self._chunk_rows(name, array),
                codecs=(jpeg(self.spec.jpeg[0], array) if is_jpeg else blosc(self.settings.codec),),
                fill_value=unmasked_fill(array),
                dimension_names=dimension_names(name, array),
            )
        object.__setattr__(self, "metas", metas)

    def _chunk_rows(self, name: str, array: ArraySpec) -> int:
        """Existing training code reads the documented arrays a row at a time, and needs poses."""
        if not is_small(name, array):
            return 1
        if name not in FIELDS or not self.spec.hands:
            return min(COMPACT_ROWS, _SIGNAL_CHUNK_BYTES // array.row_bytes)
        return COMPACT_ROWS if self.settings.compact else 1

    def metadata(self) -> StoreMetadata:
        """That of a store with no episodes yet."""
        name = None
        if self.rule is not None:
            name = getattr(self.rule, "__qualname__", "custom")
        settings = self.settings.recorded(name)
        if self.settings.robot is not None:
            settings[ROBOT_FILE] = read_robot(self.settings.robot).recorded()
        absent = absent_arrays(self.spec, self.settings)
        known = StoreMetadata(
            self.tasks, [], absent=absent, settings=settings, dataset=self.dataset
        )
        return known.with_rows(self.spec)

    def keyframes(self, episode: Episode, listed: Sequence[int] | None) -> list[Keyframe]:
        return find_keyframes(episode, self.settings, self.rule, listed)

    def encode(self, episode: Episode, listed: Sequence[int] | None = None) -> Converted:
        keyframes = self.keyframes(episode, listed)
        steps = [keyframe.step for keyframe in keyframes]
        timeline = timeline_of(episode, steps, self.settings)
        task_id = self.tasks.index(episode.task)
        blocks = build_rows(episode, timeline, self.spec, self.settings, task_id)
        encoded = encode_rows(blocks, self.metas, self.spool, self.keep)
        findings = episode.findings
        warnings = warnings_of(episode)
        units = {c: unit for c, unit in findings.depth_units.items() if c in self.spec.cameras}
        record = dataclasses.replace(
            self._signature(episode, steps, self.spec),
            reasons=_steps_by_reason(keyframes),
            keyframes=None if self.settings.observe_every is None else steps,
            observe_every=self.settings.observe_every,
            warnings=list(warnings.values()) or None,
            flaws=[flaw.value for flaw in warnings] or None,
            depth_units=units or None,
            mended=sorted(mend.value for mend in findings.mended) or None,
            seams=_seams(episode) or None,
            glitches=sorted(findings.glitches) or None,
            grips=self._grips(episode),
        )
        return Converted(record, encoded, episode.instructions, list(episode.notes))

    def _grips(self, episode: Episode) -> list[Grip] | None:
        """Unless the rows show them by themselves, as they do for a gripper of two values."""
        if episode.command is None and all(map(has_two_values, episode.gripper_open.T)):
            return None
        return grips_of(episode, self.settings.keyframes_for(episode.task))

    def _signature(self, episode: Episode, steps: list[int], spec: RowSpec) -> EpisodeRecord:
        """The part of its record that tells it from other episodes."""
        seen = timeline_of(episode, steps, self.settings).seen
        changes = list(episode.text_changes)
        former = episode.former_identities
        frames = frames_checksum(episode, seen, spec)
        rest = _checksum([steps, episode.variation, episode.instructions, frames, *changes])
        read = _checksum([seen, spec.cameras, spec.kinds, self.settings.gripper_range])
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
            fps=episode.fps,
            former_identities=None if former is None else list(former),
            whole_checksum=episode.whole_checksum,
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

    def signature(self, ref: EpisodeRef, own_frames: bool = False) -> EpisodeRecord | Failed:
        """What `convert` would record to tell it from others, found without decoding a frame.

        With `own_frames`, the settings and the episode decide which frames count.
        """
        try:
            with one_recording():
                episode = ref.load(self.settings)
                steps = [keyframe.step for keyframe in self.keyframes(episode, ref.steps)]
                spec = choose_rows(episode, self.settings) if own_frames else self.spec
                return _placed(self._signature(episode, steps, spec), ref)
        except DataError as error:
            return Failed(str(error))


def _seams(episode: Episode) -> list[tuple[int, int, float]]:
    series = [series.joint_positions for series in (episode, episode.command) if series is not None]
    found = [seam for columns in series if columns is not None for seam in seams_of(columns)]
    return list({seam[:2]: seam for seam in found}.values())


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


def is_unchanged(record: EpisodeRecord, signature: EpisodeRecord | Failed | None) -> bool:
    """Whether converting the episode again would give what `record` stands for."""
    if not isinstance(signature, EpisodeRecord) or record.fingerprint != signature.fingerprint:
        return False
    if current_name(record.task) != current_name(signature.task) and record.whole_checksum:
        return False
    has_its_rate = record.fps in (None, signature.fps)
    return has_its_rate and record.whole_checksum in (None, signature.whole_checksum)
