"""What inspection costs: python -m benchmarks.inspection.speed IMAGES. Run it on an idle Linux machine.

It fits 200 good magnetic tiles by the command, then times 100 others through that model, through one of 20 examples,
and through the encoder alone, with nothing cached. Last, it compares the export's decisions on 200 images.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import typer
from PIL import Image

import handful
from handful.graphs.runtime import open_session

TIMED, COMPARED = 100, 200


def fit(files: list[Path], folder: Path) -> Path:
    table, model = folder / "good.csv", folder / f"{len(files)}.handful"
    table.write_text("path,label\n" + "".join(f"{file.resolve()},good\n" for file in files))
    started = time.perf_counter()
    command = [sys.executable, "-m", "handful", "fit", table, "--good", "good", "-o", model]
    subprocess.run(command, check=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
    seconds, megabytes = time.perf_counter() - started, model.stat().st_size / 1e6
    print(f"Fit of {len(files)}: {seconds:.0f} s, peak {peak:,} MB, model file {megabytes:.0f} MB")
    return model


def main(images: Path) -> None:
    random, tiles = np.random.default_rng(0), images / "tiles"
    good = random.permutation(sorted((tiles / "good").iterdir())).tolist()
    others = random.permutation(sorted(set(tiles.glob("*/*")) - set(good[:200]))).tolist()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HANDFUL_CACHE"] = folder
        small, large = (handful.load(fit(good[:count], Path(folder))) for count in (20, 200))
        jobs: dict[str, Callable[[list[Path]], object]] = {
            "The encoder alone": lambda files: list(large._model.featurizer.features_of_all(files)),
            "Predicting, 20 examples": small.classify,
            "Predicting, 200 examples": large.classify,
        }
        for name, job in jobs.items():
            job(others[-2:])
            Path(folder, "patches.sqlite").unlink()
            started = time.perf_counter()
            job(others[:TIMED])
            print(f"{name}: {TIMED / (time.perf_counter() - started):.1f} images a second")

        large.export(exported := Path(folder, "tiles.onnx"))
        session, files = open_session(exported), others[:COMPARED]
        words = json.loads(session.get_modelmeta().custom_metadata_map["decisions"])
        pixels = (np.asarray(Image.open(file).convert("RGB"))[None] for file in files)
        theirs = [words[session.run(["decision"], {"image": image})[0][0]] for image in pixels]
        same = sum(word == answer.decision for word, answer in zip(theirs, large.classify(files), strict=True))
        print(f"The export agrees on {same} of {len(files)} decisions, of which {theirs.count('pass')} pass")


if __name__ == "__main__":
    typer.run(main)
