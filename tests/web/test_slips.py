"""Ordinary slips of the hand, and a slow or absent server, lose no work and touch no other image."""

import shutil

import pytest
from playwright.sync_api import expect

from handful.model.model_file import load_model
from tests import making
from tests.web.driving import (
    badge,
    drop,
    go_to,
    kinds,
    png,
    said,
    section,
    settle,
    shows,
    tile,
    view,
    visit,
    write_files,
)

PLACES = """() => [...document.querySelectorAll(".tile button, .bar button, .sidebar a")].map(
    (one) => [one.title, one.getBoundingClientRect().x, one.getBoundingClientRect().y])"""


@pytest.fixture
def server(review, patterns):
    return review(patterns)


def hold(page, key, repeats=8):
    for _ in range(repeats + 1):
        page.keyboard.down(key)
    page.keyboard.up(key)


def test_a_name_typed_while_a_drop_is_answered_runs_no_shortcut_and_an_undo_can_be_redone(page, server, tmp_path):
    server.act("label", "ant/wrong.png", label="moth")
    server.drop(kinds({5: 3}))
    visit(page, server, "#new")
    server.delay = 1
    drop(page, write_files(tmp_path / "new", kinds({5: 2, 6: 4}, first=10)))
    section(page, "Unknown, group 1").get_by_role("button", name="Name").click()
    page.keyboard.type("nut")
    expect(page.locator("#account")).to_have_text("6 of 6 files taken.")
    page.keyboard.type(" kux\n\n")
    said(page, "Added 3 images to nut kux")  # the three that were on the screen
    server.delay = 0
    page.keyboard.press("u")
    said(page, "Undone: Added 3 images to nut kux")
    page.keyboard.press("Shift+U")
    said(page, "Redone: Added 3 images to nut kux")
    assert server.decided() == {"ant/wrong.png": "moth"} | dict.fromkeys(kinds({5: 3}), "nut kux")


@pytest.mark.parametrize("delay", [0, 1])
def test_a_double_click_acts_once(page, server, delay):
    server.drop(kinds({0: 1, 1: 2}, first=61))
    server.act("rate", rate=0.0)
    visit(page, server)
    server.delay = delay
    tile(page, "ant/0.png").dblclick()
    shows(page, "ant/0.png")
    page.locator("#viewer .exclude").dblclick()
    shows(page, "ant/1.png")
    go_to(page, "New images")
    section(page, "ant").get_by_role("button", name="Add all").dblclick()
    said(page, "Added 0-61.png to ant")
    settle(page)
    assert server.decided() == {"ant/0.png": None, "0-61.png": "ant"}


def test_two_clicks_with_a_key_between_them_both_count(page, server):
    visit(page, server)
    tile(page, "ant/0.png").click()
    shows(page, "ant/0.png")
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_have_count(0)
    page.mouse.down(click_count=2)  # as the browser counts a click that soon follows one at the same place
    page.mouse.up(click_count=2)
    shows(page, "ant/0.png")


def test_a_key_acts_only_on_an_image_that_is_on_the_screen(page, review, patterns):
    making.write_patterns(patterns, {"cat": 2}, range(80))
    server = review(patterns)
    visit(page, server, "#examples?class=cat")
    page.locator(".tile button").first.click()
    hold(page, "ArrowRight", 70)
    last = page.text_content("#viewer-name")
    page.keyboard.press("Escape")
    expect(tile(page, last)).to_be_in_viewport(ratio=0.9)
    page.keyboard.press("x")
    said(page, f"Excluded {last}")
    page.keyboard.press("ArrowLeft")
    page.locator(".scroller").evaluate("list => list.scrollTo(0, 0)")
    expect(page.locator("#chosen")).to_have_text("Nothing selected")
    page.keyboard.press("x")
    settle(page)
    assert server.decided() == {last: None}


def test_decisions_are_about_the_chosen_file_and_build_on_each_other(page, review, patterns):
    shutil.copy(patterns / "ant" / "0.png", patterns / "ant" / "twin.png")
    server = review(patterns)
    visit(page, server)
    for name, keys in [("ant/twin.png", "x"), ("ant/0.png", "k"), ("ant/wrong.png", "mx")]:
        for key in keys:
            tile(page, name).focus()
            page.keyboard.press(key)
            settle(page)
    assert server.decided() == {"ant/twin.png": None, "ant/0.png": "ant", "ant/wrong.png": None}
    page.keyboard.press("p")
    expect(badge(page, "ant/wrong.png")).to_have_text("→ bee")


def test_relabel_starts_empty_and_questions_a_class_that_differs_only_by_case_or_spacing(page, server):
    visit(page, server)
    view(page, "ant/0.png")
    page.keyboard.type("rwing nut")
    page.keyboard.press("Escape")
    page.keyboard.press("r")
    expect(page.locator("#class-name")).to_have_value("")
    page.keyboard.type("wing nut\n\n")
    shows(page, "ant/1.png")
    page.keyboard.type("rWingNut\n")
    shows(page, "ant/2.png")
    page.keyboard.type("rWingNut")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#class-hint")).to_contain_text("It differs from “wing nut” only in its spelling")
    page.keyboard.press("Enter")
    settle(page)
    assert server.decided() == {"ant/0.png": "wing nut", "ant/1.png": "wing nut", "ant/2.png": "WingNut"}


def test_every_dropped_file_is_accounted_for_and_none_is_relabelled(page, server, tmp_path):
    server.drop({"added.png": png(6, 0)})
    server.act("label", "added.png", label="dog")
    visit(page, server)
    files = {"a.png": png(5, 0), "b.png": png(5, 0), "old.png": png(0, 1), "again.png": png(6, 0)}
    page.evaluate("""() => { const read = File.prototype.arrayBuffer;
      File.prototype.arrayBuffer = function () {
        return this.name === "locked.png" ? Promise.reject() : read.call(this); }; }""")
    folder = write_files(tmp_path / "new", files | {f"bad{n}.png": b"?" for n in range(10)} | {"locked.png": png(7, 0)})
    drop(page, *(folder / name for name in ["locked.png", *files]), *sorted(folder.glob("bad*")))
    expect(page.locator("#account")).to_have_text("1 of 15 files taken.")
    page.get_by_role("button", name="14 not taken").click()
    causes = page.locator("#left-out li").all_text_contents()
    assert causes[:4] == [
        "locked.pngthe browser cannot open it",
        "b.pngidentical to a.png",
        "old.pngidentical to ant/1.png, which is an example of ant already",
        "again.pngidentical to added.png, which is an example of dog already",
    ]
    assert [cause[:8] for cause in causes[4:]] == [f"bad{n}.png" for n in range(10)]
    page.keyboard.press("Escape")
    view(page, "a.png")  # a new image can be enlarged
    assert server.decided() == {"added.png": "dog"}


def test_exports_come_back_as_the_reviewed_model_and_a_failed_one_says_why(page, server, patterns, tiny_encoder, run):
    server.drop(kinds({5: 2}))
    server.act("label", *kinds({5: 2}), label="a/b: c")
    visit(page, server, "#model")
    for button in ("Table", "Images"):
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        download.value.save_as(patterns / download.value.suggested_filename)
    server.act("exclude", "ant/0.png", "5-60.png")
    for name in ("corrected.csv", "corrected.zip"):
        run(
            "fit",
            patterns / name,
            "--encoder",
            tiny_encoder,
            "--head",
            "prototype",
            "-o",
            patterns.parent / "m.handful",
        )
        labels = load_model(patterns.parent / "m.handful").examples.labels.tolist()
        assert (len(labels), labels.count("a/b: c")) == (27, 2)
    (patterns / "bee" / "3.png").unlink()
    page.get_by_role("button", name="Images").click()
    expect(page.get_by_text("Nothing was exported. bee/3.png has gone")).to_be_visible()


def test_images_can_be_found_and_counts_agree(page, review, patterns):
    making.write_patterns(patterns, {"Écrou": 5}, range(3))
    server = review(patterns)
    server.act("exclude", "bee/0.png")
    visit(page, server)
    page.keyboard.press("/")
    page.keyboard.type("WRON")
    expect(page.locator(".tile .caption")).to_have_text(["wrong.png"])
    page.fill("#search", "ecrou 2")
    expect(page.locator(".tile button")).to_have_attribute("title", "Écrou/2.png")
    page.fill("#search", "")
    page.locator("#classes").get_by_title("bee").click()
    expect(page.locator(".tile")).to_have_count(7)
    expect(page.locator(".heading .size")).to_have_text("7 examples")
    expect(page.locator("#classes .count")).to_have_text(["9", "7", "8", "3"])
    expect(page.locator("#filters .count").first).to_have_text("7")
    expect(page.get_by_title("Every class").locator(".count")).to_have_text("27")
    go_to(page, "Model")
    expect(page.locator("#audit")).to_contain_text("27 examples in 4 classes")


def test_back_and_reload_keep_the_view_and_keys_work_on_any_layout(page, server):
    visit(page, server)
    page.locator("#filters").get_by_title("Suspects").click()
    view(page, "ant/wrong.png")
    page.reload()
    shows(page, "ant/wrong.png")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.locator(".tile")).to_have_count(1)
    page.go_back()
    expect(page.locator(".heading h2")).to_have_text(["ant", "bee", "cat"])
    session = page.context.new_cdp_session(page)
    for name, key, code in [("ant/0.png", "ч", "KeyX"), ("ant/1.png", "x", "KeyB")]:  # Russian, and Dvorak
        tile(page, name).focus()
        session.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": key, "code": code})
        said(page, f"Excluded {name}")


def test_undo_covers_the_slider_and_survives_a_restart(page, server):
    server.act("exclude", "ant/0.png")
    visit(page, server, "#model")
    page.focus("#rate")
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    said(page, "Set the false-reject rate to 7%")
    server.restart()
    page.reload()
    page.click("#undo")
    said(page, "Undone: Set the false-reject rate to 7%")
    expect(page.locator("#rate-value")).to_have_text("5%")
    assert server.decided() == {"ant/0.png": None}


def test_with_a_slow_server_held_keys_count_once_and_quick_ones_all_count(page, server):
    visit(page, server)
    view(page, "ant/0.png")
    server.delay = 1
    hold(page, "x")
    shows(page, "ant/1.png")
    page.keyboard.type("rmoth\n\n")
    shows(page, "ant/2.png")
    page.keyboard.press("k")
    hold(page, "u")
    shows(page, "ant/2.png")
    expect(page.locator("#saved")).to_have_text("Saving…")
    page.keyboard.press("Escape")
    page.keyboard.type("/an")
    said(page, "Undone: Kept ant/2.png in ant")
    page.keyboard.type("t")
    expect(page.locator("#search")).to_have_value("ant")
    assert server.decided() == {"ant/0.png": None, "ant/1.png": "moth"}


def test_no_answer_moves_anything(page, server):
    visit(page, server)
    tile(page, "bee/3.png").focus()
    places = page.evaluate(PLACES)
    server.act("label", "ant/wrong.png", "ant/0.png", label="aardvark")
    server.act("exclude", "bee/0.png")
    expect(badge(page, "bee/0.png")).to_have_text("excluded")
    settle(page)
    assert [place for place in page.evaluate(PLACES) if place[0] != "aardvark"] == places
    expect(tile(page, "bee/3.png")).to_be_focused()
    page.click("#refresh")
    expect(page.locator(".heading h2").first).to_have_text("aardvark")


def test_when_the_server_is_gone_the_page_says_so_and_saves_the_rest_later(page, server):
    visit(page, server)
    held = []
    page.route("**/api/actions*", lambda route: held.append(route), times=1)
    tile(page, "ant/0.png").focus()
    page.keyboard.press("x")
    expect(badge(page, "ant/0.png")).to_have_text("saving…")
    server.close()
    held[0].continue_()
    expect(page.locator("#alert")).to_contain_text("The server does not answer")
    expect(page.locator("#saved")).to_have_text("1 decision not saved")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("x")
    said(page, "That was not done: the server does not answer.")
    expect(page.locator(".tile .badge")).to_have_text(["bee?", "not saved"])
    assert server.decided() == {}
    server.start()
    expect(page.locator("#saved")).to_have_text("All saved")
    expect(page.locator("#alert")).to_be_hidden()
    assert server.decided() == {"ant/0.png": None}
