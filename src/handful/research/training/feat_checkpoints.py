"""The `.pth` files that FEAT's authors publish (Ye et al., 2020), which are also SnaTCHer-F's weights."""

import hashlib
import pickle
from pathlib import Path

import torch
from torch import Tensor, nn

from handful.errors import InputError
from handful.research.backbones import ImageSettings
from handful.research.methods import Method
from handful.research.recipe import Recipe
from handful.research.training.recipe_files import load_recipe

OTHER_LAYERS = {
    "transform.query": "slf_attn.w_qs",
    "transform.key": "slf_attn.w_ks",
    "transform.value": "slf_attn.w_vs",
    "transform.output": "slf_attn.fc",
    "transform.norm": "slf_attn.layer_norm",
    "classifier": "fc",
}
"""Our name of each layer after the backbone, and theirs."""
RESNET12_COLOURS = {"mean": (0.47216, 0.45329, 0.40996), "deviation": (0.27718, 0.26776, 0.28451)}


def _block(name: str, convolutions: int, shortcut: bool) -> list[tuple[str, str]]:
    main = [(f"{name}.conv{number}", f"{name}.bn{number}") for number in range(1, convolutions + 1)]
    return main + [(f"{name}.downsample.0", f"{name}.downsample.1")] * shortcut


CONVOLUTIONS = {
    "resnet12": [pair for stage in (1, 2, 3, 4) for pair in _block(f"layer{stage}.0", 3, shortcut=True)],
    "resnet18": [
        ("conv1", "bn1"),
        *(
            pair
            for stage in (1, 2, 3, 4)
            for block in (0, 1)
            for pair in _block(f"layer{stage}.{block}", 2, shortcut=stage > 1 and block == 0)
        ),
    ],
    "conv4-pooled": [(f"encoder.{block}.0", f"encoder.{block}.1") for block in range(4)],
}
"""For each backbone, their names of its convolutions and batch norms, in the order of ours."""


class FeatCheckpoint:
    """Only tensors are read from the file, so it can run no code."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            stored = torch.load(file, map_location="cpu", weights_only=True).get("params")
            self._tensors = {name.replace("module.", ""): tensor for name, tensor in stored.items()}
        except (
            OSError,
            pickle.UnpicklingError,
            RuntimeError,
            EOFError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            raise InputError(
                f"{file} cannot be read as a checkpoint of FEAT ({type(error).__name__}): "
                'give a .pth file whose tensors lie under "params".'
            ) from error
        fitting = (
            backbone
            for backbone, pairs in CONVOLUTIONS.items()
            if all(f"encoder.{convolution}.weight" in self._tensors for convolution, _ in pairs)
        )
        self.backbone = next(fitting, "")
        if not self.backbone:
            raise InputError(f"{file} holds none of FEAT's ConvNet, Res12 and Res18: give a checkpoint of one of them.")

    def recipe(self, method: str, data: str | None) -> Recipe:
        """That of a run which takes these weights and trains nothing. `data` is what they were trained on."""
        with self.file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:12]
        colours = RESNET12_COLOURS if self.backbone == "resnet12" else {}
        changes = {
            "name": "paper*",
            "note": f"Not trained here: the weights of {self.file.name} (SHA-256 {digest}), a checkpoint of FEAT.",
            "images": ImageSettings(size=84, resize=92, **colours),
            "start": {},
            "stages": (),
        }
        paper = load_recipe(method, "paper", data=data or "mini_imagenet", backbone=self.backbone)
        return paper.model_copy(update=changes)

    def load_into(self, method: Method) -> None:
        """Fill every parameter of `method`, or say which one the file lacks."""
        ours, weights = method.state_dict(), self._backbone_weights(method)
        for name, theirs in OTHER_LAYERS.items():
            weights |= self._layer(theirs, name)
        for name, _ in method.named_parameters():
            if name not in weights:
                raise InputError(f"{self.file} has no weights for {method.title}'s {name}: choose another method.")
        weights = {name: tensor for name, tensor in weights.items() if name in ours}
        for name, tensor in weights.items():
            if tensor.shape != ours[name].shape:
                raise InputError(
                    f"{self.file} has {tuple(tensor.shape)} for {name}, not {tuple(ours[name].shape)}: "
                    "name the data set that it was trained on with --data."
                )
        method.load_state_dict(weights, strict=False)

    def _layer(self, theirs: str, ours: str) -> dict[str, Tensor]:
        found = (name for name in self._tensors if name.startswith(f"{theirs}."))
        return {ours + name.removeprefix(theirs): self._tensors[name] for name in found}

    def _backbone_weights(self, method: Method) -> dict[str, Tensor]:
        layers = dict(method.encoder.named_modules(prefix="encoder"))
        convolutions = [name for name, layer in layers.items() if isinstance(layer, nn.Conv2d)]
        norms = [name for name, layer in layers.items() if isinstance(layer, nn.BatchNorm2d)]
        weights: dict[str, Tensor] = {}
        for (their_convolution, their_norm), convolution, norm in zip(
            CONVOLUTIONS[self.backbone], convolutions, norms, strict=False
        ):
            weights |= self._layer(f"encoder.{their_convolution}", convolution)
            weights |= self._layer(f"encoder.{their_norm}", norm)
            if (bias := weights.pop(f"{convolution}.bias", None)) is not None:  # ours have none; the norm absorbs it
                weights[f"{norm}.running_mean"] = weights[f"{norm}.running_mean"] - bias
        return weights
