"""The steps that a loader's options stand for, in their order. A policy runs the same."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from peract2_zarr.geometry.poses import RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.schema import CALIBRATED_DEPTH, Array
from peract2_zarr.transforms.formats import ConvertRotation, PointClouds, RelativeActions
from peract2_zarr.transforms.images import ColourJitter
from peract2_zarr.transforms.points import SamplePoints
from peract2_zarr.transforms.step import CLOUDS, Augmentation, Batch, RandomStep


@dataclass(frozen=True)
class Pipeline:
    """Augmentation comes first, while everything is still in the world's frame and in xyzw."""

    augment: tuple[Augmentation, ...]
    relative_actions: bool
    rotation: RotationFormat
    point_clouds: bool

    @classmethod
    def of(
        cls,
        cameras: Sequence[str],
        augment: Augmentation | Sequence[Augmentation] | None,
        relative_actions: bool,
        rotation: RotationFormat,
        point_clouds: bool,
    ) -> "Pipeline":
        steps = [augment] if callable(augment) else list(augment or ())
        for step in steps:
            fixed = isinstance(step, ConvertRotation | PointClouds | RelativeActions)
            if fixed or isinstance(step, type) or not callable(step):
                raise UsageError(
                    f"augment holds {step!r}. It takes random steps, such as RandomRigid(), and "
                    "functions of a batch and its generators. The other steps are options."
                )
        for earlier, later in itertools.combinations(steps, 2):
            is_scaled = isinstance(earlier, SamplePoints) and earlier.colour_scale != 1
            if is_scaled and isinstance(later, ColourJitter):
                raise UsageError("Put ColourJitter before a SamplePoints that has a colour_scale.")
        ConvertRotation(rotation)
        bound = [s.for_cameras(cameras) if isinstance(s, RandomStep) else s for s in steps]
        return cls(tuple(bound), relative_actions, rotation, point_clouds)

    def needs(self, exists: Callable[[str], bool]) -> list[str]:
        """The arrays that its steps read, given which ones the data has."""
        names = [n for step in self.augment if isinstance(step, RandomStep) for n in step.needs]
        samples = any(isinstance(step, SamplePoints) for step in self.augment)
        stored = [name for name in CLOUDS if exists(name) and not exists("depth")]
        if self.point_clouds or (samples and not stored):
            names += CALIBRATED_DEPTH
        return [*names, *stored * samples, *["proprioception"] * self.relative_actions]

    def __call__(
        self, batch: Batch, generators: Sequence[np.random.Generator], cloud: Array | None = None
    ) -> Batch:
        """`cloud` is where to write the point clouds."""
        for step in self.augment:
            batch = step(batch, generators)
        if self.point_clouds:
            batch = PointClouds()(batch, cloud)
        if self.relative_actions:
            batch = RelativeActions()(batch)
        return ConvertRotation(self.rotation)(batch)

    def inverse(self, batch: Batch) -> Batch:
        """Bring `action` back to the world's frame and to xyzw."""
        batch = ConvertRotation(self.rotation).inverse(batch)
        return RelativeActions().inverse(batch) if self.relative_actions else batch
