"""Read the small text files that users give: settings, instructions and lists."""

import os
from pathlib import Path
from typing import Any

from peract2_zarr.filetree.documents import JSON_BYTES, TOML_BYTES, parse_json, parse_toml
from peract2_zarr.filetree.places import as_url
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import byte_size


def local_path(given: str | os.PathLike[str]) -> Path:
    """Refuses a URL before it can reach a message, where its password would show."""
    url = as_url(given)
    if url:
        raise UsageError(f"{url} is a URL, where a file is needed. Download it, and give its path.")
    return Path(given).expanduser()


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > limit:
                data = b""
            else:
                data = file.read(limit)
            if file.read(1):
                raise UsageError(f"{path} is over the limit of {byte_size(limit)}. Check the path.")
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    return data


def _not_utf8(path: Path, error: UnicodeDecodeError) -> UsageError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return UsageError(f"{path} is not UTF-8, as line {line} shows. Save it again as UTF-8.")


def read_text(path: Path, limit: int) -> str:
    try:
        return _read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from error


def read_toml_file(path: Path, example: str) -> dict[str, Any]:
    """`example` starts a sentence that shows in an error how it is written."""
    text = read_text(path, TOML_BYTES)
    try:
        return parse_toml(text)
    except ValueError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}. {example}, with plain spaces, straight quotes and "
            "a point in decimals."
        ) from error


def read_json_file(given: str | os.PathLike[str], example: str) -> dict[str, Any]:
    """A JSON object. `example` shows in an error how it is written."""
    path = local_path(given)
    data = _read_bytes(path, JSON_BYTES)
    try:
        document = parse_json(data, unique_keys=True)
        if not isinstance(document, dict):
            raise ValueError("it is no object")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error) from error
    except ValueError as error:
        raise UsageError(f"{path} is not usable JSON ({error}). Write it as {example}.") from error
    return document
