"""The main paths of the page in Chromium, on patterns and the tiny encoder."""

import re
import shutil
from dataclasses import replace

from playwright.sync_api import expect

from handful.model.decisions import FILE_NAME, Decisions
from tests import making
from tests.web.driving import PHONE, badge, drop, go_to, kinds, png, said, settle, shows, tile, view, visit, write_files
from tests.web.serving import wait_until

MARKUP = "<img src=x onerror=alert(1)>"
OVERFLOWS = """() => [...document.querySelectorAll("html, header, footer, main *")].some((box) =>
    box.checkVisibility({visibilityProperty: true}) && !box.closest(".cut, .caption, .badge, button > span, select") &&
    box.getBoundingClientRect().right > innerWidth + 1)"""


def tab_to(page, target):
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {target}")


def test_the_keyboard_alone_is_enough(page, review, patterns):
    server = review(patterns)
    visit(page, server)
    wrong = tile(page, "ant/wrong.png")
    tab_to(page, wrong)  # the suspect leads its class
    for key in ("ArrowRight", "ArrowDown", "ArrowDown", "ArrowLeft", "Home"):
        page.keyboard.press(key)
        expect(page.locator(".tile.current button")).to_be_focused()
    page.keyboard.press("x")
    expect(badge(page, "ant/wrong.png")).to_have_text("excluded")
    expect(wrong).to_be_focused()
    page.keyboard.press("u")
    expect(badge(page, "ant/wrong.png")).to_have_text("bee?")

    page.keyboard.press("Enter")
    shows(page, "ant/wrong.png")
    expect(page.locator("#reason")).to_have_text("Looks like bee.")
    expect(page.locator(".strip").first.locator("figcaption")).to_have_text(["bee"] * 4)
    expect(page.locator(".strip").last.locator("[title^='ant/']")).to_have_count(4)
    page.keyboard.press("r")
    page.keyboard.type("kxu moth\n\n")  # letters that are keys elsewhere
    said(page, "Moved ant/wrong.png to kxu moth")
    assert server.decided() == {"ant/wrong.png": "kxu moth"}
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    expect(tile(page, "ant/0.png")).to_be_focused()
    page.keyboard.press("Control+z")
    said(page, "Undone: Moved ant/wrong.png to kxu moth")
    page.keyboard.press("l")

    for key in ("Space", "Shift+ArrowRight", "Shift+ArrowRight", "k"):
        page.keyboard.press(key)
    said(page, "Kept 3 images in ant")
    tab_to(page, page.get_by_role("link", name="History"))
    page.keyboard.press("Enter")
    expect(page.locator("#history li")).to_have_text([re.compile("Kept 3 images in ant")])


def test_dropped_images_are_answered_and_the_slider_moves_the_line(page, review, patterns, tmp_path):
    server = review(patterns)
    visit(page, server)
    write_files(tmp_path / "new" / "inner", kinds({1: 12, 5: 3, 6: 2}) | {"notes.txt": b"no", ".hidden.png": png(9, 0)})
    drop(page, tmp_path / "new")
    expect(page.locator("#account")).to_have_text("17 of 19 files taken.")
    page.fill("#rate", "0")
    expect(page.locator("#rate-effect")).to_contain_text("No number of examples can promise 0%")
    settle(page)
    unknown = page.locator("#filters").get_by_title("Unknown", exact=True).locator(".count")
    lenient = int(unknown.text_content())
    page.fill("#rate", "50")
    expect(page.locator("#rate-effect")).to_contain_text("About 50%")
    settle(page)
    assert int(unknown.text_content()) > lenient
    assert Decisions.read(patterns / FILE_NAME).false_reject_rate == 0.5

    for name in ("5-60.png", "5-61.png"):
        tile(page, f"new/inner/{name}").click(modifiers=["Control"])
    page.keyboard.press("r")
    page.keyboard.type("moth\n\n")
    said(page, "Added 2 images to moth")
    expect(page.locator("#filters .count").first).to_have_text("15")
    page.click("#undo")
    expect(page.locator("#filters .count").first).to_have_text("17")
    page.click("#forget")
    expect(page.locator(".tile")).to_have_count(0)


def test_the_queue_starts_with_the_doubtful_and_takes_one_key_an_image(page, review, patterns, tmp_path):
    server = review(patterns, new=write_files(tmp_path / "new", kinds({1: 2, 7: 1})))
    wait_until(server.refitter, lambda: not server.state()["reading"])
    visit(page, server, "#new")
    page.keyboard.press("n")
    shows(page, "7-60.png")
    expect(page.locator("#finding")).to_have_text("Unknown")
    page.keyboard.press("x")
    for key in "1m":
        expect(page.locator(".strip h3").first).to_contain_text("bee")
        expect(page.locator(".strip").first.locator("[title^='bee/'], [title^='1-']")).to_have_count(4)
        shows(page, re.compile("^1-"))
        page.keyboard.press(key)
    expect(page.locator("#viewer")).to_be_hidden()
    settle(page)
    assert server.decided() == {"1-60.png": "bee", "1-61.png": "bee"}
    assert server.ledger.snapshot.table.labelled_by.tolist().count("model") == 2
    assert server.images()["7-60.png"]["decision"] == "excluded"


def test_a_burst_is_shown_filtered_and_decided_as_one(page, review, tiny, patterns):
    for shot in range(3):
        making.pattern(2, 40 + shot).save(patterns / "ant" / f"part7_{shot}.png")
    server = review(patterns, replace(tiny, options=replace(tiny.options, groups=r"name:part\d")))
    visit(page, server)
    page.get_by_role("link", name="In a burst").click()
    expect(page.locator(".tile .shots")).to_have_text(["×3"] * 3)
    view(page, "ant/part7_1.png")
    expect(page.get_by_text("3 shots of one object")).to_be_visible()
    page.keyboard.press("b")
    page.keyboard.press("m")
    said(page, "Moved 3 images to cat")
    assert server.decided() == {f"ant/part7_{shot}.png": "cat" for shot in range(3)}
    page.get_by_role("link", name="Model's proposals").click()
    tile(page, "ant/part7_0.png").focus()
    page.keyboard.press("b")
    expect(page.locator(".heading h2")).to_have_text("Shots of one object")
    expect(page.locator(".tile")).to_have_count(3)


def test_names_stay_text_and_nothing_overflows_a_phone(page, review, patterns, tmp_path):
    label = MARKUP + "w" * 80
    shutil.move(patterns / "bee", patterns / label)
    shutil.move(patterns / "ant" / "wrong.png", patterns / "ant" / f"{MARKUP}.png")
    page.set_viewport_size(PHONE)
    visit(page, review(shutil.move(patterns, patterns.with_name(label))))
    expect(page.locator(".heading h2").first).to_have_text(label)
    assert not page.evaluate(OVERFLOWS)
    page.get_by_label("Class", exact=True).select_option("ant")
    view(page, f"ant/{MARKUP}.png")
    expect(page.locator("#reason")).to_have_text(f"Looks like {label}.")
    for button in (".keep", ".exclude", ".move", ".relabel", "#close"):
        expect(page.locator("#viewer").locator(button)).to_be_in_viewport(ratio=1)
    assert not page.evaluate(OVERFLOWS)
    page.locator("#viewer .move").click()
    drop(page, write_files(tmp_path / "new", {f"{MARKUP}.png": png(1, 60), f"{MARKUP}.txt": b"no image"}))
    expect(page.locator(".heading h2")).to_have_text([label])
    page.click("#not-taken")
    expect(page.locator("#left-out")).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    for screen in ("New images", "Label", "Model", "History"):
        go_to(page, screen)
        assert not page.evaluate(OVERFLOWS), screen
        assert page.locator("img[src=x]").count() == 0


def test_a_long_class_is_drawn_as_it_is_scrolled_and_can_be_filtered(page, review, patterns):
    making.write_patterns(patterns, {"cat": 2}, range(120))
    visit(page, review(patterns), "#examples?class=cat")
    assert page.locator(".tile").count() < 80
    page.locator(".tile button").first.focus()
    page.keyboard.press("End")
    expect(page.locator(".tile.current")).to_be_in_viewport()
    name = page.text_content("#chosen").strip()
    page.keyboard.press("x")
    page.get_by_role("link", name="Decided").click()
    expect(page.locator(".tile button")).to_have_attribute("title", name)
    view(page, name)
    page.keyboard.press("p")
    said(page, f"Put back {name}")
    page.click("#refresh")
    expect(page.locator(".tile")).to_have_count(0)


def test_a_decision_that_is_not_saved_says_so(page, review, patterns):
    visit(page, review(patterns))
    (patterns / FILE_NAME).write_text("damaged")
    view(page, "ant/wrong.png")
    page.keyboard.press("x")
    expect(page.locator("#alert")).to_contain_text("is damaged")
    page.keyboard.press("Escape")
    expect(badge(page, "ant/wrong.png")).to_have_text("bee?")


def test_the_page_asks_before_it_replaces_a_model_that_was_changed(page, review, patterns, tmp_path):
    (tmp_path / "m.handful").write_text("another program's")
    visit(page, review(patterns, output=tmp_path / "m.handful"))
    page.get_by_role("link", name="The model file is not being updated").click()
    assert (tmp_path / "m.handful").read_text() == "another program's"
    page.get_by_role("button", name="Replace it").click()
    expect(page.locator("#question")).to_be_hidden()
    assert b"handful-model" in (tmp_path / "m.handful").read_bytes()
