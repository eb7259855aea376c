"""A recipe's fields as plain values, which JSON and `torch.load` take, and back."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import msgspec

from peract2_zarr import transforms
from peract2_zarr.geometry.backend import to_numpy
from peract2_zarr.geometry.poses import RotationFormat
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.recipe.live import Live
from peract2_zarr.recipe.pipeline import ActionSpace, Pipeline, Seam, is_built_in
from peract2_zarr.recipe.scaling import Mode, Scaling
from peract2_zarr.store.format.upgrade import RECIPE_VERSION, RECIPE_VERSION_KEY, upgraded_recipe

OPTIONS = (
    "relative_actions",
    "rotation",
    "point_clouds",
    "action_space",
    "action_horizon",
    "frame_history",
    "normalise",
    "relative_columns",
    "normalise_arrays",
)
_STEPS = ("RandomRigid", "RandomZoom", "ColourJitter", "Mirror", "SamplePoints")


class _Saved(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    augment: list[dict[str, Any]]
    relative_actions: bool
    rotation: RotationFormat
    point_clouds: bool
    action_space: ActionSpace = "poses"
    action_horizon: int | None = None
    frame_history: int | None = None
    normalise: Mode | None = None
    statistics: dict[str, Scaling] = {}
    transform: None = None
    arrays: tuple[str, ...]
    cameras: tuple[str, ...]
    tasks: tuple[str, ...] = ()
    seed: int
    relative_columns: tuple[tuple[int, int], ...] | None = None
    normalise_arrays: tuple[str, ...] | None = None
    seams: tuple[Seam, ...] = ()
    rows: dict[str, Any]
    live: Live | None
    why_not_live: str | None = None


def options_of(pipeline: Pipeline) -> dict[str, Any]:
    return {name: getattr(pipeline, name) for name in OPTIONS}


def plain_step(step: Any) -> dict[str, Any]:
    if not is_built_in(step):
        return {"own": getattr(step, "__name__", type(step).__name__)}
    return _plain({"step": type(step).__name__} | vars(step))


def to_plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    steps = {"augment": [plain_step(step) for step in fields["augment"]]}
    transform = {"transform": fields["transform"] and plain_step(fields["transform"])}
    return _plain(
        {
            RECIPE_VERSION_KEY: RECIPE_VERSION,
            **fields,
            **steps,
            **transform,
            "rows": fields["rows"].to_json(),
        }
    )


def _plain(value: Any) -> Any:
    def converted(part: Any) -> Any:
        if dataclasses.is_dataclass(part):
            return vars(part)
        return to_numpy(part).tolist()

    return json.loads(json.dumps(value, default=converted))


def own_steps(state: Mapping[str, Any]) -> list[str]:
    steps = [*state["augment"], state.get("transform") or {}]
    return [step["own"] for step in steps if "own" in step]


def from_plain(state: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Recipe`."""
    state = upgraded_recipe(state.get("recipe", state))
    version = state.pop(RECIPE_VERSION_KEY)
    if version != RECIPE_VERSION:
        raise UsageError(f"The recipe has the version {version}. Upgrade peract2-zarr to read it.")
    own = own_steps(state)
    if own:
        raise UsageError(
            f"The recipe ran your own {listing(own)}, which a checkpoint cannot hold. Make the "
            "loader again as for training, and take its `recipe`."
        )
    fields = msgspec.structs.asdict(msgspec.convert(_plain(state), _Saved))
    if (fields["normalise"] is None) != (not fields["statistics"]):
        raise UsageError("The recipe's `normalise` and statistics disagree. Save it again.")
    return fields | {
        "augment": tuple(map(_step, fields["augment"])),
        "rows": RowSpec.from_json(fields["rows"]),
    }


def _step(arguments: dict[str, Any]) -> Any:
    name = arguments.pop("step")
    if name not in _STEPS:
        raise UsageError(f"The recipe has the step {name!r}. Upgrade peract2-zarr to read it.")
    return getattr(transforms, name)(**arguments)
