"""Makes the study of each example: the cells of its layout, its turned copies, and the marks that are drawn on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from handful.encoders import PATCH
from handful.features.cache import Cache
from handful.features.patches import PatchFeaturizer, encode_frame
from handful.features.samples import Features, OpenSample, Sample
from handful.features.tiling import OVERLAP, Tiling
from handful.heads.inspection.memory import spread
from handful.heads.inspection.views import MARK_LENGTHS, cell_bytes, has_marks, study_of
from handful.heads.patches import Frame
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, counting

MOST_TURNS, ALL_TURNS = 5, 80  # turned copies of one example, and of all
MOST_MARKED = 16  # examples
FAINT, STARK = 60, 255  # levels by which a mark differs from its ground; a stark one is white or black
MARK_CONTRASTS = (FAINT,) * 6 + (STARK,) * 3  # by length; a busy ground hides a faint mark, however long
MARK_SLENDERNESS = 13  # its length over its width
MARKS_TOGETHER = (range(6), range(6, 9))  # the places in `MARK_LENGTHS` that are drawn on each copy
SLOTS = ((3, 2), (2, 2))  # into which each copy is divided, so that its marks lie apart
NEAR_MARK = 12  # patches that are kept of each mark

Random = np.random.Generator


@dataclass(frozen=True, eq=False, kw_only=True)
class _Altering(PatchFeaturizer):
    """Encodes an altered copy of each sample. The same image is always altered alike, so the result can be cached."""

    alter: Callable[[PatchFeaturizer, Image.Image, Random], Frame]
    alteration: str

    def _open_cache(self, decoding: str) -> Cache:
        return super()._open_cache(f"{decoding}/{self.alteration}")

    def _frame(self, opened: OpenSample) -> Frame:
        return self.alter(self, opened.picture, np.random.default_rng(int(opened.key[:16], 16)))


def studied_table(
    featurizer: PatchFeaturizer,
    features: Iterable[Features],
    labels: np.ndarray,
    marked: np.ndarray,
    turned: np.ndarray,
    progress: Progress,
    most_marked: int = MOST_MARKED,
) -> ExampleTable:
    """The table with a study of each readable example. The masks say which may get marks and turned copies."""
    samples: dict[int, Sample] = {}
    cells: dict[int, np.ndarray] = {}

    def noted() -> Iterator[Features]:
        for row, one in enumerate(features):
            if one.tokens is not None:
                samples[row], cells[row] = one.sample, cell_bytes(one.tokens)
            yield one

    def altered(rows: Sequence[int], name: str, alter: Callable[..., Frame], step: str) -> dict[int, Frame]:
        copies = _Altering(**vars(featurizer), alter=alter, alteration=name).features_of_all(
            map(samples.__getitem__, rows)
        )
        found = zip(rows, counting(copies, step, len(rows), progress), strict=True) if rows else ()
        return {row: Frame(one.vector, one.tokens) for row, one in found if one.tokens is not None}

    table = ExampleTable.of(noted(), labels, sum(featurizer.spaces))
    by_content = sorted(samples, key=lambda row: table.hashes[row])
    marks = altered(
        spread([row for row in by_content if marked[row]], most_marked), "marks 2", _with_marks, "Drawing test marks"
    )
    rows = spread([row for row in by_content if turned[row]], ALL_TURNS)
    count = min(ALL_TURNS // len(rows), MOST_TURNS) if rows else 0
    turns = [altered(rows, f"turned {turn}", partial(_turned, turn), "Turning examples") for turn in range(count)]

    def study(row: int) -> bytes:
        copies = [frames[row] for frames in turns if row in frames]
        return study_of(cells[row], copies, marks[row].tokens if row in marks else None)

    return replace(table, studies=objects(study(row) if row in cells else None for row in range(len(table))))


def marks_due(present: ExampleTable, new: int) -> int:
    """How many of so many `new` good examples get marks beside the `present` ones: their share, or all that lack."""
    lacking = MOST_MARKED - sum(map(has_marks, present.studies))
    return max(lacking, MOST_MARKED * new // max(len(present) + new, 1))


# Turned copies


def _turned(turn: int, featurizer: PatchFeaturizer, picture: Image.Image, random: Random) -> Frame:
    """An image's copies are its three quarter turns and two at any angle, in an order of its own."""
    angles = [*(90 * np.arange(1, 4)), *(random.uniform(0, 180) + np.array([0, 180]))]
    turned = turn_picture(picture, random.permutation(angles)[turn])
    return encode_frame(turned, featurizer.network, featurizer.tiling)


def turn_picture(picture: Image.Image, degrees: float) -> Image.Image:
    """A quarter turn moves the frame too. Any other fills the corners with a mirror image, which adds no new look."""
    if degrees % 90 == 0:
        return picture.rotate(degrees, expand=True)
    pixels, (width, height) = np.asarray(picture), picture.size
    top, left = (min(int(np.hypot(width, height) - side) // 2 + 2, side) for side in (height, width))
    padded = Image.fromarray(np.pad(pixels, ((top, top), (left, left), (0, 0)), "symmetric"))
    return padded.rotate(degrees, Image.Resampling.BICUBIC).crop((left, top, left + width, top + height))


# Marks


def _with_marks(featurizer: PatchFeaturizer, picture: Image.Image, random: Random) -> Frame:
    """The tokens are those that `study_of` takes as `marks`. Only the one tile that holds the marks is encoded."""
    width = sum(featurizer.spaces)
    marks = np.zeros((len(MARK_LENGTHS), NEAR_MARK, 2 * width), np.int8)
    for numbers, slots in zip(MARKS_TOGETHER, SLOTS, strict=True):
        tile, grid = _any_tile(picture, featurizer.tiling, random)
        corners = random.permutation(np.argwhere(np.ones(slots)))
        lines = {
            number: _line(MARK_LENGTHS[number], (corner + random.uniform(0.15, 0.85, 2)) / slots * grid, grid, random)
            for number, corner in zip(numbers, corners, strict=False)
            if MARK_LENGTHS[number] < grid.min()
        }
        if not lines:
            continue
        for number, ends in lines.items():
            tile = with_scratch(tile, ends / grid * tile.size, MARK_CONTRASTS[number], random)
        whole = Tiling(1.0, grid.prod(), grid.prod(), 1.0)
        scaled = tile.resize(tuple(grid * PATCH), Image.Resampling.BICUBIC)
        tokens = encode_frame(scaled, featurizer.network, whole).tokens.reshape(grid.prod(), -1)
        for number, ends in lines.items():
            nearest = _nearest_patches(ends, grid)
            marks[number, : len(nearest)] = tokens[nearest]
            marks[number, len(nearest) :] = tokens[nearest[-1]]
    return Frame(np.zeros(width, np.float32), marks)


def _any_tile(picture: Image.Image, tiling: Tiling, random: Random) -> tuple[Image.Image, np.ndarray]:
    """One of the frame's tiles at the picture's own resolution, and its columns and rows of patches."""
    cuts = tiling.layout(np.asarray(picture.height, np.float64), np.asarray(picture.width, np.float64))[::-1]
    grid = np.array([cut.stride + OVERLAP for cut in cuts], int)
    first = np.array([random.integers(int(cut.count)) * cut.stride for cut in cuts])
    pixels = np.array(picture.size) / [cut.patches for cut in cuts]
    box = *np.floor(first * pixels), *np.minimum(np.ceil((first + grid) * pixels), picture.size)
    return picture.crop(box), grid


def _line(length: float, middle: np.ndarray, grid: np.ndarray, random: Random) -> np.ndarray:
    """(2, 2) the x and y of its ends, in patches. It is moved as far as it takes to lie within the grid."""
    angle = random.uniform(0, np.pi)
    half = length / 2 * np.array([np.cos(angle), np.sin(angle)])
    return np.asarray(np.clip(middle, abs(half), grid - abs(half)) + np.stack([-half, half]))


def with_scratch(picture: Image.Image, ends: np.ndarray, contrast: int, random: Random) -> Image.Image:
    """A copy with a scratch between two (x, y) in pixels. It is lighter or darker, as the ground leaves room."""
    along = ends[1] - ends[0]
    across = np.array([-along[1], along[0]]) / MARK_SLENDERNESS / 2
    corners = np.array([ends[0] - across, ends[0] + across, ends[1] + across, ends[1] - across])
    start, stop = np.floor(corners.min(0)).astype(int), np.ceil(corners.max(0)).astype(int) + 1
    fine = Image.new("L", tuple(4 * (stop - start)))  # so that a scratch narrower than a pixel is faint, not absent
    ImageDraw.Draw(fine).polygon((4 * (corners - start)).ravel().tolist(), 255)
    cover = np.asarray(fine.reduce(4), np.float32)[..., None] / 255
    ground = np.asarray(picture.crop((*start, *stop)), np.float32)
    level = (ground * cover).mean() / cover.mean()
    has_room = contrast <= level <= 255 - contrast
    sign = random.choice([-1, 1]) if has_room else 1 if level < 128 else -1
    scratched = picture.copy()
    patch = (ground + sign * contrast * cover).round().clip(0, 255).astype(np.uint8)
    scratched.paste(Image.fromarray(patch), tuple(start))
    return scratched


def _nearest_patches(ends: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The numbers, counted row by row, of the patches that lie nearest to a line."""
    centres, along = np.argwhere(np.ones(grid[::-1]))[:, ::-1] + 0.5 - ends[0], ends[1] - ends[0]
    feet = np.clip(centres @ along / (along @ along), 0, 1)[:, None] * along
    return np.argsort(np.linalg.norm(centres - feet, axis=1), kind="stable")[:NEAR_MARK]
