"""Starts the real commands and a real browser, for the tests, the benchmarks and the screenshots."""

import io
import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.making import pattern

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
PATIENCE = 120  # seconds; only a failure waits that long
OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE += ["--disable-background-networking", "--disable-component-update"]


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


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE * 250)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=OFFLINE)


def settle(page):
    """Wait until the findings have caught up with the decisions."""
    page.wait_for_selector("body[data-pending='']", timeout=PATIENCE * 1000)


def tile(page, name):
    return page.locator("#classes").get_by_title(name, exact=True)


def png(kind, variant):
    """The file content of a `making.pattern`."""
    content = io.BytesIO()
    pattern(kind, variant).save(content, "PNG")
    return content.getvalue()


def contents(folder):
    """Every file under a folder, by relative name."""
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
