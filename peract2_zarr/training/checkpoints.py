"""A loader's checkpoint: the recipe in it, and the batch with which the next iteration starts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, differences
from peract2_zarr.model.row_spec import RowSpec, row_differences
from peract2_zarr.recipe import Recipe
from peract2_zarr.recipe.saved import OPTIONS
from peract2_zarr.recipe.scaling import Scaling
from peract2_zarr.store.format.upgrade import upgraded_loader_state


def check_same_recipe(state: Mapping[str, Any], recipe: Recipe) -> None:
    """Raise unless the model gets what it got. Augmentation may change if the statistics stay."""
    saved = upgraded_loader_state(state)["recipe"]
    if saved is None:
        return
    now = recipe.described()
    found = differences(_inputs(saved), _inputs(now), ("saved", "now"))
    rows = RowSpec.from_json(saved["rows"])
    shared = [name for name in recipe.rows.arrays if name in rows.arrays]
    found = found or row_differences(rows, recipe.rows, ("saved", "now"), shared)
    for name, scaling in recipe.statistics.items():
        if not found and not scaling.is_close_to(Scaling(**saved["statistics"][name])):
            found.append(f"the statistics of {name}")
    if found:
        raise UsageError(
            f"The loader's state was saved with another recipe:{bullets(found)}Make the loader "
            "with the same options, or with `recipe=Recipe.from_state_dict(state)`."
        )


def _inputs(recipe: Mapping[str, Any]) -> dict[str, Any]:
    samplers = [step for step in recipe["augment"] if step.get("step") == "SamplePoints"]
    options = {name: recipe.get(name) for name in (*OPTIONS, "cameras")}
    return options | {"SamplePoints": samplers, "normalised": sorted(recipe["statistics"])}


_MOST_LOOKS = 8  # More in a row are a loop that takes one batch of each iteration.


class EpochPosition(NamedTuple):
    epoch: int
    batch: int


class Position:
    """It is a loader's `sampler`, since that is where trainers call `set_epoch`."""

    def __init__(self) -> None:
        self.start = EpochPosition(0, 0)  # Of the next iteration.
        self.reached = EpochPosition(0, 0)  # Of the first batch that has not been handed out.
        self.is_in_last_batch = False  # It has been handed out, and the loop has not asked again.
        self._resumes_at_end = False  # A state that was saved there has been loaded.
        self._gives_nothing = False
        self._look: EpochPosition | None = (
            None  # Where the last iteration began, if it gave one batch.
        )
        self._looks = 0

    def set_epoch(self, epoch: int) -> None:
        if epoch < 0:
            raise UsageError(f"`epoch` is {epoch}, but has to be 0 or more.")
        if self._look is not None and self._look.epoch == epoch:
            self.start = self.reached = self._look
        self._look = None
        self._gives_nothing = self._resumes_at_end and epoch == self.start.epoch - 1
        if epoch != self.start.epoch and not self._gives_nothing:
            self.load(EpochPosition(epoch, 0), is_in_last_batch=False)

    def load(self, place: EpochPosition, is_in_last_batch: bool) -> None:
        self.start = self.reached = place
        self.is_in_last_batch = self._resumes_at_end = is_in_last_batch
        self._gives_nothing = False
        self._look = None

    def begin(self, world_size: int) -> EpochPosition | None:
        """Where an iteration starts. None if all batches of its epoch have been handed out.

        Among several ranks a look at one batch is no epoch, since the others may not have looked.
        """
        self.is_in_last_batch = self._resumes_at_end = False
        if self._gives_nothing:
            self._gives_nothing = False
            return None
        place = self.start
        if self._look is not None and world_size > 1 and self._looks <= _MOST_LOOKS:
            place = self._look
        self._look = self.reached = place
        self._looks += 1
        self.start = EpochPosition(place.epoch + 1, 0)
        return place

    def hand_out(self, place: EpochPosition, batches: int) -> None:
        self.is_in_last_batch = place.batch + 1 == batches
        if self.is_in_last_batch:
            self.reached = EpochPosition(place.epoch + 1, 0)
        else:
            self.reached = EpochPosition(place.epoch, place.batch + 1)

    def go_on(self) -> None:
        """The loop has asked for another batch."""
        self.is_in_last_batch = False
        self._look = None
        self._looks = 0
