"""Sources and stores on servers that the tests start themselves."""

import os
import shutil
import ssl
import subprocess
import sys
import time
import urllib.request

import pytest
import trustme
from torch.utils.data import DataLoader

from peract2_zarr import DataError, RemoteError, UsageError, open_store, pack, rechunk, validate
from peract2_zarr.filetree.remote import requesting
from peract2_zarr.training import KeyframeDataset, make_loader
from tests.factories import TASKS, make_tree
from tests.servers import serving
from tests.stores import TEN, arrays, assert_same, convert, files, write_foreign

SECRET = "?Signature=s3cr3t//x"
ARCHIVES = [f"{TASKS[0]}.train.squashfs", "all.zip"]
FLAKY = {0: 503, 3: "drop", 6: "short", 9: "less"}


@pytest.fixture(scope="module")
def published(tmp_path_factory, mksquashfs):
    root = tmp_path_factory.mktemp("published")
    make_tree(root / "raw", TASKS[:1], steps=30, size=(96, 96))
    command = [mksquashfs, root / "raw" / TASKS[0], root / ARCHIVES[0], "-b", "32768"]
    subprocess.run(command, check=True, capture_output=True)
    shutil.make_archive(str(root / "all"), "zip", root / "raw")
    convert(root / "raw", root / "my store.zarr")
    pack(root / "my store.zarr", root / "packed.zarr.zip", progress=False)
    return root


def local(published):
    return published / "my store.zarr"


@pytest.mark.parametrize("archive", ARCHIVES)
def test_a_part_of_an_archive_is_fetched_and_counted(server, published, out, archive):
    server.delay = 0.005
    report = convert(f"{server.url}/{archive}", out, workers=2)
    assert_same(out, local(published))
    assert report.fetched == server.sent < 0.4 * (published / archive).stat().st_size
    assert "fetched" in str(report) and 2 < server.most_flying <= 2 * requesting.IN_FLIGHT
    assert convert(f"{server.url}/{archive}", out).stores[0].status == "up to date"


@pytest.mark.parametrize("archive", ARCHIVES)
def test_a_flaky_server_changes_nothing_and_no_secret_is_kept(server, published, out, cli, archive):
    server.trouble = lambda n, request: FLAKY.get(n % 12) if SECRET in request.path else 403
    url = f"{server.url.replace('//', '//me:pa55@')}/{archive}{SECRET}"
    result = cli("convert", url, "-o", out, "--workers", 2)
    assert result.status == 0, result.err
    assert_same(out, local(published))
    written = b"".join(files(out.parent).values()) + (result.out + result.err).encode()
    assert b"s3cr3t" not in written and b"pa55" not in written


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (403, "refused"),
        (503, "503.* 7 attempts"),
        ("no ranges", "ignores byte ranges"),
        (404, "exist"),
    ],
)
def test_each_failure_has_its_message(server, out, trouble, message):
    server.trouble = lambda *_: trouble
    with pytest.raises((RemoteError, UsageError), match=message) as caught:
        convert(f"{server.url}/all.zip{SECRET}", out)
    assert "all.zip" in str(caught.value) and "s3cr3t" not in str(caught.value)


def test_an_outage_skips_no_episode_and_the_run_resumes(server, published, out):
    url = f"{server.url}/{ARCHIVES[0]}"
    journal = out.with_name(f"{out.name}.partial") / "journal"
    server.trouble = lambda *_: (
        503 if journal.exists() and b'"episode"' in journal.read_bytes() else None
    )
    with pytest.raises(RemoteError, match="503"):
        convert(url, out, on_error="skip")
    server.trouble = lambda *_: None
    report = convert(url, out, on_error="skip")
    assert (report.stores[0].resumed, report.skipped) == (1, [])
    assert_same(out, local(published))


def test_a_file_that_changes_meanwhile(server, published, out):
    server.trouble = lambda number, _: os.utime(published / "all.zip") if number == 6 else None
    with pytest.raises(RemoteError, match="changed on the server"):
        convert(f"{server.url}/all.zip", out, on_error="skip")
    assert not out.exists()


def test_a_certificate_has_to_be_trusted(published, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    issuer, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("127.0.0.1").configure_cert(context)
    with serving(published, tls=context) as server:
        with pytest.raises(RemoteError, match="certificate"):
            open_store(f"{server.url}/packed.zarr.zip")
        issuer.cert_pem.write_to_path(tmp_path / "issuer.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "issuer.pem"))
        assert len(open_store(f"{server.url}/packed.zarr.zip")) == len(open_store(local(published)))


@pytest.mark.parametrize("name", ["my store.zarr", "packed.zarr.zip"])
@pytest.mark.slow
def test_every_command_reads_a_store_at_a_url(server, published, tmp_path, cli, name):
    server.trouble = lambda n, request: FLAKY.get(n % 60) if SECRET in request.path else 403
    url, said = f"{server.url}/{name}{SECRET}", ""
    for command in (
        ["info"],
        ["stats"],
        ["validate", "--deep"],
        ["audit", "--cameras", "none"],
        ["view", "-o", tmp_path / "v.html", "--no-audit"],
        ["subset", "-o", tmp_path / "a.zarr", "--own-arrays", "none"],
        ["pack", "-o", tmp_path / "b.zip", "--own-arrays", "none"],
    ):
        result = cli(command[0], url, *command[1:])
        assert result.status == 0, result.err
        said += result.out + result.err
    assert cli("export", "lerobot", url, "-o", tmp_path / "lerobot").status == 0
    for copy in ("a.zarr", "b.zip"):
        assert_same(tmp_path / copy, local(published))
    assert b"s3cr3t" not in b"".join(files(tmp_path).values()) + said.encode()


@pytest.mark.parametrize("name", ["my%20store.zarr/", "packed.zarr.zip"])
def test_training_also_in_forked_workers(server, published, name):
    url, expected = f"{server.url}/{name}", arrays(local(published))
    (ours,) = make_loader(url, 99, shuffle=False)
    batches = list(DataLoader(KeyframeDataset(url), 4, num_workers=2))
    assert_same({name: ours[name].numpy() for name in TEN}, expected, TEN)
    assert [row for batch in batches for row in batch["rgb"].tolist()] == expected["rgb"].tolist()
    assert ours["instruction"][0].endswith("do it 0")


@pytest.mark.parametrize(
    "chunks", [lambda shape: None, lambda shape: tuple(min(n, 50) for n in shape)]
)
def test_a_failed_request_is_never_a_missing_chunk(server, published, tmp_path, chunks):
    server.root = tmp_path
    write_foreign(tmp_path / "f.zarr", local(published), chunks=chunks)
    assert_same(open_store(f"{server.url}/f.zarr")[:], local(published), TEN)
    for status in (403, 500):
        server.trouble = lambda _, r, s=status: s if r.path.endswith("variation/0") else None
        with pytest.raises(RemoteError, match=str(status)):
            open_store(f"{server.url}/f.zarr", fill_missing=True).read("variation")


def test_a_stores_folder_needs_no_ranges(server, published):
    server.trouble = lambda *_: "no ranges"
    assert validate(f"{server.url}/my store.zarr").ok
    assert_same(open_store(f"{server.url}/my store.zarr")[:], local(published))


def test_damage_on_the_server_is_found(server, published, tmp_path):
    server.root = tmp_path
    store = shutil.copytree(local(published), tmp_path / "s.zarr")
    (store / "rgb/1.0.0.0.0").unlink()
    shutil.copy(store / "depth/0.0.0.0", store / "depth/2.0.0.0")
    assert [f.row for f in validate(f"{server.url}/s.zarr", deep=True).faults] == [1, 2]
    for row, cause in ((1, "missing"), (2, "checksum")):
        with pytest.raises(DataError, match=cause):
            open_store(f"{server.url}/s.zarr")[row]


@pytest.mark.zarr3
def test_shards_are_read_by_range(server, published, tmp_path):
    server.root = tmp_path
    rechunk(local(published), tmp_path / "s.zarr", zarr_format=3, progress=False)
    assert_same(open_store(f"{server.url}/s.zarr")[:], local(published))


def test_outputs_stay_local_and_sources_are_archives(server, published, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = f"{server.url}/new.zarr{SECRET}"
    for command, given in (("convert", published / "raw"), ("subset", local(published))):
        result = cli(command, given, "-o", url)
        assert result.status == 2 and "is a URL" in result.err and "s3cr3t" not in result.err
    assert (os.listdir(), server.requests) == ([], [])
    assert "no archive" in cli("convert", f"{server.url}/raw", "-o", "a.zarr").err
    assert "no store at" in cli("info", url).err


def s3_environment(endpoint):
    names = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    names |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "no_proxy": "127.0.0.1"}
    names |= {"AWS_ENDPOINT_URL": endpoint, "FSSPEC_S3_ENDPOINT_URL": endpoint}
    return names | {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}


def test_an_unreliable_s3_server_gives_the_same_store(server, published, out):
    server.root, troubles = published.parent, dict(enumerate(FLAKY.values(), 2))
    server.trouble = lambda number, _: troubles.pop(number, None)
    url = f"s3://{published.name}/{ARCHIVES[0]}"
    command = [sys.executable, "-m", "peract2_zarr", "convert", url, "-o", out]
    done = subprocess.run(command, env=s3_environment(server.url), text=True, capture_output=True)
    assert (done.returncode, troubles) == (0, {}), done.stderr
    assert_same(out, local(published))


@pytest.fixture
def s3(published, tmp_path):
    """Runs a command with an S3 server's bucket, in a process that knows of no other server."""
    with serving(tmp_path) as free:
        port = free.server_port
    names = s3_environment(endpoint := f"http://127.0.0.1:{port}")
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=names, text=True, capture_output=True, timeout=120)

    with subprocess.Popen(command, env=names, stderr=subprocess.DEVNULL) as moto:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for _ in range(600):
                try:
                    direct.open(urllib.request.Request(f"{endpoint}/data", method="PUT")).close()
                    break
                except OSError:
                    time.sleep(0.1)
            put = "import s3fs, sys; s3fs.S3FileSystem().put(sys.argv[1:], 'data/', recursive=True)"
            assert run("-c", put, published / ARCHIVES[0]).returncode == 0
            put = put.replace("[1:], 'data/'", "[1], 'data/s.zarr'")
            assert run("-c", put, local(published)).returncode == 0
            yield lambda *arguments: run("-m", "peract2_zarr", *arguments)
        finally:
            moto.terminate()


def test_s3_also_after_a_fork(s3, published, tmp_path):
    result = s3("convert", f"s3://data/{ARCHIVES[0]}", "-o", tmp_path / "a.zarr", "--workers", 2)
    assert "fetched" in result.stdout, result.stderr
    result = s3("subset", "s3://data/s.zarr", "-o", tmp_path / "b.zarr")
    assert result.returncode == 0, result.stderr
    for name in "ab":
        assert_same(tmp_path / f"{name}.zarr", local(published))
    assert "no store at s3://data/other.zarr" in s3("info", "s3://data/other.zarr").stderr
