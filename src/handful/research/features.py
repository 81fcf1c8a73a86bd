"""Embeds a split once. The result is cached under the encoder's weights, so methods that share them share it."""

import hashlib
from contextlib import suppress

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from handful.files import cache_folder, write_whole
from handful.progress import Progress, silent
from handful.research.data import Split
from handful.research.methods import Method
from handful.research.modules import device_of, evaluating

BATCH_SIZES = {"cpu": 32, "cuda": 256}  # on a CPU, larger batches spend their time on fresh memory
LARGEST_CACHED = 2**30  # bytes


def embed(method: Method, split: Split, *, cache: bool = True, progress: Progress = silent) -> Tensor:
    """(images, ...) on the CPU: the encoder's output for every image of the split, in its order."""
    if getattr(method.encoder, "stacks_children", False):
        return torch.stack([_embed(method, part, split, cache, progress) for part in method.encoder.children()], 1)
    return _embed(method, method.encoder, split, cache, progress)


def _embed(method: Method, encoder: nn.Module, split: Split, cache: bool, progress: Progress) -> Tensor:
    file = cache_folder() / "features" / f"{_key(method, encoder, split)}.safetensors" if cache else None
    if file:
        with suppress(OSError, SafetensorError, KeyError):
            return load_file(file)["features"]
    device, parts = device_of(method), []
    with evaluating(method), torch.autocast(device.type, enabled=False):
        size = BATCH_SIZES.get(device.type, BATCH_SIZES["cpu"])
        for start in range(0, len(split), size):
            pixels = torch.from_numpy(split.pixels(slice(start, start + size))).to(device)
            parts.append(encoder(method.context.images.evaluation_view(pixels)).cpu())
            progress(f"Embedding {split.dataset.name}", start + len(pixels), len(split))
    features = torch.cat(parts).contiguous()
    if file and features.nbytes <= LARGEST_CACHED:
        with suppress(OSError):
            write_whole(file, save({"features": features}))
    return features


def _key(method: Method, encoder: nn.Module, split: Split) -> str:
    context = method.context
    digest = hashlib.sha256(f"{context.backbone}{context.images}{encoder}{split.dataset.fingerprint}".encode())
    digest.update(f"{context.feature_rms or ''}".encode())
    digest.update(split.rows.tobytes())
    for tensor in encoder.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:32]
