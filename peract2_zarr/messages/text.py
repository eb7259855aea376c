"""Wording shared by messages and reports: lists, counts, sizes, tables and differences."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# Control codes, marks that reorder text, and the surrogates of names that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """`text` with all that a terminal would act on written as an escape. Line breaks stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def one_line(text: object) -> str:
    return printable(text).replace("\n", "\\n")


def listing(items: Iterable[object], most: int = 30) -> str:
    """`a, b, c and 4 more`."""
    names = [one_line(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    if names:
        return ", ".join(names[:most]) + rest
    return "none"


def bullets(lines: Sequence[str], most: int = 12) -> str:
    """Indented lines, to follow a sentence that ends in a colon."""
    rest = []
    if len(lines) > most:
        rest = [f"and {len(lines) - most} more"]
    return "".join(f"\n  {line}" for line in [*lines[:most], *rest]) + "\n"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spans(numbers: Iterable[int], most: int = 8) -> str:
    """`0-3, 7, 9-12`."""
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    words = []
    for first, last in runs:
        words.append(str(first) if first == last else f"{first}-{last}")
    return listing(words, most)


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            if unit == "B":
                return f"{size:.0f} B"
            return f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def unknown(kind: str, name: object, known: Iterable[object], most: int = 60) -> str:
    """A sentence that rejects `name`, suggests the nearest valid one and lists them all."""
    names = [str(item) for item in known]
    close = []
    if isinstance(name, str):
        close = difflib.get_close_matches(name, names, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"Unknown {kind} {name!r}.{hint} Those that exist: {listing(names, most)}."


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns; those that hold only numbers are aligned to the right."""
    body = [list(map(_cell, row)) for row in rows]
    columns = []
    for title, *cells in zip(header, *body, strict=True):
        width = max(map(len, [title, *cells]))
        numeric = not any(cell.strip("0123456789.,%-") for cell in cells)
        justify = str.rjust if numeric else str.ljust
        columns.append([justify(cell, width) for cell in [title, *cells]])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if type(value) is int:
        return f"{value:,}"
    return one_line(value)


def differences(
    old: Mapping[str, Any], new: Mapping[str, Any], words: tuple[str, str] = ("before", "now")
) -> list[str]:
    """One line for each key whose values differ, showing both. Nested keys are dotted."""
    lines = []
    for key in {**old, **new}:
        a = old.get(key, "absent")
        b = new.get(key, "absent")
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            lines += [f"{key}.{line}" for line in differences(a, b, words)]
        elif a != b:
            lines.append(f"{key}: {a} {words[0]}, {b} {words[1]}")
    return lines
