"""A folder on a server as a tree."""

from collections.abc import Iterable

from peract2_zarr.filetree.base import NO_LIMIT
from peract2_zarr.filetree.places import Stamp, Url
from peract2_zarr.filetree.remote.backends import with_fsspec
from peract2_zarr.filetree.remote.requesting import fetch, stamp_at


class RemoteFolder:
    def __init__(self, path: Url) -> None:
        self.path = path

    def list(self, folder: str) -> dict[str, bool]:
        """Empty over HTTP, which has no listings: see `can_list`."""
        if self.path.is_http:
            return {}
        found = with_fsspec(self.path / folder, lambda system, path: system.ls(path, detail=True))
        names = {e["name"].rstrip("/").rpartition("/")[2]: e["type"] == "directory" for e in found}
        return {name: is_folder for name, is_folder in names.items() if name}

    def size(self, member: str) -> int:
        size = stamp_at(self.path / member)[0]
        assert isinstance(size, int)
        return size

    def stamp(self, member: str) -> Stamp | None:
        try:
            return stamp_at(self.path / member)
        except FileNotFoundError:
            return None

    def read(self, member: str, limit: int = NO_LIMIT, verify: bool = True) -> bytes:
        return fetch(self.path / member, limit=limit)[0]

    def read_part(self, member: str, start: int, size: int) -> bytes:
        if size:
            return fetch(self.path / member, range(start, start + size))[0]
        return b""

    def prefetch(self, members: Iterable[str]) -> None:
        pass
