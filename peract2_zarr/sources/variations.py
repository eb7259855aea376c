"""One variation for each text of a task, although every dataset numbers its texts by itself."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from peract2_zarr.sources.protocol import EpisodeRef

Variations = dict[str, dict[str, int]]
"""By task and by text."""


def with_variations(refs: Sequence[EpisodeRef], known: Variations) -> list[EpisodeRef]:
    """A text that is not `known` keeps its dataset's number if that is free. Train comes first."""
    numbers = defaultdict(dict, {task: dict(by_text) for task, by_text in known.items()})
    taken = defaultdict(set, {task: set(by_text.values()) for task, by_text in known.items()})
    displaced = []
    for ref in sorted(refs, key=lambda ref: (_is_held_out(ref), ref.path)):
        if ref.text is None or ref.text in numbers[ref.task]:
            continue
        own = ref.recording.stated_variation() or 0
        if own in taken[ref.task] or own < 0:
            displaced.append((ref.task, ref.text))
        else:
            numbers[ref.task][ref.text] = own
            taken[ref.task].add(own)
    free = {task: max(numbers, default=-1) + 1 for task, numbers in taken.items()}
    for task, text in displaced:
        if text not in numbers[task]:
            numbers[task][text] = free[task]
            free[task] += 1
    numbered = []
    for ref in refs:
        if ref.text is not None:
            ref = dataclasses.replace(ref, variation=numbers[ref.task][ref.text])
        numbered.append(ref)
    return numbered


def _is_held_out(ref: EpisodeRef) -> bool:
    return ref.split is not None and not ref.split.lower().startswith("train")
