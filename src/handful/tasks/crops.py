"""Classification of what lies in boxes: it learns from annotated boxes, and names those of another detector."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError, UnreadableImageError
from handful.features.featurizer import Featurizer
from handful.features.samples import Features, Sample
from handful.heads import Fit
from handful.images import ImageInput
from handful.images.thumbnails import thumbnail
from handful.metrics.testing import TestRun
from handful.model.audit import Audit
from handful.model.groups import Merged, with_stated_groups
from handful.model.listing import GivenExamples, ListedExamples, StoredExamples
from handful.model.model import Model
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.reading import ReadSource
from handful.model.rule import Prediction
from handful.model.table import ExampleTable
from handful.progress import Progress, silent
from handful.sources import LeftOut, Source, SourceOptions, find_examples, stands_for_images
from handful.sources.box_detection import NoBoxes
from handful.sources.inputs import Carried
from handful.tasks.classification import Classification
from handful.tasks.detection.examples import CORNERS, corners_of
from handful.tasks.task import Listing


@dataclass(frozen=True)
class CropPrediction(Prediction):
    """The answer for one box, which is given in pixels of the upright frame. For a whole image the corners are None."""

    x0: float | None = None
    y0: float | None = None
    x1: float | None = None
    y1: float | None = None


def _with_boxes(found: Source) -> tuple[Source, list[Any]]:
    """The source without its empty frames and regions, and a sample for each row."""
    kept = [bool(label) for label in found.labels]
    paths, boxes = list(compress(found.paths, kept)), list(compress(found.boxes or [], kept))
    names, labels = (list(compress(column, kept)) for column in (found.names, found.labels))
    confirmed, by = list(compress(found.confirmed or [], kept)), list(compress(found.labelled_by or [], kept))
    found = replace(found, paths=paths, names=names, labels=labels, boxes=boxes)
    return replace(found, confirmed=confirmed or None, labelled_by=by or None), list(map(Sample, paths, boxes))


def _listed(source: StoredExamples, options: FitOptions, split: str) -> tuple[Source, ListedExamples]:
    found, samples = _with_boxes(source.find(options, split, with_boxes=True))
    if not samples:
        raise InputError(f"All images in {source.location} are marked as empty: give a source with boxes.")
    return found, ListedExamples(samples, np.array(found.labels), source.groups)


def _show_crops(table: ExampleTable, found: Source, featurizer: Featurizer) -> None:
    """Name the rows as the source does. Reports show what `paths` holds, which must be the crop and not its frame."""
    table.names[:] = found.names
    for row, sample in enumerate(map(Sample, table.paths, table.boxes)):
        with suppress(UnreadableImageError):
            table.paths[row] = thumbnail(sample.picture(None, featurizer.reading))


class Crops(Classification):
    """Where it is given whole images, it takes each for a crop that has been cut out already."""

    name = "crops"
    prediction = CropPrediction
    probes_backgrounds = False  # A box leaves little of the background to learn from.
    lacks = (
        "review",
        "suggest",
        "--sort-into",
        "--resume",
        "--watch",
        "--ray",
        "evaluate --by",
        "evaluate --per event",
        "--per event",
        "--per frame",
        "--format camtrap-dp",
        "--format timelapse",
    )

    def check_labels(self, labels: np.ndarray, options: FitOptions) -> None:
        if options.sites:
            raise InputError("A classifier of boxes cannot use --sites: leave it out.")

    def check_draws(self) -> None:
        raise InputError("A classifier of boxes draws nothing: leave that option out.")

    def read_source(self, source: GivenExamples, pipeline: Pipeline, progress: Progress, adding: bool) -> ReadSource:
        if isinstance(source, ListedExamples):
            return super().read_source(source, pipeline, progress, adding)
        found, listed = _listed(source, pipeline.options, "train")
        read = super().read_source(listed, pipeline, progress, adding)
        _show_crops(read.table, found, read.pipeline.featurizer)
        table, missed = read.table, read.notes
        if source.groups is None:
            table, missed = with_stated_groups(table, pipeline.options.groups, found)
        return replace(read, table=table, notes=list(dict.fromkeys(found.notes + missed)), found=found)

    def fit_featurizer(self, pipeline: Pipeline, images: Sequence[ImageInput]) -> Featurizer:
        return super().fit_featurizer(pipeline, [Sample.of(image).image for image in images])

    def audit(self, examples: ExampleTable, merged: Merged, fit: Fit, pipeline: Pipeline) -> Audit:
        audit = super().audit(examples, merged, fit, pipeline)
        return replace(
            audit, details={**audit.details, **dict(zip(CORNERS, corners_of(examples.boxes).T, strict=True))}
        )

    def inputs(
        self,
        paths: Iterable[str | Path],
        left_out: LeftOut,
        options: SourceOptions,
        with_clips: bool = False,
        carried: Carried | None = None,
    ) -> Iterator[Any]:
        """A source with boxes stands for those. Of other paths, each image is one sample. No column is carried."""
        for path in paths:
            found = None
            if stands_for_images(Path(path)) or Path(path).suffix.lower() in (".xml", ".yaml", ".yml"):
                with suppress(NoBoxes):
                    found = find_examples(path, options=options, limited=False, split="all", with_boxes=True)
            if found is None:
                yield from super().inputs([path], left_out, options)
                continue
            boxed, samples = _with_boxes(found)
            left_out.by_reason.update(found.left_out.by_reason)
            left_out.add("images without a box", *sorted(set(found.names) - set(boxed.names)))
            yield from samples

    def predict(self, model: Model, features: Features) -> Prediction:
        prediction = super().predict(model, features)
        corners: dict[str, Any] = dict(zip(CORNERS, features.sample.box or [None] * 4, strict=True))
        return replace(prediction, **corners).keeping(prediction.outputs)

    def test(
        self, model: Model, source: GivenExamples, progress: Progress = silent, rule: str | None = None
    ) -> TestRun:
        if isinstance(source, ListedExamples):
            return super().test(model, source, progress, rule)
        found, listed = _listed(source, model.options, "test")
        run = super().test(model, listed, progress, rule)
        _show_crops(run.images, found, model.featurizer)
        return replace(run, notes=found.notes + run.notes)

    def audit_listing(self, model: Model) -> Listing:
        columns, rows = super().audit_listing(model)
        return (*columns, *CORNERS), rows

    def suspects(self, model: Model) -> list[dict[str, Any]]:
        rows = super().suspects(model)
        for row in (row for row in rows if row["x0"] is not None):
            row["why"] = "the box at {x0:.0f}, {y0:.0f}, {x1:.0f}, {y1:.0f}: {why}".format_map(row)
        return rows

    def option_texts(self, model: Model) -> list[str]:
        return [*super().option_texts(model), "boxes crop"]
