"""Replies that HTTP allows, hubs that redirect and ration, and backends that would read ahead."""

import email.utils
import os
import shutil
import time

import fsspec
import pytest

from peract2_zarr import RemoteError, open_store, pack
from peract2_zarr.filetree.remote import traffic
from tests.servers import serving
from tests.stores import assert_same, convert


@pytest.fixture(scope="module")
def published(tmp_path_factory, sample):
    root = tmp_path_factory.mktemp("published")
    shutil.copytree(sample.store, root / "s.zarr")
    shutil.copy(pack(sample.store, root / "s.zip", progress=False).path, root / "content")
    os.rename(shutil.make_archive(str(root / "raw"), "zip", sample.source), root / "download")
    return root


@pytest.mark.parametrize(
    ("name", "trouble"),
    [
        ("content", lambda *_: None),
        ("s.zip", lambda *_: "pieces"),
        ("s.zarr", lambda *_: "chunked"),
        ("s.zip", lambda number, _: 522 if number == 2 else None),
    ],
    ids=["no suffix", "shorter 206", "chunked 200", "522"],
)
def test_lawful_replies_are_read(server, sample, name, trouble):
    server.trouble = trouble
    assert_same(open_store(f"{server.url}/{name}")[:2], open_store(sample.store)[:2])


def test_a_source_without_a_suffix(server, sample, out):
    convert(f"{server.url}/download", out, workers=2)
    assert_same(out, sample.store)


def test_a_signed_address_is_used_until_it_is_refused(server, published, sample):
    signature, store = ["first"], open_store(sample.store)
    server.trouble = lambda _, request: None if request.path.endswith(signature[0]) else 403
    with serving(published) as hub:
        hub.trouble = lambda _, r: (302, {"Location": f"{server.url}{r.path}?s={signature[0]}"})
        remote = open_store(f"{hub.url}/s.zip", arrays=["rgb"])
        asked, served = len(hub.requests), len(server.requests)
        for row in range(6):
            assert_same(remote[row], store[row], ["rgb"])
        assert len(hub.requests) == asked and len(server.requests) >= served + 6
        signature[0] = "second"
        for row in (7, 9):
            assert_same(remote[row], store[row], ["rgb"])
        assert len(hub.requests) == asked + 1


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry-After": 120},
        lambda: {"Retry-After": email.utils.formatdate(time.time() + 120, usegmt=True)},
        lambda: {"RateLimit": '"day";r=900;t=80000, "resolvers";r=0;t=120'},
    ],
)
def test_it_waits_as_long_as_it_is_asked_to(server, monkeypatch, headers):
    waits = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": waits.append}))
    server.trouble = lambda number, _: (429, headers()) if number == 1 else None
    assert len(open_store(f"{server.url}/s.zip"))
    assert waits == [pytest.approx(120, abs=1.1)]


def test_a_wait_of_hours_is_an_error_that_says_so(server):
    server.trouble = lambda *_: (429, {"Retry-After": 7200})
    with pytest.raises(RemoteError, match="asks to wait 120 minutes"):
        open_store(f"{server.url}/s.zip")


def test_a_buffered_backend_fetches_only_what_is_counted(published):
    sent = []

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            sent.append((published / "s.zip").read_bytes()[start:end])
            return sent[-1]

    class System(fsspec.AbstractFileSystem):
        protocol = "buffered"

        def info(self, path, **_):
            return {"name": path, "type": "file", "size": (published / "s.zip").stat().st_size}

        def _open(self, path, mode="rb", cache_type="readahead", **_):
            return File(self, path, mode, cache_type=cache_type)

    fsspec.register_implementation("buffered", System, clobber=True)
    before = traffic.add(0)
    assert open_store("buffered://bucket/s.zip")[3]["rgb"].any()
    assert sum(map(len, sent)) == traffic.add(0) - before
