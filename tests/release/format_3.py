"""The fixtures of model file 3, and the script that wrote them.

    python -m tests.release.format_3

They stand for users' files, so they are never written again.
"""

from dataclasses import asdict

import numpy as np
from PIL import Image

from handful import ImageClassifier, ObjectDetector, load
from handful.demo.drawing import draw
from tests.making import pattern, write_tiny_encoder
from tests.release.format_2 import LABELS, QUERIES
from tests.release.using import HERE, answers, numbers, scratch_folder, write_json

FOLDER = HERE / "stored_3"
PLACES = [(10, 12), (70, 20), (30, 70), (76, 74)]
SIDE = 36


def scene(variant):
    """Three patterned squares on a grey ground, and their boxes."""
    frame, boxes = Image.new("RGB", (126, 126), "grey"), []
    for number, (x, y) in enumerate(PLACES[: variant % 4] + PLACES[variant % 4 + 1 :]):
        frame.paste(pattern(number % 2, variant, (SIDE, SIDE)), (x, y))
        boxes.append((("ant", "bee")[number % 2], x, y, x + SIDE, y + SIDE))
    return frame, boxes


def stored_answers(name):
    model = load(FOLDER / f"{name}.handful")
    if name == "detection":
        found = [[one.label, one.x0, one.y0, one.x1, one.y1] for one in model.detect(scene(9)[0])]
        return {"objects": found, "labels": model.audit_.label.tolist()}
    if name == "stages":
        return staged_answers(model._model)
    columns = [list(asdict(answer).values())[7:] for answer in model.classify(QUERIES)]
    found = answers(model, QUERIES) | {"further_columns": columns}
    if held_out := model._model.held_out_answers:  # NaN and infinity are no JSON.
        found["held_out"] = {name: numbers(np.nan_to_num(one, nan=9, posinf=8)) for name, one in vars(held_out).items()}
    return found


def staged_answers(model):
    """Each stage's answers for the stored coarse vectors. No encoder runs, since processors round 8 bits apart."""
    looks = np.frombuffer(b"".join(model.examples.coarse), "<f2").reshape(len(model.examples), 2, -1)
    found = {}
    for stage in model.stages:
        probabilities, scores = model.scorer(stage.translate(looks[:, stage.look].astype(float), (384,)))
        is_sure = stage.is_sure(probabilities.max(1), scores, model.rule.unknown_above)
        found[f"look {stage.look}"] = {"unknown_scores": numbers(scores), "is_sure": is_sure.tolist()}
    return found


def with_stages():
    kinds, generator = ["gear", "screw"] * 8, np.random.default_rng(0)
    return ImageClassifier(speed="adaptive", groups="none").fit([draw(kind, generator) for kind in kinds], kinds)


def with_evidence(tiny, images):
    more = {"unlabelled": [pattern(kind, n) for kind in (0, 1, 3) for n in range(20, 30)], "others": [pattern(4, 0)]}
    evidence = ImageClassifier(encoder=tiny, head="ideal").fit(images, LABELS, sites=[0, 1, 2] * 4, **more)
    evidence.add([pattern(2, n) for n in range(3)], ["cat"] * 3)
    return evidence


def write_models(tiny):
    images, exact = [pattern(kind, n) for kind in (0, 1) for n in range(6)], {"speed": "exact", "groups": "none"}
    models = {
        "evidence": with_evidence(tiny, images),
        "stages": with_stages(),
        "inspection": ImageClassifier(good="ant", scale=1, **exact).fit(images[:8], LABELS[:8]),
        "screening": ImageClassifier(empty="ant", **exact).fit(images[3:9], LABELS[3:9]),
        "detection": ObjectDetector(**exact).fit(*zip(*map(scene, range(4)), strict=True)),
    }
    for name, model in models.items():
        model.save(FOLDER / f"{name}.handful")
    return {name: stored_answers(name) for name in models}


if __name__ == "__main__":
    FOLDER.mkdir()
    (FOLDER / ".gitattributes").write_text("* -text\n")
    with scratch_folder() as scratch:
        write_json(FOLDER / "pinned.json", write_models(write_tiny_encoder(scratch / "tiny.onnx")))
