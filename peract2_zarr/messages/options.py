"""How a message names an option: as a keyword, which the command line turns into its flag.

Messages are made in workers and kept in stores, so they cannot depend on who is going to read them.
Only messages are reworded, each by itself as it is shown. Names and other data never are.
"""

import ast
import contextlib
import itertools
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from peract2_zarr.messages.text import printable

# A keyword stands as a word of its own, and so is no part of a path or of a quoted name.
_KEYWORD = re.compile(r"(?<![^\s(])`([a-z_]+)(?:=([^`\n]*))?`(?=[.,;:)]*(?:\s|$))")
_spellings: list[Mapping[str, str]] = []


def flags_of(names: Iterable[str], prefix: str = "") -> dict[str, str]:
    return {name: f"--{prefix}{name.replace('_', '-')}" for name in names}


@contextlib.contextmanager
def speaking_in(flags: Mapping[str, str]) -> Iterator[None]:
    """For the time of a command."""
    _spellings.append(flags)
    try:
        yield
    finally:
        _spellings.pop()


def worded(message: str) -> str:
    """A message in the terms of the running command, or as it is in a program."""
    if _spellings:
        return as_flags(message, _spellings[-1])
    return message


def as_flags(message: str, flags: Mapping[str, str]) -> str:
    """`message`, in which each keyword that stands in backticks and has a flag is written as that.

    `on_error='skip'` becomes --on-error skip, `joints=False` --no-joints, and `tasks=` --tasks.
    """

    def rewrite(match: re.Match[str]) -> str:
        try:
            flag = flags[match[1]]
            value = ast.literal_eval(match[2] or "True")
        except (KeyError, ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return match[0]
        if isinstance(value, bool):
            if value:
                return flag
            return f"--no-{flag[2:]}"
        if isinstance(value, dict):
            value = list(itertools.chain(*value.items()))
        words = map(str, value if isinstance(value, list) else [value])
        return printable(shlex.join([flag, *words]))

    return _KEYWORD.sub(rewrite, message)
