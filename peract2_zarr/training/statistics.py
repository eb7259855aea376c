"""The statistics for `normalise`, from a seeded pass over what a loader gives, without frames."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.model.signals import JOINT_ARRAYS, POSE_ARRAYS
from peract2_zarr.recipe.applied import AppliedRecipe
from peract2_zarr.recipe.pipeline import Pipeline, is_built_in
from peract2_zarr.recipe.scaling import distribution, scaling_of
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.joining import describe_row
from peract2_zarr.training.reading import RowReader
from peract2_zarr.transforms.points import SamplePoints
from peract2_zarr.transforms.step import POINTS, Augmentation, Batch

Epoch = Callable[[int], Array]
"""From an epoch's number to the rows of all ranks, in a random order."""

_LEAST_DRAWS = 8192  # Wherever anything is random.
_MOST_DRAWS = 65536
_MOST_TARGETS = 1_000_000
_ROWS_AT_ONCE = 1024
_ROWS_WITH_FRAMES = 32
_TRIAL_DRAWS = 256


def with_statistics(applied: AppliedRecipe, epoch: Epoch | None = None) -> AppliedRecipe:
    """`epoch` is needed only where the rows are not all drawn equally often."""
    mode = applied.pipeline.normalise
    if mode is None or applied.given is not None:
        return applied
    signals = applied.normalised
    if not signals:
        raise UsageError("`normalise` scales poses, joints and signals. Add one to `arrays=`.")
    statistics = {}
    pipeline = applied.pipeline
    for name, values in _Pass(applied).samples(epoch).items():
        is_motion = pipeline.relative_actions and signals[name].name == pipeline.target_array
        statistics[name] = scaling_of(distribution(values), mode, signals[name].kind, is_motion)
    return dataclasses.replace(applied, pipeline=pipeline.pipeline(statistics=statistics))


class _Pass:
    def __init__(self, applied: AppliedRecipe) -> None:
        self._applied = applied
        self._signals = applied.normalised
        self._reader = RowReader(applied)
        self._random = np.random.default_rng([applied.seed % 2**64, 2**32])  # That of no epoch.

    def samples(self, epoch: Epoch | None) -> dict[str, Array]:
        """By array, (n, ...) single steps without the padding."""
        steps = self._applied.pipeline.augment
        has_own = self._do_own_steps_move_the_hands()
        if not has_own:
            steps = tuple(step for step in steps if getattr(step, "moves_the_hands", False))
        pipeline = self._pipeline(steps)
        rows = self._rows(epoch, is_random=bool(steps))
        size = _ROWS_WITH_FRAMES if has_own else _ROWS_AT_ONCE
        found: dict[str, list[Array]] = {name: [] for name in self._signals}
        for start in range(0, len(rows), size):
            run = rows[start : start + size]
            batch = self._stand_in(run) if has_own else self._poses(run)
            with np.errstate(invalid="ignore", divide="ignore"):
                batch = pipeline(batch, [self._random] * len(run))
            for name in found:
                found[name].append(self._real_values(batch, name, run))
        return {name: np.concatenate(parts) for name, parts in found.items()}

    def _pipeline(self, steps: tuple[Augmentation, ...]) -> Pipeline:
        """Without the steps that need real frames, which change no pose."""
        kept = []
        for step in steps:
            kept.append(_blank_points(step) if isinstance(step, SamplePoints) else step)
        pipeline = self._applied.pipeline
        return pipeline.pipeline(augment=tuple(kept), point_clouds=False, normalise=None)

    def _rows(self, epoch: Epoch | None, is_random: bool) -> Array:
        total = len(self._applied.store)
        horizon = self._applied.pipeline.action_horizon or self._applied.rows.length("action")
        most = min(_MOST_DRAWS, max(_MOST_TARGETS // horizon, _ROWS_AT_ONCE))
        epochs = 1
        if is_random or epoch:
            epochs = math.ceil(_LEAST_DRAWS / total)
        if epoch is None:
            return np.tile(self._random.permutation(total), epochs)[:most]
        return np.concatenate([epoch(number) for number in range(epochs)])[:most]

    def _poses(self, rows: Array) -> Batch:
        pipeline = self._applied.pipeline
        wanted = {*POSE_ARRAYS, *JOINT_ARRAYS, *self._signals, "action_mask"}
        wanted |= {pipeline.state_array, pipeline.target_array}
        names = [name for name in self._reader.specs if name in wanted]
        batch = self._reader.small_arrays(rows, names)
        if "action_mask" not in batch and self._applied.store.holds("action_mask"):
            batch["action_mask"] = self._applied.store.read("action_mask", rows)
        return batch

    def _stand_in(self, rows: Array) -> Batch:
        """A user's function may look at any array, so it gets them all, with black frames."""
        reader = self._reader
        store = self._applied.store
        batch = reader.small_arrays(rows, [n for n in reader.specs if n not in reader.large])
        for name in reader.large:
            batch[name] = np.zeros((len(rows), *reader.specs[name].shape), reader.specs[name].dtype)
        tasks = [store.task_name(row) for row in rows.tolist()]
        texts = [(store.instructions(row) or ("",))[0] for row in rows.tolist()]
        return {"task": tasks, "instruction": texts} | batch | self._poses(rows)

    def _do_own_steps_move_the_hands(self) -> bool:
        """A trial tells, so that a function that only changes the frames is not run for long."""
        moved: list[str] = []

        def watched(step: Augmentation) -> Augmentation:
            def run(batch: Batch, generators: list[np.random.Generator]) -> Batch:
                before = {name: batch[name].copy() for name in self._signals if name in batch}
                batch = step(batch, generators)
                moved.extend(n for n in before if not np.array_equal(before[n], batch.get(n, ())))
                return batch

            return run  # type: ignore[return-value]

        steps = self._applied.pipeline.augment
        if all(map(is_built_in, steps)):
            return False
        steps = self._pipeline(steps).augment
        pipeline = self._pipeline(tuple(s if is_built_in(s) else watched(s) for s in steps))
        for _ in range(_TRIAL_DRAWS // _ROWS_WITH_FRAMES):
            rows = self._random.integers(len(self._applied.store), size=_ROWS_WITH_FRAMES)
            with np.errstate(invalid="ignore", divide="ignore"):
                pipeline(self._stand_in(rows), [self._random] * len(rows))
        return bool(moved)

    def _real_values(self, batch: Batch, name: str, rows: Array) -> Array:
        values = batch[name]
        signal = self._signals[name]
        is_sound = np.isfinite(values).reshape(len(values), -1).all(axis=1)
        if not is_sound.all() and signal.kind != "values":
            place = describe_row(self._applied.store, rows[is_sound.argmin()])
            raise DataError(f"{name} is NaN or infinite in {place}. Leave it out with `exclude=`.")
        if signal.moment == "commanded" and "action_mask" in batch:
            return values[batch["action_mask"]]
        axes = len(signal.dimensions or self._reader.specs[signal.name].shape)
        return values.reshape(-1, *values.shape[values.ndim - axes :])


def _blank_points(sampler: SamplePoints) -> Augmentation:
    def add(batch: Batch, generators: object) -> Batch:
        rows = len(next(iter(batch.values())))
        return batch | {POINTS: np.zeros((rows, sampler.count, 6 if sampler.colour else 3), "f4")}

    return add
