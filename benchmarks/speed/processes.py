"""Runs a command in a new process and measures it from outside."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.photos import Photos

HANDFUL = (sys.executable, "-m", "handful")
PEER = (sys.executable, Path(__file__).with_name("usual_pipeline.py"))


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    printed: str


def environment(photos: Photos) -> dict[str, str]:
    """A limit on threads would slow only the peers."""
    unlimited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    return unlimited | {"HANDFUL_CACHE": str(photos.work / "cache")}


def run(photos: Photos, *command: object, cached: bool = False) -> Run:
    """Networks are on disk already. No embedding is, unless `cached`."""
    if not cached:
        (photos.work / "cache" / "embeddings.sqlite").unlink(missing_ok=True)
    with tempfile.TemporaryFile("w+") as said, tempfile.TemporaryFile("w+") as printed:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=printed, stderr=said, env=environment(photos))
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            said.seek(0)
            sys.exit(said.read())
        printed.seek(0)
        return Run(seconds, usage.ru_maxrss / 1024, printed.read())


def fitted(photos: Photos, speed: str | None, large: bool = False) -> Path:
    """Our model at a speed, or else the peer's."""
    root = photos.split(large)
    model = root / f"{speed or 'peer'}.model"
    if not model.exists():
        ours = (*HANDFUL, "fit", root / "examples", "--speed", speed, "-o", model)
        run(photos, *(ours if speed else (*PEER, "fit", root / "examples", model)))
    return model


def predict(model: Path, queries: Path, answers: Path) -> tuple[object, ...]:
    if model.stem == "peer":
        return (*PEER, "predict", queries, model, answers)
    return (*HANDFUL, "predict", model, queries, "-o", answers)
