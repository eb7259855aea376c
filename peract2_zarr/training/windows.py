"""Which rows come before and after a row in its episode, wherever they lie in the store."""

import numpy as np

from peract2_zarr.messages.errors import DataError
from peract2_zarr.schema import Array
from peract2_zarr.store.reading.episodes import Links
from peract2_zarr.store.reading.joining import describe_row
from peract2_zarr.store.reading.store import Store


class Windows:
    """Rows are numbered as in the whole store. Only keyframes are history, or targets."""

    def __init__(self, whole: Store) -> None:
        keyframes = []
        # For each row, positions within `_keyframes`: where its episode's begin and end, how many
        # come before the row, and which is the first after it.
        self._first, self._end, self._before, self._after = np.empty((4, len(whole)), np.intp)
        count = 0
        for episode in whole.episodes:
            is_key = whole.is_keyframe(episode)[:-1]
            passed = count + np.cumsum(is_key)
            self._first[episode.rows] = count
            self._end[episode.rows] = passed[-1]
            self._before[episode.rows] = passed - is_key
            self._after[episode.rows] = passed
            keyframes.append(episode.rows[is_key])
            count = passed[-1]
        self._keyframes = np.concatenate(keyframes)
        if whole.metadata.edits or not whole.record(0):
            self._check_no_gaps(whole)

    def _check_no_gaps(self, whole: Store) -> None:
        """An edit of some rows, or other code, may have left rows of an episode out."""
        rows = self._keyframes
        is_first = self._before[rows] == self._first[rows]
        gaps = rows[~is_first & ~self._follow(whole, rows, is_first)]
        if len(gaps):
            raise DataError(
                f"The episodes are not whole: {describe_row(whole, gaps[0])} does not follow from "
                "the row before. Use the store that this one was taken from, or leave out "
                "`action_horizon=` and `frame_history=`."
            )

    def _follow(self, whole: Store, rows: Array, is_first: Array) -> Array:
        """Whether each row follows from the one before. Without poses, only the steps tell."""
        if not whole.hands:
            strides = np.diff(whole.read("frame_id", rows), prepend=0)
            is_thinned = any(edit.get("drop_idle") for edit in whole.metadata.edits)
            return is_thinned | (strides == strides[~is_first].min(initial=2**31 - 1))
        history = whole.read("proprioception")[rows]
        links = Links.of(history, whole.next_targets()[rows], self._first[rows, None])
        if history.shape[1] == 1 and not whole.metadata.commanded:
            return links.reached
        return links.reached | links.shifted

    def past(self, rows: Array, length: int) -> Array:
        """(rows, length) the keyframes before each row, padded with the first, and then the row."""
        places = self._before[rows, None] + np.arange(1 - length, 0)
        earlier = self._keyframes[np.maximum(places, self._first[rows, None])]
        return np.column_stack([earlier, rows])

    def ahead(self, rows: Array, length: int) -> tuple[Array, Array]:
        """(rows, length) the rows whose targets make each one's chunk, and which are no padding."""
        places = self._after[rows, None] + np.arange(length - 1)
        ends = self._end[rows, None]
        later = self._keyframes[np.minimum(places, ends - 1)]
        is_real = np.column_stack([np.ones(len(rows), bool), places < ends])
        return np.column_stack([rows, later]), is_real
