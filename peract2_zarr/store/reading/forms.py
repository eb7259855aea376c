"""What has to be equal for the rows of two stores to go together."""

from collections.abc import Iterable
from typing import Any

from peract2_zarr.schema import ID_ARRAYS
from peract2_zarr.store.format.metadata import StoreMetadata
from peract2_zarr.store.reading.store import Store

ACTION_ARRAYS = ("action", "action_joints")
SAME_RATE = 1.1  # The most by which one rate may exceed another that counts as the same.


def form_of(store: Store, names: Iterable[str]) -> dict[str, Any]:
    """Of some of a store's arrays. Ids can be made to fit, so they are no part of it."""
    names = [name for name in names if name not in ID_ARRAYS]
    form: dict[str, Any] = {}
    for name in names:
        form[name] = str(store.spec(name))
        meta = store._files.stored(name).meta
        if meta.spec.dtype.kind == "O" and not meta.holds_text:
            form[name] += f" as {meta.codecs[0]['id'] if meta.codecs else 'they are'}"
    is_filmed = not store._files.camera_wise.isdisjoint(names)
    lacking = {name: store._cameras_without(name) for name in names}
    form["cameras"] = list(store.cameras) if is_filmed else []
    form["cameras without"] = {name: cameras for name, cameras in lacking.items() if cameras}
    form["actions"] = store.metadata.action
    form["commanded parts of the targets"] = store.metadata.commanded or []
    form["blank"] = [name for name in store.metadata.blank if name in names]
    return form


def spacings_of(metadata: StoreMetadata) -> list[float | str]:
    """How far ahead its targets lie: at "keyframes", at so many seconds, or at "steps".

    The last stands for an unknown rate. The list is empty if the store does not tell.
    """
    rates = {metadata.rate_of(record) for record in metadata.episodes} or {None}
    spacings: set[float | str] = set()
    for settings in metadata.known_settings():
        rules = settings["keyframes"]
        if rules["rules"] != ["stride"]:
            spacings.add("keyframes")
            continue
        own_rates = {settings["fps"]} if settings["fps"] else rates
        for rate in own_rates:
            spacings.add("steps" if rate is None else rules["stride"] / rate)
    return sorted(spacings, key=str)


def have_one_spacing(first: list[float | str], second: list[float | str]) -> bool:
    """Whether two results of `spacings_of` may mean the same. Rates may differ by a tenth."""

    def is_among(spacing: float | str, others: list[float | str]) -> bool:
        return any(_are_alike(spacing, other) for other in others)

    if not first or not second:
        return True
    return all(is_among(s, second) for s in first) and all(is_among(s, first) for s in second)


def _are_alike(one: float | str, other: float | str) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return (one == "keyframes") == (other == "keyframes")
    return max(one, other) <= SAME_RATE * min(one, other)


def describe_spacings(spacings: list[float | str]) -> str:
    words = []
    for s in spacings:
        words.append(f"the next {s[:-1]}" if isinstance(s, str) else f"{s:.3g} s ahead")
    return " or ".join(words)
