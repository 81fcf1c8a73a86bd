"""Labelling a folder of loose images from nothing."""

import re
import shutil

import numpy as np
from playwright.sync_api import expect

from handful.metrics.estimate import estimate_accuracy
from handful.model.model_file import load_model
from tests.web.driving import contents, go_to, kinds, new_class, running, said, settle, visit, write_files

PHOTOS_A_CLASS, MOST_DECISIONS = 30, 60


def best_question(page):
    """The name of the image that is most worth a label, given all decisions so far.

    The page moves on at once, to the best suggestion that it has by then, which depends on the machine's speed.
    Opening the screen afresh, once the model has caught up, gives the same question on a fast and a slow machine.
    """
    expect(page.locator("#skip")).to_be_enabled()
    settle(page)
    go_to(page, "History")
    expect(page.locator("#asked")).to_have_count(0)
    go_to(page, "Label")
    expect(page.locator("#skip")).to_be_enabled()
    return page.text_content("#asked").strip()


def label(page, class_of, decisions):
    """Name suggestions and strike out wrong look-alikes, by keyboard, until that many decisions are made."""
    while decisions >= 2:
        name = class_of[best_question(page)]
        new_class(page, name)  # or the class of exactly that name
        page.wait_for_selector("#accept[aria-disabled=false], #class-name")
        offered = page.locator(".offered button").evaluate_all("tiles => tiles.map((tile) => tile.title)")
        for other in offered:
            if class_of[other] != name:
                page.keyboard.press("x")
            page.keyboard.press("ArrowRight")
        if offered:
            page.keyboard.press("Enter")
        decisions -= 1 + bool(offered)
    settle(page)


def test_the_model_appears_with_the_second_class_and_proposals_are_not_its_test(page, review, tmp_path):
    files = kinds({0: 16, 1: 16})
    server = review(write_files(tmp_path / "pile", files | {"empty.png": b""}))
    visit(page, server)
    expect(page.get_by_text("The model appears once there are two classes")).to_be_visible()
    label(page, {name: f"kind {name[0]}" for name in files}, 4)
    table = server.ledger.snapshot.table
    assert (table.labelled_by == "user").sum() == table.confirmed.sum() == 2
    assert (table.labelled_by == "model").sum() == server.ledger.snapshot.is_example.sum() - 2 > 10
    expect(page.locator("#tally tbody tr")).to_have_count(2)
    expect(page.locator("#accuracy")).to_have_text("–")  # one name a class, and only names are tested
    skipped = page.text_content("#asked").strip()
    page.click("#skip")
    said(page, f"Set aside {skipped}")
    expect(page.locator("#asked")).not_to_have_text(skipped)
    page.keyboard.press("Control+z")
    expect(page.locator("#asked")).to_have_text(skipped)
    settle(page)
    go_to(page, "Unlabelled")
    expect(page.locator(".heading h2").last).to_have_text("Unreadable")
    waiting = [image for image in server.images().values() if "answer" in image]
    assert waiting
    assert all(image["answer"]["closest"] == f"kind {image['name'][0]}" for image in waiting)


def test_from_300_loose_photos_to_a_model_of_all_their_classes(page, image_set, tmp_path, run):
    pile, output, class_of, others = tmp_path / "pile", tmp_path / "m.handful", {}, {}
    pile.mkdir()
    numbers = iter(np.random.default_rng(0).permutation(300))
    for folder in sorted(image_set("clothing").iterdir()):
        photos = sorted(folder.iterdir())
        for photo in photos[:PHOTOS_A_CLASS]:
            class_of[shutil.copy(photo, pile / f"IMG_{next(numbers):04}.jpg").name] = folder.name
        others |= dict.fromkeys(photos[PHOTOS_A_CLASS:], folder.name)
    originals = contents(pile)

    with running("review", pile, "--speed", "fast") as server:
        page.goto(server.url)
        label(page, class_of, MOST_DECISIONS // 2)
        labelled = page.text_content("#labelled")
        server.kill()
    with running("review", pile, "--speed", "fast", "-o", output) as server:
        page.goto(server.url)
        expect(page.locator("#labelled")).to_have_text(labelled)
        label(page, class_of, MOST_DECISIONS // 2)
        expect(page.locator("#outlook")).to_have_text(re.compile(r"knew \d+ of the last 10"))
        shown = f"{page.text_content('#accuracy')}. {page.text_content('#outlook')}"
        go_to(page, "History")
        decisions = page.locator("#history li").count()

    run("fit", pile, "--speed", "fast", "-o", tmp_path / "fit.handful")
    model, fitted = load_model(output), load_model(tmp_path / "fit.handful")
    assert decisions <= MOST_DECISIONS
    assert set(model.classes) == set(class_of.values())
    assert model.examples.labels.tolist() == [class_of[name] for name in model.examples.names]
    assert (model.audit.rows(), model.threshold) == (fitted.audit.rows(), fitted.threshold)
    assert np.array_equal(model.reference, fitted.reference)
    assert originals.items() <= contents(pile).items()
    accuracy = np.mean([answer.closest for answer in model.classify(others)] == np.array(list(others.values())))
    figures = f"{decisions} decisions, {len(model.examples)} labels, {accuracy:.0%} on other photos"
    print(f"{figures}. The page said {shown}")  # noqa: T201 (pytest -rP shows it)
    assert accuracy >= 0.8
    estimate = estimate_accuracy(model)
    assert estimate.low <= accuracy <= estimate.high
