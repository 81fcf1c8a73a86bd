"""A detector beside a fine-tuned DETR (Carion et al. 2020): python -m benchmarks.objects.peer SOURCE SECONDS

It needs an environment with Handful, transformers and timm. Both learn from the ten images of the first draw of
`benchmarks.objects.quality`, and are tested on its 25. DETR starts from `facebook/detr-resnet-50`, which was trained on
COCO, and learns for so many seconds of one core. To take the most steps in that time it runs in bfloat16, with the
backbone frozen. Each step sees two images, mirrored and cropped at random. Handful's time includes the encoder.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import DetrForObjectDetection

from benchmarks.objects.quality import Frames, drawn, pool_and_tests
from benchmarks.output import print_rows
from handful import ObjectDetector
from handful.boxes import areas
from handful.metrics.average_precision import Comparison, average_precision

SIZE, BATCH, RATE, MOST_CROPPED = (640, 480), 2, 1e-4, 0.15
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def pixels_of(picture: Image.Image) -> torch.Tensor:
    pixels = (np.asarray(picture.convert("RGB").resize(SIZE)) / 255 - MEAN) / DEVIATION
    return torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)


def augmented(path: Path, objects: list[tuple], classes: list[str], rng: np.random.Generator) -> tuple:
    picture, boxes = Image.open(path), np.array([box for _, *box in objects]).reshape(-1, 4)
    window = ([0, 0, 1, 1] + rng.uniform(0, MOST_CROPPED, 4) * [1, 1, -1, -1]) * np.tile(picture.size, 2)
    picture, boxes = picture.crop(tuple(window)), (boxes - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)
    kept, boxes = areas(boxes.clip(0, 1)) > areas(boxes) / 3, boxes.clip(0, 1)
    if rng.random() < 0.5:
        picture, boxes = ImageOps.mirror(picture), np.abs([1, 0, 1, 0] - boxes[:, [2, 1, 0, 3]])
    centred = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
    labels = torch.tensor([classes.index(label) for label, *_ in objects], dtype=torch.int64)
    return pixels_of(picture), {"class_labels": labels[kept], "boxes": torch.tensor(centred[kept], dtype=torch.float32)}


def fine_tuned(examples: Frames, classes: list[str], seconds: float) -> tuple[DetrForObjectDetection, int]:
    model = DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50",
        num_labels=len(classes),
        ignore_mismatched_sizes=True,
        auxiliary_loss=True,
        dropout=0.0,
    )
    model.model.backbone.requires_grad_(False).to(memory_format=torch.channels_last)
    rng, steps, started = np.random.default_rng(0), 0, time.process_time()
    optimizer = torch.optim.AdamW([part for part in model.parameters() if part.requires_grad], RATE, fused=True)
    while (left := 1 - (time.process_time() - started) / seconds) > 0:
        paths = rng.permutation(list(examples))[:BATCH]
        pixels, labels = zip(*(augmented(path, examples[path], classes, rng) for path in paths), strict=True)
        with torch.autocast("cpu", torch.bfloat16):
            model(torch.stack(pixels), labels=labels).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2 * left)
        optimizer.step()
        optimizer.zero_grad()
        steps += 1
    return model, steps


def tested(model: DetrForObjectDetection, tests: Frames, classes: list[str]) -> dict[str, float]:
    frames = {label: [] for label in [None, *classes]}
    for path, objects in tests.items():
        with torch.no_grad():
            outputs = model(pixels_of(picture := Image.open(path))[None])
        chances, centred = outputs.logits[0].softmax(1)[:, :-1].numpy(), outputs.pred_boxes[0].numpy()
        boxes = (np.tile(centred[:, :2], 2) + np.tile(centred[:, 2:], 2) * [-0.5, -0.5, 0.5, 0.5]) * (picture.size * 2)
        for label, compared in frames.items():
            scores = chances.sum(1) if label is None else chances[:, classes.index(label)]
            truth, order = [box for name, *box in objects if label in (None, name)], np.argsort(-scores)
            compared.append(Comparison(boxes[order], scores[order], np.reshape(truth, (-1, 4))))
    any_class, *by_class = map(average_precision, frames.values())
    return {"ap50_any_class": any_class, "ap50": np.nanmean(by_class)}


def handful_row(examples: Frames, tests: Frames) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, HANDFUL_CACHE=empty):
        ObjectDetector().fit(
            list(tests)[:2], list(tests.values())[:2]
        )  # This prepares the encoder, as a first use does.
        started, detector = time.process_time(), ObjectDetector().fit(list(examples), examples.values())
        spent, found = round(time.process_time() - started), detector.evaluate(list(tests), tests.values())
    return {
        "detector": "Handful",
        "seconds": spent,
        "steps": "",
        "ap50_any_class": found.ap50_any_class,
        "ap50": found.ap50,
    }


def main(source: str, seconds: str) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    pool, tests = pool_and_tests(source)
    examples, name = drawn(pool, 10, 0), {"set": Path(source).name}
    classes = sorted({label for objects in examples.values() for label, *_ in objects})
    model, steps = fine_tuned(examples, classes, int(seconds))
    theirs = {"detector": "DETR", "seconds": seconds, "steps": steps} | tested(model, tests, classes)
    print_rows([name | handful_row(examples, tests), name | theirs])


if __name__ == "__main__":
    main(*sys.argv[1:])
