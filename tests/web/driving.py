"""Starts the real commands and a real browser, for the tests, the benchmarks and the screenshots."""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.making import pattern

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
PATIENCE = int(os.environ.get("HANDFUL_TEST_PATIENCE", "120"))  # seconds; only a failure waits that long
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE += ["--disable-background-networking", "--disable-component-update"]
FAKE_CAMERA = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
OWN_ADDRESSES = ("http://127.0.0.1:", "data:")


@contextmanager
def running(*arguments, environment=None, program=("-m", "handful")):
    """Run `handful ARGUMENTS --port 0`, and yield its process, which also has the `url` that it printed."""
    command = [sys.executable, *program, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url.startswith("http://127.0.0.1:"), "the server did not start"
            yield process
            process.terminate()
            process.wait(PATIENCE)
        finally:
            process.kill()


def find_browser(name):
    return next(filter(None, map(shutil.which, PROGRAMS[name])), None)


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_browser("chromium"), args=OFFLINE + FAKE_CAMERA)


@contextmanager
def watched_page(browser):
    """A page that fails the test on a script error, a blocked resource, or a request to any other machine."""
    page, faults = browser.new_page(viewport=LAPTOP), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: re.search("Content.Security.Policy", line.text) and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(OWN_ADDRESSES) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def visit(page, server, view=""):
    page.goto(server.url + view)
    settle(page)


def settle(page):
    """Wait until all is saved, and the findings have caught up with the decisions."""
    page.wait_for_selector("body[data-pending='']", timeout=PATIENCE * 1000)


def said(page, text):
    expect(page.locator("#message")).to_have_text(text)


def tile(page, name):
    return page.locator(".grid").get_by_title(name, exact=True)


def badge(page, name):
    return tile(page, name).locator(".badge")


def section(page, title):
    return page.locator(".heading", has=page.get_by_title(title, exact=True))


def shows(page, name):
    """Wait until the viewer has the image on the screen."""
    expect(page.locator("#viewer-name")).to_have_text(name)
    expect(page.locator("#viewer .decisions [aria-disabled=false]").first).to_be_visible()


def view(page, name):
    tile(page, name).click()
    shows(page, name)


def new_class(page, name):
    """Type a name into the class field, and make it a class."""
    page.keyboard.type(name)
    page.keyboard.press("Shift+Enter")


def go_to(page, screen):
    page.locator(".tabs").get_by_role("link", name=screen, exact=True).click()


def drop(page, *paths):
    """Drag files or folders onto the page, as from a file manager. It needs Chromium."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 20, "y": 20, "data": data})


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def kinds(counts, first=60):
    """New patterns as files, from a dictionary of kind to count."""
    return {f"{kind}-{n}.png": png(kind, n) for kind, count in counts.items() for n in range(first, first + count)}


def png(kind, variant):
    """The file content of a `making.pattern`."""
    content = io.BytesIO()
    pattern(kind, variant).save(content, "PNG")
    return content.getvalue()


def contents(folder):
    """Every file under a folder, by relative name."""
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
