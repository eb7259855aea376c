"""Where a loader stands: which epoch and batch its next iteration starts with."""

from typing import NamedTuple

from peract2_zarr.messages.errors import UsageError

_MOST_LOOKS = 8  # More in a row are a loop that takes one batch of each iteration.


class Place(NamedTuple):
    epoch: int
    batch: int


class Position:
    """It is a loader's `sampler`, since that is where trainers call `set_epoch`."""

    def __init__(self) -> None:
        self.start = Place(0, 0)  # Of the next iteration.
        self.reached = Place(0, 0)  # Of the first batch that has not been handed out.
        self.is_in_last_batch = False  # It has been handed out, and the loop has not asked again.
        self._resumes_at_end = False  # A state that was saved there has been loaded.
        self._gives_nothing = False
        self._look: Place | None = None  # Where the last iteration began, if it gave one batch.
        self._looks = 0

    def set_epoch(self, epoch: int) -> None:
        if epoch < 0:
            raise UsageError(f"`epoch` is {epoch}, but has to be 0 or more.")
        if self._look is not None and self._look.epoch == epoch:
            self.start = self.reached = self._look
        self._look = None
        self._gives_nothing = self._resumes_at_end and epoch == self.start.epoch - 1
        if epoch != self.start.epoch and not self._gives_nothing:
            self.load(Place(epoch, 0), is_in_last_batch=False)

    def load(self, place: Place, is_in_last_batch: bool) -> None:
        self.start = self.reached = place
        self.is_in_last_batch = self._resumes_at_end = is_in_last_batch
        self._gives_nothing = False
        self._look = None

    def begin(self, world_size: int) -> Place | None:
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
        self.start = Place(place.epoch + 1, 0)
        return place

    def hand_out(self, place: Place, batches: int) -> None:
        self.is_in_last_batch = place.batch + 1 == batches
        if self.is_in_last_batch:
            self.reached = Place(place.epoch + 1, 0)
        else:
            self.reached = Place(place.epoch, place.batch + 1)

    def go_on(self) -> None:
        """The loop has asked for another batch."""
        self.is_in_last_batch = False
        self._look = None
        self._looks = 0
