"""Load tests of `handful serve`, on loopback.

python -m benchmarks.deploy.serve_load mixed                    # right answers and memory, with a tiny encoder
python -m benchmarks.deploy.serve_load throughput MODEL FOLDER  # images a second, against handful predict
"""

import argparse
import http.client
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from handful.model.model import Model
from handful.model.model_file import load_model
from handful.report.listing import rounded
from handful.sources import find_images
from tests import making
from tests.web.driving import PATIENCE, png, running

MEGABYTE = bytes(1_000_000)
END = b"--edge--\r\n"


def part(name: str, field: str = "files") -> bytes:
    return f'--edge\r\nContent-Disposition: form-data; name="{field}"; filename="{name}"\r\n\r\n'.encode()


def post(url: str, pieces: list[bytes], chunked: bool = False) -> tuple[int, Any]:
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    headers |= {} if chunked else {"Content-Length": str(sum(map(len, pieces)))}
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    try:
        connection.request("POST", "/predict", pieces, headers)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def form(files: Iterable[tuple[str, bytes]]) -> list[bytes]:
    return [b"".join(part(name) + content + b"\r\n" for name, content in files) + END]


def run_load(url: str, model: Model, requests: int, clients: int, watch: Callable[[int], None] = int) -> Counter[str]:
    """Count the outcomes: a status where that is the right answer or a full queue, and otherwise "wrong".

    Of 200 requests, one is over 100 MB, and 8 are malformed; the rest carry 1 to 4 files, a fifth of them broken.
    """
    files = {f"{kind}-{variant}.png": png(kind, variant) for kind in range(4) for variant in range(60, 64)}
    files |= {"cut.png": png(0, 0)[:60], "empty.png": b"", "text.jpg": b"no image", "zeros.tif": MEGABYTE * 2}
    answers = {name: vars(model.predict(model.featurizer.features_of(content))) for name, content in files.items()}
    records = {name: rounded(answer | {"path": name}, model.columns) for name, answer in answers.items()}

    def attempt(number: int) -> str:
        watch(number)
        chance = random.Random(number)
        names, expected = chance.choices(list(files), k=chance.randint(1, 4)), 200
        pieces = form((name, files[name]) for name in names)
        if number % 200 == 0:
            pieces, expected = [part("huge.png"), *[MEGABYTE] * 101, b"\r\n", END], 413
        elif number % 50 == 1:
            pieces, expected = [b"no multipart"], 400
        elif number % 50 == 2:
            pieces, expected = [END], 422
        status, answer = post(url, pieces, chunked=number % 400 >= 200)
        if status == 200:
            return "200" if expected == 200 and answer == [records[name] for name in names] else "wrong"
        return str(status) if status in (expected, 503) and isinstance(answer["detail"], str) else "wrong"

    with ThreadPoolExecutor(clients) as pool:
        return Counter(pool.map(attempt, range(requests)))


def handful(*arguments: object, **options: Any) -> None:
    subprocess.run([sys.executable, "-m", "handful", *map(str, arguments)], check=True, capture_output=True, **options)


def mixed(scratch: Path, options: argparse.Namespace) -> None:
    examples = making.write_patterns(scratch / "examples", {"ant": 0, "bee": 1, "cat": 2}, range(8))
    model_file, memory = scratch / "m.handful", []
    handful("fit", examples, "--encoder", making.write_tiny_encoder(scratch / "tiny.onnx"), "-o", model_file)
    with running("serve", model_file, "--queue", options.queue) as server:

        def watch(number: int) -> None:
            if (number + 1) % max(options.requests // 10, 1) == 0:
                memory.append(round(psutil.Process(server.pid).memory_info().rss / 1e6))

        start = time.perf_counter()
        outcomes = run_load(server.url, load_model(model_file), options.requests, options.clients, watch)
        print(f"{outcomes.total()} requests in {time.perf_counter() - start:.1f} s: {dict(sorted(outcomes.items()))}")
    print(f"Resident memory in MB after each tenth: {memory}")
    if outcomes["wrong"]:
        sys.exit("Some answers were wrong.")


def throughput(scratch: Path, options: argparse.Namespace) -> None:
    """Neither side's start-up counts, and no embedding is cached. The server gets one image a request."""
    os.environ["HANDFUL_CACHE"] = str(scratch)
    model, paths = load_model(options.model), list(islice(find_images([options.folder]), options.images))
    model.featurizer.network.start()
    start = time.perf_counter()
    expected = [answer.closest for answer in model.classify(paths)]  # the loop of handful predict
    direct = len(paths) / (time.perf_counter() - start)
    with running("serve", options.model) as server, ThreadPoolExecutor(options.clients) as pool:
        start = time.perf_counter()
        answers = list(pool.map(lambda path: post(server.url, form([("image", path.read_bytes())])), paths))
        served = len(paths) / (time.perf_counter() - start)
    print(f"{len(paths)} images: predict {direct:.2f}/s, serve {served:.2f}/s, ratio {served / direct:.0%}")
    if [records[0]["closest"] for _, records in answers] != expected:
        sys.exit("The answers differ.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clients", type=int, default=16)
    commands = parser.add_subparsers(required=True)
    load, speed = commands.add_parser("mixed"), commands.add_parser("throughput")
    load.add_argument("--requests", type=int, default=2000)
    load.add_argument("--queue", type=int, default=64)
    load.set_defaults(run=mixed)
    speed.add_argument("model", type=Path)
    speed.add_argument("folder", type=Path)
    speed.add_argument("--images", type=int, default=100)
    speed.set_defaults(run=throughput)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.run(Path(scratch), options)


if __name__ == "__main__":
    main()
