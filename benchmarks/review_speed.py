"""How soon the review page shows a decision, timed inside Chromium from the key press to the next frame.

python -m benchmarks.review_speed --classes 10 --examples 20

The images are patterns with a tenth of the labels wrong. The encoder takes no part in a decision, so a trivial one
stands in, with DINOv2's 384 dimensions.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

from tests import making
from tests.web.driving import LAPTOP, chromium, running, settle

TIME_A_DECISION = """async (waiting) => {
  const until = (done) => new Promise(function look(resolve) {
    requestAnimationFrame(() => done() ? setTimeout(() => resolve(performance.now() - start)) : look(resolve));
  });
  const text = (id) => document.getElementById(id).textContent;
  const [name, audit, start] = [text("viewer-name"), text("audit"), performance.now()];
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "x", bubbles: true}));
  const shown = until(() => text("viewer-name") !== name && text("viewer-message") === `Excluded ${name}`);
  const audited = until(() => text("audit") !== audit);
  const times = {"decision and next suspect": await shown, "audit": await audited};
  if (waiting) times["threshold, accuracy and model file"] = await until(() => document.body.dataset.pending === "");
  return times;
}"""


def write_encoder(path: Path) -> Path:
    weights = numpy_helper.from_array(np.random.default_rng(0).standard_normal((48, 384), np.float32), "weights")
    nodes = [
        helper.make_node("AveragePool", ["in"], ["pooled"], kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["out"]),
    ]
    return making.write_network(path, nodes, ["n", 3, 32, 32], constants=[weights])


def write_examples(root: Path, classes: int, examples: int) -> Path:
    for kind in range(classes):
        (root / f"class {kind}").mkdir(parents=True)
        for variant in range(examples):
            shows = (kind + 1 + variant // 10) % classes if variant % 10 == 0 else kind
            making.pattern(shows, variant).save(root / f"class {kind}" / f"{variant}.png")
    return root


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--examples", type=int, default=20, help="in each class")
    parser.add_argument("--rested", type=int, default=4, help="decisions, each after the last refit has ended")
    parser.add_argument("--hurried", type=int, default=8, help="decisions about a second apart")
    options, for_review = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = write_examples(Path(scratch, "examples"), options.classes, options.examples)
        encoder, page = write_encoder(Path(scratch, "encoder.onnx")), browser.new_page(viewport=LAPTOP)
        with running("review", folder, "--encoder", encoder, "-o", Path(scratch, "m.handful"), *for_review) as server:
            start = time.perf_counter()
            page.goto(server.url)
            page.wait_for_function("() => document.querySelector('.tile img')?.naturalWidth > 0")
            print(f"first thumbnail: {time.perf_counter() - start:.2f} s")
            page.click("#review")
            page.wait_for_selector("#viewer[open]")
            if options.rested:
                settle(page)
            times = [page.evaluate(TIME_A_DECISION, True) for _ in range(options.rested)]
            hurried = []
            for number in range(options.hurried):  # each falls at another point of the last one's refit
                hurried.append(page.evaluate(TIME_A_DECISION, False))
                time.sleep(0.3 + number / options.hurried)
            server.kill()  # or it would finish the model first
    for pace, measured in {"rested": times, "hurried": hurried}.items():
        for stage in measured[0] if measured else ():
            seconds = [one[stage] / 1000 for one in measured]
            print(f"{pace}, {stage}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
