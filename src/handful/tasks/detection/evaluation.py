"""A detector's answers on frames with boxes, and the figures that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.features.samples import Features
from handful.metrics.average_precision import COCO_OVERLAPS, Comparison, average_precision
from handful.metrics.evaluation import COLUMNS, share_row
from handful.metrics.tally import Share
from handful.metrics.testing import TestRun
from handful.model.listing import GivenExamples
from handful.model.model import Model
from handful.model.table import ExampleTable
from handful.progress import Progress, counting
from handful.tasks.detection.examples import NO_OBJECT, Annotated
from handful.tasks.detection.figures import share_of
from handful.tasks.detection.rule import rule_of


@dataclass(frozen=True)
class TestedFrame:
    """A frame's candidates and its true boxes.

    Attributes:
        number: Its row in the run's images.
        closest: Each candidate's class, and `unknown` whether it is called unknown.
        labels: Each true box's class.
        accepted: How many of the candidates, from the first, are taken for objects.
    """

    number: int
    boxes: Comparison
    closest: np.ndarray
    unknown: np.ndarray
    labels: np.ndarray
    accepted: int

    def of_class(self, label: str) -> Comparison:
        found, scores, truth, regions = self.boxes
        return Comparison(
            found[self.closest == label], scores[self.closest == label], truth[self.labels == label], regions
        )

    @cached_property
    def judged(self) -> tuple[np.ndarray, np.ndarray]:
        """The accepted candidates that count, and for each the true box that it stands for, or -1."""
        matched, counts = (part[: self.accepted] for part in self.boxes.judged())
        return np.flatnonzero(counts), matched[counts]


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameRun(TestRun):
    """Its images are the frames. Their labels say nothing, and each is independent of the others."""

    annotated: Annotated

    @cached_property
    def known(self) -> np.ndarray:
        return self.images.readable

    @cached_property
    def groups(self) -> np.ndarray:
        return np.arange(len(self.images))

    @cached_property
    def frames(self) -> list[TestedFrame]:
        given, corners, rule, frames = self.annotated, self.annotated.corners, rule_of(self.model), []
        for number in np.flatnonzero(self.images.readable).tolist():
            outputs, rows = self.answers[number].outputs, (given.frame == number) & ~np.isnan(corners[:, 0])
            objects, scores = rows & (given.labels != NO_OBJECT), outputs["object_score"]
            boxes = Comparison(outputs["boxes"], scores, corners[objects], corners[rows & ~objects])
            closest = self.model.classes[outputs["probabilities"].argmax(1)]
            unknown, accepted = rule.is_unknown(outputs["unknown_score"]), int((scores >= rule.min_score).sum())
            frames.append(TestedFrame(number, boxes, closest, unknown, given.labels[objects], accepted))
        return frames


def run_on_frames(model: Model, source: GivenExamples, progress: Progress) -> FrameRun:
    given, answers = Annotated.of(source, model.options, "test"), []

    def answered() -> Iterator[Features]:
        for frame in counting(model.featurizer.features_of_all(given.images), "Detecting", len(given.images), progress):
            answers.append(model.predict(frame))
            yield frame

    table = ExampleTable.of(
        answered(), np.full(len(given.images), ""), sum(model.featurizer.spaces), with_patches=False
    )
    if not table.readable.any():
        raise InputError(f"No image could be read ({answers[0].path}: {answers[0].error}): check the paths.")
    table.names[:] = given.names
    return FrameRun(model, table, answers, given.found.notes if given.found else [], annotated=given)


@dataclass(frozen=True)
class DetectionEvaluation:
    """A box is right if its IoU with a true one is at least a half. A figure that has no boxes to go by is None.

    Attributes:
        ap50: COCO's average precision: the mean over the model's classes, by each box's closest class.
        ap: The same, averaged over the IoUs from 0.5 to 0.95.
        ap50_any_class: `ap50` for finding alone, as if there were one class. `ap_any_class` is to `ap` likewise.
        precision: The share of the accepted boxes that is right, whatever their class.
        recall: The share of the objects that has an accepted box.
        class_accuracy: Of the closest class, on objects of known classes that were found.
        known_rejected: The share of those that is called unknown.
        unknown_rejected: The same share of the objects of other classes that were found.
        count_error: The mean absolute difference between a frame's count and its true one.
        counted: How many objects were found in all, of which there are `objects`.
    """

    ap50: float | None
    ap: float | None
    ap50_any_class: float | None
    ap_any_class: float | None
    precision: Share
    recall: Share
    class_accuracy: Share
    known_rejected: Share
    unknown_rejected: Share
    count_error: float
    counted: int
    objects: int
    ap50_by_class: dict[str, float] = field(repr=False)
    recall_by_class: dict[str, Share] = field(repr=False)
    run: FrameRun = field(repr=False)

    def rows(self) -> list[dict[str, Any]]:
        """One dictionary a figure, with the columns of `handful evaluate`."""

        def row(measure: str, value: float | None, **cells: Any) -> dict[str, Any]:
            return dict.fromkeys(COLUMNS) | {"measure": measure, "value": value} | cells

        shares = ("precision", "recall", "class_accuracy", "known_rejected", "unknown_rejected")
        off_by = self.counted / self.objects - 1 if self.objects else None
        return [
            *(row(name, getattr(self, name)) for name in ("ap50", "ap", "ap50_any_class", "ap_any_class")),
            *(share_row(name, getattr(self, name)) for name in shares),
            row("count_error", self.count_error),
            row("total_count_error", off_by, count=self.counted, total=self.objects),
            *(row("class_ap50", value, label=label) for label, value in self.ap50_by_class.items()),
            *(share_row("class_recall", share, label) for label, share in self.recall_by_class.items()),
        ]


def evaluate_frames(run: FrameRun) -> DetectionEvaluation:
    frames = run.frames
    labels = np.concatenate([frame.labels for frame in frames])
    home = np.concatenate([np.full(len(frame.labels), frame.number) for frame in frames])
    was_found = np.concatenate([np.isin(np.arange(len(frame.labels)), frame.judged[1]) for frame in frames])
    parts = []
    for frame in frames:
        rows, matched = frame.judged
        truth = np.append(frame.labels, NO_OBJECT)[matched]
        parts.append((np.full(len(rows), frame.number), truth, frame.closest[rows], frame.unknown[rows]))
    place, truth, closest, unknown = map(np.concatenate, zip(*parts, strict=True))
    known = np.isin(truth, run.model.classes)
    other = ~known & (truth != NO_OBJECT)
    by_class = {
        label: [f.of_class(label) for f in frames] for label in np.intersect1d(labels, run.model.classes).tolist()
    }
    ap50_by_class = {label: average_precision(boxes) for label, boxes in by_class.items()}
    any_class = [frame.boxes for frame in frames]
    return DetectionEvaluation(
        ap50=_mean(list(ap50_by_class.values())),
        ap=_mean([average_precision(boxes, COCO_OVERLAPS) for boxes in by_class.values()]),
        ap50_any_class=average_precision(any_class) if len(labels) else None,
        ap_any_class=average_precision(any_class, COCO_OVERLAPS) if len(labels) else None,
        precision=share_of(truth != NO_OBJECT, place),
        recall=share_of(was_found, home),
        class_accuracy=share_of((closest == truth)[known], place[known]),
        known_rejected=share_of(unknown[known], place[known]),
        unknown_rejected=share_of(unknown[other], place[other]),
        count_error=float(np.mean([abs(len(frame.judged[0]) - len(frame.labels)) for frame in frames])),
        counted=len(truth),
        objects=len(labels),
        ap50_by_class=ap50_by_class,
        recall_by_class={c: share_of(was_found[labels == c], home[labels == c]) for c in np.unique(labels).tolist()},
        run=run,
    )


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
