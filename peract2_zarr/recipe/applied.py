"""A recipe together with the store that it is used on, made from options or from another recipe."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from peract2_zarr.config.selection import several
from peract2_zarr.config.tasks import extend_tasks
from peract2_zarr.messages.errors import Peract2ZarrError, UsageError
from peract2_zarr.messages.text import bullets, differences, listing
from peract2_zarr.recipe.pipeline import NORMALISED, Pipeline, as_steps
from peract2_zarr.recipe.recipe import Recipe
from peract2_zarr.recipe.row_form import first_side_of, row_form_of
from peract2_zarr.recipe.saved import plain_step
from peract2_zarr.schema import FIELDS, ID_ARRAYS, IMAGE_ARRAYS, POSE_ARRAYS
from peract2_zarr.store.reading.checks import check_axes, check_for_clouds
from peract2_zarr.store.reading.forms import describe_spacings, have_one_spacing, spacings_of
from peract2_zarr.store.reading.opening import open_selection
from peract2_zarr.store.reading.store import Store, StoresLike
from peract2_zarr.transforms.rigid import RandomRigid
from peract2_zarr.transforms.step import CLOUDS

_SPACINGS = "spacings"


@dataclass(frozen=True, eq=False)
class AppliedRecipe:
    """What a loader needs at once. The whole `recipe` takes a read of all rows, so it waits."""

    store: Store
    pipeline: Pipeline  # The steps that run here.
    arrays: tuple[str, ...]  # Those of the store that a batch has.
    first_side: list[list[float]] | None
    seed: int
    given: Recipe | None = None

    @property
    def read(self) -> list[str]:
        """The arrays that are read, whether a batch has them or only a step needs them."""
        return list(dict.fromkeys([*self.arrays, *self.pipeline.needs(self.store._holds)]))

    @functools.cached_property
    def tasks(self) -> tuple[str, ...]:
        """By the `task_id` of a batch. Tasks that a given recipe lacks come after its own."""
        return tuple(extend_tasks(self.given.tasks if self.given else (), self.store.tasks))

    @functools.cached_property
    def recipe(self) -> Recipe:
        if self.given is not None:
            return dataclasses.replace(self.given, arrays=self.arrays, tasks=self.tasks)
        rows = why_no_rows = None
        try:
            rows = row_form_of(self.store, self.read)
        except Peract2ZarrError as error:  # It can be trained on all the same.
            why_no_rows = str(error)
        return Recipe(
            **vars(self.pipeline),
            arrays=self.arrays,
            cameras=self.store.cameras,
            tasks=self.tasks,
            seed=self.seed,
            form=_form(self),
            first_side=self.first_side,
            rows=rows,
            why_no_rows=why_no_rows,
        )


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
        applied = _from_options(open_selection(path, selection), options, seed)
    else:
        applied = _from_recipe(path, recipe, options, selection, seed)
    _check_store(applied)
    return applied


def _from_options(store: Store, options: dict[str, Any], seed: int) -> AppliedRecipe:
    options["augment"] = as_steps(options.get("augment"), store.cameras)
    if options.get("normalise") is False:
        del options["normalise"]
    pipeline = Pipeline(**options)
    spoilt: list[str] = []
    for step in pipeline.known_steps:
        spoilt.extend(step.spoils)
    arrays = [name for name in store.arrays if name not in spoilt]
    if pipeline.action_space == "joints" and "action" not in arrays:
        arrays.append("action")
    return AppliedRecipe(store, pipeline, tuple(arrays), first_side_of(store), seed)


def _from_recipe(
    path: StoresLike,
    recipe: Recipe,
    options: dict[str, Any],
    selection: Mapping[str, Any],
    seed: int,
) -> AppliedRecipe:
    if not isinstance(recipe, Recipe):
        raise UsageError(f"recipe is {recipe!r}. Pass a loader's `recipe`, or Recipe.load(path).")
    augment = as_steps(options.pop("augment", None), recipe.cameras)
    transform = options.pop("transform", recipe.transform)
    cameras = selection.get("cameras")
    if cameras is not None:
        options["cameras"] = tuple(several(cameras))
    check_same_options(recipe, options)
    pipeline = recipe.pipeline(augment=augment, transform=transform)
    if not pipeline.samplers:
        pipeline = pipeline.pipeline(augment=(*augment, *recipe.samplers))
    if list(map(plain_step, pipeline.samplers)) != list(map(plain_step, recipe.samplers)):
        raise UsageError("SamplePoints makes an input of the model, so it has to be the recipe's.")

    chosen = dict(selection)
    if selection.get("arrays") is None:
        chosen["arrays"] = recipe.arrays
    elif recipe.action_space == "joints":
        chosen["arrays"] = [*several(selection["arrays"]), "action"]
    if recipe.form.get("cameras", recipe.cameras):
        chosen["cameras"] = recipe.cameras
    store = open_selection(path, chosen)
    unscaled = [n for n in NORMALISED if n in store.arrays and n not in recipe.statistics]
    if recipe.normalise and unscaled:
        raise UsageError(f"The recipe has no statistics for {unscaled[0]}. Leave that array out.")
    applied = AppliedRecipe(store, pipeline, store.arrays, recipe.first_side, seed, given=recipe)
    _check_fits(applied, recipe)
    return applied


def check_same_options(recipe: Recipe, options: Mapping[str, Any]) -> None:
    own = {name: getattr(recipe, name) for name in options}
    found = differences(own, options, ("in the recipe", "given"))
    if found:
        raise UsageError(
            f"The recipe decides these, and says otherwise:{bullets(found)}Leave them out."
        )


def _form(applied: AppliedRecipe) -> dict[str, Any]:
    store = applied.store
    names = [name for name in applied.read if name not in ID_ARRAYS]
    is_filmed = not store._table.camera_wise.isdisjoint(names)
    form: dict[str, Any] = {name: str(store.spec(name)) for name in names}
    form["cameras"] = list(store.cameras) if is_filmed else []
    form["blank"] = {name: store._is_blank(name) for name in names}
    form["cameras without"] = {name: store._cameras_without(name) for name in names}
    form["actions"] = store.metadata.action
    form["commanded parts of the targets"] = store.metadata.commanded or []
    if applied.pipeline.rotation != "6d":
        form["continuous_quaternions"] = first_side_of(store) is not None
    form[_SPACINGS] = spacings_of(store.metadata)
    return form


def _check_fits(applied: AppliedRecipe, recipe: Recipe) -> None:
    """Only what both have is compared, since `arrays=` may choose others than the recipe's."""
    own = _form(applied)
    spacings = own.pop(_SPACINGS)
    own.pop("cameras")
    theirs = _common_part(recipe.form, own)
    found = differences(theirs, _common_part(own, theirs), ("in the recipe", "here"))
    trained = recipe.form.get(_SPACINGS, [])
    if not have_one_spacing(trained, spacings):
        targets = describe_spacings(trained), describe_spacings(spacings)
        found.append(f"targets: {targets[0]} in the recipe, {targets[1]} here")
    if found:
        raise UsageError(
            f"{applied.store.path} does not fit the recipe:{bullets(found)}Convert it as the store "
            "for training was converted."
        )


def _common_part(form: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    common = {}
    for key, value in form.items():
        if key in other:
            common[key] = _common_part(value, other[key]) if isinstance(value, dict) else value
    return common


def _check_store(applied: AppliedRecipe) -> None:
    store = applied.store
    pipeline = applied.pipeline
    needs = pipeline.needs(store._holds)
    for name in applied.read:
        store.spec(name)  # Says why it is absent.
    if "depth" in needs and store._is_blank("depth"):
        raise UsageError(f"{store.path} has blank depth, so it has no point clouds.")
    if pipeline.point_clouds:
        check_for_clouds(store)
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
        needs += [name for name in NORMALISED if name in applied.read]
    check_axes(store, *(name for name in needs if name in FIELDS))


def _check_pictures_have_a_place(applied: AppliedRecipe) -> None:
    """Moving the scene changes no pixel, so only calibration or a cloud can show the move."""
    store = applied.store
    pictures = [n for n in IMAGE_ARRAYS if n in applied.arrays and not store._is_blank(n)]
    uncalibrated = store._cameras_without("extrinsics")
    is_calibrated = store._holds("extrinsics") and len(uncalibrated) < len(store.cameras)
    if pictures and not is_calibrated and not any(map(store._holds, CLOUDS)):
        raise UsageError(
            f"{store.path} has no calibration for {listing(store.cameras)}, so RandomRigid would "
            "give the same pixels other targets. Leave that step out, or leave "
            f"{listing(pictures)} out of `arrays=`."
        )
