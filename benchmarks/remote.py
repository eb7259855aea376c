"""Convert the corpus from a server on this machine that takes 20 ms for each request."""

import functools
import importlib
import os

from benchmarks.measure import in_turns, need, report
from benchmarks.workspace import Workspace


def remote(space: Workspace) -> None:
    need("requests")
    images = sorted(space.squashfs.iterdir())
    os.environ["no_proxy"] = "127.0.0.1"
    with importlib.import_module("tests.servers").serving(space.squashfs, delay=0.02) as server:
        urls = [f"{server.url}/{image.name}" for image in images]
        jobs = {
            name: functools.partial(space.convert, *sources)
            for name, sources in (("local", images), ("over HTTP", urls))
        }
        found = in_turns(jobs, space.repeats, images)
    for name, result in found.items():
        report(f"{name}, s", result.seconds)
    size = space.repeats * sum(image.stat().st_size for image in images)
    report("share of the bytes fetched", server.sent / size)
    report("requests", len(server.requests) / space.repeats)
    report("time over local", found["over HTTP"].seconds / found["local"].seconds)
