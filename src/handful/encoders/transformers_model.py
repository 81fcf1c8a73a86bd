"""Turns an image model of transformers into an encoder. Only the conversion needs PyTorch: the result is ONNX."""

import hashlib
import json
import logging
import os
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from PIL import Image

from handful.encoders.encoder import Encoder, read_cached, write_cached
from handful.encoders.onnx_file import DEFAULT_SIZE, network_encoder
from handful.errors import EncoderError
from handful.files import cache_folder
from handful.graphs.builder import OPSET
from handful.graphs.runtime import open_session

CONVERSION_VERSION = 3  # of the cached conversions; raise it when they change
MOST_PARAMETERS = 450_000_000  # an ONNX file holds 2 GB

BLACK = (0, 0, 0)
PRIMARIES = ((255, 0, 0), (0, 255, 0), (0, 0, 255))
TRIAL_COLOURS = ((255, 255, 255), (200, 30, 90), (10, 140, 60))
TOLERANCE = 1e-3  # as a share of the range from black to white: a quarter of a level


def transformers_encoder(source: str, *, crop: bool = False) -> Encoder:
    """`source` is a name on the Hugging Face Hub, or a folder that `save_pretrained` wrote. No remote code is run."""
    name = f"hf:{Path(source).resolve().name if Path(source).is_dir() else source}"
    try:
        if "pretrained_cfg" in transformers.PretrainedConfig.get_config_dict(source)[0]:
            raise EncoderError(f"{name} is a model of timm, which is not read: export it to ONNX, and give that file.")
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        key = hashlib.sha256(repr((CONVERSION_VERSION, _identity(source))).encode()).hexdigest()[:24]
        kept_at = cache_folder() / "encoders" / f"transformers-{key}.plain"
        if cached := read_cached(kept_at):
            return network_encoder(onnx.load_from_string(cached), name, crop)
        network = _convert(source, config)
    except EncoderError:
        raise
    except Exception as error:  # transformers and the exporter raise nearly every built-in type
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise EncoderError(f"{name} cannot be used as an encoder ({cause}): check its name, or try another.") from error
    write_cached(kept_at, network.SerializeToString())
    return network_encoder(network, name, crop)


def _identity(source: str) -> list[tuple[str, int, int]]:
    """Changes whenever the model does. A download's folder is named after its commit."""
    folder = Path(transformers.utils.cached_file(source, "config.json")).parent
    files = sorted(folder.resolve().iterdir()) if Path(source).is_dir() else [folder / "config.json"]
    return [(os.fspath(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


class _Embedding(torch.nn.Module):
    """A two-tower model's image embedding, or else the pooled output if its weights came with it, or the tokens."""

    def __init__(self, model: Any, pooled: bool, order: list[int]) -> None:
        super().__init__()
        self.model, self.pooled, self.order = model, pooled, order

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = getattr(self.model, "get_image_features", self.model)(pixel_values=pixels[:, self.order])
        if isinstance(output, torch.Tensor):
            return output
        vector = getattr(output, "pooler_output", None) if self.pooled else None
        result: torch.Tensor = output.last_hidden_state if vector is None else vector.flatten(1)
        return result


def _convert(source: str, config: Any) -> onnx.ModelProto:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    preprocessing = preprocessing_of(source, config)
    model, loading = transformers.AutoModel.from_pretrained(
        source, dtype=torch.float32, trust_remote_code=False, attn_implementation="eager", output_loading_info=True
    )
    if getattr(model, "vision_model", model).num_parameters() > MOST_PARAMETERS:
        raise ValueError(f"it has over {MOST_PARAMETERS // 10**6} million weights")
    pooled = not any("pooler" in key for key in loading["missing_keys"])
    module, side = _Embedding(model, pooled, preprocessing.order).eval(), preprocessing.side
    pixels = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    _check_weights(module, loading["missing_keys"], pixels)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of every optional package that is absent
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = module(pixels).numpy()
        program = torch.onnx.export(module, (pixels,), input_names=["input"], opset_version=OPSET, verbose=False)
    assert program is not None
    network: onnx.ModelProto = program.model_proto
    for part in (network.graph, *network.graph.node, *network.graph.input, *network.graph.output):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    onnx.helper.set_model_props(
        network, {"mean": json.dumps(preprocessing.mean), "std": json.dumps(preprocessing.deviation)}
    )
    found = open_session(network.SerializeToString()).run(None, {"input": pixels.numpy()})[0]
    if not np.allclose(found, expected, atol=1e-3 * np.abs(expected).max()):
        raise ValueError("its ONNX form gives other embeddings than PyTorch")
    return network


def _check_weights(module: _Embedding, missing: Collection[str], pixels: torch.Tensor) -> None:
    """Refuse a model whose embedding depends on weights that its files lack, which transformers fills at random.

    Those weights become NaN, which reaches the embedding only if it uses them. A text tower may thus be missing.
    """
    with torch.no_grad():
        for key, weights in module.model.state_dict().items():
            if key in missing and weights.is_floating_point():
                weights.fill_(torch.nan)
        is_sound = bool(module(pixels).isfinite().all())
    if not is_sound and missing:
        raise ValueError(f"its files lack {len(missing)} of the network's weights, such as {min(missing)}")
    if not is_sound:
        raise ValueError("it gives values that are not finite")


@dataclass(frozen=True)
class Preprocessing:
    """The network takes a square of `side`, as `((pixels / 255 - mean) / deviation)[..., order]`."""

    side: int
    mean: list[float]
    deviation: list[float]
    order: list[int]


def preprocessing_of(source: str, config: Any) -> Preprocessing:
    """Find out what the model's image processor does to pixels, by showing it plain colours.

    Its JSON does not tell: each class has defaults and steps of its own, such as MobileViT's order of channels.

    Raises:
        ValueError: For a processor that does more than scale the image and each of its channels.
    """
    settings = transformers.ImageProcessingMixin.get_image_processor_dict(source)[0]
    processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    side = _stated_side(settings, config)
    # A file that names no class was not written for the one that is guessed, so its size is taken as it stands.
    named = settings.keys() & {"image_processor_type", "feature_extractor_type"}
    steps = {"do_resize": False, "do_center_crop": False} if "size" in settings and not named else {}

    images = [Image.new("RGB", (side, side), colour) for colour in (BLACK, *PRIMARIES, *TRIAL_COLOURS)]
    values = np.asarray(processor(images=images, return_tensors="pt", **steps).get("pixel_values"), float)
    if values.ndim != 4 or values.shape[1] != 3 or values.shape[2] != values.shape[3]:
        raise ValueError("its processor does not give one square image of three channels")
    side = values.shape[2]
    black, primaries, trials = np.split(values[:, :, side // 2, side // 2], [1, 4])  # each (colours, channels)

    order = np.abs(primaries - black).argmax(axis=0)
    gain = (primaries - black)[order, range(3)]
    expected = black + gain * np.array(TRIAL_COLOURS)[:, order] / 255
    if sorted(order) != [0, 1, 2] or not (np.abs(trials - expected) < TOLERANCE * np.abs(gain)).all():
        raise ValueError("its processor does more than scale the image and each of its channels")
    as_rgb = np.argsort(order)
    return Preprocessing(side, (-black[0] / gain)[as_rgb].tolist(), (1 / gain)[as_rgb].tolist(), order.tolist())


def _stated_side(settings: dict[str, Any], config: Any) -> int:
    size = (settings.get("do_center_crop") and settings.get("crop_size")) or settings.get("size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    return int(size or getattr(config, "image_size", DEFAULT_SIZE))
