"""Read settings from a TOML file."""

import os
from pathlib import Path
from typing import Any

from peract2_zarr.config.coerce import update
from peract2_zarr.config.settings import Settings
from peract2_zarr.filetree.documents import JSON_BYTES, TOML_BYTES, parse_json, parse_toml
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.progress import notice
from peract2_zarr.messages.text import byte_size

Config = Settings | str | os.PathLike[str] | None


def load_settings(config: Config = None, **changes: Any) -> Settings:
    """The defaults, overridden by `config` (a TOML file or `Settings`), then by `changes`.

    A change that is None counts as not given.
    """
    if config is None:
        config = Settings()
    elif not isinstance(config, Settings):
        config = _from_file(Path(config).expanduser())
    return update(config, {name: value for name, value in changes.items() if value is not None})


def read_text(path: Path, limit: int) -> str:
    """A text file as editors on any system save it."""
    import ftfy  # It is slow to import, and most commands read no such file.

    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > limit else file.read(limit + 1)
            if file.read(1) or len(data) > limit:
                raise UsageError(f"{path} is over the limit of {byte_size(limit)}. Check the path.")
        text = ftfy.guess_bytes(data)[0].removeprefix("\ufeff")
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeError as error:
        raise UsageError(f"{path} is damaged text ({error}). Save it again as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").rstrip("\x1a")


def read_json_file(path: Path, example: str) -> dict[str, Any]:
    """A JSON object that a user gives. `example` shows in an error how it is written."""
    text = read_text(path, JSON_BYTES)
    try:
        if not isinstance(document := parse_json(text), dict):
            raise ValueError("it is no object")
    except ValueError as error:
        raise UsageError(f"{path} is not usable JSON ({error}). Write it as {example}.") from error
    return document


def _from_file(path: Path) -> Settings:
    text = read_text(path, TOML_BYTES)
    if not text.strip():
        notice(f"{path} is empty, so the defaults apply.")
    try:
        settings = update(Settings(), parse_toml(text))
    except UsageError as error:
        in_the_file = str(error).replace("`", "")  # Its keys are neither keywords nor flags.
        raise UsageError(f"{path}: {in_the_file}") from error
    except ValueError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}. Settings are written as `history = 3` or "
            '`preset = "3dfa"`, with straight quotes around text and a point in decimals.'
        ) from error
    files = {name: value for name, value in vars(settings).items() if isinstance(value, Path)}
    return update(settings, {name: path.parent / file for name, file in files.items()})
