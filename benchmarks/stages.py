"""Each stage's cost on one core beside its floor, and the committer's share.

`stages stages|committer CORPUS IMAGELESS STORE [CONFIG]` runs them in a process of its own.
"""

import dataclasses
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import deflate
import numpy as np

from benchmarks.measure import TOOL, in_turns, remove, report, run
from peract2_zarr.conversion.job import Converted
from peract2_zarr.conversion.plan import make_plans
from peract2_zarr.settings import load_settings
from peract2_zarr.settings.load import GivenSettings
from peract2_zarr.sources import png
from peract2_zarr.sources.gc_pause import one_recording
from peract2_zarr.sources.rlbench.depth import pixels_to_metres
from peract2_zarr.sources.rlbench.pickles import unpickle
from peract2_zarr.store.format.codec import ChunkCodec
from peract2_zarr.store.publishing.staging import Staging
from peract2_zarr.store.reading.opening import open_store
from peract2_zarr.store.writing.builder import StoreBuilder
from peract2_zarr.workers.pool import prepare_process


def _milliseconds(job: Callable[[Any], object], items: Sequence[Any]) -> float:
    """For each item; the best of five passes."""
    passes = []
    for _ in range(5):
        start = time.perf_counter()
        for item in items:
            with one_recording():
                job(item)
        passes.append(time.perf_counter() - start)
    return 1000 * min(passes) / len(items)


def stages(corpus: Path, _imageless: Path, path: Path, config: Path | None = None) -> None:
    starts = {
        "start-up": lambda: run(*TOOL, "convert", "--help"),
        "floor, importing NumPy and numcodecs": lambda: run(
            sys.executable, "-c", "import numcodecs"
        ),
    }
    for name, result in in_turns(starts, 5).items():
        report(f"{name}, ms", 1000 * result.seconds)

    prepare_process()
    settings = load_settings(config, preset="3dfa")
    (plan,) = make_plans(
        min(corpus.iterdir()),
        path.with_name("out.zarr"),
        GivenSettings.read(settings, {}),
        None,
        afresh=True,
    )
    folder = Path(plan.refs[0].location)
    recordings = [Path(ref.location, "low_dim_obs.pkl").read_bytes() for ref in plan.refs]
    episodes = [ref.load(settings) for ref in plan.refs]
    files = [path.read_bytes() for path in sorted(folder.glob("*/*0.png"))]
    streams = [png._split(data)[1] for data in files]
    pixels = [png.decode_png(path.read_bytes()) for path in folder.glob("*_depth/*0.png")]
    wide = np.ones(pixels[0].shape[:2])
    store = open_store(path)
    rows = [store[row] for row in range(min(20, len(store)))]
    codecs = {name: ChunkCodec(plan.converter.metas[name]) for name in ("rgb", "depth")}

    def depth(frame: Any) -> None:
        pixels_to_metres(frame, 0.01, 4.5, half=True)

    def compress(row: Any) -> None:
        for name, codec in codecs.items():
            codec.encode(row[name][None])

    costs: dict[str, tuple[Callable[[Any], object], Sequence[Any]]] = {
        "load an episode": (lambda ref: ref.load(settings), plan.refs),
        "floor, the unpickler with inert objects": (unpickle._load, recordings),
        "find its keyframes": (lambda episode: plan.converter.keyframes(episode, None), episodes),
        "decode a PNG": (png.decode_png, files),
        "floor, inflating it": (lambda data: deflate.zlib_decompress(data, wide.size * 5), streams),
        "depth pixels to float16": (depth, pixels),
        "floor, one float64 division of the frame": (lambda _: wide / 3.0, pixels),
        "compress a row's frames, which is Blosc alone": (compress, rows),
    }
    for name, (job, items) in costs.items():
        report(f"{name}, ms", _milliseconds(job, items))


def committer(corpus: Path, imageless: Path, path: Path, config: Path | None = None) -> None:
    """The committer keeps up until workers' time over their number falls below its own."""
    prepare_process()
    out = path.with_name("out.zarr")
    cases: dict[str, tuple[Any, dict[str, Any]]] = {
        "3dfa": (corpus, {"preset": "3dfa"}),
        "3dfa, compact": (corpus, {"preset": "3dfa", "compact": True}),
        "dense": (corpus, {"preset": "dense"}),
        "dense, compact": (corpus, {"preset": "dense", "compact": True}),
        "no images": (imageless, {"preset": "3dfa"}),
    }
    for name, (source, options) in cases.items():
        remove(out)
        (plan,) = make_plans(
            min(source.iterdir()), out, GivenSettings.read(config, options), None, afresh=True
        )
        working = committing = 0.0
        with Staging(out) as staging:
            builder = StoreBuilder(
                staging.folder, {}, plan.converter.metadata(), plan.converter.metas
            )
            converter = dataclasses.replace(plan.converter, spool=builder.spool)
            for ref in plan.refs:
                start = time.perf_counter()
                message = pickle.dumps(converter.convert(ref))
                middle = time.perf_counter()
                done: Converted = pickle.loads(message)
                builder.commit(done.record, done.encoded, done.instructions)
                working += middle - start
                committing += time.perf_counter() - middle
            staging.clear()
        report(f"{name}: a worker's ms per episode", 1000 * working / len(plan.refs))
        report(f"{name}: the committer's ms per episode", 1000 * committing / len(plan.refs))
        report(f"{name}: workers that it keeps up with", working / committing)


if __name__ == "__main__":
    {"stages": stages, "committer": committer}[sys.argv[1]](*map(Path, sys.argv[2:]))
