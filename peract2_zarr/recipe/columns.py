"""Which columns of `command` are relative to which of `state`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.model.kinematics import TURN
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.model.signals import COMMAND, STATE
from peract2_zarr.recipe.pipeline import Seam
from peract2_zarr.selection.filters import several
from peract2_zarr.store.reading.store import Store

Pairs = tuple[tuple[int, int], ...]


def relative_pairs(given: Any, rows: RowSpec) -> Pairs:
    """`given` lists columns, maps them to the state's, or is None for the robot file's."""
    if given is None and rows.robot is not None:
        given = rows.robot.relative_columns or None
    if given is None:
        pairs = rows.robot.joint_pairs() if rows.robot else ()
        if not pairs:
            raise UsageError(
                "Nothing says which columns are positions, and a gripper or a velocity must not "
                "be subtracted. Name those that are with `relative_columns=`, such as [0, 1, 2]."
            )
        return pairs
    found = []
    for item in given.items() if isinstance(given, Mapping) else several(given):
        if isinstance(item, tuple | list):
            found.append((_column(item[0], COMMAND, rows), _column(item[1], STATE, rows)))
        else:
            own = _column(item, COMMAND, rows)
            found.append((own, _partner(own, rows)))
    if not found or len(dict(found)) < len(found):
        raise UsageError("`relative_columns` has to name at least one column, and each once.")
    return tuple(found)


def _names(array: str, rows: RowSpec) -> tuple[str, ...]:
    return next((signal.columns or () for signal in rows.own_signals if signal.name == array), ())


def _column(given: Any, array: str, rows: RowSpec) -> int:
    names = _names(array, rows)
    width = rows.arrays[array].shape[0]
    if isinstance(given, str) and names.count(given) == 1:
        return names.index(given)
    if not isinstance(given, str) and given in range(width):
        return int(given)
    raise UsageError(f"In {array}: {unknown('column', given, names or range(width))}")


def _partner(column: int, rows: RowSpec) -> int:
    """The one of that name. Otherwise only vectors of one width can be matched by position."""
    own = _names(COMMAND, rows)
    theirs = _names(STATE, rows)
    if own and theirs.count(own[column]) == 1:
        return theirs.index(own[column])
    if rows.arrays[STATE].shape == rows.arrays[COMMAND].shape and set(own).isdisjoint(theirs):
        return column
    title = own[column] if own else column
    raise UsageError(
        f"It is not known which column of state belongs to the command's {title!r}. Pass "
        f"relative_columns as a dict, such as {{{title!r}: {(theirs or (0,))[0]!r}}}."
    )


def seams_in(store: Store, action_space: str, pairs: Pairs | None) -> tuple[Seam, ...]:
    """Of the joints that wrap around in any of the store's episodes, in the terms of an action."""
    lows: dict[tuple[int, int], float] = {}
    for record in store.metadata.episodes:
        lows |= {(hand, joint): low for hand, joint, low in record.seams or ()}
    if action_space == "joints":
        return tuple(Seam(place, low, TURN) for place, low in sorted(lows.items()))
    robot = store.metadata.robot
    if action_space != "recorded" or robot is None or not robot.knows_columns:
        return ()
    found = {}
    for (hand, joint), low in lows.items():
        told = robot.arms[hand].commanded.joints
        if told is None or told.columns[joint] not in [
            (COMMAND, column) for column, _ in pairs or ()
        ]:
            continue
        zero, scale = (
            np.broadcast_to(factor, len(told.columns))[joint] for factor in (told.zero, told.scale)
        )
        ends = zero + np.array([low, low + TURN]) / scale
        place = (told.columns[joint][1],)
        found[place] = Seam(place, float(ends.min()), float(np.ptp(ends)))
    return tuple(found.values())
