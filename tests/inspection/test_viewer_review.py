"""Checking a day's teleoperation in the page: curves, time, findings, trims and the history."""

import shutil

import numpy as np
import pytest

from peract2_zarr import open_store, subset, view
from tests import rigs
from tests.factories import make_tree, wandering
from tests.inspection.test_audit_steps import made_up, written
from tests.inspection.test_viewer import browser, press, show  # noqa: F401
from tests.inspection.test_viewer_work import many, ticked, wait  # noqa: F401
from tests.stores import write_episodes

# ruff: noqa: F811


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Four episodes of 10 s without poses. The state of the third freezes from step 100."""
    episodes = [made_up(seed, 300) for seed in range(4)]
    episodes[2]["state"][100:160] = episodes[2]["state"][100]
    for episode in episodes:
        episode["rgb"]["side"] = episode["rgb"]["top"][:, ::-1]
    return written(tmp_path_factory.mktemp("day") / "day.zarr", episodes)


def saved(page, name):
    with page.expect_download(lambda own: own.suggested_filename == name) as download:
        page.click("#save")
    return download.value.path()


def row_of(page):
    return int(page.get_attribute("body", "data-shown").split("/")[1])


def test_curves_show_the_measured_with_the_commanded(show, day):
    page, arrays = show(day, audit=False), open_store(day).episode(0)
    assert page.is_hidden("#space") and page.locator(".mark").count() <= 2
    press(page, "End", "0/299")
    for role, name in (("measured", "state"), ("commanded", "command")):
        shown = page.locator(f"#curves .values .{role}").all_inner_texts()
        np.testing.assert_allclose(np.float64(shown), arrays[name][299], rtol=1e-3)
        drawn = page.locator(f"#curves path.{role}").first.get_attribute("d")
        heights = [float(point.split()[1]) for point in drawn[1:].split("L")]
        assert np.corrcoef(heights, arrays[name][:, 0])[0, 1] < -0.999
    page.select_option("#signal", "force")
    assert page.locator(".curve").count() == 3


def test_a_finding_is_marked_at_its_steps_and_can_be_gone_to(show, day):
    page = show(day)
    wait(page, "2/0")
    mark, lane = (page.locator(own).first for own in ("#timeline .finding.fault", "#timeline"))
    box, whole = mark.bounding_box(), lane.bounding_box()
    assert (box["x"] - whole["x"]) / whole["width"] == pytest.approx(100 / 299, abs=0.01)
    assert page.locator("#curves .finding").count() >= 6
    for go in (mark.click, page.locator("#findings button").first.click):
        go()
        wait(page, "2/100")
        press(page, "Home", "2/0")
    press(page, "f", "2/100")


def test_the_timeline_has_a_scale_and_follows_a_drag(show, day):
    page = show(day, audit=False)
    assert page.locator(".scale span").all_inner_texts()[:3] == ["0 s", "1 s", "2 s"]
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down()
    for step in (60, 200):
        page.mouse.move(box["x"] + box["width"] * (step + 0.4) / 299, box["y"] + 90)
        wait(page, f"0/{step}")


@pytest.mark.parametrize(("speed", "rows"), [("1", 60), ("4", 240)])
def test_play_follows_the_recorded_time(show, day, speed, rows):
    page = show(day, audit=False)
    page.clock.install(time=0)
    page.reload()
    wait(page, "0/0")
    page.clock.pause_at(1000)
    page.select_option("#speed", speed)
    page.evaluate("play(true)")
    for _ in range(4):
        page.clock.fast_forward(500)
        page.wait_for_function("() => document.body.dataset.shown === `0/${state.row}`")
    assert row_of(page) == pytest.approx(rows, abs=3)


def test_clicks_count_during_play(show, day):
    page = show(day, audit=False)
    page.click("#play")
    for at in range(14):
        page.click("[data-camera=side]", delay=80)
        assert page.locator("figure").count() == 1 + at % 2
    box = page.locator("#timeline").bounding_box()
    page.select_option("#speed", "0.25")
    for step in (250, 20) * 7:
        page.mouse.click(box["x"] + box["width"] * step / 299, box["y"] + 5, delay=80)
        assert step - 1 <= page.evaluate("state.row") < step + 30


def test_gripper_events_are_told_in_words_and_have_a_key(show, tmp_path):
    root = rigs.write_lerobot(tmp_path / "fold", episodes=1)
    page = show(root, robot=rigs.usual_robot(tmp_path, "lerobot"), preset="dense", audit=False)
    press(page, "g", "0/13")
    assert "right starts to close" in page.inner_text("#reasons .from")
    press(page, "ArrowRight", "0/14")
    assert "closing 1.00" not in page.inner_text("#numbers")
    assert "closing 0.80" in page.inner_text("#numbers")
    press(page, "g", "0/18")
    assert "right closes" in page.inner_text("#reasons .from")
    press(page, "G", "0/13")
    assert page.locator(".lane path").count() == 4
    page = show(root, audit=False)
    press(page, "g", "0/13")


def test_trims_are_saved_for_subset(show, day, out):
    page = show(day, audit=False)
    for row, key in ((40, "["), (250, "]")):
        page.evaluate(f"goTo({row})")
        page.keyboard.press(key)
    page.reload()
    wait(page, "0/250")
    assert "Steps 40 to 250" in page.inner_text("#untrim")
    subset(day, out, trim_file=saved(page, "trims.txt"))
    trimmed, whole = open_store(out), open_store(day)
    np.testing.assert_array_equal(trimmed.episode(0)["state"], whole.episode(0)["state"][40:251])
    assert len(trimmed) == 211 + 3 * 300


@pytest.mark.parametrize("action", ["task", "search"])
def test_back_from_a_filter_returns_to_the_linked_row(show, clean, action):
    page = show(clean.store, audit=False)
    address = page.url.split("#")[0]
    page.goto("about:blank")
    page.goto(f"{address}#{open_store(clean.store).episodes[1].path}/2")
    wait(page, "1/2")
    if action == "task":
        page.click("#overview button >> nth=1")
    else:
        page.locator("#search").press_sequentially("plate")
    wait(page, "3/0")
    page.go_back()
    wait(page, "1/2")


def test_a_held_key_is_in_the_address(show, day):
    page = show(day, audit=False)
    for _ in range(271):
        page.keyboard.down("ArrowRight")
    page.reload()
    wait(page, "0/271")
    page.wait_for_url("**/271")


def test_a_double_click_can_be_undone(show, clean):
    page = show(clean.store, audit=False)
    for at in range(3):
        page.check(f".entry input >> nth={at}")
    three = ticked(page)
    page.dblclick("#tick-listed")
    page.click("#undo")
    assert ticked(page) == three


@pytest.mark.parametrize("option", ["exclude_file", "tasks"])
def test_ticks_outlive_writing_the_page_again(show, clean, option):
    page, whole = show(clean.store, audit=False), open_store(clean.store)
    for at in range(2):
        page.check(f".entry input >> nth={at}")
    values = {"exclude_file": saved(page, "exclude.txt"), "tasks": [whole.episodes[-1].task]}
    page = show(clean.store, audit=False, **{option: values[option]})
    page.locator(".entry input").last.check()
    kept = open_store(clean.store, exclude_file=saved(page, "exclude.txt"))
    assert [own.path for own in kept.episodes] == [own.path for own in whole.episodes[2:-1]]


def test_a_name_is_found_as_the_list_shows_it(show, clean):
    page = show(clean.store, audit=False)
    label = "".join(page.locator(".entry").nth(1).locator(".cut").all_text_contents())
    assert label == "lift_ball/episode1"
    page.fill("#search", label)
    wait(page, "1/0")
    assert page.locator(".entry").count() == 1


def test_an_unreadable_episode_is_named(show, clean, tmp_path):
    source = shutil.copytree(clean.source, tmp_path / "raw")
    broken = min(source.glob("*/*/episodes/episode1"))
    (broken / "low_dim_obs.pkl").write_bytes(b"cut")
    page = show(source, on_error="skip")
    assert f"{broken.relative_to(source)} is unreadable" in page.inner_text("#unreadable")
    assert "No findings" not in page.inner_text("#finding")


def test_a_chosen_task_stays_visible_and_can_be_cleared(show, many):
    page = show(many, audit=False)
    page.locator("#overview button").last.click()
    page.reload()
    page.fill("#search", "lift ball")
    assert page.is_visible("#task") and "the filters hide 4" in page.inner_text("#episodes")
    page.click("#clear")
    assert page.locator(".entry:not(.unlisted)").count() == 4 and page.is_hidden("#task")


def test_names_that_differ_at_their_end_can_be_told_apart(show, tmp_path):
    names = [f"the_long_recording_of_that_rainy_monday_afternoon_take_{n}" for n in "ab"]
    page = show(write_episodes(tmp_path / "s.zarr", [wandering(0), wandering(1)], names=names))
    ends = page.locator(".entry .tail > :last-child")
    assert [text[-6:] for text in ends.all_inner_texts()] == ["take_a", "take_b"]
    inside = """(n) => n.scrollWidth <= n.clientWidth + 1
      && n.getBoundingClientRect().right <= n.parentNode.getBoundingClientRect().right + 1"""
    assert all(end.evaluate(inside) for end in ends.all())


def test_on_a_phone(browser, tmp_path):
    path = view(make_tree(tmp_path / "raw", episodes=2), tmp_path / "v.html", audit=False).path
    page = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True)
    page.goto(path.as_uri())
    page.tap("#fold")
    page.tap(".entry button >> nth=1")
    wait(page, "1/0")
    assert page.is_hidden("#sidebar")
    gripper = page.locator("#numbers th").last.bounding_box()
    assert gripper["x"] + gripper["width"] <= 390
    page.locator("#scene").scroll_into_view_if_needed()
    box = page.locator("#scene").bounding_box()
    session = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90)):
        points = [
            {"x": 195 + side * apart, "y": box["y"] + 100, "id": side + 1} for side in (-1, 1)
        ]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function("() => Math.abs(scene.zoom - 1 / 3) < 0.03")
    page.close()
