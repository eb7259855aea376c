"""Write a store one episode at a time, from a simulator or a robot."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import deflate

from peract2_zarr.config.instructions import Supplied
from peract2_zarr.config.load import Config, load_settings
from peract2_zarr.config.tasks import current_name, extend_tasks
from peract2_zarr.conversion import existing
from peract2_zarr.conversion.destination import complete, open_destination
from peract2_zarr.conversion.job import Recipe
from peract2_zarr.conversion.resume import resume_live
from peract2_zarr.conversion.task_ids import agreed_tasks
from peract2_zarr.episode import Episode
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import DataError, UsageError, WriteError
from peract2_zarr.messages.progress import notice
from peract2_zarr.rows.layout import Layout, choose_layout
from peract2_zarr.sources.arrays import episode_from_arrays
from peract2_zarr.sources.pickles.inert import whole_number
from peract2_zarr.sources.protocol import with_instructions
from peract2_zarr.sources.rlbench.demo import episode_from_demo
from peract2_zarr.store.format.metadata import StoreMetadata
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.publishing.paths import checked_path


class StoreWriter:
    """Writes a store one episode at a time. The store appears on `close`, or on leaving `with`.

    Each episode has been forced to disk when its call returns. An add that fails or is interrupted
    leaves no trace, and the writer stays usable.

    Args:
        out: The new store.
        append: Add to a finished store that was made with the same settings.
        overwrite: Replace an existing store, once the new one is complete.
        resume: Keep the episodes of a writer that crashed, or that was left by an exception.
        config: A TOML file of settings, or a `Settings` object.
        rule: A keyframe rule of your own, which is a function from an `Episode` to steps.
        **settings: Any field of `Settings`, as for `convert`.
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
        self._settings, self._rule = load_settings(config, **settings), rule
        given = self._settings.instructions
        self._supplied = None if given is None else Supplied.read(given)
        self._told: set[str] = set()
        self._closed = False
        with contextlib.ExitStack() as stack:
            opening = open_destination(self.path, append, overwrite, live=True)
            self._destination = destination = stack.enter_context(opening)
            if destination.base is not None:
                if not append:
                    raise UsageError(
                        f"{self.path} already exists. Pass `append=True` or `overwrite=True`."
                    )
                existing.check_extendable(destination.base)
            with destination.writing():
                self._recipe = resume_live(destination, resume, self._prepare)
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
            episode = episode_from_demo(
                demo,
                current_name(task),
                self._settings,
                variation=None if variation is None else whole_number(variation, "variation"),
                instructions=[instructions] if isinstance(instructions, str) else instructions,
            )
            checksum = deflate.crc32(episode.poses.tobytes())
            return self._add(dataclasses.replace(episode, checksum=checksum), keyframes, origin)

    def add_arrays(
        self,
        task: str,
        variation: int = 0,
        *,
        poses: Any,
        gripper_open: Any,
        keyframes: Sequence[int] | None = None,
        origin: str | None = None,
        **more: Any,
    ) -> int:
        """Add an episode of T steps from plain arrays.

        Args:
            task: The task's name.
            variation: The task's variation.
            poses: (T, hands, 7), the position and then an xyzw quaternion. Hand 0 is the left.
            gripper_open: (T, hands), with 1 for open.
            keyframes: The exact steps to use as keyframes, in place of the rules.
            origin: The name to record for the episode.
            **more: Any of the arguments below.

        Other Parameters:
            joint_positions (Array): (T, hands, joints), in radians.
            joint_velocities (Array): (T, hands, joints).
            finger_positions (Array): (T, hands, fingers).
            ignore_collisions (Array): (T, hands).
            arrivals (list[int]): The steps at which a waypoint of the task is reached.
            instructions (list[str]): Texts that describe the episode.
            extrinsics (dict): By camera name, camera to world as (4, 4) or (T, 4, 4).
            intrinsics (dict): By camera name, the camera matrix as (3, 3) or (T, 3, 3).
            rgb (dict): By camera name, (T, H, W, 3). Frames may be anything that can be indexed,
                such as an HDF5 dataset, and only those of the keyframes are read.
            depth (dict): By camera name, (T, H, W) in metres.
            mask (dict): By camera name, (T, H, W) object handles.
            fps (float): The steps a second, if this episode differs from the setting.

        Returns:
            The number of rows that the episode gave.
        """
        with self._adding(task):
            episode = episode_from_arrays(
                self._settings,
                task=task,
                variation=variation,
                poses=poses,
                gripper_open=gripper_open,
                **more,
            )
            return self._add(episode, keyframes, origin)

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
            complete([destination])

    @contextlib.contextmanager
    def _adding(self, task: str) -> Iterator[None]:
        """Whatever ends the block early, Ctrl-C included, the episode is taken out again."""
        if self._closed:
            raise UsageError(f"The writer of {self.path} is closed. Open one with append=True.")
        destination, number = self._destination, self.episodes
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

    def _prepare(self, layout: Layout) -> tuple[Recipe, StoreMetadata]:
        base = self._destination.base
        tasks = agreed_tasks(self._settings.task_list, layout.hands, [] if base is None else [base])
        recipe = Recipe(self._settings, layout, tasks, self._rule)
        if base is None:
            return recipe, recipe.metadata()
        existing.check_same_settings(base, recipe)
        return recipe, existing.metadata_to_extend(base)

    def _add(self, episode: Episode, keyframes: Sequence[int] | None, origin: str | None) -> int:
        if not isinstance(episode.task, str) or not isinstance(origin, str | None):
            raise UsageError(f"task is {episode.task!r} and origin {origin!r}, but both are text.")
        episode = with_instructions(episode, self._supplied, origin)
        keyframes = None if keyframes is None else list(keyframes)
        destination, recipe = self._destination, self._recipe
        builder, metadata = destination.builder, None
        if recipe is None or builder is None or not builder.entries:  # This one sets the layout.
            recipe, metadata = self._prepare(choose_layout(episode, self._settings, keyframes))
        known = recipe.tasks if metadata or builder is None else builder.tasks
        own = dataclasses.replace(recipe, tasks=extend_tasks(known, [episode.task]))
        done = own.encode(episode, keyframes)
        if metadata is not None:
            self._recipe, destination.builder = recipe, None
            destination.start(recipe, destination.header(recipe, None), metadata)
        for note in set(done.notes) - self._told:
            notice(f"In episode {self.episodes}: {note}.")
        self._told.update(done.notes)
        record = dataclasses.replace(done.record, origin=origin)
        destination.commit(
            dataclasses.replace(done, record=record), origin or f"episode {self.episodes}"
        )
        return record.rows
