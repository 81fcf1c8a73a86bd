"""Roughly how long a recipe trains here: the images that pass through its backbones, times the time of one."""

import time
from functools import cache

import torch

from handful.research.backbones import BACKBONES, ImageSettings
from handful.research.benchmark.measuring import is_named
from handful.research.data import DATASETS, open_dataset
from handful.research.data.preparing import split_limit, why_absent
from handful.research.hardware import choose_device
from handful.research.recipe import Recipe, Stage
from handful.research.runs import find_method

SPLITS = ("train", "val")
FORWARD_SHARE = 1 / 3  # of a pass with gradients
CACHED_STEP_SECONDS = 0.025  # as the built-in methods take on one core, mostly to draw the episodes
USUAL_CLASS_SIZE = 600  # stands in where the data set is absent and does not say
PROBES = {"cpu": (16, 28), "cuda": (128, 84)}  # the images in the timed batch, and their side


def training_seconds(recipe: Recipe, device: str = "auto") -> float:
    """Without the runs that it starts from. A method's work after the backbone is left out, which flatters MAML."""
    if not recipe.stages:
        return 0.0
    per_pixel = _seconds_per_pixel(recipe.backbone, choose_device(device))
    classes = _class_sizes(recipe.data)
    passes, full = find_method(recipe.method)[0].backbone_passes, recipe.images.size**2
    validation_images = _count(classes["val"], recipe.validation.images_per_class)
    seconds = 0.0
    for stage in recipe.stages:
        base_images = _count(classes["train"], stage.images_per_class)
        batches = (stage.steps or 0) * stage.batches_per_step or (stage.epochs or 0) * base_images // stage.batch_size
        if stage.cached:
            pixels = passes * FORWARD_SHARE * full * (base_images + validation_images)
            seconds += batches * CACHED_STEP_SECONDS
        else:
            view = stage.small_share * min(stage.small_size**2, full) + (1 - stage.small_share) * full
            validations = batches / stage.batches_per_step / stage.validate_every
            pixels = passes * view * batches * _batch_images(recipe, stage)
            pixels += FORWARD_SHARE * full * validations * validation_images
        seconds += pixels * per_pixel
    return seconds


def _count(class_sizes: list[int], most: int | None) -> int:
    return sum(min(size, most or size) for size in class_sizes)


def _batch_images(recipe: Recipe, stage: Stage) -> int:
    if stage.sampling == "images":
        return stage.batch_size
    task = recipe.tasks(**stage.model_dump(include={"way", "shot", "queries", "unknown_way"}))[0]
    return stage.batch_size * (task.way * task.shot + (task.way + task.unknown_way) * task.queries)


def _class_sizes(data: str) -> dict[str, list[int]]:
    """The images in each training and validation class: as prepared, or else as the data set should have them."""
    if is_named(data) and not why_absent(data):
        dataset = open_dataset(data)
        return {part: dataset.split(part).counts.tolist() if part in dataset.counts else [] for part in SPLITS}
    whole, limit = split_limit(data)
    spec = DATASETS.get(whole if whole in DATASETS else "cifar_fs")
    counts = spec.class_counts or [len(names) for names in spec.classes.values()]
    size = limit or spec.images_per_class or (spec.images // sum(counts) if spec.images else USUAL_CLASS_SIZE)
    return {part: [size] * count for part, count in zip(SPLITS, counts, strict=False)}


@cache
def _seconds_per_pixel(name: str, device: str) -> float:
    """Of a pass with gradients, from the faster of two timed batches."""
    count, side = PROBES[device]
    backbone = BACKBONES.get(name)(ImageSettings(size=side)).to(device)
    images, times = torch.rand(count, 3, side, side, device=device), []
    for _ in range(2):
        start = time.perf_counter()
        total = backbone(images).sum()
        if total.requires_grad:
            total.backward()
        total.item()  # waits for a GPU
        times.append((time.perf_counter() - start) / (1 if total.requires_grad else FORWARD_SHARE))
    return min(times) / (count * side**2)
