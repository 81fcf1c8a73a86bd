"""Do writers that meet lose anything? python -m benchmarks.files.writers [--rounds 20]

Each round starts two `add` and one `remove` on one model, and two reviews that decide about one source at once. One of
the five is killed at a random moment. Every change that reported success must then be in its file.
"""

import random
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import typer

from handful import ImageClassifier, load
from handful.model.decisions import FILE_NAME, Decisions
from tests import making
from tests.web.driving import running

EXAMPLES = 12  # a class
LATEST_KILL = 2.0  # seconds


def relabel_all(url: str, label: str, new_label: str) -> list[str]:
    """The names of the images whose decision the server acknowledged."""
    saved = []
    with suppress(httpx.TransportError), httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for image in client.get("/api/state").json()["images"]:
            action = {"kind": "label", "ids": [image["id"]], "labels": [new_label]}
            if image["name"].startswith(label) and client.post("/api/actions", json=action).is_success:
                saved.append(image["name"])
    return saved


def run_round(folder: Path, encoder: Path, chance: random.Random) -> Counter[str]:
    source = making.write_patterns(folder / "source", {"ant": 0, "bee": 1, "cat": 2}, range(EXAMPLES))
    new, model = making.write_patterns(folder / "new", {"dog": 3, "eel": 4}, range(3)), folder / "model.handful"
    ImageClassifier(encoder=encoder, groups="none").fit(source).save(model)
    calls = {label: ["add", model, new / label, "--label", label] for label in ("dog", "eel")}
    calls["cat"] = ["remove", model, "--class", "cat"]
    review = "review", source, "--encoder", encoder, "--groups", "none"
    with running(*review) as first, running(*review) as second, ThreadPoolExecutor() as pool:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        commands = {key: subprocess.Popen([sys.executable, "-m", "handful", *calls[key]], **quiet) for key in calls}
        killer = threading.Timer(
            chance.uniform(0, LATEST_KILL), chance.choice([first, second, *commands.values()]).kill
        )
        killer.start()
        answers = pool.map(relabel_all, (first.url, second.url), ("ant", "bee"), ("fly", "gnu"))
        acknowledged = [name for names in answers for name in names]
        succeeded = [label for label, process in commands.items() if process.wait() == 0]
        killer.join()
    classes, decided = load(model).classes_, {made.name for made in Decisions.read(source / FILE_NAME).images.values()}
    kept = [(label in classes) != (label == "cat") for label in succeeded] + [name in decided for name in acknowledged]
    cut_short = len(calls) + 2 * EXAMPLES - len(kept)
    return Counter({"reported": len(kept), "lost": kept.count(False), "cut short": cut_short})


def main(rounds: int = 20) -> None:
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as root:
        encoder = making.write_tiny_encoder(Path(root, "tiny.onnx"))
        for number in range(rounds):
            total.update(run_round(Path(root, str(number)), encoder, random.Random(number)))
    print(
        f"{rounds} rounds: {total['reported']} changes reported, {total['lost']} lost, {total['cut short']} cut short"
    )
    sys.exit(total["lost"] > 0)


if __name__ == "__main__":
    typer.run(main)
