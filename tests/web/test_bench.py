"""The page of `handful serve`."""

from playwright.sync_api import expect

from handful.web.api import create_api
from handful.web.listening import Access
from tests.web.driving import drop, png, write_files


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
