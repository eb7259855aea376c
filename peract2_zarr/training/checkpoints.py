"""The recipe within a loader's checkpoint."""

from collections.abc import Mapping
from typing import Any

from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import bullets, differences
from peract2_zarr.recipe import Recipe
from peract2_zarr.recipe.saved import OPTIONS
from peract2_zarr.recipe.scaling import Scaling


def check_same_recipe(state: Mapping[str, Any], recipe: Recipe) -> None:
    """Raise unless the model gets what it got. Augmentation may change if the statistics stay."""
    if "recipe" not in state:  # Users hold states without one.
        return
    saved = state["recipe"]
    now = recipe.described()
    found = differences(_inputs(saved), _inputs(now), ("saved", "now"))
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
    options = {name: recipe[name] for name in (*OPTIONS, "cameras")}
    return options | {"SamplePoints": samplers, "normalised": sorted(recipe["statistics"])}
