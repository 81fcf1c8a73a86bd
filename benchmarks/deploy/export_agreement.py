"""How often an export answers as `predict` does, with the images read by examples/run_export.py.

python -m benchmarks.deploy.export_agreement MODEL PHOTOS... [--images 200]
python -m benchmarks.deploy.export_agreement MODEL PHOTOS... --portable --python OTHER/bin/python --web FOLDER

OTHER is a separate environment with `opencv-python-headless<5` and `openvino`; uninstall `openvino-telemetry` from it.
In FOLDER, `npm install onnxruntime-web` was run. Its WebAssembly, the same as a browser's, runs under Node.
An answer agrees if the status, the label and any decision are all the same. For a detector, the objects are paired
by an IoU of over a half and by their label, and a frame agrees if none is left over on either side.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.output import print_rows
from handful import ImageClassifier, ObjectDetector, load
from handful.boxes import iou
from handful.graphs.runtime import open_session
from handful.sources import find_images

HERE = Path(__file__).parent
RUNTIMES = ["onnxruntime", "opencv", "openvino", "web"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model", type=Path)
parser.add_argument("photos", type=Path, nargs="+")
parser.add_argument("--images", type=int, default=200)
parser.add_argument("--portable", action="store_true")
parser.add_argument("--runtimes", nargs="+", choices=[*RUNTIMES, "openvino-default-precision"], default=RUNTIMES)
parser.add_argument("--python", default=sys.executable, help="has OpenCV and OpenVINO")
parser.add_argument("--web", type=Path, default=Path.cwd(), help="holds node_modules/onnxruntime-web")
given = parser.parse_args()

client = runpy.run_path(str(HERE.parents[1] / "examples" / "run_export.py"))
photos = np.random.default_rng(0).permutation(list(find_images(given.photos)))[: given.images].tolist()
model = load(given.model)
assert isinstance(model, ImageClassifier | ObjectDetector)
expected = model.classify(photos) if isinstance(model, ImageClassifier) else model.detect(photos)


def answers_in(runtime: str, exported: Path) -> list[dict[str, object]]:
    session = open_session(exported)
    if runtime == "onnxruntime":
        return [client["answer"](session, photo) for photo in photos]
    metadata, (declared,) = session.get_modelmeta().custom_metadata_map, session.get_inputs()
    with (pixels := exported.with_name("pixels")).open("wb") as file:
        for photo in photos:
            file.write(client["as_input"](client["read"](photo, metadata), declared, metadata).astype("u1").tobytes())
    names = [output.name for output in session.get_outputs()]
    script = [given.python, HERE / "other_runtimes.py", runtime]
    script = ["node", HERE / "web_runtime.cjs", given.web.resolve()] if runtime == "web" else script
    lines = subprocess.check_output([*script, exported, pixels, json.dumps(declared.shape), *names]).splitlines()
    found = [dict(zip(names, map(np.array, json.loads(line)), strict=True)) for line in lines]
    return [client["row_of"](outputs, metadata) for outputs in found]


def agreement(runtime: str, exported: Path) -> dict[str, object]:
    same_closest = same_answer = 0
    gaps = []
    for theirs, ours in zip(answers_in(runtime, exported), expected, strict=True):
        label = None if theirs["unknown"] else theirs["closest"]
        same_closest += theirs["closest"] == ours.closest
        same_answer += (label, theirs.get("decision")) == (ours.label, getattr(ours, "decision", None))
        gaps.append(
            abs(theirs.get("defect_score", theirs["score"]) - getattr(ours, "defect_score", ours.unknown_score))
        )
    counts = {"images": len(photos), "same_answer": same_answer, "same_closest": same_closest}
    return {"runtime": runtime, **counts, "mean_score_gap": f"{np.mean(gaps):.2g}", "largest": f"{max(gaps):.2g}"}


def agreement_on_objects(runtime: str, exported: Path) -> dict[str, object]:
    same_frames = objects = paired = others = 0
    for photo, answer in zip(photos, answers_in(runtime, exported), strict=True):
        theirs, ours = answer["objects"], [one for one in expected if one.path == str(photo) and one.closest]
        overlaps = iou(
            np.reshape([(one.x0, one.y0, one.x1, one.y1) for one in ours], (-1, 4)),
            np.reshape([one["box"] for one in theirs], (-1, 4)),
        )
        labels = [None if one["unknown"] else one["closest"] for one in theirs]
        same = np.reshape([[one.label == label for label in labels] for one in ours], overlaps.shape)
        pairs = (overlaps > 0.5) & same.astype(bool)
        count = int(min(pairs.any(0).sum(), pairs.any(1).sum()))
        same_frames += count == len(ours) == len(theirs)
        objects, paired, others = objects + len(ours), paired + count, others + len(theirs) - count
    counts = {"frames": len(photos), "same_frames": same_frames, "objects": objects, "paired": paired}
    return {"runtime": runtime, **counts, "unpaired_in_export": others}


with tempfile.TemporaryDirectory() as folder:
    model.export(file := Path(folder, "model.onnx"), portable=given.portable)
    measure = agreement if isinstance(model, ImageClassifier) else agreement_on_objects
    print_rows(measure(runtime, file) for runtime in (given.runtimes if given.portable else ["onnxruntime"]))
