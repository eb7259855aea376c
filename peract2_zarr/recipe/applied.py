"""A recipe together with the store that it is used on, made from options or from another recipe."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from peract2_zarr.messages.errors import Peract2ZarrError, UsageError
from peract2_zarr.messages.text import bullets, differences, listing
from peract2_zarr.model.fields import CAMERA_ARRAYS, FIELDS, IMAGE_ARRAYS, is_small
from peract2_zarr.model.row_spec import RowSpec, row_differences
from peract2_zarr.model.signals import COMMAND, JOINT_ARRAYS, POSE_ARRAYS, STATE, Signal
from peract2_zarr.recipe.columns import relative_pairs, seams_in
from peract2_zarr.recipe.live import live_of, rows_for
from peract2_zarr.recipe.pipeline import Pipeline, as_steps
from peract2_zarr.recipe.recipe import Recipe
from peract2_zarr.recipe.saved import plain_step
from peract2_zarr.selection.filters import several
from peract2_zarr.selection.tasks import extend_tasks
from peract2_zarr.store.reading.opening import open_selection
from peract2_zarr.store.reading.store import Store, StoresLike
from peract2_zarr.transforms.rigid import RandomRigid
from peract2_zarr.transforms.step import CLOUDS, Augmentation, RandomStep


@dataclass(frozen=True, eq=False)
class AppliedRecipe:
    """What a loader needs at once. The whole `recipe` takes a read of all rows, so it waits."""

    store: Store
    pipeline: Pipeline  # The steps that run here.
    arrays: tuple[str, ...]  # Those of the store that a batch has.
    seed: int
    given: Recipe | None = None

    @property
    def read(self) -> list[str]:
        """The arrays that are read, whether a batch has them or only a step needs them."""
        return list(dict.fromkeys([*self.arrays, *self.pipeline.needs(self.store.holds)]))

    @functools.cached_property
    def tasks(self) -> tuple[str, ...]:
        """By the `task_id` of a batch. Tasks that a given recipe lacks come after its own."""
        return tuple(extend_tasks(self.given.tasks if self.given else (), self.store.tasks))

    @functools.cached_property
    def recipe(self) -> Recipe:
        if self.given is not None:
            return dataclasses.replace(self.given, arrays=self.arrays, tasks=self.tasks)
        live = why_not_live = None
        try:
            live = live_of(self.store, self.rows)
        except Peract2ZarrError as error:  # It can be trained on all the same.
            why_not_live = str(error)
        return Recipe(
            **vars(self.pipeline),
            arrays=self.arrays,
            cameras=self.store.cameras,
            tasks=self.tasks,
            seed=self.seed,
            rows=self.rows,
            live=live,
            why_not_live=why_not_live,
        )

    @functools.cached_property
    def rows(self) -> RowSpec:
        return rows_for(self.store, self.read)

    @property
    def reference_quaternion(self) -> tuple[tuple[float, ...], ...] | None:
        return (self.given or self).rows.reference_quaternion

    @property
    def normalised(self) -> dict[str, Signal]:
        """The arrays of a batch that `normalise` scales, each with the signal that it holds."""
        signals = {signal.name: signal for signal in self.rows.signals}
        chosen = self.pipeline.normalise_arrays
        if chosen is None:
            chosen = tuple(
                name for name in self.arrays if self._is_usually_scaled(signals.get(name))
            )
        found = {name: signals.get(name, Signal(name)) for name in chosen}
        has_action = self.pipeline.action_space != "poses" and self.pipeline.target_array in signals
        if has_action and (self.pipeline.normalise_arrays is None or "action" in chosen):
            found["action"] = signals[self.pipeline.target_array]
        return found

    def _is_usually_scaled(self, signal: Signal | None) -> bool:
        """A single number, such as a reward or a time, is no input that would gain by it."""
        if signal is None or signal.dtype is not None:
            return signal is not None and signal.kind != "values"
        spec = self.rows.arrays[signal.name]
        is_vector = spec.dtype.kind == "f" and spec.row_bytes > spec.dtype.itemsize
        return signal.name in (STATE, COMMAND) or (is_vector and is_small(signal.name, spec))


def apply_recipe(
    path: StoresLike,
    recipe: Recipe | None,
    options: Mapping[str, Any],
    selection: Mapping[str, Any],
    seed: int,
) -> AppliedRecipe:
    """`options` are fields of `Pipeline`, with None for those that the caller has not given."""
    options = {name: value for name, value in options.items() if value is not None}
    if recipe is None:
        applied = _from_options(_opened(path, selection), options, seed)
    else:
        applied = _from_recipe(path, recipe, options, selection, seed)
    _check_store(applied)
    return applied


def _opened(path: StoresLike, selection: Mapping[str, Any]) -> Store:
    """A store without poses has no `action`, which a batch gets from its `command`."""
    names = several(selection.get("arrays") or ())
    try:
        return open_selection(path, selection)
    except UsageError as error:
        if "action" not in names:
            raise
        names = [COMMAND if name == "action" else name for name in names]
        try:
            return open_selection(path, {**selection, "arrays": names})
        except UsageError:
            raise error from None


def _steps_for(augment: Any, store: Store) -> tuple[Augmentation, ...]:
    """What was recorded stays true under a step that leaves the hands where they are."""
    signals = [signal.name for signal in store.metadata.signals]
    steps = []
    for step in as_steps(augment, store.cameras):
        if (
            signals
            and isinstance(step, RandomStep)
            and step.changes_the_scene
            and not step.moves_the_hands
        ):
            step = dataclasses.replace(step, keep=sorted({*several(step.keep), *signals}))
        steps.append(step)
    return tuple(steps)


def _from_options(store: Store, options: dict[str, Any], seed: int) -> AppliedRecipe:
    options["augment"] = _steps_for(options.get("augment"), store)
    if options.get("normalise") is False:
        del options["normalise"]
    if options.get("action_space") == "recorded" or (
        not store.hands and "action_horizon" in options
    ):
        store.spec(COMMAND)  # Says that it is absent.
    if options.get("action_space") in ("poses", "joints"):
        store.check_has_poses(f"`action_space={options['action_space']!r}`")
    for step in several(options.get("augment") or ()):
        if getattr(step, "moves_the_hands", False):
            store.check_has_poses(type(step).__name__)
    options.setdefault("action_space", "poses" if store.hands else "recorded")
    pipeline = Pipeline(**_resolved(options, options["action_space"], store))
    if pipeline.relative_actions:
        seams = seams_in(store, pipeline.action_space, pipeline.relative_columns)
        pipeline = pipeline.pipeline(seams=seams)
    spoilt: list[str] = []
    for step in pipeline.known_steps:
        spoilt.extend(step.drops)
        if step.moves_the_hands:
            spoilt += [
                signal.name
                for signal in store.metadata.signals
                if signal.name not in several(step.keep)
            ]
    arrays = [name for name in store.arrays if name not in spoilt]
    if pipeline.action_space == "joints" and "action" not in arrays:
        arrays.append("action")
    return AppliedRecipe(store, pipeline, tuple(arrays), seed)


def _resolved(options: dict[str, Any], action_space: str, store: Store) -> dict[str, Any]:
    """With the columns and arrays that a user has named in the form that a recipe has."""
    options = dict(options)
    if "normalise_arrays" in options:
        options["normalise_arrays"] = tuple(several(options["normalise_arrays"]))
    has_columns = "relative_columns" in options
    if has_columns and (action_space != "recorded" or options.get("relative_actions") is False):
        raise UsageError(
            "`relative_columns` needs relative actions and `action_space='recorded'`. Leave it out."
        )
    if action_space == "recorded" and (has_columns or options.get("relative_actions")):
        pairs = relative_pairs(options.get("relative_columns"), store.row_spec([STATE, COMMAND]))
        options |= {"relative_actions": True, "relative_columns": pairs}
    return options


def _from_recipe(
    path: StoresLike,
    recipe: Recipe,
    options: dict[str, Any],
    selection: Mapping[str, Any],
    seed: int,
) -> AppliedRecipe:
    if not isinstance(recipe, Recipe):
        raise UsageError(f"recipe is {recipe!r}. Pass a loader's `recipe`, or Recipe.load(path).")
    chosen = dict(selection)
    if selection.get("arrays") is None:
        chosen["arrays"] = recipe.arrays
    elif recipe.action_space == "joints":
        chosen["arrays"] = [*several(selection["arrays"]), "action"]
    if recipe.rows.cameras:
        chosen["cameras"] = recipe.cameras
    cameras = selection.get("cameras")
    if cameras is not None:
        check_same_options(recipe, {"cameras": tuple(several(cameras))})
    store = _opened(path, chosen)

    augment = _steps_for(options.pop("augment", None), store)
    transform = options.pop("transform", recipe.transform)
    if "relative_columns" in options or "normalise_arrays" in options:
        options = _resolved(options, recipe.action_space, store)
    check_same_options(recipe, options)
    pipeline = recipe.pipeline(augment=augment, transform=transform)
    if not pipeline.samplers:
        pipeline = pipeline.pipeline(augment=(*augment, *recipe.samplers))
    if list(map(plain_step, pipeline.samplers)) != list(map(plain_step, recipe.samplers)):
        raise UsageError("SamplePoints makes an input of the model, so it has to be the recipe's.")
    applied = AppliedRecipe(store, pipeline, store.arrays, seed, given=recipe)
    unscaled = [name for name in applied.normalised if name not in recipe.statistics]
    if recipe.normalise and unscaled:
        raise UsageError(f"The recipe has no statistics for {unscaled[0]}. Leave that array out.")
    _check_fits(applied, recipe)
    return applied


def check_same_options(recipe: Recipe, options: Mapping[str, Any]) -> None:
    own = {name: getattr(recipe, name) for name in options}
    found = differences(own, options, ("in the recipe", "given"))
    if found:
        raise UsageError(
            f"The recipe decides these, and says otherwise:{bullets(found)}Leave them out."
        )


def _check_fits(applied: AppliedRecipe, recipe: Recipe) -> None:
    """Only what both have is compared, since `arrays=` may choose others than the recipe's."""
    words = ("in the recipe", "here")
    own = dataclasses.replace(applied.rows, cameras=recipe.rows.cameras)
    shared = [name for name in applied.read if name in recipe.rows.arrays]
    found = row_differences(recipe.rows, own, words, shared)
    if recipe.rotation != "6d":
        signs = [
            {"continuous_quaternions": rows.reference_quaternion is not None}
            for rows in (recipe.rows, own)
        ]
        found += differences(signs[0], signs[1], words)
    if found:
        raise UsageError(
            f"{applied.store.path} does not fit the recipe:{bullets(found)}Convert it as the store "
            "for training was converted."
        )


def _check_store(applied: AppliedRecipe) -> None:
    store = applied.store
    pipeline = applied.pipeline
    needs = pipeline.needs(store.holds)
    for name in applied.read:
        store.spec(name)  # Says why it is absent.
    has_targets = any(
        signal.is_target for signal in applied.rows.signals if signal.name in applied.read
    )
    if has_targets and store.metadata.spacing == "mixed":
        raise UsageError(
            f"{store.path} joins rows whose targets lie at different distances in time, so its "
            "actions mean different things. Convert its parts apart, with one preset and rate."
        )
    if pipeline.rotation != "xyzw":
        store.check_has_poses("`rotation`")
    for name in pipeline.normalise_arrays or ():
        is_made = name == "action" and pipeline.action_space != "poses"
        if not is_made and not (name in applied.arrays and _can_be_scaled(store, name)):
            raise UsageError(
                f"`normalise_arrays` has {name}, which is no small array of numbers here."
            )
    if "depth" in needs and store.is_blank("depth"):
        raise UsageError(f"{store.path} has blank depth, so it has no point clouds.")
    if pipeline.point_clouds:
        _check_for_clouds(store)
    if any(isinstance(step, RandomRigid) for step in pipeline.augment):
        _check_pictures_have_a_place(applied)
    if pipeline.action_horizon is not None and store.metadata.action == "path":
        raise UsageError(
            f"{store.path} holds paths as actions, whose length is fixed. Leave out "
            "`action_horizon=`, or convert without `action='path'`."
        )
    if pipeline.augment:
        needs += applied.read
    elif pipeline.relative_actions or pipeline.rotation != "xyzw":
        needs += POSE_ARRAYS
    if pipeline.normalise or pipeline.action_horizon:
        needs += [name for name in (*POSE_ARRAYS, *JOINT_ARRAYS) if name in applied.read]
    store.check_axes(*(name for name in needs if name in FIELDS))


def _can_be_scaled(store: Store, name: str) -> bool:
    spec = store.spec(name)
    return spec.dtype.kind in "fiub" and is_small(name, spec) and name not in CAMERA_ARRAYS


def _check_pictures_have_a_place(applied: AppliedRecipe) -> None:
    """Moving the scene changes no pixel, so only calibration or a cloud can show the move."""
    store = applied.store
    pictures = [n for n in IMAGE_ARRAYS if n in applied.arrays and not store.is_blank(n)]
    uncalibrated = store.cameras_without("extrinsics")
    is_calibrated = store.holds("extrinsics") and len(uncalibrated) < len(store.cameras)
    if pictures and not is_calibrated and not any(map(store.holds, CLOUDS)):
        raise UsageError(
            f"{store.path} has no calibration for {listing(store.cameras)}, so RandomRigid would "
            "give the same pixels other targets. Leave that step out, or leave "
            f"{listing(pictures)} out of `arrays=`."
        )


def _check_for_clouds(store: Store) -> None:
    """Raise unless each chosen camera can be made a point cloud of."""
    blind = store.cameras_without("extrinsics")
    if blind:
        others = [camera for camera in store.cameras if camera not in blind]
        raise UsageError(
            f"{store.path} has no calibration for {listing(blind)}, so that has no point cloud. "
            f"Choose `cameras={others}`, or use SamplePoints, which takes what there is."
        )
