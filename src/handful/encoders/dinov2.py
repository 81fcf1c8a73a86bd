"""DINOv2's official releases as encoders."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from handful.encoders.encoder import Encoder, EncoderSpec
from handful.encoders.speeds import BALANCED, EXACT, coarse_sizes, full_look
from handful.encoders.weights import OfficialRelease
from handful.errors import InputError

if TYPE_CHECKING:
    from handful.encoders.dinov2_graph import Dinov2

PATCH = 14  # pixels along a patch's side
LAYERS = range(1, 13)
SIZES = {EXACT: 224, BALANCED: 224, "fast": 168}


class Release(OfficialRelease):
    def __call__(
        self,
        *,
        speed: str = EXACT,
        size: int | None = None,
        crop: bool = False,
        patch_mean: bool = False,
        weights: Path | None = None,
    ) -> Encoder:
        size = size or SIZES[full_look(speed)]
        spec = EncoderSpec(self.name, self.sha256, size, (self.width,) * (1 + patch_mean), crop, speed)
        coarse = tuple(self._encoder(replace(spec, size=side), weights) for side in coarse_sizes(speed, size, PATCH))
        return self._encoder(spec, weights, coarse)

    def _encoder(self, spec: EncoderSpec, weights: Path | None, coarse: tuple[Encoder, ...] = ()) -> Encoder:
        build, patches = partial(self._build, spec, weights), partial(self._with_patches, spec, weights)
        return Encoder(spec, build, spec.cached_graph(self.name), patches=patches, coarse=coarse)

    def _with_patches(self, spec: EncoderSpec, weights: Path | None, layers: tuple[int, ...]) -> Encoder:
        if not layers or not set(layers) <= set(LAYERS):
            raise InputError(f"{self.name} has the layers {LAYERS[0]} to {LAYERS[-1]}: choose one or more of those.")
        revision = hashlib.sha256(f"{self.sha256} patches {layers}".encode()).hexdigest()
        spec = replace(spec, revision=revision, spaces=(self.width,))
        return Encoder(spec, partial(self._build_patches, spec, weights, layers), spec.cached_graph(self.name))

    def _build(self, spec: EncoderSpec, weights: Path | None) -> bytes:
        return self._network(spec, weights).embedding_graph(spec)

    def _build_patches(self, spec: EncoderSpec, weights: Path | None, layers: tuple[int, ...]) -> bytes:
        return self._network(spec, weights).patch_graph(layers)

    def _network(self, spec: EncoderSpec, weights: Path | None) -> Dinov2:
        from handful.encoders.dinov2_graph import Dinov2

        return Dinov2(self.read(weights), self.width, spec.precision != EXACT, self.unrounded)


SMALL = Release(
    name="dinov2-small",
    repository="facebook/dinov2-small",
    commit="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    megabytes=88,
    width=384,
)
BASE = Release(
    name="dinov2-base",
    repository="facebook/dinov2-base",
    commit="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    megabytes=346,
    width=768,
    unrounded=("encoder.layer.8.mlp.fc2", "encoder.layer.11.mlp.fc2"),
)
