"""What a user does and sees on the page of boxes, for the tests and the benchmark. Boxes are in pixels of the image."""

from playwright.sync_api import expect

SHOWN = """() => [...document.querySelectorAll("#canvas :is(g, .marker)")].map((shape) => {
    const canvas = document.querySelector("#canvas"), size = canvas.querySelector("svg").viewBox.baseVal;
    const { left, top, width, height } = shape.style;
    const [x, y, across, down] = shape.matches("g")
        ? ["x", "y", "width", "height"].map((name) => Number(shape.firstChild.getAttribute(name)))
        : [left, top, width, height].map((share, n) => (parseFloat(share) * (n % 2 ? size.height : size.width)) / 100);
    const corners = [x, y, x + across, y + down].map((value) => Math.round(10 * value) / 10);
    return { corners, looks: [...shape.classList] };
})"""
ON_SCREEN = """([x, y]) => {
    const canvas = document.querySelector("#canvas"), size = canvas.querySelector("svg").viewBox.baseVal;
    const { left, top, width, height } = canvas.getBoundingClientRect();
    return [left + (x * width) / size.width, top + (y * height) / size.height];
}"""


def shown(page, look=None, without=None):
    """The corners of the boxes on the screen. Their looks are "proposed", "faint", "suspect" and "marker" (chosen)."""
    boxes = page.evaluate(SHOWN)
    return sorted(box["corners"] for box in boxes if look in (None, *box["looks"]) and without not in box["looks"])


def drag(page, start, end):
    page.mouse.move(*page.evaluate(ON_SCREEN, list(start)))
    page.mouse.down()
    page.mouse.move(*page.evaluate(ON_SCREEN, list(end)), steps=2)
    page.mouse.up()


def draw(page, corners):
    drag(page, corners[:2], corners[2:])


def click(page, corners):
    page.mouse.click(*page.evaluate(ON_SCREEN, [(corners[0] + corners[2]) / 2, (corners[1] + corners[3]) / 2]))


def press(page, key, button):
    """Press a key once its button is on."""
    expect(page.locator(button)).to_be_enabled()
    page.keyboard.press(key)


def ready(page, name=None):
    """Wait until all is saved, and the image can be edited and has its latest proposals."""
    if name:
        expect(page.locator("#viewer-name")).to_have_text(name)
    page.wait_for_selector("body[data-pending=''] .canvas.editable")
    expect(page.locator("#freshness")).to_be_empty()


def name_class(page, label):
    """Answer the dialog that asks for a class, old or new."""
    expect(page.locator("#class-name")).to_be_focused()
    page.keyboard.type(label)
    page.keyboard.press("Shift+Enter")
