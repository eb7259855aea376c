"""One attempt at a file or a range of it, over HTTP."""

import contextlib
import email.utils
import functools
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from peract2_zarr.filetree.base import check_size, not_found
from peract2_zarr.filetree.places import Stamp, Url
from peract2_zarr.filetree.remote.failures import PassingError, changed_error, refusal
from peract2_zarr.messages.errors import RemoteError
from peract2_zarr.messages.extras import require

_TIMEOUTS = (10, 30)
_WHOLE_BYTES = 16 << 20  # A store's own files are small, so there a server may ignore ranges.
_PASSING = (408, 425, 429, 500, 502, 503, 504, *range(520, 525))  # The last are Cloudflare's.

# Where each opened archive has been redirected to. Hubs ration the requests that they redirect.
_redirects: dict[Url, str] = {}


@functools.cache
def _session(_process: int) -> Any:
    """Each process has its own, since connections do not survive a fork."""
    return require("requests").Session()


def over_http(url: Url, span: range | None, limit: int) -> tuple[bytes, Stamp]:
    """A server may send less than a span. The rest is then asked for."""
    data, stamp = _request(url, span, limit)
    size: Any = stamp[0]
    parts = [data]
    done = len(data)
    while span is not None and span.start + done < min(span.stop, size):
        data, later = _request(url, span[done:], limit)
        if later != stamp:
            raise changed_error(url)
        if not data:
            raise PassingError("the answer was cut short")
        parts.append(data)
        done += len(data)
    return b"".join(parts), stamp


def _request(url: Url, span: range | None, limit: int) -> tuple[bytes, Stamp]:
    # The library's messages hold the whole URL, so none of them is passed on.
    errors = require("requests").exceptions
    try:
        with _response(url, span) as response:
            data, size = _content(url, span, limit, response)
    except errors.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error) and "ostname" not in str(error):
            raise PassingError("the secure connection failed") from None
        raise RemoteError(
            f"{url} has a certificate that cannot be verified. If you trust its issuer, put the "
            "issuer's certificate file into the variable REQUESTS_CA_BUNDLE."
        ) from None
    except errors.Timeout:
        raise PassingError("the server did not answer") from None
    except (errors.ConnectionError, errors.ChunkedEncodingError):
        raise PassingError("the connection failed or broke off") from None
    except errors.RequestException as error:
        raise RemoteError(f"{url} cannot be read ({type(error).__name__}). Check it.") from None
    return data, (size, response.headers.get("ETag") or response.headers.get("Last-Modified"))


@contextlib.contextmanager
def _response(url: Url, span: range | None) -> Iterator[Any]:
    """From the address that it was last redirected to, until that is refused."""
    headers = {"Accept-Encoding": "identity"}
    if span is not None:
        headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
    get = functools.partial(
        _session(os.getpid()).get, headers=headers, stream=True, timeout=_TIMEOUTS
    )
    known = _redirects.get(url)
    if known is not None:
        try:
            response = get(known)
        except require("requests").RequestException:
            _redirects.pop(url, None)
            raise
        with response:
            if response.ok or response.status_code in (416, *_PASSING):
                yield response
                return
        _redirects.pop(url, None)
    with get(url.address) as response:
        # A login is sent only to the host that it was given for.
        needs_login = url.login and urlsplit(response.url).netloc.endswith(url.host)
        if response.history and response.ok and url.stamp is not None and not needs_login:
            _redirects[url] = response.url
        yield response


def _content(url: Url, span: range | None, limit: int, response: Any) -> tuple[bytes, int]:
    """The bytes from the span's start on, and the file's size."""
    status = response.status_code
    told = re.fullmatch(
        r"bytes (?:(\d+)-(\d+)|\*)/(\d+)", response.headers.get("Content-Range", "")
    )
    if status == 416 and span is not None and (told or not span.start):
        return b"", int(told[3]) if told else 0
    _check_status(url, response)
    if status == 200:
        return _from_whole_file(url, span, limit, response)
    if span is None or not told or not told[1]:
        raise _no_ranges(url)
    first, last, size = map(int, told.groups())
    if not span.start == first <= last < min(span.stop, size):
        raise PassingError("the server sent another range than the one asked for")
    check_size(last + 1 - first, limit)
    data = _read(response, last + 1 - first)
    if len(data) != last + 1 - first:
        raise PassingError("the answer was cut short")
    return data, size


def _from_whole_file(url: Url, span: range | None, limit: int, response: Any) -> tuple[bytes, int]:
    most = limit
    if span is not None:
        most = _WHOLE_BYTES if url.is_dir() else span.stop
    length = response.headers.get("Content-Length", "")
    is_told = length.isdecimal() and "Content-Encoding" not in response.headers
    if is_told and int(length) > most:
        data = b""
    else:
        data = _read(response, most)
    size = int(length) if is_told else len(data)
    if span is not None and size > most:
        raise _no_ranges(url)
    check_size(size, limit)
    if len(data) != size:
        raise PassingError("the answer was cut short")
    return data if span is None else data[span.start : span.stop], size


def _read(response: Any, most: int) -> bytes:
    """It stops once it has more than `most`."""
    data = bytearray()
    for piece in response.iter_content(1 << 20):
        data += piece
        if len(data) > most:
            break
    return bytes(data)


def _no_ranges(url: Url) -> RemoteError:
    return RemoteError(
        f"{url} is on a server that ignores byte ranges, so it cannot be read in parts. Download "
        "it, and give the path."
    )


def _check_status(url: Url, response: Any) -> None:
    status = response.status_code
    cause = f"the server answers {status} {response.reason}".rstrip()
    if status in (404, 410):
        raise changed_error(url) if url.stamp else not_found(str(url))
    if status in (401, 403):
        raise refusal(url, cause)
    if status in _PASSING:
        raise PassingError(cause, _asked_wait(response.headers))
    if status not in (200, 206):
        raise RemoteError(f"{url} cannot be read: {cause}. Check the address.")


def _asked_wait(headers: Mapping[str, str]) -> float:
    """In seconds, from Retry-After, or else from each of RateLimit's quotas that is used up."""
    after = headers.get("Retry-After", "").strip()
    if after.isdecimal():
        return float(after)
    date = email.utils.parsedate_tz(after)
    if date:
        sent = email.utils.parsedate_tz(headers.get("Date", ""))  # Our own clock may differ.
        return email.utils.mktime_tz(date) - (email.utils.mktime_tz(sent) if sent else time.time())
    waits = [0.0]
    for quota in headers.get("RateLimit", "").split(","):
        parameters = dict(re.findall(r"\b([rt])=(\d+)", quota))
        if int(parameters.get("r", 0)) == 0:
            waits.append(float(parameters.get("t", 0)))
    return max(waits)
