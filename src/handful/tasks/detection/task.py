"""Detection as a task: an example is a box, and a frame's prediction holds all of its objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from handful.errors import InputError
from handful.features.pyramid import Pyramid, PyramidFeaturizer
from handful.features.samples import Features
from handful.groups import Grouping
from handful.heads import Fit, Head
from handful.heads.objects.head import OUTPUTS, ObjectHead
from handful.metrics.testing import TestRun
from handful.model.audit import Audit
from handful.model.groups import Merged
from handful.model.listing import GivenExamples
from handful.model.model import Model
from handful.model.options import AUTO_GROUPS, FitOptions, flag_of, given_options
from handful.model.pipeline import Pipeline
from handful.model.reading import ReadSource
from handful.model.rule import Outputs, Prediction, Status
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, silent
from handful.report.page import Section
from handful.tasks.detection import events, pictures, words
from handful.tasks.detection.evaluation import DetectionEvaluation, FrameRun, evaluate_frames, run_on_frames
from handful.tasks.detection.examples import NO_OBJECT, audit_boxes, frame_groups, merge, read_examples
from handful.tasks.detection.figures import COUNT_COLUMNS, DetectionEstimate, HeldOutFrames, count_rows
from handful.tasks.detection.rule import Detection, DetectionRule, candidates_in, objects_in, rule_of, with_min_score
from handful.tasks.detection.writing import write_coco, write_yolo
from handful.tasks.task import Listing, Task

OPTIONS = ("encoder", "false_reject_rate", "speed", "device", "groups", "task")
"""Those of `FitOptions` that a detector can use."""


def check_suits_detector(options: FitOptions) -> None:
    if unfit := [flag_of(option) for option in given_options(options) if option.name not in OPTIONS]:
        raise InputError(f"A source with boxes gives a detector, which cannot use {unfit[0]}.")


def _pyramid(pipeline: Pipeline) -> Pyramid:
    assert isinstance(pipeline.featurizer, PyramidFeaturizer)
    return pipeline.featurizer.pyramid


class ObjectDetection(Task):
    """A frame's prediction is that of its surest object, and its row lists all of them under `objects`."""

    name = "detection"
    featurizer, rule, prediction = PyramidFeaturizer, DetectionRule, Detection
    drawn = (*OUTPUTS, "size")
    outcomes: ClassVar = {"found": "with objects", "empty": "empty", "error": "unreadable"}
    lacks = (
        "suggest",
        "compare",
        "--group-unknown",
        "--sort-into",
        "evaluate --groups",
        "evaluate --by",
        "evaluate --per event",
    )
    drift_cure = "draw the boxes in a few of these images"
    annotation_writers: ClassVar = {"coco": write_coco, "yolo": write_yolo}

    # Fitting

    def read_source(self, source: GivenExamples, pipeline: Pipeline, progress: Progress, adding: bool) -> ReadSource:
        check_suits_detector(pipeline.options)
        return read_examples(source, pipeline, progress, adding)

    def superseded(self, old: ExampleTable, new: ExampleTable) -> np.ndarray:
        """A frame that is added again brings all of its boxes, which replace the earlier ones."""
        now = set(zip(new.hashes, new.labels.tolist(), new.boxes, strict=True))
        rows = zip(old.hashes, old.labels.tolist(), old.boxes, strict=True)
        return np.isin(old.hashes, new.hashes[new.readable]) & np.array([row not in now for row in rows])

    def kept(self, table: ExampleTable) -> ExampleTable:
        """All patches stay. The boxes that were added to a frame take its name, whatever their file was called."""
        names = dict(zip(table.hashes[~table.added], table.names[~table.added], strict=True))
        rows = zip(table.hashes, table.names, table.added, strict=True)
        return replace(table, names=objects(names.get(key, name) if added else name for key, name, added in rows))

    def grouping(self, examples: ExampleTable, options: FitOptions) -> Grouping:
        return Grouping(frame_groups(examples, find=options.groups == AUTO_GROUPS))

    def merged(self, examples: ExampleTable, grouping: Grouping, pipeline: Pipeline) -> Merged:
        return merge(examples, grouping.group)

    def head(self, pipeline: Pipeline, classes: np.ndarray) -> Head:
        return ObjectHead(pipeline.featurizer.spaces, _pyramid(pipeline).levels)

    def audit(self, examples: ExampleTable, merged: Merged, fit: Fit, pipeline: Pipeline) -> Audit:
        return audit_boxes(examples, merged, fit)

    # Predictions

    def predict(self, model: Model, features: Features) -> Prediction:
        path, outputs = features.sample.path, candidates_in(model, features)
        surest = objects_in(model, path, outputs, most=1) or [Detection(path, Status.EMPTY)]
        return surest[0].keeping(outputs)

    def beyond_columns(self, model: Model, prediction: Prediction, detailed: bool) -> dict[str, Any]:
        outputs, names = prediction.outputs, [column.name for column in fields(Detection)][1:]
        found = objects_in(model, None, outputs) if outputs else []
        listed = [{name: getattr(one, name) for name in names} for one in found]
        row = {"objects": listed, "size": outputs["size"].tolist() if outputs else None} | self.settings(model)
        if detailed:
            row |= dict.fromkeys(model.probability_columns)
        if detailed and outputs:
            for one, probabilities in zip(listed, outputs["probabilities"], strict=False):
                one |= zip(model.probability_columns, probabilities.tolist(), strict=True)
            row["drawn"] = {name: outputs[name][: len(found)].tolist() for name in OUTPUTS} | {"size": row["size"]}
        return row

    def records(self, row: Mapping[str, Any]) -> list[dict[str, Any]]:
        return [{**row, **found} for found in row["objects"] or [{}]]

    def deciding(self, model: Model, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        return events.with_most_objects(first, second)

    def event_columns(self, columns: Sequence[str]) -> list[str]:
        return events.count_columns(columns)

    def event_records(self, model: Model, event: dict[str, Any]) -> list[dict[str, Any]]:
        return events.count_records(event)

    def settings(self, model: Model) -> dict[str, Any]:
        return {"min_score": rule_of(model).min_score}

    def with_min_score(self, model: Model, min_score: float) -> Model:
        if not (isinstance(min_score, Real) and 0 <= min_score <= 1):
            raise InputError(f"The least score is {min_score!r}: give a number from 0 to 1.")
        return with_min_score(model, min_score)

    def outcome(self, row: Mapping[str, Any]) -> str:
        return "error" if row["error"] else "empty" if row["status"] == Status.EMPTY else "found"

    def draw(self, model: Model, outputs: Outputs, picture: Image.Image) -> Image.Image:
        return pictures.draw_objects(model, outputs, picture)

    def exported(self, model: Model, size: tuple[int, int] | None) -> bytes:
        from handful.tasks.detection.export import exported  # onnx is slow to import

        return exported(model, _pyramid(model.pipeline), size)

    # Metrics

    def estimate(self, model: Model, progress: Progress = silent) -> DetectionEstimate:
        return HeldOutFrames(model).estimate()

    def test(
        self, model: Model, source: GivenExamples, progress: Progress = silent, rule: str | None = None
    ) -> FrameRun:
        if rule:
            self.check_offers("evaluate --groups")
        return run_on_frames(model, source, progress)

    def evaluate(self, run: TestRun) -> DetectionEvaluation:
        assert isinstance(run, FrameRun)
        return evaluate_frames(run)

    def count_listing(self, model: Model, rows: Iterable[Mapping[str, Any]], progress: Progress = silent) -> Listing:
        return COUNT_COLUMNS, count_rows(model, rows)

    def audit_listing(self, model: Model) -> Listing:
        rows = super().audit_listing(model)[1]
        return model.audit.columns, [*rows, *(row | {"group": None} for row in words.unboxed_rows(model))]

    def description(self, model: Model) -> dict[str, Any]:
        boxes = int((model.examples.readable & (model.examples.labels != NO_OBJECT)).sum())
        return {"head": ObjectHead.name, "examples": boxes} | self.settings(model)

    # Words

    def examples_summary(self, model: Model) -> list[str]:
        return words.examples_summary(model)

    def suspects(self, model: Model) -> list[dict[str, Any]]:
        return words.suspects(model)

    def summary(self, model: Model, estimate: Any) -> list[str]:
        return words.model_summary(model, _pyramid(model.pipeline))

    def rule_text(self, model: Model) -> str:
        rule = rule_of(model)
        return f"Detector: an object from a score of {rule.min_score:.3g}; unknown above {rule.unknown_above:.3g}"

    def refit_text(self, before: Model, after: Model) -> str:
        old, new = (rule_of(model).min_score for model in (before, after))
        return f"Fitted again at the same scale. An object needs a score of {new:.2f}, where it needed {old:.2f}."

    def example_sections(self, model: Model) -> list[Section]:
        return pictures.example_sections(model)

    def evaluation_summary(self, evaluation: DetectionEvaluation) -> list[str]:
        return words.evaluation_summary(evaluation)

    def evaluation_sections(self, evaluation: DetectionEvaluation) -> list[Section]:
        return pictures.evaluation_sections(evaluation)
