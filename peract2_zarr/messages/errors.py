"""The errors that the package raises on purpose. Each message says where, why and what to do."""

from peract2_zarr.messages.text import printable


class Peract2ZarrError(Exception):
    """Base of every error that is meant to be read by a user."""

    exit_status = 1

    def __str__(self) -> str:
        return printable(super().__str__())


class DataError(Peract2ZarrError):
    """A source, a store or the disk under it is not as it has to be."""


class WriteError(DataError):
    """An output cannot be written. It is no episode's fault, so it is never skipped."""


class EpisodesUnknownError(DataError):
    """A store has no episode ids, and its rows are not in an order that reveals them."""


class RemoteError(Peract2ZarrError):
    """A server did not give what was asked for. That never counts as bad or missing data."""


class RefusedError(RemoteError):
    """The credentials do not allow it."""


class UsageError(Peract2ZarrError, ValueError):
    """The call itself is wrong: a path, a name or a setting."""

    exit_status = 2


class MissingExtraError(Peract2ZarrError, ImportError):
    """An optional dependency is not installed."""

    exit_status = 2
