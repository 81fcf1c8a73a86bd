"""The page of `handful serve`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from benchmarks.deploy.serve_load import series
from handful import ObjectDetector
from handful.model.fitting import fit
from handful.model.listing import StoredExamples
from handful.web.api import create_api
from handful.web.listening import Access
from handful.web.monitoring import AnswerLog
from handful.web.service import ReadyModel, Service
from tests.making import write_patterns
from tests.web.driving import drop, png, write_files
from tests.web.firefox import eventually

TEXT_FAULTS = Path(__file__).with_name("text_faults.js").read_text("utf-8")


def test_the_page_asks_for_the_token_and_answers_in_words(model, client_of, page, patterns, tmp_path):
    client = client_of(create_api(model, Access.at("127.0.0.1", "secret")))
    assert client.head("/health").status_code == 200
    assert client.post("/predict", files={"files": png(0, 0)}).status_code == 401
    page.goto(str(client.base_url))
    for wrong in ("wrong", "sécret 猫"):
        page.get_by_label("Token").fill(wrong)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.get_by_label("Token").fill("secret")
    page.keyboard.press("Enter")
    page.set_input_files("#files", patterns / "cat" / "0.png")
    expect(page.locator("#headline")).to_have_text("cat")
    expect(page.locator("#detail")).to_contain_text("sure")
    page.reload()
    expect(page.get_by_text("It knows 3 classes")).to_be_visible()
    folder = write_files(tmp_path / "new", {"odd.png": png(7, 0), "text.png": b"no image"})
    drop(page, folder / "odd.png", folder / "text.png")
    expect(page.locator(".earlier b")).to_have_text(["Cannot be read", "Unknown"])
    expect(page.locator("#tally")).to_have_text("2 files: 1 unreadable, 1 unknown")
    expect(page.locator("#running")).to_contain_text("1 known, 1 unknown, 1 unreadable")


def test_the_camera_takes_a_photo(model, client_of, page):
    page.goto(str(client_of(create_api(model, Access())).base_url))
    page.get_by_role("button", name="Use the camera").click()
    page.click("#shoot")
    expect(page.locator("#headline")).to_have_text("Unknown")
    expect(page.locator(".answer img")).to_be_visible()


@pytest.fixture(scope="module")
def inspector(small_parts, small_inspector, tmp_path_factory):
    """A model, and a folder of new parts."""
    source, new, _ = small_parts(tmp_path_factory.mktemp("line"))
    return fit(StoredExamples(source), small_inspector.options)[0], new


def test_a_drop_of_several_parts_shows_the_worst_and_never_a_pass_before_all_are_answered(inspector, client_of, page):
    model, new = inspector
    client = client_of(create_api(model, Access()))
    more = write_files(new.with_name("more"), {".DS_Store": b"0", "broken.png": b"no image", "no plate.png": png(0, 0)})
    page.goto(str(client.base_url))
    held = []
    page.route("**/predict*", lambda route: held.append(route))
    page.set_input_files("#files", [new / "good-1.png", *sorted(more.iterdir())])
    steps = [("Looking…", "2 waiting, 1 pass"), ("Needs a look", "1 unreadable, 1 waiting, 1 pass")]
    for headline, tally in [*steps, ("Fail", "1 fail, 1 unreadable, 1 pass")]:
        eventually(lambda: page.wait_for_timeout(10) or held).pop().continue_()
        expect(page.locator("#tally")).to_have_text(f"4 files: {tally}, 1 left out")
        expect(page.locator("#headline")).to_have_text(headline)
    expect(page.locator(".earlier b")).to_have_text(["Fail", "Needs a look", "Pass", "Left out"])
    expect(page.get_by_alt_text("The image with its heat map")).to_be_visible()
    page.get_by_role("button", name="broken.png").click()
    expect(page.locator("#headline")).to_have_text("Needs a look")
    expect(page.locator("#detail")).to_contain_text("It cannot be read")
    assert page.evaluate(TEXT_FAULTS) == []


def test_the_page_follows_drift_problems_and_a_new_model_and_its_text_fits(model, client_of, page, tmp_path):
    long_names = ["Wellenbrecher_" * 5, "Yellow-headed Blackbird, female in winter plumage, seen from behind"]
    renamed = write_patterns(tmp_path / "renamed", dict(zip([*long_names, "c"], range(3), strict=True)), range(8))
    service = Service(ReadyModel(model))
    client = client_of(create_api(service, Access()))
    page.goto(str(client.base_url))
    expect(page.locator("#running")).to_contain_text("0 known, 0 unknown")
    expect(page.locator("#drift")).to_have_count(0)
    service.switch_to(ReadyModel(fit(StoredExamples(renamed), model.options)[0]))
    service.refuse_model(f"/var/{'x' * 80}.handful is damaged.")
    client.post("/predict", files=[("files", png(7 + number, 0)) for number in range(30)])  # from another client
    expect(page.locator("#drift")).to_contain_text("30 of 30 are rejected")
    expect(page.locator("#running")).to_contain_text("0 known, 30 unknown")
    expect(page.locator(".problem")).to_contain_text("is damaged")
    page.get_by_text("It knows 3 classes").click()
    expect(page.locator("details")).to_contain_text(long_names[0])
    files = write_files(tmp_path / "new", {f"{'0123456789' * 9}-{kind}.png": png(kind, 60) for kind in (0, 1, 2, 7)})
    page.set_input_files("#files", sorted(files.iterdir())[:2])
    page.set_input_files("#files", sorted(files.iterdir()))
    expect(page.locator(".earlier img")).to_have_count(6)
    page.locator(".earlier button", has_text=long_names[0]).first.click()
    page.get_by_role("button", name="Use the camera").click()
    for width, height in [(320, 568), (390, 844), (740, 340), (780, 600), (1280, 800), (1920, 1080)]:
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate(TEXT_FAULTS) == [], width
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for scheme in ("dark", "light") if (folder := os.environ.get("HANDFUL_SCREENSHOTS")) else ():
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(folder, f"bench {width} {scheme}.png"), full_page=True)
    service.switch_to(ReadyModel(model))
    expect(page.locator(".notices")).to_be_hidden()


def scattered(seed, count=3):
    """A frame with so many discs, and their boxes."""
    random, frame = np.random.default_rng(seed), Image.new("RGB", (224, 224), "lightgrey")
    cells = np.column_stack(np.divmod(random.permutation(9)[:count], 3))
    boxes = [(x, y, x + 48, y + 48) for x, y in (72 * cells + random.integers(8, 22, cells.shape)).tolist()]
    for box in boxes:
        ImageDraw.Draw(frame).ellipse(box, "firebrick", "black", 3)
    return frame, [("disc", *box) for box in boxes]


def test_a_detectors_objects_are_shown_logged_and_counted(client_of, page, tmp_path):
    detector = ObjectDetector(speed="fast", groups="none").fit(*map(list, zip(*map(scattered, range(4)), strict=True)))
    client = client_of(create_api(Service(ReadyModel(detector._fitted), AnswerLog(tmp_path / "log")), Access()))
    files = [tmp_path / "none.png", tmp_path / "four.png"]
    for file, count in zip(files, (0, 4), strict=True):
        scattered(9, count)[0].save(file)
    page.goto(str(client.base_url))
    page.set_input_files("#files", files)
    expect(page.locator(".earlier b")).to_have_text(["4 objects", "Nothing found"])
    expect(page.locator("#detail")).to_contain_text("disc")
    expect(page.get_by_alt_text("The image with its boxes")).to_be_visible()
    expect(page.locator("#running")).to_contain_text("1 with objects, 1 empty")
    empty, *found = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert (empty["status"], len({line["id"] for line in found})) == ("empty", 1)
    assert [line["x0"] for line in found] == [one.x0 for one in detector.detect(files[1])]
    assert series(str(client.base_url), "handful_answers_total", "status").total() == 5
    assert client.get("/status").json()["drift"]["images"] == detector.check(files).images == 1
    assert "object_score" in client.get("/openapi.json").json()["components"]["schemas"]["Detection"]["properties"]
