"""One request for a file or a range of it: over HTTP through requests, else through fsspec."""

import functools
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from peract2_zarr.filetree.base import NO_LIMIT, check_size, not_found
from peract2_zarr.filetree.places import Stamp, Url
from peract2_zarr.filetree.remote import traffic
from peract2_zarr.messages.errors import MissingExtraError, RefusedError, RemoteError, UsageError
from peract2_zarr.messages.extras import require

T = TypeVar("T")
R = TypeVar("R")

IN_FLIGHT = 8  # Requests at a time, in one process.
WAITS = (0.1, 0.3, 1, 2, 4, 8, 15)  # Seconds before each further attempt.
_TIMEOUTS = (10, 30)
_MOST_WAIT = 60
_WHOLE_BYTES = 16 << 20  # A store's own files are small, so there a server may ignore ranges.
_PASSING = (408, 429, 500, 502, 503, 504)


class _Passing(Exception):
    """A failure that may be gone at the next attempt. Its arguments are the cause and a wait."""


def concurrently(job: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """No thread outlives the call, so none meets a fork."""
    if len(items := list(items)) < 2:
        return list(map(job, items))
    pool, results = ThreadPoolExecutor(IN_FLIGHT), list[R]()
    try:
        for at in range(0, len(items), 1024):
            results += pool.map(job, items[at : at + 1024])
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def changed_error(url: Url) -> RemoteError:
    return RemoteError(f"{url} changed on the server while it was read. Run the command again.")


def fetch(url: Url, span: range | None = None, limit: int = NO_LIMIT) -> tuple[bytes, Stamp]:
    """The bytes, and the file's stamp, which starts with its size. A span may pass the file's end.

    Raises `FileNotFoundError` only if the server says that there is no such file.
    """
    for wait in (*WAITS, None):
        try:
            with _slots(os.getpid()):
                data, stamp = (_over_http if url.is_http else _over_fsspec)(url, span, limit)
            break
        except _Passing as failure:
            cause, asked = failure.args
        if wait is None:
            raise RemoteError(
                f"{url} cannot be read: {cause}, in {len(WAITS) + 1} attempts. Check the address "
                "and the network, then run the command again."
            )
        time.sleep(max(wait * random.uniform(0.5, 1), min(asked, _MOST_WAIT)))
    traffic.add(len(data))
    if url.stamp is not None and stamp != url.stamp:
        raise changed_error(url)
    return data, stamp


def stamp_at(url: Url) -> Stamp:
    """Over HTTP by asking for one byte, since a signed URL does not allow HEAD."""
    return fetch(url, range(1 if url.is_http else 0))[1]


# Each process has its own of these: neither connections nor fsspec's event loop survive a fork.
@functools.cache
def _slots(_process: int) -> threading.Semaphore:
    return threading.Semaphore(IN_FLIGHT)


@functools.cache
def _session(_process: int) -> Any:
    return require("requests").Session()


def _refusal(url: Url, cause: str) -> RemoteError:
    return RefusedError(
        f"{url} was refused ({cause}). Check your credentials, and that a signed URL has not "
        "expired."
    )


def _over_http(url: Url, span: range | None, limit: int) -> tuple[bytes, Stamp]:
    """The library's messages hold the whole URL, so none of them is passed on."""
    errors, headers = require("requests").exceptions, {"Accept-Encoding": "identity"}
    if span is not None:
        headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
    get = _session(os.getpid()).get
    try:
        with get(url.address, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
            size, length = _check_response(url, span, response)
            check_size(length, limit)
            data = response.content if length or size < 0 else b""
    except errors.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error) and "ostname" not in str(error):
            raise _Passing("the secure connection failed", 0) from None
        raise RemoteError(
            f"{url} has a certificate that cannot be verified. If you trust its issuer, put the "
            "issuer's certificate file into the variable REQUESTS_CA_BUNDLE."
        ) from None
    except errors.Timeout:
        raise _Passing("the server did not answer", 0) from None
    except (errors.ConnectionError, errors.ChunkedEncodingError):
        raise _Passing("the connection failed or broke off", 0) from None
    except errors.RequestException as error:
        raise RemoteError(f"{url} cannot be read ({type(error).__name__}). Check it.") from None
    if size >= 0 and len(data) != length:
        raise _Passing("the answer was cut short", 0)
    tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
    stamp = size if size >= 0 else len(data), tag
    is_whole = response.status_code == 200
    return data[span.start : span.stop] if span is not None and is_whole else data, stamp


def _check_response(url: Url, span: range | None, response: Any) -> tuple[int, int]:
    """The file's size, or -1 if it is not told, and the length that the body has to have."""
    status, headers = response.status_code, response.headers
    cause = f"the server answers {status} {response.reason}"
    if status in (404, 410):
        raise changed_error(url) if url.stamp else not_found(str(url))
    if status in (401, 403):
        raise _refusal(url, cause)
    if status in _PASSING:
        asked = headers.get("Retry-After", "")
        raise _Passing(cause, int(asked) if asked.isdecimal() else 0)
    told = re.fullmatch(r"bytes (?:(\d+)-(\d+)|\*)/(\d+)", headers.get("Content-Range", ""))
    if status == 416 and span is not None and (told or not span.start):
        return int(told[3]) if told else 0, 0
    if status not in (200, 206):
        raise RemoteError(f"{url} cannot be read: {cause}. Check the address.")
    size = int(size) if (size := headers.get("Content-Length", "")).isdecimal() else -1
    if status == 200 and (span is None or (url.is_dir() and 0 <= size <= _WHOLE_BYTES)):
        return (-1, 0) if "Content-Encoding" in headers else (size, max(size, 0))
    if span is None or status == 200 or not told or not told[1]:
        raise RemoteError(
            f"{url} is on a server that ignores byte ranges, so it cannot be read in parts. "
            "Download it, and give the path."
        )
    first, last, size = map(int, told.groups())
    if (first, last + 1) != (span.start, min(span.stop, size)):
        raise _Passing("the server sent another range than the one asked for", 0)
    return size, last + 1 - first


@functools.lru_cache(maxsize=32)
def _filesystem(_process: int, scheme: str, address: str) -> Any:
    try:
        return require("fsspec").core.url_to_fs(
            address, use_listings_cache=False, skip_instance_cache=True
        )[0]
    except MissingExtraError:
        raise
    except ImportError as error:
        raise MissingExtraError(f"{scheme}:// needs another package. {error}") from None
    except ValueError:
        raise UsageError(f"{scheme}:// is no kind of URL that fsspec knows. Check it.") from None


def with_fsspec(url: Url, action: Callable[[Any, str], R]) -> R:
    """`action` gets the file system and the path. Backends make their own further attempts."""
    try:
        system = _filesystem(os.getpid(), url.scheme, (url / "/").address)
        return action(system, system._strip_protocol(url.address))
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise changed_error(url) if url.stamp else not_found(str(url)) from None
    except (UsageError, MissingExtraError):
        raise
    except Exception as error:  # Each backend has errors of its own.
        cause = f"{type(error).__name__}: {error}"
        for secret in filter(None, (url.query, url.login, url.login.partition(":")[2])):
            cause = cause.replace(secret, "...")
        cause = re.sub(r"\?\S+", "", cause)
        if isinstance(error, PermissionError) or "Credentials" in cause:
            raise _refusal(url, cause) from None
        raise RemoteError(
            f"{url} cannot be read ({cause}). Check the address and the network, then run the "
            "command again."
        ) from None


def _over_fsspec(url: Url, span: range | None, limit: int) -> tuple[bytes, Stamp]:
    """The stamp is taken after the bytes, so bytes of a newer file never pass for the old."""

    def read(system: Any, path: str) -> tuple[bytes, Stamp]:
        if span is None:
            return (data := system.cat_file(path)), (len(data), None)
        data = system.cat_file(path, start=span.start, end=span.stop) if span else b""
        if (info := system.info(path))["type"] != "file":
            raise FileNotFoundError(path)
        keys = ("ETag", "etag", "generation", "mtime", "LastModified", "modify", "created")
        return data, (int(info["size"]), next((str(info[k]) for k in keys if info.get(k)), None))

    data, stamp = with_fsspec(url, read)
    check_size(len(data), limit)
    size: Any = stamp[0]
    if span is not None and len(data) != len(range(size)[span.start : span.stop]):
        raise _Passing("the answer was cut short", 0)
    return data, stamp
