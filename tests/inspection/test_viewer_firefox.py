"""Links, Back and kept ticks, which each browser handles in its own way."""

import shutil

import pytest

from peract2_zarr import open_store, view
from tests.inspection.test_viewer_review import day  # noqa: F401

# ruff: noqa: F811
# The driver leaves its sockets open while it waits for the browser to start.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ResourceWarning")]


class Firefox:
    def __init__(self, driver, wait):
        self.driver, self.wait = driver, wait

    def find(self, selector):
        return self.driver.find_elements("css selector", selector)

    def shows(self, shown):
        self.wait(self.driver, timeout=30).until(lambda _: self.find(f'[data-shown="{shown}"]'))

    def open(self, address, shown):
        self.driver.navigate("about:blank")
        self.driver.navigate(address)
        self.shows(shown)

    def ticked(self):
        return [own.get_attribute("title") for own in self.find(".entry:has(:checked) button")]


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    api = pytest.importorskip("marionette_driver")
    path = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("no Firefox")
    log = str(tmp_path_factory.mktemp("firefox") / "log")
    driver = api.marionette.Marionette(bin=path, headless=True, gecko_log=log)
    driver.start_session()
    driver.set_window_rect(width=1366, height=768)
    yield Firefox(driver, api.Wait)
    driver.cleanup()


def test_links_and_back(firefox, clean, tmp_path):
    address = view(clean.store, tmp_path / "v.html", audit=False).path.as_uri()
    firefox.open(f"{address}#{open_store(clean.store).episodes[1].path}/2", "1/2")
    firefox.find("#search")[0].send_keys("plate")
    firefox.shows("3/0")
    firefox.driver.go_back()
    firefox.shows("1/2")


def test_a_held_key_is_in_the_address(firefox, day, tmp_path):
    firefox.open(view(day, tmp_path / "v.html", audit=False).path.as_uri(), "0/0")
    firefox.find("body")[0].send_keys("\ue014" * 271)
    firefox.driver.refresh()
    firefox.shows("0/271")


def test_ticks_outlive_a_reload_and_another_page(firefox, clean, tmp_path):
    address = view(clean.store, tmp_path / "v.html", audit=False).path.as_uri()
    episodes = open_store(clean.store).episodes
    firefox.open(address, "0/0")
    firefox.find(".entry input")[1].click()
    firefox.driver.refresh()
    firefox.shows("0/0")
    assert firefox.ticked() == [episodes[1].path]
    view(clean.store, tmp_path / "v.html", audit=False, tasks=[episodes[-1].task])
    firefox.open(address, "3/0")
    firefox.find(".entry input")[0].click()
    assert firefox.find("#save")[0].text == "Save 2 to exclude"
