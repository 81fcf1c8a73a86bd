"""The whole job as a user does it: the real command, the real encoder, the default head, and both browsers."""

import json
import shutil

import pytest

from handful.demo.drawing import KNOWN, write_demo
from handful.model.model_file import load_model
from tests.web.driving import contents, running
from tests.web.firefox import eventually

NEW_CLASS = "<b>x</b>"


def texts(page, selector):
    return page.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map((one) => one.textContent.trim())")


def until(page, selector, *expected):
    """Wait until what the selector finds has these texts."""
    eventually(lambda: texts(page, selector) == list(expected))


def tile(name):
    return f".tile [title='{name}']"


def go_to(page, screen):
    page.click(f".tabs [href='#{screen}']")


def search(page, name):
    go_to(page, "examples")
    page.keyboard.type(f"/{name}")
    until(page, ".tile .caption", name.partition("/")[2])


def decide(page, name, label):
    """Open an example, and give it `label`, or exclude it if that is None."""
    search(page, name)
    page.click(tile(name))
    until(page, "#viewer .exclude[aria-disabled=false] span", "Exclude")
    page.keyboard.type("x" if label is None else f"r{label}\n")
    until(page, "#message", f"Moved {name} to {label}" if label else f"Excluded {name}")


def settled(page):
    """The server's state, once the page has caught up with it."""
    eventually(lambda: page.evaluate("document.body?.dataset.pending") == "")
    return page.evaluate("fetch('api/state').then((answer) => answer.json())")


@pytest.mark.parametrize("browser_page", ["page", "firefox_page"])
def test_fix_undo_restart_name_a_group_and_fit(browser_page, request, tmp_path, run):
    page = request.getfixturevalue(browser_page)
    drawn, folder, output = write_demo(tmp_path), tmp_path / "examples", tmp_path / "review.handful"
    originals = contents(folder)
    planted = {
        image.path.relative_to(folder).as_posix(): image.shows if image.shows in KNOWN else None
        for image in drawn
        if image.label not in (None, image.shows)
    }
    good = next(name for name in originals if name not in planted)

    with running("review", folder) as server:
        page.goto(f"{server.url}#examples?show=attention")
        before = settled(page)
        assert len(set(texts(page, ".tile.suspect .caption")) & set(planted)) >= 3
        for name, label in planted.items():
            decide(page, name, label)
        decide(page, good, None)
        page.click("#undo")
        until(page, "#message", f"Undone: Excluded {good}")
        after = settled(page)
        suspects = [sum("urgency" in image for image in state["images"]) for state in (before, after)]
        assert (suspects[1] < suspects[0], after["accuracy"] != before["accuracy"]) == (True, True)
        assert "excluded" not in texts(page, f"{tile(good)} .badge")
        go_to(page, "model")
        assert eventually(lambda: texts(page, "#audit"))[0].startswith("30 examples in 4 classes")
        server.kill()

    with running("review", folder, "-o", output) as server:
        page.goto(server.url)
        settled(page)
        for name, label in planted.items():
            search(page, name)
            until(page, f"{tile(name)} .badge", f"→ {label}" if label else "excluded")
        go_to(page, "examples")
        until(page, "#filters [title=Excluded] .count", "2")
        go_to(page, "new")
        page.set_input_files("#files", sorted((tmp_path / "new" / "spring").iterdir()))
        eventually(lambda: len(texts(page, ".tile .badge:not(.outdated)")) == 3)
        named = int(texts(page, ".heading .size")[0].split()[0])
        assert (texts(page, ".heading h2")[0], named >= 2) == ("Unknown, group 1", True)
        page.click(".heading button:not(.plain)")
        page.keyboard.type(f"{NEW_CLASS}\n\n")
        until(page, "#message", f"Added {named} images to {NEW_CLASS}")
        go_to(page, "examples")
        until(page, "#classes bdi", NEW_CLASS, *KNOWN)
        assert "x" not in texts(page, "b")
    assert server.returncode == 0

    spring = shutil.move(tmp_path / "new" / "spring", tmp_path / "moved")  # fit needs only the stored copies
    run("fit", folder, "-o", tmp_path / "fit.handful")
    fitted, followed = load_model(tmp_path / "fit.handful"), load_model(output)
    labels = dict(zip(fitted.examples.names, fitted.examples.labels.tolist(), strict=True))
    assert {name: labels.get(name) for name in planted} == planted
    assert (good in labels, list(labels.values()).count(NEW_CLASS)) == (True, named)
    assert fitted.examples.confirmed.sum() == 3 + named
    assert next(fitted.classify([spring / "1.png"])).closest == NEW_CLASS
    assert (followed.audit.rows(), followed.threshold) == (fitted.audit.rows(), fitted.threshold)
    assert originals.items() <= contents(folder).items()
