"""The page, in headless Chromium."""

import os
import shutil

import numpy as np
import pytest

from peract2_zarr import UsageError, geometry, open_store, view
from tests.factories import dumps, episode_folder, make_episode, make_tree
from tests.stores import convert, write_foreign

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
COLOURS = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return new Set(new Uint32Array(data.buffer)).size;
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    path = (
        os.environ.get("CHROMIUM")
        or shutil.which("chromium")
        or pytest.skip("no chromium on PATH or in CHROMIUM")
    )
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a view. When the test ends, there must have been no error and no request."""
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 850}), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request", lambda r: r.url.startswith((tmp_path.as_uri(), "data:")) or trouble.append(r.url)
    )

    def open_view(source, **options):
        page.goto(view(source, tmp_path / "view.html", **options).path.as_uri())
        page.wait_for_selector("body[data-shown]")
        return page

    yield open_view
    page.close()
    assert trouble == []


def press(page, key, shown):
    page.keyboard.press(key)
    page.wait_for_selector(f'body[data-shown="{shown}"]')


def ring(page, camera, role, hand):
    circle = page.locator(f'[data-camera="{camera}"] g.{role}[data-hand="{hand}"] circle').first
    return np.array([float(circle.get_attribute(name)) for name in ("cx", "cy")]) - 0.5


@pytest.mark.parametrize("kind", ["store", "source"])
def test_stepping_switching_filtering_and_orbiting(show, sample, kind):
    page, store = show(getattr(sample, kind)), open_store(sample.store)
    assert page.locator("canvas").count() == 7
    assert all(canvas.evaluate(COLOURS) > 20 for canvas in page.locator("canvas").all())
    press(page, "ArrowRight", "0/1")
    row = store[1]
    assert f"{row['action'][0, 1, 2]:.3f}" in page.inner_text("#numbers")
    for role, poses in (("current", row["proprioception"][-1]), ("target", row["action"][0])):
        pixels, _ = geometry.points_to_pixels(
            poses[:, :3], row["intrinsics"][0], row["extrinsics"][0]
        )
        np.testing.assert_allclose(
            [ring(page, "front", role, hand) for hand in (0, 1)], pixels, atol=0.2
        )
    press(page, "ArrowDown", "1/0")
    assert page.inner_text("#instruction") == "lift the blue laptop"
    press(page, "End", f"1/{len(store.episodes[1].rows) - 1}")

    page.click("#overview button >> text=lift_tray")
    page.wait_for_selector('body[data-shown="2/0"]')
    page.select_option("#variation", "1")
    page.wait_for_selector('body[data-shown="3/0"]')
    assert page.locator("#episodes button").count() == 1
    page.fill("#search", "no such thing")
    assert "No episode" in page.inner_text("#episodes")
    page.click('[data-camera="front"]')
    assert page.locator("figure").count() == 1

    before = page.locator("#scene").screenshot()
    page.drag_and_drop(
        "#scene",
        "#scene",
        source_position={"x": 100, "y": 200},
        target_position={"x": 220, "y": 220},
    )
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.locator("#scene").screenshot() != before


def test_the_point_cloud_is_the_stores(show, sample):
    row = open_store(sample.store)[0]
    points = show(sample.store).evaluate("scene.shots.map((shot) => Array.from(shot.points))")
    expected = geometry.depth_to_points(row["depth"], row["intrinsics"], row["extrinsics"])
    np.testing.assert_allclose(np.reshape(points, expected.shape), expected, atol=1e-3)


def test_markup_stays_text(show, tmp_path):
    text, task = (
        '</script><img src=x onerror="document.title=1"><!-- data --> \u2028 {0} é',
        "<b>task&amp;",
    )
    folder = make_episode(episode_folder(tmp_path / "raw", 0, task))
    (folder / "variation_descriptions.pkl").write_bytes(dumps([text]))
    page = show(tmp_path / "raw")
    assert page.text_content("#instruction") == text
    assert task in page.inner_text("#overview")
    assert page.locator("img, aside b").count() == 0


@pytest.mark.parametrize("options", [{}, {"cameras": "none"}, {"blank_images": True}])
def test_one_arm_without_images(show, tmp_path, out, options):
    convert(make_tree(tmp_path / "raw", ["open_drawer"], 2, hands=1, kinds=()), out, **options)
    page = show(out)
    press(page, "ArrowRight", "0/1")
    assert page.locator("#scene").evaluate(COLOURS) > 20
    assert "arm now" in page.inner_text("#numbers")
    assert ("no cameras" if "cameras" in options else "No image") in page.inner_text("#cameras")


def test_a_shuffled_store_is_shown_row_by_row(show, clean, tmp_path):
    page = show(
        write_foreign(tmp_path / "f.zarr", clean.store, np.random.default_rng(0).permutation(18))
    )
    assert "each row stands alone" in page.inner_text("#selection")


def test_a_long_episode_gets_frames_for_some_rows(show, sample, tmp_path):
    page = show(sample.source, preset="dense", max_mb=0.4)
    assert (tmp_path / "view.html").stat().st_size < 400_000
    assert "frames for only some rows" in page.inner_text("#selection")
    press(page, "ArrowRight", "0/1")
    assert "To keep the file small" in page.inner_text("#cameras")


def test_the_axes_sit_on_the_real_gripper(show, shared):
    """The wrist camera sees the fingers; the front one has to see a surface at the hand."""
    page = show(shared / "data/single_arm", preset="dense", keyframes={"stride": 20}, episodes=[0])
    press(page, "ArrowRight", "0/1")
    points = np.reshape(page.evaluate("Array.from(scene.shots[0].points)"), (128, 128, 3))
    hand = page.evaluate("state.episode.states[1][0]")
    u, v = np.rint(ring(page, "front", "current", 0)).astype(int)
    around = points[max(v - 6, 0) : v + 7, max(u - 6, 0) : u + 7]
    assert np.linalg.norm(around - hand[:3], axis=-1).min() < 0.05


def test_the_selection_is_stated_and_adjustable(sample, tmp_path, cli):
    whole = view(sample.store, tmp_path / "v.html")
    limit = whole.path.stat().st_size * 0.7
    report = view(sample.store, tmp_path / "v.html", max_mb=limit / 1e6)
    assert report.path.stat().st_size <= limit
    assert "Shows 2 of 4 episodes: the first of each task" in report.selection
    assert (
        "Shows 1 of 4" in cli("view", sample.store, "-o", tmp_path / "v.html", "--episodes", 3).out
    )
    for out, options, message in (
        ("v.html", {"max_mb": 0.01}, "Raise --max-mb"),
        ("v.txt", {}, r"\.html"),
        (sample.store / "v.html", {}, "inside the store"),
        ("v.html", {"episodes": [9]}, "0-3"),
    ):
        with pytest.raises(UsageError, match=message):
            view(sample.store, tmp_path / out, **options)
