"""How soon the review page shows what the user does, timed inside Chromium from the key press to the next frame.

python -m benchmarks.review.speed           100 classes of 50 examples
python -m benchmarks.review.speed --loose   10,000 loose images, labelled from nothing

The images are patterns, and a tenth of the labels are wrong. The encoder takes no part in a decision, so a trivial one
stands in, with DINOv2's 384 dimensions. Decisions come about a second apart, while the model is being fitted again.
Other options go to `handful review`.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper
from playwright.sync_api import Page

from tests import making
from tests.web.driving import LAPTOP, chromium, running

# Resolves to the seconds from the last key press to the first frame in which each condition holds.
WATCH = """(conditions) => {
  const text = (id) => document.getElementById(id)?.textContent;
  const has = (selector) => document.querySelector(selector);
  const before = Object.fromEntries(["viewer-name", "message"].map((id) => [id, text(id)]));
  const checks = {
    next: () => text("viewer-name") !== before["viewer-name"] && has("#viewer .exclude[aria-disabled=false]"),
    saved: () => text("message") !== before.message,
    found: () => document.querySelectorAll(".tile").length === 1,
    offered: () => has(".offered button") || (checks.saved() && has("#class-name")),
  };
  let pressed;
  addEventListener("keydown", (event) => (pressed ??= event.timeStamp), { capture: true, once: true });
  const until = (done) => new Promise(function look(resolve) {
    const finish = () => setTimeout(() => resolve((performance.now() - pressed) / 1000));
    requestAnimationFrame(() => (pressed && done() ? finish() : look(resolve)));
  });
  window.timings = Promise.all(conditions.map((name) => until(checks[name])));
}"""
Times = defaultdict[str, list[float]]


def write_encoder(path: Path) -> Path:
    weights = numpy_helper.from_array(np.random.default_rng(0).standard_normal((48, 384), np.float32), "weights")
    nodes = [
        helper.make_node("AveragePool", ["in"], ["pooled"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["out"]),
    ]
    return making.write_network(path, nodes, ["n", 3, 32, 32], constants=[weights])


def write_images(root: Path, classes: int, examples: int, loose: bool) -> Path:
    for kind in range(classes):
        folder = root if loose else root / f"class {kind}"
        folder.mkdir(parents=True, exist_ok=True)
        for variant in range(examples):
            shows = (kind + 1 + variant // 10) % classes if variant % 10 == 0 and not loose else kind
            making.pattern(shows, variant).save(folder / f"k{kind}-{variant}.png")
    return root


def time_key(page: Page, key: str, conditions: dict[str, str], times: Times) -> None:
    page.evaluate(WATCH, list(conditions))
    page.keyboard.press(key)
    for name, seconds in zip(conditions.values(), page.evaluate("timings"), strict=True):
        times[name].append(seconds)


def time_examples(page: Page, rounds: int, times: Times) -> None:
    for number in range(rounds):
        page.fill("#search", f"k{number}-2")
        time_key(page, "1", {"found": "search"}, times)
    page.click("#queue")
    for number in range(rounds):
        time.sleep(0.5 + number / rounds)  # each falls at another point of the last one's refit
        time_key(page, "x", {"next": "decision, to the next suspect", "saved": "decision, to its being saved"}, times)


def time_labelling(page: Page, rounds: int, times: Times) -> None:
    for number in range(rounds):
        page.wait_for_selector("#skip[aria-disabled=false]")
        time.sleep(0.5 + number / rounds)
        page.keyboard.type((page.text_content("#asked") or "").strip().split("-")[0])
        time_key(
            page, "Shift+Enter", {"saved": "name, to its being saved", "offered": "name, to its look-alikes"}, times
        )
        page.wait_for_selector("#accept[aria-disabled=false], #class-name")
        if page.locator("#accept").count():
            time.sleep(0.5)
            time_key(page, "Enter", {"saved": "acceptance, to its being saved"}, times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--loose", action="store_true")
    parser.add_argument("--classes", type=int, default=100)
    parser.add_argument("--examples", type=int, help="in each class; default: 50, or 100 with --loose")
    parser.add_argument("--rounds", type=int, default=7)
    options, for_review = parser.parse_known_args()
    examples, times = options.examples or (100 if options.loose else 50), Times(list)
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = write_images(Path(scratch, "examples"), options.classes, examples, options.loose)
        encoder, page = write_encoder(Path(scratch, "encoder.onnx")), browser.new_page(viewport=LAPTOP)
        page.set_default_timeout(120_000)
        with running("review", folder, "--encoder", encoder, "-o", Path(scratch, "m.handful"), *for_review) as server:
            start = time.perf_counter()
            page.goto(server.url)
            page.wait_for_function("() => document.querySelector('main img')?.naturalWidth > 0")
            print(f"from the address to the first picture: {time.perf_counter() - start:.2f} s")
            (time_labelling if options.loose else time_examples)(page, options.rounds, times)
            server.kill()  # or it would finish the model first
    for name, seconds in times.items():
        print(f"{name}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
