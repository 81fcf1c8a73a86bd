"""The page in Chromium, on patterns and the tiny encoder."""

import re
import shutil

from playwright.sync_api import expect

from handful.model.decisions import FILE_NAME, Decisions
from tests import making
from tests.web.driving import PHONE, png, settle, tile

MARKUP = "<img src=x onerror=alert(1)>"


def open_page(page, client):
    page.goto(str(client.base_url))
    settle(page)


def drop(page, folder, files):
    """Drag a folder of these files onto the page, as from a file manager."""
    (folder / "inner").mkdir(parents=True)
    for name, content in files.items():
        (folder / "inner" / name).write_bytes(content)
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 300, "data": data})


def test_the_keyboard_alone_is_enough(page, review, patterns):
    open_page(page, review(patterns))
    wrong, focused = tile(page, "ant/wrong.png"), page.locator(".tile:focus")
    for _ in range(12):
        page.keyboard.press("Tab")
        if focused.count():
            break
    expect(wrong).to_be_focused()  # the suspect leads its row
    for key in ("ArrowRight", "ArrowDown", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator(".row:nth-child(2) .tile").first).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("x")
    expect(wrong).to_have_text("excluded")
    expect(wrong).to_be_focused()
    page.keyboard.press("u")
    expect(wrong).to_have_text("bee?")

    page.keyboard.press("Enter")
    expect(page.locator("#reason")).to_have_text("Looks like bee")
    expect(page.locator("#beside figcaption")).to_have_text(["bee"] * 4 + ["ant"] * 4)
    page.keyboard.press("r")
    page.keyboard.type("kxu moth\n")  # letters that are keys elsewhere
    expect(wrong).to_have_text("moved")
    assert [made.label for made in Decisions.read(patterns / FILE_NAME).images.values()] == ["kxu moth"]
    settle(page)
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    expect(focused).to_have_count(1)
    page.keyboard.press("Control+z")
    expect(page.locator("#classes h3")).to_have_text(["ant", "bee", "cat"])


def test_dropped_images_are_answered_and_the_slider_moves_the_line(page, review, patterns):
    open_page(page, review(patterns))
    files = {
        f"{kind}-{n}.png": png(kind, n) for kind, count in [(1, 12), (5, 3), (6, 2)] for n in range(60, 60 + count)
    }
    drop(page, patterns.with_name("new"), files | {"notes.txt": b"no image", ".hidden.png": png(9, 0)})
    expect(page.locator("#unreadable")).to_contain_text("notes.txt")
    expect(page.locator("#new-count")).to_have_text("17")
    page.fill("#rate", "0")
    expect(page.locator("#rate-effect")).to_contain_text("too few trusted examples")
    lenient = page.locator("#new-scores .unknown").count()
    page.fill("#rate", "50")
    expect(page.locator("#rate-effect")).to_contain_text("About 50%")
    expect(page.locator("#new-scores .unknown").nth(lenient)).to_be_attached()
    assert Decisions.read(patterns / FILE_NAME).false_reject_rate == 0.5

    group = page.locator("#groups .unknown", has=page.get_by_alt_text("5-60.png"))
    expect(group.locator(".tile")).to_have_count(3)
    group.get_by_alt_text("5-62.png").click(force=True)
    group.get_by_label("Class name").fill("moth")
    group.get_by_role("button", name="Add 2 examples").click()
    expect(page.locator("#new-count")).to_have_text("15")
    page.click("#undo")
    expect(page.locator("#new-count")).to_have_text("17")
    page.click("#clear-new")
    expect(page.locator("#groups .tile")).to_have_count(0)


def test_names_stay_text_and_nothing_overflows_a_phone(page, review, patterns):
    label = MARKUP + "w" * 80
    shutil.move(patterns / "bee", patterns / label)
    shutil.move(patterns / "ant" / "wrong.png", patterns / "ant" / f"{MARKUP}.png")
    page.set_viewport_size(PHONE)
    open_page(page, review(shutil.move(patterns, patterns.with_name(label))))
    overflows = "[document.documentElement, viewer].some(box => box.scrollWidth > box.clientWidth)"
    expect(page.locator("#classes h3")).to_have_text([label, "ant", "cat"])
    assert not page.evaluate(overflows)
    tile(page, f"ant/{MARKUP}.png").click()
    expect(page.locator("#reason")).to_have_text(f"Looks like {label}")
    for button in ("#keep", "#exclude", "#move", "#other-class", "#close"):
        expect(page.locator(button)).to_be_in_viewport(ratio=1)
    assert not page.evaluate(overflows)
    drop(page, patterns.with_name("new"), {f"{MARKUP}.png": png(1, 0), f"{MARKUP}.txt": b"no image"})
    expect(page.locator("#groups h3")).to_have_text([label])
    expect(page.locator("#unreadable")).to_contain_text(MARKUP)
    assert not page.evaluate(overflows)
    assert page.locator("img[src=x]").count() == 0


def test_a_long_class_is_paged_and_filtered_and_can_be_exported(page, review, patterns):
    making.write_patterns(patterns, {"cat": 2}, range(50))
    open_page(page, review(patterns))
    cats = page.locator("#classes .row").last.locator(".tile")
    expect(cats).to_have_count(20)
    page.get_by_role("button", name="Show 30 more").click()
    name = cats.nth(49).get_attribute("title")
    cats.nth(49).click()
    page.click("#exclude")
    expect(tile(page, name)).to_have_text("excluded")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Decided").click()
    expect(page.locator("#classes .tile")).to_have_count(1)
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Corrected table").click()
    table = download.value.path().read_text("utf-8-sig")
    assert (download.value.suggested_filename, len(table.splitlines()), name in table) == ("corrected.csv", 67, False)
    page.keyboard.press("Escape")
    tile(page, name).click()
    page.click("#clear")
    expect(page.locator("#classes .tile")).to_have_count(0)


def test_a_decision_that_is_not_saved_says_so(page, review, patterns):
    open_page(page, review(patterns))
    Decisions().write(patterns / FILE_NAME)
    tile(page, "ant/wrong.png").click()
    page.click("#exclude")
    expect(page.locator("#viewer-message")).to_have_text(re.compile("Another program"))
    expect(tile(page, "ant/wrong.png")).to_have_text("bee?")
