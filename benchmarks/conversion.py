"""Whole conversions against the baseline."""

import functools
import json
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import Measured, Unavailable, in_turns, need, remove, report, run
from benchmarks.workspace import Workspace


def _baseline(space: Workspace, tree: Path, like: Path) -> Callable[[], Measured]:
    """It converts from `tree` the episodes that the tree `like` has."""
    need("PIL")
    listing, out = space.folder / "listing.json", space.folder / "baseline.zarr"
    listing.write_text(json.dumps(space.info(space.store(like))))
    command = ("convert", tree, listing, out)
    return functools.partial(space.baseline, *command, fresh=out, statuses=(0, 1))


def convert(space: Workspace) -> None:
    for tree in (space.corpus, space.imageless):
        jobs: dict[str, Callable[[], Measured]] = {
            "baseline": _baseline(space, tree, tree),
            "ours": functools.partial(space.convert, tree),
        }
        plain, ours = in_turns(jobs, space.repeats, [tree]).values()
        report(f"{tree.name}: ours, s", ours.seconds)
        report(f"{tree.name}: our largest process, MB", ours.megabytes)
        if plain.status and space.sources:
            print("  The baseline cannot read these recordings, so there is no ratio.")
            continue
        differing = space.baseline("compare", space.folder / "baseline.zarr", space.out).output
        if plain.status or (differing and not space.config):
            sys.exit(f"The baseline's result for {tree} differs from ours: {differing.split()}.")
        report(f"{tree.name}: baseline, s", plain.seconds)
        report(f"{tree.name}: times as fast", plain.seconds / ours.seconds)


def bounded(space: Workspace) -> None:
    tree = space.imageless
    jobs = {p: functools.partial(space.convert, tree, preset=p) for p in ("3dfa", "bounded")}
    published, fewest = in_turns(jobs, space.repeats, [tree]).values()
    report("time of bounded over 3dfa, without images", fewest.seconds / published.seconds)


def scale(space: Workspace) -> None:
    jobs = {s.name: functools.partial(space.convert, s) for s in (space.corpus, space.large)}
    found = in_turns(jobs, space.repeats, [space.corpus, space.large])
    for name, result in found.items():
        report(f"{name}: s", result.seconds)
        report(f"{name}: largest process, MB", result.megabytes)
    small, large = found.values()
    report("time for a row, large over small", large.seconds / space.factor / small.seconds)
    report("peak memory, large over small", large.megabytes / small.megabytes)


def archives(space: Workspace) -> None:
    jobs = {s.name: functools.partial(space.convert, s) for s in (space.corpus, space.squashfs)}
    folder, image = in_turns(jobs, space.repeats, [space.corpus, space.squashfs]).values()
    report("from the folder, s", folder.seconds)
    report("from squashfs, s", image.seconds)
    report("squashfs over folder", image.seconds / folder.seconds)
    report("from squashfs: largest process, MB", image.megabytes)

    remove(unpacked := space.folder / "unpacked")
    unpacked.mkdir()
    unpacking = sum(
        run("unsquashfs", "-d", unpacked / path.name.removesuffix(".train.squashfs"), path).seconds
        for path in space.squashfs.iterdir()
    )
    plain = _baseline(space, unpacked, space.corpus)()
    remove(unpacked)
    report("unpacking, s", unpacking)
    if plain.status:
        raise Unavailable("the baseline cannot read these recordings")
    before = unpacking + plain.seconds
    report("times as fast as unpacking and the baseline", before / image.seconds)


def _from_within(space: Workspace, what: str) -> None:
    arguments = (what, space.corpus, space.imageless, space.filmed_store, *space.settings[1:])
    print(run(sys.executable, "-m", "benchmarks.stages", *arguments).output, end="")


def stages(space: Workspace) -> None:
    _from_within(space, "stages")


def committer(space: Workspace) -> None:
    _from_within(space, "committer")
