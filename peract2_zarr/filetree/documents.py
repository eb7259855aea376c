"""JSON and TOML from other people's files, within limits on size and nesting."""

import functools
import json
import re
import sys
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
JSON_BYTES = 256_000_000  # Real: 400 bytes an episode.
TOML_BYTES = 1_000_000
NESTING = 100

_TOO_DEEP = f"it is nested more than {NESTING} levels deep"
# The TOML parser needs memory by the square of a dotted key's parts, so these are found first.
_KEY_PART = r"""(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*\.[ \t]*"""
_LONG_KEY = re.compile(rf"(?:^|[\[{{,])[ \t]*(?:{_KEY_PART}){{{NESTING}}}", re.MULTILINE)


def parse_json(text: str | bytes, unique_keys: bool = False) -> Any:
    """Raises `ValueError`. In a file that people type, a key that comes twice is a mistake."""
    hook = _without_repeats if unique_keys else None
    return _shallow(functools.partial(json.loads, object_pairs_hook=hook), text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    table = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} comes twice; join its two entries")
        table[key] = value
    return table


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError`."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    if _LONG_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    return _shallow(tomllib.loads, text)


def _shallow(parse: Callable[[Any], Any], text: str | bytes) -> Any:
    try:
        document = parse(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    level = [document]
    for _ in range(NESTING + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += value.values()
            elif isinstance(value, list):
                below += value
        if not below:
            return document
        level = below
    raise ValueError(_TOO_DEEP)
