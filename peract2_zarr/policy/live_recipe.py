"""The recipe that an adapter runs, from what its caller gives."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.recipe import Recipe
from peract2_zarr.recipe.applied import apply_recipe, check_same_options
from peract2_zarr.recipe.pipeline import is_built_in
from peract2_zarr.recipe.saved import OPTIONS
from peract2_zarr.store.reading.store import StoresLike

# A loader's keywords that concern only which rows come when.
_SAMPLING = (
    "batch_size",
    "shuffle",
    "drop_last",
    "balance_tasks",
    "weights",
    "store_weights",
    "rank",
    "world_size",
    "even_batches",
    "threads",
    "prefetch",
    "pin_memory",
    "cache_mb",
)


def recipe_of(given: Recipe | StoresLike, keywords: Mapping[str, Any]) -> Recipe:
    """`keywords` are those of a loader."""
    keywords = {k: v for k, v in keywords.items() if k not in _SAMPLING and v is not None}
    given = keywords.pop("recipe", given)
    if isinstance(given, Mapping):
        raise UsageError("That is a state_dict. Pass it to PolicyAdapter.from_state_dict.")
    if "transform" in keywords or (isinstance(given, Recipe) and given.transform is not None):
        raise UsageError(
            "The adapter cannot undo a `transform`. Leave it out, as `recipe.without_own_steps()` "
            "does, and call it yourself on what encode gives."
        )
    if isinstance(given, Recipe):
        seed = keywords.pop("seed", given.seed)
        others = [name for name in keywords if name not in OPTIONS]
        if others:
            raise UsageError(f"With a recipe, the adapter takes no {listing(others)}.")
        check_same_options(given, keywords)
        recipe = dataclasses.replace(given, seed=seed)
    else:
        recipe = _from_store(given, keywords)
    steps = [step for step in recipe.augment if is_built_in(step) or step in recipe.samplers]
    return dataclasses.replace(recipe, augment=tuple(steps))


def _from_store(store: StoresLike, keywords: dict[str, Any]) -> Recipe:
    if keywords.get("normalise"):
        raise UsageError(
            "The statistics for `normalise` are the loader's. Give the adapter `loader.recipe`, "
            "in place of the store and the options."
        )
    options = {name: keywords.pop(name) for name in (*OPTIONS, "augment") if name in keywords}
    seed = keywords.pop("seed", 0)
    return apply_recipe(store, None, options, keywords, seed).recipe


def with_live_settings(recipe: Recipe, live: Mapping[str, Any]) -> Recipe:
    """Whatever is not None in `live` replaces what the store's source was like."""
    if recipe.live is None:
        raise UsageError(f"No observation can be encoded for this recipe. {recipe.why_not_live}")
    given = {name: value for name, value in live.items() if value is not None}
    settings = dict(recipe.live.settings)
    if "embedded_depth" in given:
        settings["depth_units"] = {}
    if "calibrated_size" in given or "cropped" in given:
        settings.update(calibrated_size=None, cropped=False, rescale_intrinsics=False)
    if recipe.live.gripper_ranges_differ and "gripper_range" not in given:
        raise UsageError(
            "The model was trained on grippers of several ranges. Pass this robot's as "
            "`gripper_range=`, which is (0, 1) for shares of fully open."
        )
    if recipe.samplers and "depth" not in recipe.rows.kinds:
        raise UsageError("The points came from stored clouds, which no observation gives.")
    own = dataclasses.replace(recipe.live, settings=settings | given, gripper_ranges_differ=False)
    return dataclasses.replace(recipe, live=own)
