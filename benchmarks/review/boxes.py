"""What a few drawn boxes are worth: a scripted user turns unannotated images into a detector, in Chromium.

    python -m benchmarks.review.boxes SOURCE [DRAWS]

Each draw copies 20 images from the pool of `benchmarks.objects.quality` into a bare folder. The user knows the source's
boxes, and goes through the images in order. It accepts a proposal or a faint one that fits an object with an IoU of a
half, renames it if need be, rejects the other proposals, and adjusts none. It draws what is missing until it has drawn
30 boxes, and from then on leaves missed objects without a box. It waits for each new model. `handful fit` then builds
the model from the folder, which is tested on 25 other images.
"""

import shutil
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, expect

from benchmarks.objects.quality import Frames, pool_and_tests
from benchmarks.output import print_rows
from handful import ObjectDetector
from handful.boxes import iou, match
from tests.web.boxing import draw, name_class, press, ready, shown
from tests.web.driving import chromium, running, watched_page

IMAGES, MOST_DRAWN = 20, 30
FIRST_DRAWN = 2  # before the user looks at the first guesses


def name_it(page: Page, label: str, tally: Counter[str]) -> None:
    if page.locator("dialog").count():
        name_class(page, label)
    elif page.inner_text("#finding").removesuffix("?") != label:
        press(page, "r", "#rename")
        name_class(page, label)
        tally["renamed"] += 1


def draw_some(page: Page, missing: list[tuple], count: int, tally: Counter[str]) -> None:
    for _ in range(min(count, len(missing), MOST_DRAWN - tally["drawn"])):
        label, *corners = missing.pop()
        page.keyboard.press("Escape")
        draw(page, corners)
        name_it(page, label, tally)
        tally["drawn"] += 1


def judge_proposals(page: Page, missing: list[tuple], tally: Counter[str]) -> None:
    """Decide about each proposal, and accept the faint ones that fit an object which no other proposal does."""
    sure, faint = shown(page, "proposed", without="faint"), shown(page, "faint")
    corners = np.reshape(sure + faint, (-1, 4))
    fitted = match(iou(corners, np.reshape([box for _, *box in missing], (-1, 4)))) if len(corners) else []
    objects = {tuple(box): missing[one] if one >= 0 else None for box, one in zip(sure + faint, fitted, strict=True)}
    objects = {box: one for box, one in objects.items() if one or list(box) in sure}
    while objects:
        while (chosen := next(map(tuple, shown(page, "marker")), None)) not in objects:
            page.keyboard.press("ArrowDown")
        if (one := objects.pop(chosen)) is None:
            press(page, "x", "#reject")
            tally["rejected"] += 1
        else:
            missing.remove(one)
            name_it(page, one[0], tally)
            if page.inner_text("#finding").endswith("?"):
                press(page, "k", "#keep")
            tally["accepted" if list(chosen) in sure else "accepted_faint"] += 1
        # A box, even a rejected one, hides the proposals that lie on it.
        still_there = set(map(tuple, shown(page, "proposed")))
        objects = {box: other for box, other in objects.items() if box in still_there}


def annotate(page: Page, frames: Frames, tally: Counter[str]) -> None:
    ready(page)
    page.keyboard.press("f")
    for path in sorted(frames):
        ready(page, path.name)
        missing = [frames[path][place] for place in np.random.default_rng(0).permutation(len(frames[path]))]
        draw_some(page, missing, FIRST_DRAWN * (not tally["drawn"]), tally)
        ready(page)
        judge_proposals(page, missing, tally)
        draw_some(page, missing, len(missing), tally)
        ready(page)
        judge_proposals(page, missing, tally)
        tally["left_unboxed"] += len(missing)
        expect(page.locator("#finish span")).not_to_contain_text("Accept")
        press(page, "d", "#finish")
    ready(page)


def measured(source: str, number: int) -> dict[str, object]:
    pool, tests = pool_and_tests(source)
    frames = {path: pool[path] for path in np.random.default_rng(number).permutation(list(pool))[:IMAGES]}
    tally = Counter(dict.fromkeys(("drawn", "accepted", "accepted_faint", "renamed", "rejected", "left_unboxed"), 0))
    with tempfile.TemporaryDirectory() as folder:
        for path in frames:
            shutil.copy(path, folder)
        with running("review", folder, "--objects") as server, chromium() as browser, watched_page(browser) as page:
            page.goto(server.url)
            annotate(page, frames, tally)
        detector = ObjectDetector().fit(folder)
    found, stated = detector.evaluate(list(tests), tests.values()), detector.estimate()
    figures = {"ap50_any_class": found.ap50_any_class, "ap50": found.ap50}
    for name in ("recall", "precision"):
        figures |= {name: getattr(found, name).value, f"stated_{name}": getattr(stated, name).value}
    return {"set": Path(source).name, "draw": number} | tally | figures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_rows(measured(sys.argv[1], number) for number in range(int(sys.argv[2]) if sys.argv[2:] else 5))
