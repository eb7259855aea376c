import pytest

from peract2_zarr.filetree.remote import requesting
from tests.servers import serving


@pytest.fixture
def server(published, monkeypatch):
    """Serves the folder that the test's own module has `published`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(requesting, "WAITS", (0.001,) * 6)
    with serving(published) as server:
        yield server
