"""Going through a dataset in the page: ticks, filters, keys and what can be seen at once."""

import numpy as np
import pytest

from peract2_zarr import TASKS, open_store
from tests.conversion.test_rig_cameras import recording, write
from tests.factories import make_tree, wandering
from tests.inspection.test_viewer import FIVE, browser, press, show  # noqa: F401
from tests.stores import convert, write_episodes

# ruff: noqa: F811

OPEN = '#episodes [aria-pressed="true"]'


def ticked(page):
    return page.locator(".entry:has(input:checked) button").evaluate_all("n => n.map(b => b.title)")


def wait(page, shown):
    page.wait_for_selector(f'body[data-shown="{shown}"]')


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """PerAct2's 13 tasks in two splits."""
    folder = tmp_path_factory.mktemp("many")
    for seed, split in enumerate(("train", "val")):
        make_tree(folder / split, TASKS, 2, kinds=(), seed=1000 * seed)
    return folder


@pytest.fixture(params=["splits", "thinned frames", "no calibration"])
def page(request, show, many, tmp_path):
    if request.param == "splits":
        return show(many, audit=False)
    if request.param == "thinned frames":
        for seed in range(4):
            episode = wandering(seed, steps=120)
            write_episodes(
                tmp_path / "s.zarr",
                [episode],
                f"t{seed}",
                preset="dense",
                append=True,
                compact=True,
            )
        page = show(tmp_path / "s.zarr", max_mb=0.5, audit=False)
        assert (
            "all of 4 episodes. In 4 episodes, there are frames for only some"
            in page.inner_text("#selection")
        )
        return page
    episodes = [wandering(seed) for seed in range(4)]
    for episode in episodes:
        del episode["depth"], episode["extrinsics"], episode["intrinsics"]
    return show(write_episodes(tmp_path / "bare.zarr", episodes), audit=False)


def test_ticks_and_filters_outlive_a_reload_and_back(page, tmp_path):
    names = page.locator(".entry button").evaluate_all("n => n.map(b => b.title)")
    for at in (1, 3):
        page.check(f".entry input >> nth={at}")
    page.select_option("#ticked", "yes")
    wait(page, "1/0")
    page.click(".entry button >> nth=1")
    wait(page, "3/0")
    (tmp_path / "other.html").write_text('<link rel="icon" href="data:,">')
    page.reload()
    page.goto((tmp_path / "other.html").as_uri())
    for shown in ("3/0", "1/0"):
        page.go_back()
        wait(page, shown)
        assert ticked(page) == [names[1], names[3]] and page.locator(".entry").count() == 2
        assert page.is_checked("#tick") and page.input_value("#ticked") == "yes"
    page.select_option("#ticked", "")
    page.click("#tick-listed")
    assert len(ticked(page)) == len(names)
    page.click("#undo")
    page.reload()
    assert ticked(page) == [names[1], names[3]] and page.is_disabled("#undo")


def test_after_a_click_the_keys_are_the_pages_again(page):
    page.click("label.tick")
    press(page, "ArrowDown", "1/0")
    page.keyboard.press(" ")
    assert "Pause" in page.inner_text("#play") and len(ticked(page)) == 1
    page.keyboard.press(" ")
    page.focus(".entry input >> nth=1")
    for key in ("ArrowDown", "ArrowDown", " ", " ", "x"):
        page.keyboard.press(key)
    assert ticked(page)[1:] == [page.inner_text("#name")]
    page.focus("#ticked")
    page.select_option("#ticked", "no")
    press(page, "ArrowDown", "2/0")
    assert page.input_value("#ticked") == "no"


@pytest.mark.parametrize("size", [(1366, 650), (1920, 950)])
def test_the_numbers_and_the_frames_are_in_view(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    numbers, film = (page.locator(part).bounding_box() for part in ("#numbers", "#film"))
    assert numbers["y"] + numbers["height"] <= size[1]
    for frame in (own.bounding_box() for own in page.locator(".frame").all()):
        assert frame["width"] > 90 and film["y"] <= frame["y"]
        assert frame["y"] + frame["height"] <= film["y"] + film["height"]


def test_the_list_keeps_its_items_and_the_open_episode_in_view(show, many):
    page = show(many, audit=False)
    page.set_viewport_size({"width": 1366, "height": 650})
    page.evaluate(
        """window.changes = 0;
        new MutationObserver((found) => (changes += found.length))
          .observe(byId("episodes"), { childList: true, subtree: true })"""
    )
    for _ in range(40):
        page.keyboard.press("ArrowDown")
    wait(page, "40/0")
    assert page.evaluate("changes") == 0
    name = page.inner_text("#name")
    for split in (name.split("/")[0], ""):
        item, box = (page.locator(part).bounding_box() for part in (OPEN, "#episodes"))
        assert box["y"] - 1 <= item["y"] <= box["y"] + box["height"] - item["height"] + 1
        page.select_option("#split", split)
    hint = page.locator("#episodes + .hint")
    assert hint.bounding_box()["y"] >= box["y"] + box["height"] - 1
    before = page.evaluate("byId('episodes').scrollTop")
    hint.click(position={"x": 6, "y": 6})
    assert page.evaluate("byId('episodes').scrollTop") > before
    assert ticked(page) == [] and page.inner_text("#name") == name


def test_tasks_can_be_told_apart_and_a_path_finds_its_own_episode(show, many):
    page = show(many, audit=False)
    page.fill("#search", "handover")
    for heads in (page.locator("#overview .head"), page.locator(".entry .head")):
        whole = "n => n.filter(s => s.scrollWidth <= s.clientWidth).map(s => s.textContent)"
        texts = {text.split("/")[-1] for text in heads.evaluate_all(whole)}
        assert {"handover_item", "handover_item_easy"} <= texts
    for task in ("bimanual_handover_item_easy", "bimanual_handover_item"):
        path = f"val/{task}/all_variations/episodes/episode1"
        page.fill("#search", path)
        assert (page.locator(".entry").count(), page.inner_text("#name")) == (1, path)
        page.fill("#search", task)
        assert page.locator(".entry").count() == 4


def test_odd_names_can_be_linked_and_excluded(show, tmp_path):
    names = ["1", "0", "take #2", "take"]
    path = write_episodes(tmp_path / "s.zarr", [wandering(n) for n in range(4)], names=names)
    page = show(path, audit=False)
    for number, name in enumerate(names[:3]):
        page.click(f".entry button >> nth={number}")
        page.reload()
        wait(page, f"{number}/0")
        assert page.inner_text("#name") == name
        page.set_checked("#tick", number != 1)
    with page.expect_download() as download:
        page.click("#save")
    kept = open_store(path, exclude_file=download.value.path())
    assert [episode.path for episode in kept.episodes] == ["0", "take"]


def test_the_page_has_the_audits_notes_and_a_stores_reasons(show, shared, out):
    convert(shared / "data/peract2_test", out)
    page = show(out)
    assert "Not listed, to keep it short" in page.inner_text("#selection")
    every = "index.episodes.map((entry) => readJson(`episode-${entry.number}`).reasons)"
    of_store = dict(
        zip(page.evaluate("index.episodes.map((e) => e.name)"), page.evaluate(every), strict=True)
    )
    page = show(shared / "data/peract2_test", audit=False)
    names = page.evaluate("index.episodes.map((e) => e.name)")
    assert [{at: set(own) for at, own in of_store[name].items()} for name in names] == [
        {at: set(own) for at, own in reasons.items()} for reasons in page.evaluate(every)
    ]


def test_zooming_labels_and_escape(show, tmp_path):
    page = show(make_tree(tmp_path / "raw", episodes=1, cameras=FIVE), audit=False, cameras=FIVE)
    size = "scene.canvas.clientWidth, scene.canvas.clientHeight"
    pen = f"new Pen(scene.canvas.getContext('2d'), scene.camera(), {size})"
    beside_the_middle = "(c) => along(along(c.eye, c.back, -c.distance), c.right, 0.3)"
    point = page.evaluate(f"({beside_the_middle})(scene.camera())")
    before, box = page.evaluate(f"{pen}.place({point})"), page.locator("#scene").bounding_box()
    markers = page.evaluate(f"statesOfRow(state.episode, 0).flat().map((s) => {pen}.place(s))")
    for label in page.evaluate("scene.labels"):
        apart = abs(np.array(markers) - [label["x"], label["y"]])
        assert (apart - [label["halfWidth"], label["halfHeight"]]).max(axis=1).min() >= 11
    page.mouse.move(box["x"] + before[0], box["y"] + before[1])
    page.mouse.wheel(0, -500)
    page.wait_for_function("() => scene.zoom < 0.6")
    np.testing.assert_allclose(page.evaluate(f"{pen}.place({point})"), before, atol=2)
    page = show(write(tmp_path / "rig.zarr", recording()))
    page.click("[data-camera=side]")
    assert page.locator("figure").count() == 1
    page.keyboard.press("Escape")
    assert page.locator("figure").count() == 3
