"""One object that takes a model's way of reading rows from the loader to the robot."""

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from peract2_zarr.filetree.user_files import read_json_file
from peract2_zarr.geometry.backend import Tensor, floating, like
from peract2_zarr.geometry.poses import convert_pose
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.model.row_spec import RowSpec
from peract2_zarr.recipe import saved
from peract2_zarr.recipe.live import Live
from peract2_zarr.recipe.pipeline import Pipeline, is_built_in
from peract2_zarr.store.publishing import publishing
from peract2_zarr.store.publishing.kinds import signed_file

_FILE = signed_file("a saved recipe", b'"peract2_zarr_', ".json")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recipe(Pipeline):
    """How rows become a model's input, and how its output becomes targets.

    A loader has one as its `recipe`. Give that to other loaders and to `PolicyAdapter`. Each of the
    loader's options from `relative_actions` to `normalise` is an attribute too.

    Attributes:
        arrays: The store's arrays that a batch has.
        cameras: The cameras, in the order of their axis.
        tasks: The names of the tasks, by `task_id`.
        augment: The random steps of training.
        statistics: By normalised array, its `centre` and `scale`, each shaped like one step.
    """

    arrays: tuple[str, ...]
    cameras: tuple[str, ...]
    tasks: tuple[str, ...]
    seed: int = 0
    rows: RowSpec  # Of the arrays that are read.
    live: Live | None
    why_not_live: str | None = None  # Why an observation cannot be made a row.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self.described() == other.described()

    def __repr__(self) -> str:
        parts = {"arrays": self.arrays, "cameras": self.cameras} | saved.options_of(self)
        parts["augment"] = self.augment
        return f"Recipe({', '.join(f'{name}={value!r}' for name, value in parts.items())})"

    def decode(self, output: Tensor, batch: Mapping[str, Any]) -> Tensor:
        """Turn a model's output for a loader's batch into targets, as for measuring its error.

        Args:
            output: (rows, horizon, hands, values), like the batch's `action`.
            batch: The batch. For relative actions, it needs the array of the current state.

        Returns:
            (rows, horizon, hands, 8) poses in the world with unit xyzw quaternions of either sign,
                joint angles and the gripper, or (rows, horizon, columns) as the robot takes them.
                It is of the output's kind and on its device.
        """
        decoding = self.decoding()
        name = decoding.state_array
        if name not in batch:
            if decoding.relative_actions:
                raise UsageError(f"Relative actions start from {name}. Add it to `arrays=`.")
            return decoding.targets(output, None)
        current = like(decoding.current(batch), floating(output))
        if name in self.statistics:
            current = self.statistics[name].inverse(current)
        if decoding.action_space == "poses":
            current = convert_pose(current, self.rotation, "xyzw")
        return decoding.targets(output, current)

    def decoding(self) -> Pipeline:
        """The steps that made the model's target. With no `action`, that is `action_joints`."""
        has_only_joints = "action_joints" in self.arrays and "action" not in self.arrays
        if self.action_space != "poses" or not has_only_joints:
            return self
        statistics = {}
        if self.statistics:
            statistics = {"action": self.statistics["action_joints"]}
        return Pipeline(action_space="joints", statistics=statistics)

    def without_own_steps(self) -> "Recipe":
        """The same without `transform` and your own steps in `augment`, so that it can be saved."""
        steps = tuple(filter(is_built_in, self.augment))
        return dataclasses.replace(self, augment=steps, transform=None)

    def described(self) -> dict[str, Any]:
        """As `state_dict`, but a user's function is only named."""
        fields = {part.name: getattr(self, part.name) for part in dataclasses.fields(self)}
        return saved.to_plain(fields)

    def state_dict(self) -> dict[str, Any]:
        """The recipe as plain values for a checkpoint. It is refused if a step is your own."""
        state = self.described()
        own = saved.own_steps(state)
        if own:
            raise UsageError(
                f"The recipe cannot be saved, since it runs your own {listing(own)}. Save "
                "`recipe.without_own_steps()`, and run those yourself where they are needed."
            )
        return state

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> "Recipe":
        """The recipe within what `state_dict` of a recipe, a loader or an adapter gave."""
        try:
            return cls(**saved.from_plain(state))
        except (msgspec.ValidationError, TypeError, LookupError, AttributeError) as error:
            raise UsageError(
                f"This is not what a recipe's, loader's or adapter's state_dict gives: {error}."
            ) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `state_dict` as a `.json` file."""
        text = json.dumps(self.state_dict(), indent=1)
        with publishing([path], _FILE) as (staging,):
            staging.new.write_text(text + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recipe":
        """Read what `save` of a recipe or an adapter wrote."""
        state = read_json_file(path, "Recipe.save does")
        try:
            return cls.from_state_dict(state)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from error
