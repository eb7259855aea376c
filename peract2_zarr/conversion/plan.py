"""Decide which episodes go into which store, and what its arrays look like."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from peract2_zarr.conversion.append import (
    Inheritance,
    of_store,
    of_unfinished_run,
    settings_for,
)
from peract2_zarr.conversion.existing import as_in_stores
from peract2_zarr.conversion.job import Converter
from peract2_zarr.conversion.probing import probe
from peract2_zarr.conversion.task_ids import agreed_tasks
from peract2_zarr.filetree import FolderTree
from peract2_zarr.keyframes import Rule
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import listing
from peract2_zarr.model.fields import ID_DTYPES, LABEL_ARRAYS
from peract2_zarr.schema import ArraySpec, Mend
from peract2_zarr.selection.names import Episodes
from peract2_zarr.selection.tasks import current_name, extend_tasks, standard_tasks
from peract2_zarr.settings import Settings
from peract2_zarr.settings.load import GivenSettings
from peract2_zarr.sources.protocol import EpisodeRef, Source, source_paths
from peract2_zarr.sources.registry import with_proven_units
from peract2_zarr.sources.select import find_episodes, in_row_order
from peract2_zarr.sources.variations import Variations, with_variations
from peract2_zarr.store.publishing.instructions import check_instructions_file
from peract2_zarr.store.publishing.kinds import STORE
from peract2_zarr.store.publishing.paths import checked_path, output_path
from peract2_zarr.store.reading.group import is_group, read_own_attribute
from peract2_zarr.store.reading.sibling_splits import other_splits
from peract2_zarr.store.reading.store import Store


@dataclass(frozen=True)
class Plan:
    """One store to write."""

    out: Path
    refs: list[EpisodeRef]
    converter: Converter
    excluded: list[EpisodeRef]
    left_out: list[str]  # The names of all episodes of its splits that are not chosen.
    mends: set[Mend]  # Those that a first look at the episodes has shown to be needed.
    usual_rows: int  # Of an episode, at most, as that look suggests.


def make_plans(
    source: Source,
    out: str | os.PathLike[str],
    given: GivenSettings,
    rule: Rule | None,
    afresh: bool,
    episodes: Episodes = None,
) -> list[Plan]:
    """Unless `afresh`, each store that is there, or on its way, keeps its own settings."""
    paths = source_paths(source)
    output_path(out)  # Refuses a URL before anything is read.
    chosen, names, excluded, others = find_episodes(paths, given.settings, episodes)
    outputs = _outputs(chosen, Path(out), given.settings)
    earlier: dict[Path, Inheritance | None] = {}
    for path, refs in outputs.items():
        _check_outside_episodes(checked_path(path, STORE, paths), refs)
        check_instructions_file(path.parent)
        earlier[path] = None
        if not afresh:
            earlier[path] = of_store(path) or of_unfinished_run(path, live=False)
    of_any_split = next(filter(None, earlier.values()), None)
    known = _known_variations(list(outputs), chosen, afresh)
    if known:
        numbered = with_variations([*chosen, *others], known)
        chosen = numbered[: len(chosen)]
    proven = with_proven_units(chosen, settings_for(given, of_any_split))
    outputs = _outputs(proven, Path(out), given.settings)
    plans = []
    for path, refs in outputs.items():
        inheritance = earlier[path] or of_any_split
        settings = settings_for(given, inheritance)
        refs = in_row_order(refs, names, settings)
        look = probe(refs, settings, rule)
        if inheritance and settings.cameras is None and look.spec.cameras != inheritance.cameras:
            settings = dataclasses.replace(settings, cameras=inheritance.cameras)
            look = probe(refs, settings, rule)
        if look.common_size is not None:
            settings = dataclasses.replace(settings, size=look.common_size)
            look = probe(refs, settings, rule)
            notice(
                f"The cameras differ in size, so all get {look.spec.size[1]}x{look.spec.size[0]}. "
                "`size=` chooses another."
            )
        tasks = extend_tasks(standard_tasks(look.spec.hands), names)
        converter = Converter(settings, look.spec, tasks, rule, dataset=look.dataset)
        splits = {ref.split for ref in refs}
        left_out = sorted(ref.name for ref in others if ref.split in splits)
        own_excluded = [ref for ref in excluded if ref.split in splits]
        plans.append(Plan(path, refs, converter, own_excluded, left_out, look.mends, look.rows))
    return plans


def made_to_agree(plans: list[Plan], bases: list[Store | None]) -> list[Plan]:
    """The plans with one list of tasks and one sign of quaternions, which existing stores set."""
    agreed = []
    for plan in plans:
        converter = plan.converter
        alike = []
        for other, base in zip(plans, bases, strict=True):
            if other.converter.spec.hands == converter.spec.hands:
                alike.append((other, base))
        outs = [other.out for other, _ in alike]
        stores = [base for _, base in alike if base is not None]
        listed = list(map(current_name, converter.settings.task_list))
        fixed = agreed_tasks(listed, converter.spec.hands, stores, outs)
        side = alike[0][0].converter.spec.reference_quaternion
        spec = dataclasses.replace(converter.spec, reference_quaternion=side)
        spec = as_in_stores(stores, spec)
        tasks = extend_tasks(fixed, converter.tasks)
        converter = dataclasses.replace(converter, spec=spec, tasks=tasks)
        settings = dataclasses.replace(
            converter.settings, id_dtype=_id_dtype(converter, plans, stores)
        )
        ids = dict.fromkeys(LABEL_ARRAYS, ArraySpec((), np.dtype(settings.id_dtype)))
        spec = dataclasses.replace(spec, arrays=spec.arrays | ids)
        converter = dataclasses.replace(converter, settings=settings, spec=spec)
        agreed.append(dataclasses.replace(plan, converter=converter))
    return agreed


def _id_dtype(converter: Converter, plans: list[Plan], bases: list[Store]) -> Any:
    """The settings' own, or the narrowest that holds the ids that are known beforehand."""
    variations = [ref.variation or 0 for plan in plans for ref in plan.refs]
    most = max(len(converter.tasks) - 1, *variations)
    known = [converter.settings.id_dtype, *(base.spec("task_id").dtype.name for base in bases)]
    narrowest = next((name for name in ID_DTYPES if most <= np.iinfo(name).max), ID_DTYPES[-1])
    return max({narrowest, *known} & set(ID_DTYPES), key=ID_DTYPES.index)


def _known_variations(outs: list[Path], refs: list[EpisodeRef], afresh: bool) -> Variations:
    """The numbers that texts have in the stores that are there, and in their other splits."""
    if all(ref.text is None for ref in refs):
        return {}
    stores = [] if afresh else [read_own_attribute(FolderTree(out)) for out in outs]
    for out in outs:
        stores += [metadata for path, metadata in other_splits(out) if path not in outs]
    recorded = {ref.path: ref.text for ref in refs}  # A store may have been given other texts.
    known: Variations = {}
    for metadata in filter(None, stores):
        for record in metadata.episodes:
            text = recorded.get(record.path or "") or next(iter(record.instructions or ()), "")
            known.setdefault(record.task, {}).setdefault(text, record.variation)
    return known


def _outputs(refs: list[EpisodeRef], out: Path, settings: Settings) -> dict[Path, list[EpisodeRef]]:
    if out.suffix.lower() == ".zip":
        return {out: refs}  # Refused, with the remedy, like any output that is no folder.
    splits = sorted({ref.split or "" for ref in refs})
    named = any(ref.split and ref.split_is_inside for ref in refs)
    one_store = out.suffix.lower() == ".zarr" or (out.is_dir() and is_group(out))
    if settings.mix_splits or not named or (one_store and len(splits) == 1):
        return {output_path(out): refs}
    if one_store:
        raise UsageError(
            f"The source has the splits {listing(name or '(none)' for name in splits)}, but {out} "
            "is one store. Give a folder as the output to get a store for each, choose one with "
            "`splits=`, or pass `mix_splits=True`. If those folders are tasks, pass `task_level=`."
        )
    if "" in splits:
        loose = next(ref for ref in refs if not ref.split)
        raise UsageError(
            f"{loose.location} is in no split, while other episodes are in {listing(splits[1:])}. "
            "Convert them apart, choose with `splits=`, or pass `mix_splits=True`."
        )
    outputs = {}
    for split in splits:
        outputs[output_path(out / f"{split}.zarr")] = [ref for ref in refs if ref.split == split]
    return outputs


def _check_outside_episodes(out: Path, refs: list[EpisodeRef]) -> None:
    inside = next((r for r in refs if f"{out}/".startswith(f"{r.location}/")), None)
    if inside is not None:
        raise UsageError(f"The output {out} is inside an episode. Choose another output.")
