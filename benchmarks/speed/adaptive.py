"""The speed `adaptive` on five sets, from files to answers, beside `balanced` and beside the peers."""

import json
import sys
from pathlib import Path
from statistics import mean

from benchmarks.image_sets import STAGE_SETS, class_folders
from benchmarks.speed.page import Table
from benchmarks.speed.peers import CONTESTANT, float_graph
from benchmarks.speed.photos import Photos
from benchmarks.speed.processes import run

CLASSES, SHOTS, QUERIES = 8, 10, 20  # the last two for each class
# OpenVINO's own rounding to 8 bits, in a process of its own
QUANTISE = """
import pathlib, sys, nncf, numpy, openvino
from PIL import Image
model = openvino.Core().read_model(sys.argv[1])
model.reshape([1, 224, 224, 3])
files = sorted(pathlib.Path(sys.argv[2]).rglob("*.jpg"))[::5]
pixels = [numpy.asarray(Image.open(file).convert("RGB").resize((224, 224)))[None] for file in files]
quantised = nncf.quantize(model, nncf.Dataset(pixels), model_type=nncf.ModelType.TRANSFORMER, subset_size=len(pixels))
openvino.save_model(quantised, sys.argv[3])
"""


def adaptive(photos: Photos) -> Table:
    graph, rounded = float_graph(photos, "dinov2-small"), photos.work / "rounded.xml"
    if not rounded.exists():
        run(photos, sys.executable, "-c", QUANTISE, graph, _split(photos, STAGE_SETS[0]) / "examples", rounded)
    ratios = {name: _ratios(photos, _split(photos, name), graph, rounded) for name in STAGE_SETS}
    ratios["Mean"] = {column: mean(row[column] for row in ratios.values()) for column in ratios[STAGE_SETS[0]]}
    return [{"Set": name} | {column: f"{value:.2f}" for column, value in row.items()} for name, row in ratios.items()]


def _ratios(photos: Photos, root: Path, graph: Path, rounded: Path) -> dict[str, float]:
    def rate(pipeline: str, encoder: str = "dinov2-small", graph: Path = graph) -> float:
        examples = [root / "examples"] * (pipeline == "adaptive")  # No other pipeline's speed depends on them.
        timed = run(photos, sys.executable, CONTESTANT, pipeline, encoder, root / "queries", graph, *examples)
        return float(json.loads(timed.printed)["rate"])

    ours = rate("adaptive")
    return {
        "Images a second": ours,
        "Times `balanced`": ours / rate("balanced"),
        "Times transformers + PyTorch": ours / rate("pytorch"),
        "Times OpenVINO": ours / rate("openvino"),
        "Times OpenVINO in 8 bits": ours / rate("openvino", graph=rounded),
        "With `best`, times `balanced`": rate("adaptive", "best") / rate("balanced", "best"),
    }


def _split(photos: Photos, name: str) -> Path:
    """Links to `examples/` in class folders, and to `queries/` with the classes in turn."""
    root = photos.work / name
    for label, folder in enumerate([] if root.exists() else class_folders(photos.sets, name)[:CLASSES]):
        for number, file in enumerate(sorted(folder.iterdir())[: SHOTS + QUERIES]):
            place = f"examples/{label}/{number}.jpg" if number < SHOTS else f"queries/{number}-{label}.jpg"
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            (root / place).symlink_to(file)
    return root
