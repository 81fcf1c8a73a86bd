"""The estimator that finds objects."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from handful.errors import InputError
from handful.estimators.base import Estimator
from handful.estimators.inputs import examples_of, images_of, warn
from handful.features.samples import Sample
from handful.metrics.drift import Drift, check_drift
from handful.model.clips import answer_files
from handful.model.editing import Changes, add_source
from handful.model.fitting import fit
from handful.model.listing import GivenExamples, ListedExamples
from handful.model.model import Model
from handful.model.options import AUTO_GROUPS, DEFAULT_RATE, FitOptions, Location
from handful.report.summary import model_summary
from handful.sources import one_spelling
from handful.tasks.detection.evaluation import DetectionEvaluation
from handful.tasks.detection.examples import NO_OBJECT
from handful.tasks.detection.figures import DetectionEstimate
from handful.tasks.detection.rule import Detection, rule_of
from handful.tasks.detection.task import ObjectDetection
from handful.tasks.detection.words import unboxed_rows


class ObjectDetector(Estimator):
    """Finds, names and counts the objects in images, from a few images with boxes.

    Its arguments mean what the options of `handful fit` do. `false_reject_rate` is a share of objects.

    Attributes:
        classes_: The labels, sorted.
        audit_: The verdict on every box. Its `details` hold the corners, and each kind of suspicion.
        unboxed_: Rows like the audit's for objects that seem to lack a box, the surest first.
        min_score_: The score from which a candidate is an object. With it, a count is right on average.

    Example:
        >>> detector = ObjectDetector().fit("annotated/")
        >>> for found in detector.detect("tray.jpg"):
        ...     print(found.label, found.x0, found.y0, found.x1, found.y1)
    """

    task = ObjectDetection()

    def __init__(
        self,
        *,
        encoder: Location | Sequence[Location] = FitOptions.encoder,
        false_reject_rate: float | None = DEFAULT_RATE,
        speed: str = FitOptions.speed,
        device: str = FitOptions.device,
        groups: str = AUTO_GROUPS,
    ) -> None:
        self.encoder, self.false_reject_rate = encoder, false_reject_rate
        self.speed, self.device, self.groups = speed, device, groups

    def fit(self, X: Any, y: Any = None, *, groups: Any = None, reading: Mapping[str, str] | None = None) -> Self:
        """Fit on a source with boxes, or on images `X`.

        Args:
            y: For each image, its objects as (label, x0, y0, x1, y1) in pixels of the upright frame.
            groups: One group for each image. The images of a group are held out together.
            reading: What settles a doubt about a source, such as `{"images": "photos/"}`.
        """
        model, notes = fit(_annotated(X, y, groups, reading), FitOptions(task=self.task.name, **self.get_params()))
        warn(notes)
        self._adopt(model)
        self._loaded = None
        return self

    def add(self, X: Any, y: Any = None, *, groups: Any = None, reading: Mapping[str, str] | None = None) -> Changes:
        """Take in more images, given as to `fit`. An image that it has already gets the new boxes for the old."""
        model, changes, notes = add_source(self._fitted, _annotated(X, y, groups, reading))
        warn(notes)
        self._adopt(model)
        return changes

    def detect(self, X: Any, min_score: float | None = None) -> list[Detection]:
        """A record for each object, image by image, and one for each image that is empty or unreadable.

        An image in memory has `#` and its place in `X` as its `path`. A `min_score` of 0 gives every candidate.
        """
        model = self._fitted if min_score is None else self.task.with_min_score(self._fitted, min_score)
        records = (record for row in _rows(model, X) for record in self.task.records(row))
        return [Detection(**{name: record[name] for name in model.columns}) for record in records]

    def count(self, X: Any) -> list[dict[str, Any]]:
        """The rows of `predict --counts`: by image and class, with 95% intervals. The last is of all objects."""
        return [dict(row) for row in self.task.count_listing(self._fitted, _rows(self._fitted, X))[1]]

    def check(self, X: Any) -> Drift:
        """Whether the images are still like the examples, judged by the surest object in each."""
        return check_drift(self._fitted, _rows(self._fitted, X))

    def evaluate(self, X: Any, y: Any = None, *, reading: Mapping[str, str] | None = None) -> DetectionEvaluation:
        """Measure the model on images with boxes, given as to `fit`."""
        run = self.task.test(self._fitted, _annotated(X, y, None, reading))
        warn(run.notes + run.leakage_warnings())
        return self.task.evaluate(run)

    def estimate(self) -> DetectionEstimate:
        """What it will miss and invent in new images, from its own examples."""
        return self.task.estimate(self._fitted)

    def summary(self) -> str:
        """What `handful fit` prints."""
        return "\n".join(model_summary(self._fitted))

    def export(self, path: Location, *, portable: bool = False, size: tuple[int, int] | None = None) -> None:
        """Write one ONNX file from an image to its objects, after checking it. The options are `ImageClassifier`'s."""
        from handful.model.export import export_model  # onnx is slow to import

        export_model(self._fitted, path, portable, size)

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.unboxed_, self.min_score_ = unboxed_rows(model), rule_of(model).min_score


def _rows(model: Model, X: Any) -> Iterable[dict[str, Any]]:
    for number, answer in enumerate(answer_files(model, images_of(X, with_clips=True))):
        yield answer.row | {"path": answer.row["path"] or f"#{number}"}


def _annotated(X: Any, y: Any, groups: Any, reading: Mapping[str, str] | None) -> GivenExamples:
    """A source, or a sample for each box."""
    if y is None and not isinstance(X, str | os.PathLike):
        raise InputError("The boxes are missing: call fit(images, boxes), or give a folder or a file with boxes.")
    if y is None:
        return examples_of(X, groups=groups, reading=reading)
    images, y = list(images_of(X)), list(y)
    if len(images) != len(y) or not images:
        raise InputError(f"There are {len(images)} images and {len(y)} lists of boxes: give one list an image.")
    samples, labels = list[Any](), []
    for number, (image, objects) in enumerate(zip(images, y, strict=True)):
        for label, box in [_labelled_box(number, found) for found in objects] or [(NO_OBJECT, None)]:
            samples.append(Sample(image, box))
            labels.append(label)
    return ListedExamples(samples, np.array(labels), groups)


def _labelled_box(image: int, given: Any) -> tuple[str, Any]:
    try:
        label, x0, y0, x1, y1 = given[0], *map(float, given[1:])
        if label not in (None, NO_OBJECT) and x0 < x1 < np.inf > y1 > y0 and min(x0, y0) > -np.inf:
            return one_spelling(str(label)), (x0, y0, x1, y1)
    except (TypeError, ValueError, LookupError):
        pass
    raise InputError(f"Image {image} has the box {given!r}: give (label, x0, y0, x1, y1), with x0 < x1 and y0 < y1.")
