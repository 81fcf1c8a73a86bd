"""SigLIP 2's official release as an encoder, which also reads text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from handful.encoders.encoder import Encoder, EncoderSpec
from handful.encoders.speeds import BALANCED, EXACT, coarse_sizes, full_look
from handful.encoders.weights import OfficialRelease, checked, downloaded

PATCH = 16  # pixels along a patch's side
SIZES = {EXACT: 224, BALANCED: 224, "fast": 176}
TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_SHA256 = "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322"
TOKENIZER_MEGABYTES = 34
TEXT_LENGTH = 64  # tokens: the network has only ever seen texts that were cut or padded to this


class Release(OfficialRelease):
    def __call__(self, *, speed: str = EXACT, crop: bool = False, weights: Path | None = None) -> Encoder:
        spec = EncoderSpec(self.name, self.sha256, SIZES[full_look(speed)], (self.width,), crop, speed)
        sizes = coarse_sizes(speed, spec.size, PATCH)
        return self._encoder(spec, weights, tuple(self._encoder(replace(spec, size=side), weights) for side in sizes))

    def _encoder(self, spec: EncoderSpec, weights: Path | None, coarse: tuple[Encoder, ...] = ()) -> Encoder:
        build, text = partial(self._build, spec, weights), partial(self._embed_texts, weights)
        return Encoder(spec, build, spec.cached_graph(self.name), text=text, coarse=coarse)

    def _build(self, spec: EncoderSpec, weights: Path | None) -> bytes:
        from handful.encoders.siglip2_graph import Siglip2

        return Siglip2(self.read(weights), self.width, spec.precision != EXACT, self.unrounded).image_graph(spec)

    def _embed_texts(self, weights: Path | None, texts: Sequence[str]) -> np.ndarray:
        from handful.encoders.siglip2_graph import embed_tokens

        return embed_tokens(self.read(weights), self.width, self.token_numbers(texts, weights))

    def download_tokenizer(self) -> Path:
        return downloaded(self.repository, self.commit, TOKENIZER_FILE, TOKENIZER_SHA256, TOKENIZER_MEGABYTES)

    def token_numbers(self, texts: Sequence[str], weights: Path | None = None) -> np.ndarray:
        """(texts, 64). The tokenizer is the one beside `weights`, or else it is downloaded."""
        from tokenizers import Tokenizer

        beside = weights and weights.with_name(TOKENIZER_FILE)
        path = beside if beside and beside.is_file() else self.download_tokenizer()
        tokenizer = Tokenizer.from_buffer(checked(path, TOKENIZER_SHA256).read_bytes())
        tokenizer.enable_truncation(TEXT_LENGTH)
        tokenizer.enable_padding(length=TEXT_LENGTH)
        readable = [text.lower().encode(errors="replace").decode() for text in texts]  # a file name may be any bytes
        return np.array([tokenizer.encode(text).ids for text in readable])


BASE = Release(
    name="siglip2-base",
    repository="google/siglip2-base-patch16-224",
    commit="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    sha256="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    megabytes=1501,
    width=768,
    unrounded=tuple(
        f"vision_model.encoder.layers.{name}" for name in ("0.mlp.fc1", "0.mlp.fc2", "5.mlp.fc2", "9.mlp.fc2")
    ),
)
