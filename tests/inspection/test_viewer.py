"""The page, in headless Chromium."""

import json
import os
import shutil

import numpy as np
import pytest

from peract2_zarr import UsageError, geometry, open_store, view
from tests import rigs
from tests.conversion.test_rig_cameras import recording, write
from tests.factories import dumps, episode_folder, make_episode, make_tree
from tests.stores import convert, write_foreign

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
THROTTLES = ["--disable-ipc-flooding-protection"]  # Left out, so that it behaves as for users.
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
        browser = playwright.chromium.launch(
            executable_path=path, args=QUIET, ignore_default_args=THROTTLES
        )
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a view. When the test ends, there must have been no error and no request."""
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 850}), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request",
        lambda r: r.url.startswith((tmp_path.as_uri(), "data:", "blob:")) or trouble.append(r.url),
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
    """The middle of the ring that marks now, or of the diamond that marks the target."""
    mark = page.locator(f'[data-camera="{camera}"] g.{role}[data-hand="{hand}"] .shadow').first
    x, y, width, height = mark.evaluate(
        "n => ['x', 'y', 'width', 'height'].map(k => n.getBBox()[k])"
    )
    return np.array([x + width / 2, y + height / 2]) - 0.5


@pytest.mark.parametrize("kind", ["store", "source"])
def test_stepping_switching_filtering_and_orbiting(show, sample, kind):
    page, store = show(getattr(sample, kind), audit=False), open_store(sample.store)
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
    assert task in page.text_content("#overview")
    assert page.locator("img, aside b").count() == 0


@pytest.mark.parametrize("options", [{}, {"cameras": "none"}, {"blank_images": True}])
def test_one_arm_without_images(show, tmp_path, out, options):
    convert(make_tree(tmp_path / "raw", ["open_drawer"], 2, hands=1, kinds=()), out, **options)
    page = show(out)
    press(page, "ArrowRight", "0/1")
    assert page.locator("#scene").evaluate(COLOURS) > 20
    assert "arm now" in page.inner_text("#numbers")
    assert ("no cameras" if "cameras" in options else "No image") in page.inner_text(".side")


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
    assert "To keep the file small" in page.inner_text("#key")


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
    assert "Shows all of 4 episodes. In " in report.selection
    assert (
        "the first of each task" in view(sample.store, tmp_path / "v.html", max_mb=0.098).selection
    )
    assert (
        "Shows 1 of 4" in cli("view", sample.store, "-o", tmp_path / "v.html", "--episodes", 3).out
    )
    for out, options, message in (
        ("v.html", {"max_mb": 0.01}, "Raise `max_mb=`"),
        ("v.html", {"max_mb": float("nan")}, "above 0"),
        ("v.txt", {}, r"\.html"),
        (sample.store / "v.html", {}, "inside the store"),
        ("v.html", {"episodes": [9]}, "0-3"),
    ):
        with pytest.raises(UsageError, match=message):
            view(sample.store, tmp_path / out, **options)


FIVE = ("front", "overhead", "side", "wrist_left", "wrist_right")


def test_only_a_closed_gripper_is_filled_and_the_target_has_another_shape(show, tmp_path):
    page = show(make_tree(tmp_path / "raw", episodes=1, cameras=FIVE), audit=False, cameras=FIVE)
    filled = """nodes => nodes.filter((node) => getComputedStyle(node).fill !== "none").length"""
    press(page, "ArrowRight", "0/1")  # Open now, and closed at the target.
    assert page.locator("figure").count() == 5
    assert page.locator("g.target polygon").count() == page.locator("g.current circle").count() > 0
    assert page.locator("svg :is(circle, polygon)").evaluate_all(filled) == 0
    press(page, "ArrowRight", "0/2")
    assert page.locator("g.current circle").evaluate_all(filled) > 0
    assert page.locator("g.target polygon").evaluate_all(filled) == 0


@pytest.mark.parametrize("kind", ["store", "source"])
def test_both_ends_of_a_row_have_their_reason(show, clean, kind):
    page = show(getattr(clean, kind), audit=False)
    press(page, "ArrowRight", "0/1")
    assert all(f"{hand} closes" in page.inner_text("#reasons .to") for hand in ("left", "right"))
    assert page.locator("#reasons .from", has_text="closes").count() == 0
    press(page, "ArrowRight", "0/2")
    assert "left closes" in page.inner_text("#reasons .from")


def test_a_sources_gripper_lane_follows_every_step(show, clean):
    page = show(clean.source, keyframes={"rules": ["stride"], "stride": 5}, audit=False)
    assert "rules stride" in page.inner_text("#kind") and "preset" not in page.inner_text("#kind")
    lane, closed = (page.locator(s).first.bounding_box() for s in ("#timeline", ".lane .closed"))
    assert (closed["x"] - lane["x"]) / lane["width"] == pytest.approx(7 / 11, abs=0.01)


def test_links_and_going_back(show, sample, tmp_path):
    page, path = show(sample.store), open_store(sample.store).episodes[2].path
    address = page.url.split("#")[0]
    page.goto(f"{address}#{path}/1")
    page.wait_for_selector('body[data-shown="2/1"]')
    page.goto(f"{address}#no_such/episode7/0")
    assert "no_such/episode7, which is not in this file" in page.inner_text("#message:visible")

    page.select_option("#colour", "camera")
    page.fill("#search", "tray")
    (tmp_path / "other.html").write_text('<link rel="icon" href="data:,">')
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_selector("body[data-shown]")
    page.wait_for_function("() => scene.options.colour === byId('colour').value")
    assert (page.input_value("#colour"), page.input_value("#search")) == ("camera", "tray")
    assert page.locator(".entry").count() == 2


@pytest.mark.parametrize("size", [(1366, 650), (1280, 720), (1152, 700), (900, 700), (720, 900)])
def test_nothing_is_cut_off(show, tmp_path, size):
    tasks = [f"bimanual_take_the_tray_out_of_the_oven_number_{n:02}" for n in range(13)]
    make_tree(tmp_path / "raw/val", tasks, 1, cameras=FIVE)
    page = show(tmp_path / "raw", audit=False, cameras=FIVE)
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.wait_for_selector("#sidebar", state="hidden" if size[0] < 850 else "visible")
    gripper = page.locator("#numbers th").last.bounding_box()
    assert gripper["x"] + gripper["width"] <= size[0]
    too_wide = "[document.documentElement, ...document.querySelectorAll('.side, .card')]"
    assert page.evaluate(f"{too_wide}.every((box) => box.scrollWidth <= box.clientWidth)")
    assert page.inner_text("#name").startswith("val/")

    if size[0] < 850:
        page.click("#fold")
    last, box = (page.locator(s).last.bounding_box() for s in ("#overview .item", "#overview"))
    page.evaluate("new Promise(requestAnimationFrame)")
    hidden = last["y"] + last["height"] > box["y"] + box["height"] + 4
    assert page.locator("#overview.more").count() == hidden
    tail = page.locator(".entry .tail").first
    assert tail.inner_text() == "/episode0" and tail.evaluate("n => n.scrollWidth <= n.clientWidth")
    page.click("#fold")
    assert page.is_hidden("#sidebar")


def test_search_clicks_keys_and_playing(show, clean):
    page = show(clean.store, audit=False)
    for words, count in (
        ("lift ball", 3),
        ("Plate episode 2", 1),
        ("v1", 2),
        ("3 rows", 0),
        ("lift ball 3", 0),
        ("lift ball 2", 1),
    ):
        page.fill("#search", words)
        assert page.locator(".entry").count() == count
    page.fill("#search", "lift ball")
    page.click(".entry button >> nth=0")
    box = page.locator("#timeline").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 0.5, box["y"] + box["height"] - 3)
    page.wait_for_selector('body[data-shown="0/1"]')

    page.focus("#colour")
    page.keyboard.press("ArrowDown")
    page.focus("#crop")
    page.keyboard.press(" ")
    assert page.evaluate("scene.options") == {"colour": "camera", "crop": False}
    assert page.get_attribute("body", "data-shown") == "0/1" and "Play" in page.inner_text("#play")
    page.click("#play")
    page.wait_for_selector('body[data-shown="0/2"]')
    assert "Pause" in page.inner_text("#play")


def test_rows_without_frames_show_the_nearest(show, sample):
    page = show(sample.source, preset="dense", max_mb=0.4)
    before = [page.locator(part).bounding_box() for part in ("#cameras", "#scene")]
    press(page, "ArrowRight", "0/1")
    assert [page.locator(part).bounding_box() for part in ("#cameras", "#scene")] == before
    assert "the nearest frames: those of row 1." in page.inner_text("#key")
    assert all(canvas.evaluate(COLOURS) > 20 for canvas in page.locator("#film canvas").all())


def test_a_page_with_no_room_for_frames_says_so(sample, tmp_path):
    report = view(sample.store, tmp_path / "v.html", max_mb=0.11)
    assert "no frames at all" in report.selection and "some rows" not in report.selection


def test_one_arm_is_a_hand(show, tmp_path):
    page = show(make_tree(tmp_path / "raw", ["open_drawer"], 1, hands=1), audit=False)
    assert page.inner_text("#crop-label") == "Near the hand" and page.is_disabled("#variation")


def test_findings_go_first_and_ticked_episodes_become_an_exclude_file(show, sample, tmp_path):
    source = shutil.copytree(sample.source, tmp_path / "raw")
    last = max(source.glob("*/*/episodes/episode0"))
    copy = shutil.copytree(last, last.with_name("episode9")).relative_to(source).as_posix()
    page = show(source, per_task=1)
    assert page.inner_text("#name") == copy and "duplicate" in page.inner_text("#findings")
    page.select_option("#finding", "fault")
    assert page.locator(".entry").count() == page.locator(".entry .fault").count() == 1
    page.click("#tick-listed")
    with page.expect_download() as download:
        page.click("#save")
    convert(source, tmp_path / "s.zarr", exclude_file=download.value.path())
    assert len(open_store(tmp_path / "s.zarr").episodes) == 4
    assert copy not in json.dumps([e.path for e in open_store(tmp_path / "s.zarr").episodes])


def test_cameras_without_calibration_or_depth(show, tmp_path):
    page = show(write(tmp_path / "rig.zarr", recording()))
    for camera, marks in (("head", 2), ("side", 2), ("bare", 0)):
        assert page.locator(f"[data-camera={camera}] svg").count() == marks
    assert "No depth" in page.inner_text("[data-camera=side]")
    page = show(open_store(tmp_path / "rig.zarr", cameras=["bare"]))
    assert page.locator("#cameras canvas").count() == 1
    assert "Without calibration" in page.inner_text("#key")


def test_each_row_shows_its_own_instruction(show, tmp_path):
    root = rigs.write_lerobot(tmp_path / "fold", episodes=1)
    rigs.tell(root, ["reach", "carry"], [[0] + [1] * 29])
    page = show(root, robot=rigs.usual_robot(tmp_path, "lerobot"))
    assert page.inner_text("#instruction") == "reach"
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#instruction") == "carry"
