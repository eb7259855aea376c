"""What can go wrong with a request, whichever way it is made."""

from peract2_zarr.filetree.places import Url
from peract2_zarr.messages.errors import RefusedError, RemoteError


class PassingError(Exception):
    """A failure that may be gone at the next attempt."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait  # The seconds for which the server has asked.


def changed_error(url: Url) -> RemoteError:
    return RemoteError(f"{url} changed on the server while it was read. Run the command again.")


def refusal(url: Url, cause: str) -> RemoteError:
    return RefusedError(
        f"{url} was refused ({cause}). Check your credentials, and that a signed URL has not "
        "expired."
    )
