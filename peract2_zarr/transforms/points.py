"""One cloud of a fixed size from all cameras."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.extras import require
from peract2_zarr.messages.text import unknown
from peract2_zarr.schema import Array
from peract2_zarr.transforms.scene import Scene
from peract2_zarr.transforms.step import POINTS, Batch, RandomStep, as_box

_FIRST_DRAW = 3  # Pixels for each point, which is enough if the box holds a good third of them.
_SPARE = 1.3  # A later draw has so many times the pixels that are likely to be needed.
_ROWS_AT_ONCE = 16


class NoPointError(DataError):
    """`row` is a position in the batch, so that the caller can name it."""

    def __init__(self, row: int, box: Any) -> None:
        self.row = row
        self.box = box
        super().__init__(self.about(f"Row {row} of the batch"))

    def __reduce__(self) -> tuple[Any, ...]:
        return NoPointError, (self.row, self.box)

    def about(self, subject: str) -> str:
        if self.box is None:
            return f"{subject} has no depth in any pixel, so it has no point. Check the cameras."
        return f"{subject} has no point within {self.box}. Widen SamplePoints' box."


@dataclass(frozen=True)
class SamplePoints(RandomStep):
    """Add `points`, (rows, count, 6) float32: x, y, z in the world, then colour from 0 to 1.

    Pixels without a positive depth are left out. If fewer than `count` points remain, they repeat.

    Args:
        count: Points in each row.
        box: Two corners, `((x, y, z), (x, y, z))`. Only points between them are taken.
        method: `random`, or `farthest`, which spreads them evenly and needs the extra `points`.
        colour: Without it, a point is 3 numbers and no rgb is needed.
        colour_scale: The largest value of a point's colour, which is 1 or 255.
        seed: If it is given, the same frames always give the same points.
    """

    count: int = 1024
    box: Any = None
    method: Literal["random", "farthest"] = "random"
    colour: bool = True
    colour_scale: int = 1
    seed: int | None = None

    changes_the_scene = False

    def __post_init__(self) -> None:
        if not isinstance(self.count, int | np.integer) or not 1 <= self.count <= 10_000_000:
            raise UsageError(f"`count` is {self.count}, but has to be from 1 to 10,000,000.")
        if self.method not in ("random", "farthest"):
            raise UsageError(unknown("method", self.method, ("random", "farthest")))
        if self.box is not None:
            as_box("box", self.box)
        if self.colour_scale not in (1, 255):
            raise UsageError(f"`colour_scale` is {self.colour_scale}, but has to be 1 or 255.")

    @property
    def needs(self) -> tuple[str, ...]:
        if self.colour:
            return ("rgb",)
        return ()

    def apply(self, batch: Batch, generators: list[np.random.Generator]) -> Batch:
        scene = Scene(batch, self.box)
        # One draw, whatever the frames show, so that later steps treat a row's frames alike.
        seeds = []
        for generator in generators:
            seeds.append(generator.integers(2**63) if self.seed is None else self.seed)
        randoms = [np.random.default_rng(seed) for seed in seeds]
        chosen = np.empty((len(randoms), self.count), np.intp)
        for start in range(0, len(randoms), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(randoms)))
            chosen[rows] = self._pixels(scene, rows, randoms, _FIRST_DRAW * self.count)
        parts = [scene.places(chosen)]
        if self.colour:
            colours = scene.values(batch["rgb"], chosen)
            white = 255 if colours.dtype == np.uint8 else 1
            parts.append(colours / (white / self.colour_scale))
        points = np.empty((*chosen.shape, 3 * len(parts)), np.float32)
        np.concatenate(parts, out=np.moveaxis(points, -1, 0), casting="same_kind")
        return batch | {POINTS: scene.on_its_device(points)}

    def _pixels(
        self, scene: Scene, rows: Array, randoms: list[np.random.Generator], drawn: int
    ) -> Array:
        """(rows, count) the numbers of the chosen pixels, counted through the whole batch.

        So many pixels are `drawn` first, since finding the places of all would take far longer.
        """
        if self.method != "random" or drawn > scene.pixels / 4:
            return np.array([self._from_all(scene, row, randoms[row]) for row in rows])
        draws = [randoms[row].choice(scene.pixels, drawn, replace=False) for row in rows]
        numbers = np.array(draws) + rows[:, None] * scene.pixels
        are_inside = scene.are_inside(scene.places(numbers))
        found = np.cumsum(are_inside, axis=1)
        has_enough = found[:, -1] >= self.count
        chosen = np.empty((len(rows), self.count), np.intp)
        are_taken = are_inside & (found <= self.count) & has_enough[:, None]
        chosen[has_enough] = numbers[are_taken].reshape(-1, self.count)
        for at in np.flatnonzero(~has_enough).tolist():
            more = int(drawn * _SPARE * self.count / max(found[at, -1], 1))
            chosen[at] = self._pixels(scene, rows[at : at + 1], randoms, more)
        return chosen

    def _from_all(self, scene: Scene, row: int, random: np.random.Generator) -> Array:
        places = scene.all_places(row)
        inside = np.flatnonzero(scene.are_inside(places))
        if not len(inside):
            raise NoPointError(int(row), self.box)
        return row * scene.pixels + inside[self._choose(places.take(inside, axis=1), random)]

    def _choose(self, places: Array, random: np.random.Generator) -> Array:
        found = places.shape[1]
        if found <= self.count:
            return np.resize(random.permutation(found), self.count)
        if self.method == "random":
            return random.choice(found, self.count, replace=False)
        # The library always starts from a point of its own choice, so the order is what varies.
        order = np.roll(np.arange(found), random.integers(found))
        candidates = np.ascontiguousarray(places[:, order].T, np.float32)
        depth = min(7, found.bit_length() - 1)
        sample = require("fpsample").bucket_fps_kdline_sampling
        return order[sample(candidates, int(self.count), h=depth, start_idx=0)]
