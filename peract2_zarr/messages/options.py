"""How a message names an option: as a keyword, which the command line turns into its flag.

Messages are made in workers and kept in stores, so they cannot depend on who is going to read them.
"""

import ast
import re
import shlex
from collections.abc import Iterable, Mapping

from peract2_zarr.messages.text import printable

_KEYWORD = re.compile(r"`([a-z_]+)(?:=([^`\n]*))?`")


def flags_of(names: Iterable[str], prefix: str = "") -> dict[str, str]:
    return {name: f"--{prefix}{name.replace('_', '-')}" for name in names}


def as_flags(text: object, flags: Mapping[str, str]) -> str:
    """`text`, in which each keyword that stands in backticks and has a flag is written as that.

    `on_error='skip'` becomes --on-error skip, `joints=False` --no-joints, and `tasks=` --tasks.
    """

    def rewrite(match: re.Match[str]) -> str:
        try:
            flag, value = flags[match[1]], ast.literal_eval(match[2] or "True")
        except (KeyError, ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return match[0]
        if isinstance(value, bool):
            return flag if value else f"--no-{flag[2:]}"
        if isinstance(value, dict):
            value = [word for pair in value.items() for word in pair]
        words = map(str, value if isinstance(value, list) else [value])
        return printable(shlex.join([flag, *words]))

    return _KEYWORD.sub(rewrite, str(text))
