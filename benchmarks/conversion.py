"""Whole conversions against the baseline."""

import functools
import subprocess
import sys
import time

from benchmarks.measure import Measured, in_turns, remove, report, run
from benchmarks.workspace import Workspace


def convert(space: Workspace) -> None:
    reference = space.folder / "baseline.zarr"
    for source, least in ((space.corpus, 4.5), (space.imageless, 6)):
        jobs = {
            "baseline": functools.partial(
                space.baseline, "convert", source, reference, fresh=reference
            ),
            "ours": functools.partial(space.convert, source),
        }
        found = in_turns(jobs, space.repeats, [source])
        if space.baseline("digest", reference).output != space.baseline("digest", space.out).output:
            sys.exit(f"The digests for {source} differ from the baseline's.")
        for name, result in found.items():
            report(f"{source.name}: {name}, s", result.seconds)
        speedup = found["baseline"].seconds / found["ours"].seconds
        report(f"{source.name}: times as fast", speedup, least=least)
        report(f"{source.name}: largest process, MB", found["ours"].megabytes, most=300)


def bounded(space: Workspace) -> None:
    for source in (space.shared / "data/peract2_test", space.imageless):
        jobs = {p: functools.partial(space.convert, source, preset=p) for p in ("3dfa", "bounded")}
        found = in_turns(jobs, space.repeats, [source])
        ratio = found["bounded"].seconds / found["3dfa"].seconds
        report(f"{source.name}: time of bounded over 3dfa", ratio, most=3)


def scale(space: Workspace) -> None:
    jobs = {s.name: functools.partial(space.convert, s) for s in (space.corpus, space.tenfold)}
    found = in_turns(jobs, space.repeats, [space.corpus])
    for name, result in found.items():
        report(f"{name}: s", result.seconds)
        report(f"{name}: largest process, MB", result.megabytes)
    small, large = found.values()
    report("time per row, tenfold over corpus", large.seconds / 10 / small.seconds, most=1.3)
    report("peak memory, tenfold over corpus", large.megabytes / small.megabytes, most=1.3)


def archives(space: Workspace) -> None:
    jobs = {s.name: functools.partial(space.convert, s) for s in (space.corpus, space.squashfs)}
    folder, image = in_turns(jobs, space.repeats, [space.corpus, space.squashfs]).values()
    report("from the folder, s", folder.seconds)
    report("from squashfs, s", image.seconds)
    report("squashfs over folder", image.seconds / folder.seconds, most=1.5)
    report("from squashfs: largest process, MB", image.megabytes, most=300)

    unpacked, reference = space.folder / "unpacked", space.folder / "baseline.zarr"
    remove(unpacked)
    unpacked.mkdir()
    unpacking = sum(
        run("unsquashfs", "-d", unpacked / path.name.partition(".")[0], path).seconds
        for path in space.squashfs.iterdir()
    )
    before = unpacking + space.baseline("convert", unpacked, reference, fresh=reference).seconds
    remove(unpacked)
    report("unpacking, s", unpacking)
    report("times as fast as unpacking plus the baseline", before / image.seconds)
    for name, result in in_turns(_squashfs_readers(space), space.repeats).items():
        report(f"one image's pickles and keyframes: {name}, s", result.seconds)


def _squashfs_readers(space: Workspace) -> dict[str, functools.partial[Measured]]:
    """Three ways to fetch what a conversion needs of one task, episode by episode."""
    from PySquashfsImage import SquashFsImage

    from peract2_zarr import inspect_keyframes
    from peract2_zarr.filetree.archive import LocalFile
    from peract2_zarr.filetree.squashfs import SquashfsTree
    from peract2_zarr.schema import BIMANUAL_CAMERAS

    image = min(space.squashfs.iterdir())
    requests = []
    for episode in inspect_keyframes(image, preset="3dfa").episodes:
        folder = episode["name"].split("/", 2)[2]
        frames = [
            f"{folder}/{camera}_{kind}/{kind}_{key['step']:04d}.png"
            for kind in ("rgb", "depth")
            for key in episode["keyframes"][:-1]
            for camera in BIMANUAL_CAMERAS
        ]
        requests += [[f"{folder}/low_dim_obs.pkl"], frames]
    members = [member for request in requests for member in request]

    def fetch(way: str) -> Measured:
        start = time.perf_counter()
        if way == "unsquashfs":
            command = ["unsquashfs", "-p", "1", "-da", "8", "-fr", "8", "-no-wildcards", "-cat"]
            for request in requests:
                subprocess.run([*command, image, *request], capture_output=True, check=True)
        elif way == "PySquashfsImage":
            with SquashFsImage.from_file(image) as whole:
                for member in members:
                    whole.select(f"/{member}").read_bytes()
        else:
            list(map(SquashfsTree(LocalFile(image)).read, members))
        return Measured(time.perf_counter() - start, 0)

    ways = ("unsquashfs", "PySquashfsImage", "the same made lazy")
    return {way: functools.partial(fetch, way) for way in ways}
