"""Cameras with depth have to see one and the same scene. If not, find the mistake to blame."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from peract2_zarr.inspection.audit.findings import Problem
from peract2_zarr.inspection.audit.mistakes import MISTAKES, undone
from peract2_zarr.inspection.audit.moments import Moment, cameras_in, is_fixed
from peract2_zarr.inspection.audit.overlap import ENOUGH, Counts, Overlap, overlap_of, total
from peract2_zarr.messages.text import listing

_CONVINCING = 150  # Points for each moment. A wrong guess can put a few on the table by chance.
_SLIGHT = 0.005  # A share of conflicts. Sound cameras in a simulator have less.
_LITTLE = 0.1  # Sound sensors have less.
_GAIN = 8  # Undoing a mistake has to bring the share of conflicts down by this factor.

Group = tuple[str, ...]


class Rig:
    """How each two of some cameras overlap."""

    def __init__(self, moments: Sequence[Moment], like: "Rig | None" = None, changed: Group = ()):
        """Pairs without a `changed` camera are taken from `like`."""
        self.moments = moments
        self.cameras = cameras_in(moments)
        self.pairs: dict[tuple[str, str], Overlap] = {}
        for pair in itertools.combinations(self.cameras, 2):
            if like is not None and set(changed).isdisjoint(pair):
                self.pairs[pair] = like.pairs[pair]
            else:
                self.pairs[pair] = overlap_of(moments, *pair)

    def overlaps(self, group: Collection[str], among: Collection[str] = ()) -> list[Overlap]:
        """Between the group's cameras and any others, or only those `among`."""
        allowed = {*group, *(among or self.cameras)}
        pairs = [pair for pair in self.pairs if set(pair) & set(group) and set(pair) <= allowed]
        return [self.pairs[pair] for pair in pairs]

    def counts(self, group: Collection[str], among: Collection[str] = ()) -> Counts:
        return total([Counts(), *(overlap.counts for overlap in self.overlaps(group, among))])

    def agrees(self, camera: str) -> bool:
        """With another camera, unless more that agree with any others contradict it."""
        supported: set[str] = set()
        for pair, overlap in self.pairs.items():
            if overlap.agrees:
                supported.update(pair)
        overlaps = self.overlaps([camera], among=supported)
        agreeing = sum(overlap.agrees for overlap in overlaps)
        return agreeing > 0 and sum(overlap.conflicts for overlap in overlaps) <= agreeing

    def conflicts(self, camera: str) -> int:
        """With how many other cameras."""
        return sum(overlap.conflicts for overlap in self.overlaps([camera]))

    def is_suspect(self, camera: str) -> bool:
        counts = self.counts([camera])
        has_conflicts = counts.conflict > _SLIGHT and counts.in_empty_space > ENOUGH / 2
        return has_conflicts or not self.agrees(camera)


class _Remedy(NamedTuple):
    group: Group
    cause: str
    counts: Counts  # Of the whole rig, once it is applied.


def disagreements(rig: Rig) -> Iterator[Problem]:
    suspect = [camera for camera in rig.cameras if rig.is_suspect(camera)]
    if not suspect or len(rig.cameras) < 2:
        return
    remedies = _remedies(rig, _groups(rig, suspect), among=())
    if remedies:
        yield _explained(rig, remedies)
        return
    # There are several mistakes, or an unknown one. Each camera is held against the sound ones.
    agreeing = [camera for camera in rig.cameras if rig.agrees(camera)]
    unexplained = []
    for camera in (camera for camera in suspect if camera not in agreeing):
        remedies = []
        if agreeing:
            remedies = _remedies(rig, [(camera,)], among=agreeing)
        if remedies:
            yield _explained(rig, remedies)
        elif rig.conflicts(camera):
            unexplained.append(camera)
    if not agreeing:  # Then the one in the most conflicts is the likeliest.
        most = max(map(rig.conflicts, unexplained), default=0)
        unexplained = [camera for camera in unexplained if rig.conflicts(camera) == most]
    if unexplained:
        yield _problem(rig, tuple(unexplained), None)


def _groups(rig: Rig, suspect: Sequence[str]) -> list[Group]:
    """A mistake is one camera's, or that of all which were calibrated in one way."""
    fixed = tuple(camera for camera in rig.cameras if is_fixed(rig.moments, camera))
    moving = tuple(camera for camera in rig.cameras if camera not in fixed)
    groups = [*((camera,) for camera in suspect), fixed, moving, tuple(rig.cameras)]
    return [group for group in dict.fromkeys(groups) if group and set(group) <= set(suspect)]


def _remedies(rig: Rig, groups: Sequence[Group], among: Sequence[str]) -> list[_Remedy]:
    """Those that restore agreement, the best first."""
    found = []
    for group, cause in itertools.product(groups, MISTAKES):
        mended = Rig(undone(rig.moments, group, cause), rig, group)
        if _restores(rig, mended, group, among):
            found.append(
                _Remedy(group, cause, mended.counts([*group, *(among or rig.cameras)], among))
            )
    return sorted(found, key=lambda remedy: remedy.counts.conflict)


def _restores(rig: Rig, mended: Rig, group: Group, among: Sequence[str]) -> bool:
    for camera in group:
        own = mended.counts([camera], among)
        if own.on_surface < _CONVINCING * len(rig.moments) or own.conflict > _LITTLE:
            return False
    pairs = zip(rig.overlaps(group, among), mended.overlaps(group, among), strict=True)
    are_settled = [now.agrees for then, now in pairs if then.conflicts]
    if are_settled and not any(are_settled):  # The cameras only look away from each other.
        return False
    before = rig.counts(group, among)
    after = mended.counts(group, among)
    if before.in_empty_space <= ENOUGH and not all(map(rig.agrees, group)):  # It saw nothing.
        return after.conflict < _LITTLE / 2 and all(map(mended.agrees, group))
    return _GAIN * after.conflict < before.conflict and after.on_surface > 0.8 * before.on_surface


def _explained(rig: Rig, remedies: Sequence[_Remedy]) -> Problem:
    """In a symmetric scene several remedies may do equally well, and then none is named."""
    best, *others = remedies
    rivals = []
    for other in others:
        has_few_conflicts = other.counts.in_empty_space <= 2 * best.counts.in_empty_space + 5
        if has_few_conflicts and other.counts.on_surface > 0.7 * best.counts.on_surface:
            rivals.append(other)
    named: set[str] = set()
    for remedy in (best, *rivals):
        named.update(remedy.group)
    group = tuple(camera for camera in rig.cameras if camera in named)
    if all(rival.cause == best.cause for rival in rivals):
        return _problem(rig, best.group, best.cause)
    return _problem(rig, group, None)


def _problem(rig: Rig, group: Group, cause: str | None) -> Problem:
    counts = rig.counts(group)
    found = f"No surface of {listing(group)} is where another camera sees it"
    if counts.in_empty_space > ENOUGH / 2:
        found = (
            f"The depth of {listing(group)} disagrees with the other cameras: "
            f"{counts.conflict:.0%} of the points that can be compared lie in space that a camera "
            "sees as empty"
        )
    advice = f"The cameras agree if {cause}"
    if cause is None:
        advice = (
            "Check the extrinsics, the depth's unit and clipping planes, and that the frames are "
            "that camera's"
        )
    values = {"share_in_empty_space": counts.conflict, "points_that_agree": counts.on_surface}
    return Problem("cameras_disagree", f"{found}. {advice}.", values, group, cause)
