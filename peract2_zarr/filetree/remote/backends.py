"""One attempt at a file or a range of it, through fsspec. Its backends retry by themselves."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from peract2_zarr.filetree.base import check_size, not_found
from peract2_zarr.filetree.places import Stamp, Url
from peract2_zarr.filetree.remote.failures import PassingError, changed_error, refusal
from peract2_zarr.messages.errors import MissingExtraError, RemoteError, UsageError
from peract2_zarr.messages.extras import require

R = TypeVar("R")

_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "modify", "created")


@functools.lru_cache(maxsize=32)
def _filesystem(_process: int, scheme: str, address: str) -> Any:
    """Each process has its own, since fsspec's event loop does not survive a fork."""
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
    """`action` gets the file system and the path."""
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
            raise refusal(url, cause) from None
        raise RemoteError(
            f"{url} cannot be read ({cause}). Check the address and the network, then run the "
            "command again."
        ) from None


def _range_of(system: Any, path: str, span: range) -> bytes:
    """A backend with no `cat_file` of its own opens a file, which would read 5 MiB ahead."""
    general = require("fsspec").AbstractFileSystem.cat_file
    opens_a_file = getattr(system.cat_file, "__func__", None) is general
    options = {"cache_type": "none"} if opens_a_file else {}
    return system.cat_file(path, start=span.start, end=span.stop, **options)


def over_fsspec(url: Url, span: range | None, limit: int) -> tuple[bytes, Stamp]:
    """The stamp is taken after the bytes, so bytes of a newer file never pass for the old."""

    def read(system: Any, path: str) -> tuple[bytes, Stamp]:
        if span is None:
            data = system.cat_file(path)
            return data, (len(data), None)
        data = _range_of(system, path, span) if span else b""
        info = system.info(path)
        if info["type"] != "file":
            raise FileNotFoundError(path)
        version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None)
        return data, (int(info["size"]), version)

    data, stamp = with_fsspec(url, read)
    check_size(len(data), limit)
    size: Any = stamp[0]
    if span is not None and len(data) != len(range(size)[span.start : span.stop]):
        raise PassingError("the answer was cut short")
    return data, stamp
