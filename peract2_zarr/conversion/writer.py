"""Write a store one episode at a time, from a simulator or a robot."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from peract2_zarr.conversion import existing
from peract2_zarr.conversion.append import (
    check_store_right,
    check_values_right,
    of_store,
    of_unfinished_run,
    refuse_flaws,
    settings_for,
)
from peract2_zarr.conversion.destination import complete, open_destination
from peract2_zarr.conversion.job import Converter
from peract2_zarr.conversion.resume import flaws_of_staged, resume_live
from peract2_zarr.conversion.task_ids import agreed_tasks, clash_with_splits
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import DataError, UsageError, WriteError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.episode import Episode
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.rows.checks import describe_extra_cameras
from peract2_zarr.rows.choose_spec import choose_rows
from peract2_zarr.selection.instructions import SuppliedInstructions
from peract2_zarr.selection.tasks import current_name, extend_tasks
from peract2_zarr.settings.load import Config, GivenSettings
from peract2_zarr.sources.arrays import ByCamera, episode_from_arrays
from peract2_zarr.sources.rlbench.demo import episode_from_demo
from peract2_zarr.sources.values import whole_number
from peract2_zarr.store.format.metadata import StoreMetadata, label_of
from peract2_zarr.store.publishing.instructions import check_instructions_file
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.publishing.paths import checked_path

_CHOOSING = ("tasks", "splits", "exclude", "exclude_file", "keyframes_file", "on_error")
_FOR_SOURCES = (
    "mix_splits",
    "task_level",
    "workers",
    "depth_encoding",
    "ignore_extra_frames",
    "robot",
    "as_task",
)


class StoreWriter:
    """Writes a store one episode at a time. The store appears on `close`, or on leaving `with`.

    Each episode has been forced to disk when its call returns. An add that fails or is interrupted
    leaves no trace, and the writer stays usable.

    Args:
        out: The new store.
        append: Add to a finished store. Any setting that you do not give is the store's own.
        overwrite: Replace an existing store, once the new one is complete.
        resume: Keep the episodes of a writer that crashed, or that was left by an exception.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        **settings: The fields of `Settings`, other than those that choose a source's episodes.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        *,
        config: Config = None,
        append: bool = False,
        overwrite: bool = False,
        resume: bool = False,
        rule: Rule | None = None,
        **settings: Any,
    ) -> None:
        if append and overwrite:
            raise UsageError("`append=True` and `overwrite=True` exclude each other. Pass one.")
        self.path = checked_path(out, STORE)
        check_instructions_file(self.path.parent)
        given = GivenSettings.read(config, settings)
        given.refuse(_CHOOSING, "a writer takes what it is handed", even_in_config=True)
        given.refuse(_FOR_SOURCES, "a writer reads no source")
        inheritance = None
        if resume:
            inheritance = of_unfinished_run(self.path, live=True)
        if inheritance is None and append:
            inheritance = of_store(self.path)
        self._settings = settings_for(given, inheritance)
        self._rule = rule
        texts = self._settings.instructions
        self._supplied = None if texts is None else SuppliedInstructions.read(texts)
        self._lacked_texts = False
        self._told: set[str] = set()
        self._closed = False
        self._has_checked_earlier = False
        with contextlib.ExitStack() as stack:
            opening = open_destination(self.path, append, overwrite, live=True)
            self._destination = destination = stack.enter_context(opening)
            if destination.base is not None:
                if not append:
                    raise UsageError(
                        f"{self.path} already exists. Pass `append=True` or `overwrite=True`."
                    )
                existing.check_extendable(destination.base)
            if not resume:  # Any unfinished run may be finished, so its check waits for an add.
                self._check_earlier_episodes()
            with destination.writing():
                self._converter = resume_live(destination, resume, self._prepare)
            self._lock = stack.pop_all()

    def __enter__(self) -> "StoreWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_error: object) -> None:
        if kind is None:
            self.close()
        self._closed = True
        self._lock.close()

    @property
    def episodes(self) -> int:
        """How many the store will hold, those of an earlier store or run included."""
        builder = self._destination.builder
        return self._destination.known[1] + (len(builder.entries) if builder else 0)

    def add_demo(
        self,
        demo: Any,
        task: str,
        variation: int | None = None,
        *,
        instructions: Sequence[str] | str = (),
        keyframes: Sequence[int] | None = None,
        origin: str | None = None,
    ) -> int:
        """Add a live RLBench demonstration.

        Args:
            demo: RLBench's `Demo`, or a list of its observations.
            task: The task's name.
            variation: The task's variation, if the demo does not record it.
            instructions: Texts that describe the episode.
            keyframes: The exact steps to use as keyframes, in place of the rules.
            origin: The name to record for the episode.

        Returns:
            The number of rows that the episode gave.
        """
        with self._adding(task):
            if variation is not None:
                variation = whole_number(variation, "variation")
            if isinstance(instructions, str):
                instructions = [instructions]
            episode = episode_from_demo(
                demo,
                current_name(task),
                self._settings,
                variation=variation,
                instructions=instructions,
            )
            self._carry_over_units(episode)
            return self._add(episode, keyframes, origin)

    def add_arrays(
        self,
        task: str,
        variation: int | None = None,
        *,
        poses: Any = None,
        gripper_open: Any = None,
        state: Any = None,
        command: Any = None,
        signals: Mapping[str, Any] | None = None,
        commanded_signals: Mapping[str, Any] | None = None,
        columns: Mapping[str, Sequence[str]] | None = None,
        joint_positions: Any = None,
        joint_velocities: Any = None,
        finger_positions: Any = None,
        ignore_collisions: Any = None,
        rgb: ByCamera = None,
        depth: ByCamera = None,
        mask: ByCamera = None,
        extrinsics: ByCamera = None,
        intrinsics: ByCamera = None,
        arrivals: Sequence[int] | None = None,
        instructions: Sequence[str] | str = (),
        fps: float | None = None,
        keyframes: Sequence[int] | None = None,
        origin: str | None = None,
    ) -> int:
        """Add an episode of T steps from plain arrays: poses and grippers, a state, or both.

        Args:
            task: The task's name.
            variation: The task's variation. The default is `default_variation`, or else 0.
            poses: (T, hands, 7), the position and then an xyzw quaternion. Hand 0 is the left.
                `hand_poses` computes them from joints.
            gripper_open: (T, hands) as measured, from 0 for closed to 1 for open. For other units,
                give the writer a `gripper_range`.
            state: (T, columns), the vector that the robot reports. Without poses, the writer needs
                `preset="dense"`.
            command: (T, columns), the vector that the robot was sent. With poses it may instead be
                a dict of `gripper_open`, and if they were recorded `poses` and `joint_positions`,
                each like what was measured.
            signals: By name, any other series (T, ...) that was measured, such as a force.
            commanded_signals: By name, any other series that was commanded. Beside a dict as
                `command`, the whole vector goes here under the name `command`.
            columns: By a signal's name, or for `state` and `command`, the names of its columns.
            joint_positions: (T, hands, joints), in radians.
            joint_velocities: (T, hands, joints), for the keyframe rules. To store them, give them
                in `signals` too.
            finger_positions: (T, hands, fingers).
            ignore_collisions: (T, hands).
            rgb: By camera name, (T, H, W, 3), or the bytes of a JPEG or PNG for each step. Frames
                may be anything that can be indexed, such as an HDF5 dataset, and only those of the
                keyframes are read. A camera needs no calibration and no depth.
            depth: By camera name, (T, H, W) in metres. Holes are 0, NaN, infinity or 65535.
            mask: By camera name, (T, H, W) object handles.
            extrinsics: By camera name, camera to world as (4, 4) or (T, 4, 4).
            intrinsics: By camera name, the camera matrix as (3, 3) or (T, 3, 3).
            arrivals: The steps at which a waypoint of the task is reached.
            instructions: Texts that describe the episode.
            fps: The steps a second, if this episode differs from the setting.
            keyframes: The exact steps to use as keyframes, in place of the rules.
            origin: The name to record for the episode.

        Returns:
            The number of rows that the episode gave.
        """
        if variation is None:
            variation = self._settings.default_variation or 0
        with self._adding(task):
            episode = episode_from_arrays(
                self._settings,
                task=task,
                variation=variation,
                poses=poses,
                gripper_open=gripper_open,
                state=state,
                command=command,
                signals=signals,
                commanded_signals=commanded_signals,
                columns=columns,
                joint_positions=joint_positions,
                joint_velocities=joint_velocities,
                finger_positions=finger_positions,
                ignore_collisions=ignore_collisions,
                rgb=rgb,
                depth=depth,
                mask=mask,
                extrinsics=extrinsics,
                intrinsics=intrinsics,
                arrivals=arrivals,
                instructions=instructions,
                fps=fps,
            )
            cameras = episode.in_usual_order(episode.cameras.names)
            if self._settings.images == "none":
                cameras = tuple(filter(episode.cameras.is_calibrated, cameras))
            return self._add(episode, keyframes, origin, cameras)

    def close(self) -> None:
        """Complete the store and give it its name."""
        if self._closed:
            return
        self._closed = True
        destination = self._destination
        with self._lock:
            if destination.builder is not None and not destination.builder.entries:
                destination.builder = None
            if destination.builder is None:
                with destination.writing():
                    destination.staging.clear()
                if destination.base is None:
                    notice(f"No episode was added, so {self.path} is not written.")
            self._follow_other_splits()
            complete([destination])
        self._check_texts()

    def _follow_other_splits(self) -> None:
        """Another writer may have given the tasks their ids while this one was open."""
        builder = self._destination.builder
        if builder is None or self._converter is None:
            return
        if clash_with_splits(builder.tasks, self._converter.spec.hands, self.path, [self.path]):
            with self._destination.writing():
                resume_live(self._destination, True, self._prepare, renumber=True)

    def _check_texts(self) -> None:
        """Only now is it known which entries match nothing. The episodes are safe by then."""
        builder = self._destination.builder
        if self._supplied is None or builder is None or not self._lacked_texts:
            return
        labels = [label_of(record) for record in builder.metadata().with_names().episodes]
        try:
            self._supplied.matched(labels, [], builder.tasks)
        except UsageError as error:
            raise UsageError(
                f"{self.path} is written, but not with all its texts. {error} Then pass the file "
                "to the loader as `instructions=`."
            ) from error

    def _carry_over_units(self, episode: Episode) -> None:
        """A camera that an earlier demo has proved to be metric is so in this one too."""
        builder = self._destination.builder
        if builder:
            for entry in builder.entries:
                units = entry["episode"].get("depth_units") or {}
                metric = {camera: unit for camera, unit in units.items() if unit == "metres"}
                episode.findings.depth_units |= metric

    @contextlib.contextmanager
    def _adding(self, task: str) -> Iterator[None]:
        """Whatever ends the block early, Ctrl-C included, the episode is taken out again."""
        if self._closed:
            raise UsageError(f"The writer of {self.path} is closed. Open one with append=True.")
        destination = self._destination
        number = self.episodes
        try:
            with destination.writing():
                yield
        except BaseException as error:
            if destination.builder is not None:
                with contextlib.suppress(OSError):  # The next add, or closing, tries again.
                    destination.builder.roll_back(number - destination.known[1])
            if isinstance(error, DataError) and not isinstance(error, WriteError):
                raise DataError(f"{self.path}, episode {number} ({task}): {error}") from error
            raise

    def _check_earlier_episodes(self) -> None:
        if self._has_checked_earlier:
            return
        destination = self._destination
        if destination.builder is not None:
            resumed = destination.builder.metadata().episodes
            check_values_right(self.path, resumed, self._settings)
            assert self._converter is not None
            flaws = flaws_of_staged(destination, self._converter)
            refuse_flaws(self.path, resumed[destination.known[1] :], flaws)
        if destination.base is not None:
            check_store_right(destination.base, self._settings)
        self._has_checked_earlier = True

    def _prepare(self, spec: RowSpec) -> tuple[Converter, StoreMetadata]:
        base = self._destination.base
        bases = [] if base is None else [base]
        tasks = agreed_tasks(self._settings.task_list, spec.hands, bases, [self.path])
        spec = existing.as_in_stores(bases, spec)
        converter = Converter(self._settings, spec, tasks, self._rule)
        if base is None:
            return converter, converter.metadata()
        existing.check_same_settings(base, converter)
        return converter, existing.metadata_to_extend(base, converter)

    def _with_supplied_texts(self, episode: Episode, origin: str | None) -> Episode:
        if self._supplied is None:
            return episode
        texts = self._supplied.texts(episode.task, episode.variation, origin)
        self._lacked_texts |= texts is None
        if texts is None:
            return episode
        return dataclasses.replace(episode, instructions=texts)

    def _first_layout(
        self, episode: Episode, keyframes: Sequence[int] | None, cameras: tuple[str, ...] | None
    ) -> RowSpec:
        settings = self._settings
        base = self._destination.base
        if base is None:
            for camera in settings.named_cameras():
                if camera not in episode.cameras.names:
                    raise UsageError(unknown("camera", camera, [*episode.cameras.names, "none"]))
        if settings.cameras is None:
            cameras = cameras if base is None else base.cameras
            settings = dataclasses.replace(settings, cameras=cameras)
        return choose_rows(episode, settings, keyframes, has_own_rule=self._rule is not None)

    def _add(
        self,
        episode: Episode,
        keyframes: Sequence[int] | None,
        origin: str | None,
        cameras: tuple[str, ...] | None = None,
    ) -> int:
        """`cameras` have to be stored, unless the settings choose others."""
        if not isinstance(episode.task, str) or not isinstance(origin, str | None):
            raise UsageError(f"task is {episode.task!r} and origin {origin!r}, but both are text.")
        episode = self._with_supplied_texts(episode, origin)
        self._check_earlier_episodes()
        keyframes = None if keyframes is None else list(keyframes)
        destination = self._destination
        converter = self._converter
        builder = destination.builder
        metadata = None
        if converter is None or builder is None or not builder.entries:  # This one sets the spec.
            converter, metadata = self._prepare(self._first_layout(episode, keyframes, cameras))
        more = [camera for camera in cameras or () if camera not in converter.spec.cameras]
        if more and self._settings.cameras is None:
            raise DataError(describe_extra_cameras(more, converter.spec))
        if metadata or builder is None:
            known = converter.tasks
        else:
            known = builder.tasks
        own = dataclasses.replace(converter, tasks=extend_tasks(known, [episode.task]))
        done = own.encode(episode, keyframes)
        if metadata is not None:
            self._converter = converter
            destination.builder = None
            destination.start(converter, destination.header(converter, None), metadata)
        for note in set(done.notes) - self._told:
            notice(f"In episode {self.episodes}: {note}.")
        self._told.update(done.notes)
        record = dataclasses.replace(done.record, origin=origin)
        destination.commit(
            dataclasses.replace(done, record=record), origin or f"episode {self.episodes}"
        )
        return record.rows
