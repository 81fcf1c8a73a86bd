"""axe-core on every screen of both pages, on a light laptop and on a dark phone."""

from importlib.resources import files

import pytest
from playwright.sync_api import expect

from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import LAPTOP, PHONE, go_to, kinds, settle, view, visit

AXE = files("axe_playwright_python").joinpath("axe.min.js").read_text("utf-8")
SERIOUS = """async () => (await axe.run({resultTypes: ["violations"]})).violations
    .filter(({impact}) => impact === "serious" || impact === "critical")
    .map(({id, nodes}) => `${id}: ${nodes[0].html}`)"""


@pytest.fixture(params=[("light", LAPTOP), ("dark", PHONE)], ids=["light laptop", "dark phone"])
def faults(request, page):
    """A function that gives the serious faults of what is on the screen."""
    page.emulate_media(color_scheme=request.param[0])
    page.set_viewport_size(request.param[1])

    def found():
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE)
        return page.evaluate(SERIOUS)

    return found


def test_the_review_page(page, faults, review, patterns):
    server = review(patterns)
    server.drop(kinds({1: 2, 5: 3}))
    server.act("exclude", "ant/0.png")
    server.act("label", "ant/1.png", label="ant")
    visit(page, server)
    assert faults() == []
    view(page, "ant/wrong.png")
    assert faults() == []
    page.keyboard.type("rb")
    assert faults() == []
    page.keyboard.press("Escape")
    for screen in ("New images", "Model", "History", "Label"):
        go_to(page, screen)
        assert faults() == [], screen
    expect(page.locator("#skip")).to_be_enabled()
    page.keyboard.type("moth\n\n")
    expect(page.locator("#accept")).to_be_enabled()
    settle(page)
    assert faults() == []
    page.evaluate("document.querySelector('.brand img').removeAttribute('alt')")
    assert faults()[0].startswith("image-alt")  # the check can fail


def test_the_page_of_serve(page, faults, model, client_of, patterns):
    page.goto(str(client_of(create_api(model, Access.at("127.0.0.1", "secret"))).base_url))
    page.get_by_label("Token").fill("secret")
    assert faults() == []
    page.keyboard.press("Enter")
    page.set_input_files("#files", [patterns / "cat" / "0.png", patterns / "ant" / "0.png"])
    expect(page.locator(".earlier img")).to_have_count(2)
    assert faults() == []
