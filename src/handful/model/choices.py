"""From the user's choices to an encoder and a head that go together."""

import os
from dataclasses import replace
from pathlib import Path

from handful.encoders import DEFAULT_ENCODER, Encoder, open_encoder
from handful.errors import InputError
from handful.heads import DEFAULT_HEAD, HEADS
from handful.model.model import HeadChoice


def choose(
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER,
    head: str = DEFAULT_HEAD,
    checkpoint: str | os.PathLike[str] | None = None,
    crop: bool = False,
) -> tuple[Encoder, HeadChoice]:
    """`checkpoint`, a run folder of `handful train`, brings its own encoder and head."""
    if checkpoint is None:
        HEADS.get(head)
        opened = open_encoder(encoder, crop=crop)
        return opened, HeadChoice(head, opened.spec.spaces)
    run = Path(checkpoint)
    if encoder != DEFAULT_ENCODER or head != DEFAULT_HEAD:
        raise InputError("A checkpoint brings its own encoder and head: leave those options out.")
    if not ((run / "encoder.onnx").is_file() and (run / "head").is_dir()):
        raise InputError(f"{run} has no encoder.onnx and head folder: give a finished run of IDEAL or SnaTCHer.")
    opened = open_encoder(run / "encoder.onnx", crop=crop)
    named = Encoder.carrying(replace(opened.spec, name=run.resolve().name), opened.graph())
    assets = {file.name: file.read_bytes() for file in sorted((run / "head").iterdir()) if file.is_file()}
    return named, HeadChoice("checkpoint", named.spec.spaces, assets)
