"""Read settings from a TOML file."""

import codecs
import os
import sys
from pathlib import Path
from typing import Any

from peract2_zarr.config.coerce import update
from peract2_zarr.config.settings import Settings
from peract2_zarr.errors import UsageError
from peract2_zarr.progress import notice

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


def read_text(path: Path) -> str:
    """A text file as editors on any system save it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").rstrip("\x1a")


def _from_file(path: Path) -> Settings:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text = read_text(path)
    if not text.strip():
        notice(f"{path} is empty, so the defaults apply.")
    try:
        settings = update(Settings(), tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}. Settings are written as `history = 3` or "
            '`preset = "3dfa"`, with straight quotes around text and a point in decimals.'
        ) from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    if settings.keyframes_file is None:
        return settings
    return update(settings, {"keyframes_file": path.parent / settings.keyframes_file})
