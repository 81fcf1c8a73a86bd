"""The smallest defect that a model finds, from scratches drawn on held-out good frames; and the scale that it takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from handful.features.patches import PatchFeaturizer
from handful.features.tiling import Tiling
from handful.heads import Examples, HeldOut
from handful.heads.inspection.head import InspectionHead, held_out_of
from handful.heads.inspection.trials import Parts, Trials
from handful.heads.inspection.views import MARK_LENGTHS, has_marks
from handful.heads.patches import is_blank
from handful.images import ImageInput
from handful.model.model import Model
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable
from handful.progress import Progress, counting
from handful.tasks.inspection.rule import InspectionRule, parts_needed
from handful.tasks.inspection.studying import FAINT, MARK_CONTRASTS, MARK_SLENDERNESS, studied_table

MISSED_SHARE = 0.1  # of the scratches of the stated length may be missed
FEWEST_FRAMES = 3
COARSE_FROM = 0.75  # the scale up to which a finer one is worth trying
EXPECTED_LENGTH = 5.6  # patches; a scale that misses a scratch this long is failing
FINER_GAIN = 1.9  # A finer scale must find scratches that are so many times shorter, for it takes four times as long.


@dataclass(frozen=True)
class Sensitivity:
    """Lengths are in pixels of the examples' median frame.

    Attributes:
        length: Of the shortest scratch that is stopped, with the worst spot on it, at least nine times in ten. None if
            there is none, or if too few frames could be tested.
        longest: Of the scratches that were tried.
        frames: How many held-out good frames they were drawn on.
        scale: What that frame is scaled by.
        contrast: By how many levels of 255 that scratch is lighter or darker than its ground, or else the longest.
    """

    length: float | None
    longest: float
    frames: int
    scale: float
    contrast: int = FAINT

    @property
    def width(self) -> float | None:
        return self.length and self.length / MARK_SLENDERNESS


def tiling_of(model: Model) -> Tiling:
    return cast(PatchFeaturizer, model.featurizer).tiling


def sensitivity_of(held_out: HeldOut, rule: InspectionRule, tiling: Tiling) -> Sensitivity:
    scores = held_out.details.get("mark_scores", np.zeros((0, len(MARK_LENGTHS))))
    tried = (~np.isnan(scores)).sum(0)
    missed = (scores <= rule.pass_up_to).sum(0)
    sizes = np.flatnonzero(tried >= FEWEST_FRAMES)
    if not len(sizes):
        return Sensitivity(None, 0.0, 0, tiling.usual_scale)
    lengths = np.array(MARK_LENGTHS)[sizes] * tiling.patch_side
    found = shortest_found(tried[sizes], missed[sizes])
    length = None if found is None else float(lengths[found])
    contrast = MARK_CONTRASTS[sizes[-1 if found is None else found]]
    return Sensitivity(length, float(lengths[-1]), int(tried.max()), tiling.usual_scale, contrast)


def shortest_found(tried: np.ndarray, missed: np.ndarray) -> int | None:
    """The first of the growing lengths that keeps the promise: alone, with the next shorter, and with all longer ones.

    After m misses in n trials, the next is missed (m + 1) / (n + 1) of the time. That holds on average only. Asking it
    of a shorter length too keeps a run of luck from setting the figure.
    """
    for size in range(1, len(tried)):
        pools = slice(size, size + 1), slice(size - 1, size + 1), slice(size, None)
        if all(_is_rare(missed[sizes].sum(), tried[sizes].sum()) for sizes in pools):
            return size
    return None


def _is_rare(missed: int, tried: int) -> bool:
    return bool(not missed or missed + 1 <= MISSED_SHARE * (tried + 1))


def finer_if_better(
    pipeline: Pipeline, images: Sequence[ImageInput], table: ExampleTable, progress: Progress
) -> PatchFeaturizer | None:
    """The featurizer at twice the scale, if the default one misses scratches that this finds."""
    default = cast(PatchFeaturizer, pipeline.featurizer)
    if pipeline.options.scale or default.tiling.usual_scale > COARSE_FROM:
        return None
    rows = np.flatnonzero([has_marks(study) for study in table.studies] & ~is_blank(table.embeddings))
    if len(rows) < parts_needed(MISSED_SHARE):
        return None
    coarse = _trial(table[rows], default).length or np.inf
    if coarse <= EXPECTED_LENGTH * default.tiling.patch_side:
        return None
    finer, every = replace(default, tiling=default.tiling.finer()), np.ones(len(rows), bool)
    chosen = [images[row] for row in rows.tolist()]
    features = counting(finer.features_of_all(chosen), "Trying a finer scale", len(rows), progress)
    again = studied_table(finer, features, table.labels[rows], every, ~every, progress)
    fine = _trial(again[again.readable], finer).length if again.readable.any() else None
    return finer if fine and fine * FINER_GAIN <= coarse else None


def _trial(good: ExampleTable, featurizer: PatchFeaturizer) -> Sensitivity:
    """That of a model of these good examples alone, at the default rates and without an audit."""
    classes, labels = np.unique(good.labels, return_inverse=True)
    examples = replace(Examples.plain(good.embeddings, labels), patches=good.patches, studies=good.studies)
    parts, every = Parts(examples, np.ones(len(classes), bool)), np.ones(len(good), bool)
    held_out = held_out_of(parts, Trials(parts, every), every)[1]
    rule = InspectionRule.calibrate(held_out, FitOptions(), InspectionHead.default_threshold)
    return sensitivity_of(held_out, rule, featurizer.tiling)
