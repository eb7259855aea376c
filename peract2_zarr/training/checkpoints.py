"""The recipe within a loader's checkpoint."""

from collections.abc import Mapping
from typing import Any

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
