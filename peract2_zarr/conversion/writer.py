"""Write a store one episode at a time, from a simulator or a robot."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import deflate

from peract2_zarr.config.load import Config, load_settings
from peract2_zarr.conversion import existing
from peract2_zarr.conversion.job import Recipe
from peract2_zarr.conversion.resume import run_header
from peract2_zarr.episode import Episode
from peract2_zarr.errors import DataError, UsageError
from peract2_zarr.keyframes import Rule
from peract2_zarr.progress import notice
from peract2_zarr.rows.layout import Layout, choose_layout
from peract2_zarr.sources.arrays import episode_from_arrays
from peract2_zarr.sources.demo import episode_from_demo, whole_number
from peract2_zarr.store.array_meta import Json
from peract2_zarr.store.builder import StoreBuilder, earlier_run
from peract2_zarr.store.group import Group
from peract2_zarr.store.instructions import add_instructions
from peract2_zarr.store.staging import (
    Staging,
    check_replaceable,
    is_taken,
    output_path,
    write_failure,
)
from peract2_zarr.tasks import current_name, extend_tasks, standard_tasks
from peract2_zarr.text import bullets, counted, differences


class StoreWriter:
    """Takes episodes one at a time; the store gets its name on `close`, or on leaving `with`.

    Each episode is on disk when its call returns. After a crash, or an exception in the `with`
    block, open the writer again with `resume=True` to keep them. A refused episode leaves the
    writer usable. `config`, `rule` and `settings` are as for `convert`.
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
            raise UsageError("append and overwrite exclude each other. Pass one.")
        self.path = output_path(out)
        self._settings, self._rule = load_settings(config, **settings), rule
        self._base: Group | None = None
        self._started: tuple[Recipe, StoreBuilder] | None = None
        self._told: set[str] = set()
        self._closed = False
        check_replaceable(self.path)
        with self._writing(), contextlib.ExitStack() as stack:
            self._staging = stack.enter_context(Staging(self.path))
            if is_taken(self.path) and not overwrite:
                if not append:
                    raise UsageError(f"{self.path} already exists. Pass append or overwrite=True.")
                self._base = existing.open_existing(self.path, append=True)
            self._take_up(resume, overwrite)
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
        if self._started:
            return self._started[1].episodes
        return len(self._base.metadata.episodes) if self._base else 0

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
        """Add a live RLBench `Demo` or a list of observations, and return its number of rows.

        `keyframes` replaces the rules, and `origin` is the name to record for the episode.
        """
        with self._naming(task):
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
        """Add an episode of T steps, and return its number of rows.

        Args:
            poses: (T, hands, 7), position then xyzw quaternion. Hand 0 is the left.
            gripper_open: (T, hands).
            **more: `joint_positions` and `joint_velocities` (T, hands, joints);
                `ignore_collisions` (T, hands); `arrivals`, the steps at task waypoints;
                `instructions`; and as dicts by camera name, `extrinsics` (4, 4) and `intrinsics`
                (3, 3) or one for each step, `rgb` (T, H, W, 3), `depth` (T, H, W) in metres
                and `mask` (T, H, W).
        """
        with self._naming(task):
            episode = episode_from_arrays(
                task=current_name(task),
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
        with self._writing(), self._lock:
            if self._started:
                add_instructions(self.path.parent, self._started[1].finish().instructions)
            elif self._base is None:
                notice(f"No episode was added, so {self.path} is not written.")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise write_failure(self.path, error, resumes=False) from error

    @contextlib.contextmanager
    def _naming(self, task: str) -> Iterator[None]:
        if self._closed:
            raise UsageError(f"The writer of {self.path} is closed. Open one with append=True.")
        with self._writing():
            try:
                yield
            except DataError as error:
                raise DataError(
                    f"{self.path}, episode {self.episodes} ({task}): {error}"
                ) from error

    def _take_up(self, resume: bool, overwrite: bool) -> None:
        header, entries = earlier_run(self._staging)
        if header is None or not entries or (overwrite and not resume):
            self._staging.clear()
            return
        if not resume or header["sources"] is not None:
            raise UsageError(
                f"{self._staging.folder} holds {counted(len(entries), 'episode')} of an unfinished "
                "run. Pass resume=True to keep those of a StoreWriter, or delete that folder."
            )
        fields = {k: tuple(v) if isinstance(v, list) else v for k, v in header["layout"].items()}
        recipe = self._recipe(Layout(**fields))  # type: ignore[arg-type]
        if found := differences(header["made"], run_header(recipe, self._base, None)["made"]):
            raise UsageError(
                f"{self._staging.folder} was written in another way:{bullets(found)}Use the same "
                "settings, or delete that folder."
            )
        self._start(dataclasses.replace(recipe, tasks=header["tasks"]), entries)

    def _recipe(self, layout: Layout) -> Recipe:
        known = self._base.metadata.tasks if self._base else standard_tasks(layout.hands)
        tasks = extend_tasks(known, self._settings.task_list)
        recipe = Recipe(self._settings, layout, tasks, self._rule)
        if self._base:
            existing.check_same_settings(self._base, recipe)
        return recipe

    def _start(self, recipe: Recipe, entries: list[Json]) -> tuple[Recipe, StoreBuilder]:
        header = run_header(recipe, self._base, None) | {"layout": vars(recipe.layout)}
        metadata = self._base.metadata if self._base else recipe.metadata()
        metadata = dataclasses.replace(metadata, tasks=recipe.tasks)
        builder = StoreBuilder(self._staging, header, metadata, recipe.metas, self._base, entries)
        tasks = builder.metadata().tasks
        self._started = dataclasses.replace(recipe, tasks=tasks, spool=builder.spool), builder
        return self._started

    def _add(self, episode: Episode, keyframes: Sequence[int] | None, origin: str | None) -> int:
        keyframes = None if keyframes is None else list(keyframes)
        if self._started:
            first = self._started[0]
        else:
            first = self._recipe(choose_layout(episode, self._settings, keyframes))
        recipe = dataclasses.replace(first, tasks=extend_tasks(first.tasks, [episode.task]))
        done = recipe.encode(episode, keyframes)
        first, builder = self._started or self._start(first, [])
        record = dataclasses.replace(done.record, origin=origin)
        builder.commit(record, done.encoded, done.instructions)
        self._started = dataclasses.replace(first, tasks=recipe.tasks), builder
        for note in set(done.notes) - self._told:
            notice(f"In episode {builder.episodes - 1}: {note}.")
        self._told.update(done.notes)
        return record.rows
