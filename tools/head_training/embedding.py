"""Embeds the image sets that train and validate the head, with encoders that are chosen to differ and to be cheap."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional

from handful.encoders import open_encoder
from handful.files import replacing
from handful.research.data.catalogue import CLASS_LISTS
from handful.research.runs import load_run

Features = Callable[[np.ndarray], list[np.ndarray]]
"""uint8 (images, size, size, 3) to one (images, dimensions) array for each space."""

IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
IMAGENET_DEVIATION = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


def open_features(name: str, size: int) -> Features:
    """An encoder's spaces, by its name.

    `dinov2`: the CLS and mean patch tokens. `siglip2`: the pooled vector, at its `fast` size of 176 pixels.
    `resnet18`, `resnet50`: the last two stages. `pixels`: themselves.
    """
    if name == "siglip2":
        siglip = open_encoder("siglip2-base", "fast")
        return lambda pixels: [siglip.embed(pixels)]
    if name == "dinov2":
        encoder = open_encoder("dinov2-small", size=size, patch_mean=True)
        return lambda pixels: np.split(encoder.embed(pixels), 2, axis=1)
    if name == "pixels":
        return lambda pixels: [pixels.reshape(len(pixels), -1) / 255 - 0.5]
    return partial(_resnet, load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")))


def features_of_run(folder: Path) -> Features:
    """The backbone of a finished run of `handful train`."""
    method = load_run(folder).method.requires_grad_(False)
    return lambda pixels: [method.encoder(method.context.images.evaluation_view(torch.from_numpy(pixels))).numpy()]


@torch.inference_mode()
def _resnet(weights: Mapping[str, torch.Tensor], pixels: np.ndarray) -> list[np.ndarray]:
    """A ResNet from timm's weights. timm itself would bring in torchvision."""

    def layer(maps: torch.Tensor, convolution: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{convolution}.weight"]
        maps = functional.conv2d(maps, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        mean, variance, scale, shift = (
            weights[f"{norm}.{x}"] for x in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(maps, mean, variance, scale, shift)

    maps = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    maps = functional.max_pool2d(layer(maps, "conv1", "bn1", 2).relu(), 3, 2, 1)
    depth = 3 if "layer1.0.conv3.weight" in weights else 2
    stages = {}
    for block in sorted({key.rsplit(".", 2)[0] for key in weights if key.endswith(".conv2.weight")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        inner = maps
        for step in range(1, depth + 1):
            inner = layer(inner, f"{block}.conv{step}", f"{block}.bn{step}", stride if step == depth - 1 else 1)
            inner = inner.relu() if step < depth else inner
        if f"{block}.downsample.0.weight" in weights:
            maps = layer(maps, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        maps = (maps + inner).relu()
        stages[block.split(".")[0]] = maps.mean((2, 3)).numpy()
    return [stages["layer4"], stages["layer3"]]


BATCH = 64
BENCHMARKS = {"cifar100": "cifar_fs", "mini_imagenet": "mini_imagenet"}  # whose class splits these sets follow


@dataclass(frozen=True)
class Job:
    """One image set through one encoder, at `size` pixels, with at most `images` a class.

    `run` is the result of `handful train` whose backbone is the encoder, if it is not one of `open_features`.
    """

    images_set: str
    encoder: str
    size: int
    images: int
    run: Path | None = None

    @property
    def name(self) -> str:
        return f"{self.images_set}-{self.encoder}"


JOBS = (
    Job("cifar100", "dinov2", 112, 36),
    Job("grocery", "dinov2", 112, 24),
    Job("leaves", "dinov2", 154, 50),
    Job("mini_imagenet", "dinov2", 112, 24),
    Job("mini_imagenet", "siglip2", 176, 14),
    Job("grocery", "siglip2", 176, 16),
    Job("leaves", "siglip2", 176, 40),
    Job("cifar100", "resnet18", 64, 80),
    Job("mini_imagenet", "resnet18", 64, 50),
    Job("grocery", "resnet18", 96, 24),
    Job("leaves", "resnet18", 128, 50),
    Job("omniglot", "resnet18", 48, 20),
    Job("leaves", "pixels", 8, 50),
    Job("omniglot", "pixels", 12, 20),
)


def jobs_with(conv4: Path | None) -> Sequence[Job]:
    """`JOBS`, and those of a trained Conv-4 if there is one."""
    depths = {"cifar100": 140, "mini_imagenet": 80, "grocery": 24, "leaves": 50, "omniglot": 20} if conv4 else {}
    return [*JOBS, *(Job(images_set, "conv4", 32, images, conv4) for images_set, images in depths.items())]


def classes_by_role(images_set: str, names: Sequence[str]) -> dict[str, list[str]]:
    """Which of a set's classes may train and which may validate. The benchmarks' test classes do neither."""
    names = sorted(names)
    if images_set in BENCHMARKS:
        lists = CLASS_LISTS[BENCHMARKS[images_set]]
        return {"train": lists["train"], "validate": lists["val"]}
    if images_set == "grocery":
        return {"train": names[::2], "validate": names[1::2]}
    if images_set == "leaves":
        plants = {"train": "tomato", "validate": "coffee"}
        return {role: [name for name in names if name.startswith(plant)] for role, plant in plants.items()}
    return {"train": names}


def embed_files(paths: Sequence[Path], job: Job) -> list[np.ndarray]:
    """One (images, dimensions) array for each of the encoder's spaces."""
    features = features_of_run(job.run) if job.run else open_features(job.encoder, job.size)
    size = job.size
    batches = []
    for start in range(0, len(paths), BATCH):
        images = (Image.open(path).convert("RGB") for path in paths[start : start + BATCH])
        pixels = [np.asarray(image.resize((size, size), Image.Resampling.BICUBIC)) for image in images]
        batches.append(features(np.stack(pixels)))
    return [np.concatenate(space) for space in zip(*batches, strict=True)]


def embed_classes(job: Job, folder: Path, classes: Sequence[str], target: Path) -> None:
    """Write `X`, the class names `y` and the widths of the `spaces` to `target`, unless it exists."""
    if target.exists():
        return
    paths = [path for name in classes for path in sorted((folder / name).iterdir())[: job.images]]
    spaces = embed_files(paths, job)
    with replacing(target) as partial:
        np.savez(
            partial,
            X=np.hstack(spaces).astype(np.float16),
            y=[path.parent.name for path in paths],
            spaces=[space.shape[1] for space in spaces],
        )


def embed_sets(images: Path, work: Path, jobs: Sequence[Job] = JOBS) -> None:
    """From `images/<set>/<class>/` to `work/<role>/<set>-<encoder>.npz`."""
    for job in jobs:
        folder = images / job.images_set
        names = [path.name for path in folder.iterdir() if path.is_dir()]
        for role, classes in classes_by_role(job.images_set, names).items():
            embed_classes(job, folder, classes, work / role / f"{job.name}.npz")
