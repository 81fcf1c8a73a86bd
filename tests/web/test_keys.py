"""The keyboard has no dead end, and ranges select as in a file manager."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests import making
from tests.web.driving import go_to, kinds, new_class, said, settle, shows, tile, view, visit, write_files


@pytest.fixture
def server(review, patterns):
    return review(patterns)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def is_at(page, name):
    expect(tile(page, name)).to_be_focused()


def test_enter_the_arrows_and_escape_lead_out_of_the_search(page, server):
    visit(page, server)
    page.keyboard.type("/cat\n")
    is_at(page, "cat/0.png")
    press(page, "/", "ArrowDown", "ArrowRight")
    is_at(page, "cat/1.png")
    press(page, "/", "Escape")
    expect(page.locator("#search")).to_have_value("")
    press(page, "Home")
    is_at(page, "ant/wrong.png")


def test_the_arrows_work_on_a_fresh_page_and_after_a_refresh(page, server):
    visit(page, server)
    press(page, "ArrowRight", "ArrowRight")
    is_at(page, "ant/0.png")
    press(page, "x")
    said(page, "Excluded ant/0.png")
    press(page, "l")
    is_at(page, "ant/1.png")
    press(page, "ArrowRight")
    is_at(page, "ant/2.png")


def test_the_arrows_work_in_a_burst(page, review, tiny, patterns):
    for shot in range(2):
        making.pattern(2, 40 + shot).save(patterns / "cat" / f"part7_{shot}.png")
    visit(page, review(patterns, replace(tiny, options=replace(tiny.options, groups=r"name:part\d"))))
    tile(page, "cat/part7_0.png").focus()
    expect(page.get_by_role("button", name="Show burst")).to_be_visible()
    press(page, "b")
    expect(page.locator(".tile")).to_have_count(2)
    press(page, "ArrowRight")
    is_at(page, "cat/part7_1.png")


def test_the_key_for_the_search_works_on_a_russian_layout(page, server):
    visit(page, server)
    page.context.new_cdp_session(page).send("Input.dispatchKeyEvent", {"type": "keyDown", "key": ".", "code": "Slash"})
    expect(page.locator("#search")).to_be_focused()


def test_u_undoes_a_name_on_the_look_alike_step_unless_it_is_part_of_a_word(page, review, tmp_path):
    server = review(write_files(tmp_path / "loose", kinds({0: 8, 1: 8})))
    visit(page, server)
    expect(page.locator("#skip")).to_be_enabled()
    asked, held = page.text_content("#asked").strip(), []
    page.route("**/look-alikes", lambda route: held.append(route), times=1)
    with page.expect_request("**/look-alikes"):
        new_class(page, "bolt")
    page.keyboard.type("nu")
    settle(page)
    assert server.decided() == {asked: "bolt"}
    held[0].continue_()
    expect(page.locator("#accept")).to_be_enabled()
    page.keyboard.type("nut")
    page.wait_for_timeout(700)  # the word has ended
    assert server.decided() == {asked: "bolt"}
    press(page, "u")
    said(page, f"Undone: Added {asked} to bolt")
    expect(page.locator("#class-name")).to_be_focused()


def test_shift_selects_the_whole_range_and_can_shrink_it(page, review, patterns):
    making.write_patterns(patterns, {"cat": 2}, range(20))
    visit(page, review(patterns), "#examples?class=cat")
    tiles, selected = page.locator(".tile button"), page.locator(".tile.selected")
    tiles.nth(1).focus()
    tiles.nth(5).click(modifiers=["Shift"])
    expect(selected).to_have_count(5)
    press(page, "Shift+ArrowLeft", "Shift+ArrowLeft")
    expect(selected).to_have_count(3)
    press(page, "Shift+End")
    expect(selected).to_have_count(19)
    press(page, "Escape", "Home", "Shift+ArrowDown")
    columns = len({box["x"] for box in (one.bounding_box() for one in tiles.all())})
    expect(selected).to_have_count(columns + 1)


def test_undo_after_keeping_a_confirmed_image_takes_back_no_other_step(page, server):
    server.act("label", "ant/0.png", label="ant")
    server.act("exclude", "bee/0.png")
    visit(page, server)
    tile(page, "ant/0.png").focus()
    press(page, "k")
    said(page, "Kept ant/0.png in ant")
    press(page, "u")
    said(page, "Undone: Kept ant/0.png in ant")
    assert server.decided() == {"ant/0.png": "ant", "bee/0.png": None}


def test_keep_right_after_a_move_keeps_the_new_class(page, server):
    visit(page, server)
    tile(page, "ant/wrong.png").focus()
    server.delay = 0.3
    press(page, "m", "k")
    expect(page.locator("#saved")).to_have_text("All saved")
    assert server.decided() == {"ant/wrong.png": "bee"}


def test_back_returns_to_where_the_list_was_scrolled(page, review, patterns):
    making.write_patterns(patterns, {"cat": 2}, range(80))
    visit(page, review(patterns))
    page.locator(".scroller").evaluate("list => list.scrollTo(0, 700)")
    view(page, "cat/30.png")
    page.go_back()
    top = page.locator(".scroller").evaluate("list => list.scrollTop")
    assert top > 500
    for leave in (page.locator("#classes").get_by_title("bee").click, lambda: go_to(page, "History")):
        leave()
        expect(tile(page, "cat/30.png")).to_have_count(0)
        page.go_back()
        expect(page.locator(".scroller")).to_have_js_property("scrollTop", top)


def test_a_click_beside_all_controls_leaves_the_focus_on_the_screen_at_once(page, server):
    visit(page, server)
    view(page, "ant/0.png")
    page.evaluate("addEventListener('click', () => (window.focusedThen = document.activeElement.id))")
    page.evaluate("void (window.setTimeout = () => {})")  # A busy browser runs its timers late.
    page.mouse.click(1, 1)
    assert page.evaluate("focusedThen") == "viewer"


def test_a_picture_that_arrives_after_an_undo_has_turned_back_does_not_switch_the_buttons_off(page, server):
    held = []
    visit(page, server)
    page.route(
        lambda url: "size=large" in url and server.images()["bee/1.png"]["id"] in url, lambda one: held.append(one)
    )
    view(page, "bee/0.png")
    page.keyboard.press("x")
    expect(page.locator("#viewer-name")).to_have_text("bee/1.png")
    page.evaluate("""() => { const picture = document.querySelector(".stage img[alt='bee/1.png']");
        window.arrival = new Promise((resolve) => picture.addEventListener("load", () => setTimeout(resolve))); }""")
    page.keyboard.press("u")
    said(page, "Undone: Excluded bee/0.png")
    shows(page, "bee/0.png")
    page.wait_for_function("() => [...document.querySelectorAll('.stage img')].every((one) => one.complete)")
    for route in held:
        route.continue_()
    page.evaluate("arrival")
    assert page.locator("#viewer .exclude").get_attribute("aria-disabled") == "false"
