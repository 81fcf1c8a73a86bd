"""No text is cut or lies over other text, on any screen and at any size, even with long names.

With HANDFUL_SCREENSHOTS set to a folder, each screen is also saved there, in light and in dark, to look at.
"""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests import making
from tests.web.driving import LAPTOP, go_to, kinds, new_class, settle, view, visit, write_files

TEXT_FAULTS = Path(__file__).with_name("text_faults.js").read_text("utf-8")
SIZES = [(320, 568), (390, 844), (740, 340), (844, 390), (950, 700), (1280, 800), (1440, 700), (1920, 1080)]
LONG = "Yellow-headed Blackbird, female in winter plumage, seen from behind"
UNBROKEN = "Wellenbrecher_" * 5
FILE = f"2024-05-17 13.45.02 north gate camera {'0123456789' * 5}.png"
LINES_OF_EACH = """(cells) => cells.map((cell) => {
    const range = new Range(); range.selectNodeContents(cell); return range.getClientRects().length; })"""
VISIBLE_HEIGHT = """(picture) => new Promise((resolve) =>
    new IntersectionObserver(([seen]) => resolve(seen.intersectionRect.height)).observe(picture))"""


@pytest.fixture
def look(page):
    """A function that checks the screen at every size. `picture` finds one that must be seen without scrolling."""
    faults = []

    def at_every_size(name, picture=None):
        settle(page)
        for width, height in SIZES:
            page.set_viewport_size({"width": width, "height": height})
            page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
            found = page.evaluate(TEXT_FAULTS)
            if picture and page.locator(picture).first.evaluate(VISIBLE_HEIGHT) < 60:
                found.append("no picture")
            if (search := page.locator("#search")).is_visible() and search.bounding_box()["width"] < 100:
                found.append("a narrow search field")
            faults.extend(f"{name} at {width}: {fault}" for fault in found)
            for scheme in ("dark", "light") if (folder := os.environ.get("HANDFUL_SCREENSHOTS")) else ():
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=Path(folder, f"{name} {width} {scheme}.png"))
        page.set_viewport_size(LAPTOP)

    at_every_size.faults = faults
    return at_every_size


def test_every_screen_of_a_classifier(page, look, review, tiny, patterns, tmp_path):
    (patterns / "bee").rename(patterns / LONG)
    (patterns / "cat").rename(patterns / UNBROKEN)
    (patterns / "ant" / "wrong.png").unlink()
    for shot in range(2):
        making.pattern(1, 50 + shot).save(patterns / UNBROKEN / f"part7 {shot} {FILE}")
    source, output = shutil.move(patterns, tmp_path / LONG), tmp_path / f"{UNBROKEN}.handful"
    output.write_text("another program's")
    new = write_files(tmp_path / "new", {f"{name} {FILE}": png for name, png in kinds({1: 3, 5: 4}).items()})
    (new / FILE).write_text("no image")
    server = review(source, replace(tiny, options=replace(tiny.options, groups=r"name:part\d")), new=new, output=output)
    server.act("label", "ant/0.png", label=LONG)
    server.settle()
    visit(page, server, "#examples")
    look("examples", ".tile img")
    page.locator(".tile button").first.focus()
    page.keyboard.press("Control+a")
    look("selection", ".tile img")
    page.locator("#classes").get_by_title(UNBROKEN).click()
    page.locator("#filters").get_by_title("Suspects").click()
    look("limited", ".tile img")
    view(page, f"{UNBROKEN}/part7 0 {FILE}")
    page.click("#whole-burst")
    look("suspect", ".stage img")
    page.keyboard.type("rwel")
    look("naming")
    page.keyboard.press("Escape")
    page.keyboard.press("?")
    look("keys")
    page.keyboard.press("Escape")
    go_to(page, "New images")
    look("new", ".tile img")
    view(page, f"1-60.png {FILE}")
    expect(page.locator(".strip")).to_have_count(3)
    look("answer", ".stage img")
    for screen in ("Model", "History", "Label"):
        go_to(page, screen)
        look(screen.lower())
    expect(page.locator("#skip")).to_be_enabled()
    new_class(page, f"{LONG} too")
    expect(page.locator("#accept")).to_be_enabled()
    look("look-alikes", ".offered img")
    page.goto(f"{server.url}#new?class={LONG}&q=60 nothing {UNBROKEN}")
    look("nothing")
    assert not look.faults, "\n".join(look.faults)

    page.set_viewport_size({"width": 740, "height": 340})
    page.click("#show-rate")
    expect(page.locator("dialog").get_by_role("slider")).to_be_in_viewport()
    page.keyboard.press("Escape")
    page.evaluate("document.querySelector('#queue').style.width = '3rem'")
    page.evaluate("document.querySelector('#message').style.cssText = 'position: fixed; top: 8px; left: 40%'")
    found = " ".join(page.evaluate(TEXT_FAULTS))
    assert re.search("cut by SPAN: Go through them", found)  # the check can fail
    assert "” over “" in found


def test_the_screens_of_an_inspector(page, look, review, small_parts, small_inspector, tmp_path):
    source, new, _ = small_parts(tmp_path)
    (source / "stain").rename(source / LONG)
    server = review(source, small_inspector, new=new)
    server.settle()
    visit(page, server, "#new")
    look("parts", ".tile img")
    view(page, "stain-0.png")
    expect(page.locator(".strip")).to_have_count(2)
    page.wait_for_function("() => document.querySelector('img.heat')?.naturalWidth > 0")
    look("part", ".stage img")
    page.keyboard.type("rdent\n")
    look("new defect")
    page.keyboard.press("Escape")
    go_to(page, "Model")
    look("promise")
    assert not look.faults, "\n".join(look.faults)


def test_a_report_keeps_the_words_of_a_class_whole(page, patterns, tiny_encoder, tmp_path, run):
    for short, name in [("ant", "Blackbird"), ("bee", "Woodpecker"), ("cat", "Kingfisher")]:
        (patterns / short).rename(patterns / name)
    report, model = tmp_path / "report.html", tmp_path / "m.handful"
    run("fit", patterns, "--encoder", tiny_encoder, "--head", "prototype", "-o", model)
    unseen = making.write_patterns(tmp_path / "test", {"Blackbird": 0, "Woodpecker": 1, "Kingfisher": 2}, range(60, 63))
    run("evaluate", model, unseen, "--report", report)
    page.set_viewport_size({"width": 320, "height": 568})
    page.set_content(report.read_text("utf-8"))
    lines = page.locator("td", has_text=re.compile("^Woodpecker$")).evaluate_all(LINES_OF_EACH)
    assert set(lines) == {1}
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
