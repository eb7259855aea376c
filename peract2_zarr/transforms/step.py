"""What all random steps share: their generators, and the care not to leave an array stale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.fields import FIELDS
from peract2_zarr.schema import Array

Batch = dict[str, Any]
"""Arrays or tensors by name, each with the rows first. Texts are lists."""
Random = np.random.Generator | Sequence[np.random.Generator]
"""One generator for the batch, or one for each row."""

POINT_CLOUD = "point_cloud"
POINTS = "points"
CLOUDS = (POINT_CLOUD, "pcd")  # (rows, cameras, 3, H, W); 3D FlowMatch Actor stores the second.
_UNDERSTOOD = {*FIELDS, *CLOUDS, POINTS, "task", "instruction"}


@dataclass(frozen=True, kw_only=True)
class RandomStep:
    """A step never changes the arrays that it is given."""

    keep: Sequence[str] = ()
    """Arrays of your own that stay true under this step."""

    drops: ClassVar[tuple[str, ...]] = ()  # Arrays that it makes untrue, and so drops.
    widens: ClassVar[tuple[str, ...]] = ()  # Those that it gives in float32 or wider.
    overwrites: ClassVar[tuple[str, ...]] = ()  # NumPy arrays into which `apply` writes.
    changes_the_scene: ClassVar[bool] = True
    moves_the_hands: ClassVar[bool] = False

    @property
    def needs(self) -> tuple[str, ...]:
        """Arrays that a loader has to read for it, even if they are not selected."""
        return ()

    def for_cameras(self, cameras: Sequence[str]) -> "RandomStep":
        """The step for batches that hold these cameras."""
        return self

    def __call__(self, batch: Batch, random: Random) -> Batch:
        """Apply the step, without changing the arrays that it is given.

        Args:
            batch: Arrays or tensors by name, each of the shape (rows, ...).
            random: One NumPy generator, or one for each row.

        Returns:
            A new batch.
        """
        frames = [name for name in self.overwrites if isinstance(batch.get(name), np.ndarray)]
        return self.in_place(batch | {name: batch[name].copy() for name in frames}, random)

    def in_place(self, batch: Batch, random: Random) -> Batch:
        """The same for a batch whose arrays are contiguous, and are of no use to anybody else."""
        name = type(self).__name__
        lacking = [array for array in self.needs if array not in batch]
        if lacking:
            raise UsageError(f"{name} needs {listing(lacking)}, which the batch lacks.")
        doubtful = []
        if self.changes_the_scene:
            doubtful = self._doubtful(batch)
        if doubtful:
            raise UsageError(
                f"{name} cannot tell whether {listing(doubtful)} stays true. Leave it out with "
                f"arrays=, or pass keep={doubtful} to {name} if it does."
            )
        rows = len(next(iter(batch.values())))
        if isinstance(random, np.random.Generator):
            generators = [random] * rows
        else:
            generators = list(random)
        if len(generators) != rows:
            raise UsageError(f"{name} got {len(generators)} generators for {rows} rows.")
        return self.apply({n: v for n, v in batch.items() if n not in self.drops}, generators)

    def _doubtful(self, batch: Batch) -> list[str]:
        """One number or text a row, such as a reward or a label, is taken to stay true."""
        keep = [self.keep] if isinstance(self.keep, str) else self.keep
        doubtful = []
        for name, values in batch.items():
            shape = tuple(getattr(values, "shape", ()))
            is_unknown = name not in _UNDERSTOOD and name not in keep and len(shape) > 1
            is_odd_cloud = name in CLOUDS and (len(shape) != 5 or shape[2] != 3)
            if is_unknown or is_odd_cloud:
                doubtful.append(name)
        return doubtful

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        """`batch` is a copy of the dict, whose entries may be replaced."""
        raise NotImplementedError


Augmentation = RandomStep | Callable[[Batch, Sequence[np.random.Generator]], Batch]


def draw(generators: Sequence[np.random.Generator], *shape: int) -> Array:
    """(rows, *shape), uniform from -1 to 1."""
    return 2 * np.array([generator.random(shape) for generator in generators]) - 1


def as_box(name: str, box: Any) -> Array:
    """(2, 3): the lowest corner and the highest."""
    if np.size(box) == 6:
        corners = np.array(box, float).reshape(2, 3)
    else:
        corners = np.ones((2, 3))
    if np.shape(box) not in ((6,), (2, 3)) or not (corners[0] < corners[1]).all():
        raise UsageError(f"`{name}` is {box}, but has to be two corners: (x, y, z) low, then high.")
    return corners


def check_range(name: str, value: Any, least: float, most: float) -> None:
    values = np.asarray(value, float)
    if not ((least <= values) & (values <= most)).all():
        raise UsageError(f"`{name}` is {value}, but has to be from {least:g} to {most:g}.")
