"""How often an export, run by examples/run_export.py, answers as `predict` does.

python -m benchmarks.deploy.export_agreement MODEL PHOTOS... [--images 200] [--python INTERPRETER]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from handful import ImageClassifier, load
from handful.sources import find_images

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model", type=Path)
parser.add_argument("photos", type=Path, nargs="+")
parser.add_argument("--images", type=int, default=200)
parser.add_argument("--python", default=sys.executable, help="runs the export; it needs only onnxruntime and Pillow")
given = parser.parse_args()

photos = np.random.default_rng(0).permutation(list(find_images(given.photos)))[: given.images].tolist()
model = load(given.model)
assert isinstance(model, ImageClassifier)
with tempfile.TemporaryDirectory() as folder:
    model.export(exported := Path(folder, "model.onnx"))
    script = Path(__file__).parents[2] / "examples" / "run_export.py"
    lines = subprocess.check_output([given.python, script, exported, *photos], text=True).splitlines()
pairs = list(zip(map(json.loads, lines), model.classify(photos), strict=True))
print(f"{len(photos)} images of {len({Image.open(photo).size for photo in photos})} shapes")
print("called unknown:", sum(ours.status == "unknown" for _, ours in pairs))
print("same closest class:", sum(theirs["closest"] == ours.closest for theirs, ours in pairs))
print("same rejection:", sum(theirs["unknown"] == (ours.status == "unknown") for theirs, ours in pairs))
print("largest difference of score:", max(abs(theirs["score"] - ours.unknown_score) for theirs, ours in pairs))
