"""The page of boxes in a real browser, with the real encoder."""

import json
import random
import re
import shutil
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from handful.boxes import iou
from handful.demo.counting import Part, draw_tray, write_boxes
from handful.model.decisions import FILE_NAME
from handful.model.model_file import load_model
from handful.review.boxes import refitting
from handful.web import review as routes
from tests.web.boxing import click, drag, draw, name_class, press, ready, shown
from tests.web.driving import go_to, running, said, settle, tile
from tests.web.serving import BoxReview
from tests.web.test_accessibility import AXE, SERIOUS
from tests.web.test_layout import FILE, LONG, look  # noqa: F401 (a fixture)

MARKUP = "<img src=x onerror=alert(1)>"
HOLD_THE_READING_TIME = """{
    const real = setTimeout;
    window.setTimeout = (act, ms) => (ms === 700 ? void (window.endReading = act) : real(act, ms));
}"""
FOCUS_IS_VISIBLE = "document.activeElement !== document.body && document.activeElement.checkVisibility()"


@pytest.fixture(scope="module")
def drawn_trays(tmp_path_factory):
    folder, seeded, parts = tmp_path_factory.mktemp("trays"), np.random.default_rng(0), {}
    for name in ("1.png", "2.png", "3.png", "4.png"):
        tray, parts[name] = draw_tray(["washer"] * 4 + ["gear"] * 3, seeded)
        tray.save(folder / name)
    return folder, parts


@pytest.fixture
def trays(drawn_trays, tmp_path):
    """A folder of trays without annotations, and the parts in each: four washers, and then three gears."""
    return shutil.copytree(drawn_trays[0], tmp_path / "trays"), {name: [*one] for name, one in drawn_trays[1].items()}


@pytest.fixture
def box_review(cleanup, monkeypatch):
    monkeypatch.setattr(routes, "WAIT_SECONDS", 0.5)
    return lambda source, **more: cleanup.enter_context(closing(BoxReview(source, **more)))


def found(boxes, parts):
    """How many of the parts one of the boxes fits."""
    return (iou(np.array([part.box for part in parts]), np.reshape(boxes, (-1, 4))).max(1, initial=0) > 0.5).sum()


def saved(source, name):
    """The label, corners, origin and mark of each box that is on disk, without the rejected ones."""
    frames = json.loads((source / FILE_NAME).read_text()).get("frames", {}) if (source / FILE_NAME).exists() else {}
    boxes = [box for frame in frames.values() if frame["name"] == name for box in frame["boxes"]]
    return sorted((box for box in boxes if box["mark"] != "rejected"), key=lambda box: box["corners"])


def go_to_suspect(page, reason):
    for _ in range(10):
        if page.inner_text("#reason") != reason:
            press(page, "n", "#queue")
    assert page.inner_text("#reason") == reason


def test_from_a_bare_folder_through_a_kill_to_the_model_that_fit_builds(page, trays, run, tmp_path):
    (source, parts), output = trays, tmp_path / "page.handful"
    with running("review", source, "--objects", "--speed", "fast", "-o", output) as server:
        page.goto(server.url)
        ready(page, "1.png")
        draw(page, parts["1.png"][0].box)
        name_class(page, "washer")
        ready(page)
        assert found(shown(page, "proposed"), parts["1.png"][1:4]) >= 2  # from one box
        page.keyboard.press("h")
        for name, first in (("1.png", 1), ("2.png", 0)):
            ready(page, name)
            for label, box in parts[name][first:]:
                draw(page, box)
                if page.inner_text("#finding") != label:
                    page.keyboard.press("r")
                    name_class(page, MARKUP if label == "gear" else label)
            press(page, "d", "#finish")
        expect(page.locator("#saved")).to_have_text("All saved")
        server.kill()
    assert found([box["corners"] for box in saved(source, "2.png")], parts["2.png"]) == 7

    with running("review", source, "--speed", "fast", "-o", output) as server:
        page.goto(server.url)
        page.click("#left a:has-text('to box')")
        ready(page, "3.png")
        proposed = shown(page, "proposed")
        assert found(proposed, parts["3.png"]) >= 6
        click(page, proposed[0])
        press(page, "x", "#reject")
        expect(page.locator("#finish")).to_contain_text(f"Accept {len(proposed) - 1} and finish")
        press(page, "u", "#undo")
        expect(page.locator("#finish")).to_contain_text(f"Accept {len(proposed)} and finish")
        press(page, "d", "#finish")
        ready(page, "4.png")
        assert [box["corners"] for box in saved(source, "3.png")] == proposed
        on_the_page = shown(page, "proposed")
        expect(page.locator("#box-classes bdi")).to_have_text([MARKUP, "washer"])
        go_to(page, "Model")
        with page.expect_download() as download:
            page.get_by_role("button", name="YOLO").click()
        download.value.save_as(tmp_path / "yolo.zip")

    printed = run("fit", source, "--speed", "fast", "-o", tmp_path / "fit.handful").out
    assert page.inner_text("#audit") in printed
    run("fit", tmp_path / "yolo.zip", "-o", tmp_path / "export.handful")
    models = [load_model(tmp_path / f"{name}.handful") for name in ("page", "fit", "export")]
    rows = [model.row(next(model.classify([source / "4.png"]))) for model in models]
    assert rows[0] == rows[1] == rows[2]
    assert sorted([one[key] for key in ("x0", "y0", "x1", "y1")] for one in rows[1]["objects"]) == on_the_page


def test_suspects_come_first_and_are_settled_by_keyboard_on_every_screen_size(page, look, trays, box_review):  # noqa: F811
    source, parts = trays
    parts[name := f"3 {FILE}"] = parts.pop("3.png")
    (source / "3.png").rename(source / name)
    wrong, missing = parts[name][0], parts["4.png"].pop(0)
    parts[name][0] = Part("gear", wrong.box)
    write_boxes(source, {key: [Part(LONG * (a == "gear") or a, b) for a, b in one] for key, one in parts.items()})
    (output := source.parent / "other.handful").write_text("another program's")
    server = box_review(source, output=output)
    server.settle()
    page.goto(server.url)
    expect(page.locator("#viewer-name")).to_have_text(re.compile("^[34]"))
    page.evaluate(AXE)
    for screen in ("Images", "Model", "Boxes"):
        go_to(page, screen)
        look(f"boxes {screen}", {"Images": ".tile img", "Boxes": ".canvas"}.get(screen))
        assert page.evaluate(SERIOUS) == []
    page.keyboard.press("?")
    look("boxes keys")
    page.keyboard.press("Escape")
    assert not look.faults, "\n".join(look.faults)
    assert output.read_text() == "another program's"

    go_to_suspect(page, "It looks like washer.")
    assert (page.inner_text("#viewer-name"), shown(page, "marker")) == (name, [list(wrong.box)])
    press(page, "k", "#keep")
    settle(page)
    model = server.refitter.fitted.model
    assert model.examples.boxes[model.examples.confirmed].tolist() == [wrong.box]
    assert model.audit.verdict[model.examples.confirmed].tolist() == ["ok"]  # The fit trusts what was kept.
    page.keyboard.press("u")
    expect(page.locator("#canvas .suspect")).not_to_have_count(0)
    ready(page)
    click(page, wrong.box)
    press(page, "m", "#move")
    said(page, f"Named a box washer in {name}")
    ready(page)
    go_to_suspect(page, "What looks like washer has no box.")
    press(page, "k", "#keep")
    said(page, "Accepted a box of washer in 4.png")
    assert found([box["corners"] for box in saved(source, "4.png")], [missing]) == 1


def test_a_box_is_drawn_moved_and_resized_by_keys_and_by_mouse(page, trays, box_review):
    source, _ = trays
    page.goto(box_review(source).url)
    ready(page, "1.png")
    page.keyboard.type("hb")
    name_class(page, "part")
    assert shown(page) == [[210, 150, 270, 210]]  # a sixth of the height, in the middle of 480 by 360
    for key in ("Shift+ArrowRight", "Shift+ArrowUp", "Control+Shift+ArrowDown"):
        page.keyboard.press(key)
    assert shown(page) == [[213, 147, 273, 210]]
    click(page, [213, 147, 273, 210])
    drag(page, (240, 180), (-50, 180))  # It stops at the edge.
    assert shown(page) == [pytest.approx([0, 147, 60, 210], abs=1)]
    page.keyboard.press("z")
    page.locator(".marker .se").hover()
    page.mouse.down()
    page.mouse.move(*(page.locator(".marker .se").bounding_box()[axis] + 65 for axis in "xy"), steps=2)
    page.mouse.up()
    grown = 60 * 480 / page.locator("#canvas").bounding_box()["width"]
    assert shown(page) == [pytest.approx([0, 147, 60 + grown, 210 + grown], abs=1)]
    ready(page)
    assert [box["corners"] for box in saved(source, "1.png")] == shown(page)
    page.keyboard.press("Delete")
    go_to(page, "Images")
    for key in ("Home", "ArrowRight"):
        page.keyboard.press(key)
    expect(tile(page, "2.png")).to_be_focused()
    page.keyboard.press("Enter")
    ready(page, "2.png")
    page.keyboard.press("u")
    ready(page, "1.png")
    assert len(shown(page)) == 1


def test_a_key_does_not_accept_proposals_that_have_not_been_seen(page, trays, box_review):
    source, parts = trays
    server = box_review(source)
    server.act("draw", "1.png", added=[{"label": "washer", "corners": parts["1.png"][0].box, "by": "user", "mark": ""}])
    held = []
    page.route("**/proposals/*", lambda route: held.append(route))
    page.add_init_script(HOLD_THE_READING_TIME)
    page.goto(server.url)
    expect(page.locator(".canvas.editable")).to_be_visible()
    expect(page.locator("#freshness")).to_have_text("Updating…")
    page.keyboard.type("da")
    while not held:
        page.wait_for_timeout(10)  # Playwright hands requests over only while it is being called.
    held[0].continue_()
    expect(page.locator("#finish")).to_contain_text("Accept")
    page.keyboard.type("da")
    assert (page.inner_text("#saved"), len(server.ledger.history.done)) == ("All saved", 1)
    page.evaluate("window.endReading()")
    press(page, "d", "#finish")
    said(page, re.compile("Finished 1.png"))


def test_after_random_use_the_screen_equals_the_disk_and_undo_retraces_it(page, trays, box_review, monkeypatch):
    monkeypatch.setattr(refitting, "FEWEST_FRAMES", 99)  # First guesses are quicker than fits, and change as often.
    (source, parts), choices = trays, random.Random(0)
    for name in ("3.png", "4.png"):
        (source / name).unlink()
    server = box_review(source)
    page.goto(server.url)
    ready(page)
    draw(page, parts["1.png"][0].box)
    name_class(page, "washer")
    ready(page)
    keys = [*"kkxxadhfnoepuur12", "Shift+U", "Escape", "Tab", "Shift+ArrowLeft", "ArrowLeft", "ArrowRight"]
    states = {}
    for step in range(120):
        server.delay = choices.choice([0, 0, 0.05])
        for _ in range(choices.choice([1, 2, 3])):
            if page.locator("dialog").count():
                name_class(page, choices.choice(["washer", "gear"]))
            elif (pick := choices.random()) < 0.3:
                (draw if pick < 0.15 else click)(page, choices.choice(parts["1.png"]).box)
            else:
                page.keyboard.press(key := choices.choice(keys + ["ArrowDown"] * 4))
                while key == "Tab" and page.evaluate("document.activeElement === document.body"):
                    page.keyboard.press("Tab")  # the browser's own controls come between the last stop and the first
        expect(page.locator("#saved")).to_have_text("All saved")
        if step == 60:
            server.restart()
            said(page, "The review was started again.")
            expect(page.locator("#saved")).to_have_text("All saved")
        assert page.evaluate(FOCUS_IS_VISIBLE) and not page.locator("#alert").count(), step
        on_disk = [box["corners"] for box in saved(source, page.inner_text("#viewer-name"))]
        assert page.locator("dialog").count() or shown(page, without="proposed") == on_disk, step
        steps = tuple((one.text, one.frame) for one in server.ledger.history.done)
        assert states.setdefault(steps, server.ledger.decisions.frames) == server.ledger.decisions.frames, step
    assert len(states) > 10
