"""Where an input is: a path on this machine, or a URL."""

import dataclasses
import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from peract2_zarr.messages.errors import UsageError

ARCHIVE_SUFFIXES = (".zip", ".squashfs", ".sqsh", ".sqfs")

Stamp = tuple[object, ...]

# One slash is what `Path` leaves of two.
_SCHEME = re.compile(r"([a-z][a-z0-9+]+)://?", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Url:
    """Named like a `Path`. Its text leaves out the login and the query, which may be secret."""

    scheme: str
    host: str
    member: PurePosixPath
    login: str = ""
    query: str = ""
    typed: str | None = field(default=None, compare=False)  # The path's spelling, which is signed.
    stamp: Stamp | None = None  # Of an archive, once it has been opened. It must never change.

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.member}"

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __truediv__(self, name: str) -> "Url":
        return self._at(self.member / name)

    def _at(self, member: PurePosixPath) -> "Url":
        return dataclasses.replace(self, member=member, typed=None, stamp=None)

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def address(self) -> str:
        """The whole URL, for requests and for nothing else."""
        path = str(self.member)
        if self.is_http:
            path = self.typed or quote(path)
        login = self.login and f"{self.login}@"
        query = self.query and f"?{self.query}"
        return f"{self.scheme}://{login}{self.host}{path}{query}"

    @property
    def parent(self) -> "Url":
        return self._at(self.member.parent)

    @property
    def parts(self) -> tuple[str, ...]:
        return self.member.parts

    @property
    def name(self) -> str:
        return self.member.name or self.host

    @property
    def stem(self) -> str:
        return self.member.stem

    @property
    def suffix(self) -> str:
        return self.member.suffix

    def is_dir(self) -> bool:
        """By its name, since HTTP has no folders to ask about, unless it is an opened archive."""
        return self.stamp is None and self.suffix.lower() not in ARCHIVE_SUFFIXES


Place = Path | Url
PlaceLike = str | os.PathLike[str] | Url


def as_url(given: PlaceLike) -> Url | None:
    if isinstance(given, Url):
        return given
    text = os.fspath(given).strip()
    scheme = _SCHEME.match(text)
    if not scheme or os.path.lexists(given):
        return None
    try:
        # Only in HTTP does `#` end the path: a bucket's key may hold one.
        parts = urlsplit(f"{scheme[1]}://{text[scheme.end() :]}", allow_fragments=False)
    except ValueError:
        raise UsageError(
            f"A {scheme[1]} URL is malformed. In a password, write [ as %5B and ] as %5D."
        ) from None
    login, _, host = parts.netloc.rpartition("@")
    url = Url(parts.scheme, host, PurePosixPath("/"), login)
    if not url.is_http:
        return dataclasses.replace(url / parts.path, query=parts.query)
    path, fragment, _ = parts.path.partition("#")
    query = "" if fragment else parts.query.partition("#")[0]
    return dataclasses.replace(url / unquote(path), query=query, typed=path)


def place_of(given: PlaceLike) -> Place:
    """A URL, or an absolute path."""
    if isinstance(given, Url):
        return given
    return as_url(given) or Path(os.path.abspath(os.path.expanduser(given)))
