"""What a head that looks at patches is given, and how it is traced.

The example table keeps each example's patches as bytes, so that a model can be fitted again without the images. Each
patch is one record of signed bytes: its texture, its content, and its x and y. The patches that are least like the rest
of their frame come first, and the others follow in random order. So any leading part of the records holds both the
defect, if there is one, and a fair sample, and a large table simply keeps fewer of each example.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array, Head
from handful.heads.spaces import unit

LEVELS = 127  # of a token's value on each side of zero
TABLE_BYTES = 40_000_000  # with the bank, a model file stays under 50 MB
FEWEST_KEPT = 64  # patches of an example, however many examples there are
ODDEST_FIRST = 96


class Frame(NamedTuple):
    """What the encoder makes of a picture.

    Attributes:
        vector: (width,) the mean of the tiles' vectors; zeros if the picture is blank.
        tokens: int8 (rows, columns, 2 * width) each patch's texture and content. They cover the upright frame evenly.
    """

    vector: Array
    tokens: Array


class Patches(NamedTuple):
    """Two (patches, width) unit vectors for each patch: how it looks, and what it shows."""

    texture: Array
    content: Array


class PatchHead(Head):
    """A head that scores one `Frame` at a time. It is fitted on `Examples.patches`, and always runs as a graph."""

    needs_patches = True
    knows_groups = True
    limits: ClassVar[tuple[str, ...]] = ()
    """The fields of the rule that `score` finds in its state. They are inputs of the graph, so that a rate can change
    without a fit."""

    @abstractmethod
    def outputs(self) -> dict[str, list[int | str]]:
        """The name and the shape of each result of `score`. The first are `probabilities` and `unknown_score`."""

    @abstractmethod
    def score(self, state: Mapping[str, Array], queries: Frame) -> Any:
        """A tuple of the float32 `outputs` for one frame."""

    def graph(self, state: Mapping[str, np.ndarray]) -> bytes:
        from handful.graphs.builder import GraphBuilder, tensor  # onnx is slow to import
        from handful.graphs.tracing import Traced

        graph, width = GraphBuilder(), sum(self.spaces)
        frame = Frame(Traced(graph, "vector"), Traced(graph, "tokens", np.int8))
        results = self.score({**state, **{name: Traced(graph, name) for name in self.limits}}, frame)
        inputs = [tensor("vector", np.float32, [width]), tensor("tokens", np.int8, ["rows", "columns", 2 * width])]
        inputs += [tensor(name, np.float32, []) for name in self.limits]
        outputs = [
            tensor(graph.rename(result.name, name), np.float32, shape)
            for result, (name, shape) in zip(results, self.outputs().items(), strict=True)
        ]
        return bytes(graph.model(inputs, outputs).SerializeToString())


def is_blank(vectors: Array) -> Array:
    xp = array_namespace(vectors)
    return xp.max(xp.abs(vectors), axis=-1) == 0


def patches_of(tokens: Array, width: int) -> Patches:
    """The patches of int8 (..., 2 * width) tokens, row by row."""
    xp = array_namespace(tokens)
    flat = xp.astype(xp.reshape(tokens, (-1, 2 * width)), xp.float32)
    return Patches(*(unit(half) for half in (flat[:, :width], flat[:, width:])))


def compact(frame: Frame, examples: int = 1) -> bytes:
    """The records of a frame, 770 bytes each for the default encoder: as many as a table of `examples` keeps."""
    rows, columns, _ = frame.tokens.shape
    patches = patches_of(frame.tokens, len(frame.vector))
    row, column = np.divmod(np.arange(rows * columns), columns)
    places = np.column_stack([(column + 0.5) / columns, (row + 0.5) / rows]) * 2 - 1
    records = np.hstack([frame.tokens.reshape(rows * columns, -1), np.rint(places * LEVELS).astype(np.int8)])
    return records[_oddest_first(patches.texture)].tobytes()[: most_kept(examples, len(frame.vector))]


def _oddest_first(texture: np.ndarray) -> np.ndarray:
    """Each of the first is the patch farthest from the mean and from those before it (Gonzalez 1985)."""
    likeness = texture @ unit(texture.mean(0))
    first = []
    for _ in range(min(ODDEST_FIRST, len(texture))):
        first.append(int(likeness.argmin()))
        likeness = np.maximum(likeness, texture @ texture[first[-1]])
        likeness[first[-1]] = np.inf
    return np.concatenate([first, np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(likeness)))])


def most_kept(examples: int, width: int, taken: int = 0) -> int:
    """How many bytes of each example a table of so many keeps, for an encoder of this width."""
    record = _record_bytes(width)
    return max((TABLE_BYTES - taken) // max(examples, 1) // record, FEWEST_KEPT) * record


def trimmed(kept: Sequence[bytes | None], width: int, taken: int = 0) -> list[bytes | None]:
    """The table's column within `TABLE_BYTES`, of which other columns have `taken` some."""
    most = most_kept(len(kept), width, taken)
    return [records and records[:most] for records in kept]


def restore(kept: bytes, width: int, most: int | None = None) -> tuple[Patches, np.ndarray]:
    """The first `most` patches, and their (patches, 2) x and y as shares of the frame."""
    records = np.frombuffer(kept, np.int8).reshape(-1, _record_bytes(width))[:most]
    return patches_of(records[:, :-2], width), (records[:, -2:] / LEVELS + 1) / 2


def _record_bytes(width: int) -> int:
    return 2 * width + 2
