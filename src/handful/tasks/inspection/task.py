"""Inspection's choice of parts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from PIL import Image

from handful.errors import InputError
from handful.features.patches import PatchFeaturizer
from handful.features.samples import Features
from handful.groups import Grouping
from handful.heads.inspection.head import InspectionHead
from handful.heads.inspection.scoring import DECISIVENESS
from handful.images import ImageInput
from handful.metrics.comparison import Judged
from handful.metrics.testing import TestRun
from handful.model.decisions import NO_LABEL
from handful.model.model import Model
from handful.model.options import ANY_ORIENTATION, FIXED_ORIENTATION, FitOptions, label_texts
from handful.model.pipeline import Pipeline
from handful.model.rule import Outputs, Prediction
from handful.model.table import ExampleTable
from handful.progress import Progress, silent
from handful.report.page import Gallery, Section
from handful.tasks.inspection import metrics, report, words
from handful.tasks.inspection.drawing import heatmap
from handful.tasks.inspection.rule import (
    REASON_WORDS,
    Decision,
    InspectedPart,
    InspectionRule,
    asked_escape_rate,
    asked_review_rate,
    is_good,
    rule_of,
    side_of,
)
from handful.tasks.inspection.sensitivity import finer_if_better, sensitivity_of, tiling_of
from handful.tasks.inspection.studying import MOST_MARKED, marks_due, studied_table
from handful.tasks.task import Headline, ScoreScale, Task

MOST_NAMED = 10


class Inspection(Task):
    name = "inspection"
    lacks = ("--per event", "evaluate --per event", "--format camtrap-dp", "--format timelapse")
    featurizer = PatchFeaturizer
    rule = InspectionRule
    prediction = InspectedPart
    merges_near_copies = False  # A scratched part is almost a copy of a good one.
    drawn = ("defect_map", "defect_score")
    outcomes: ClassVar[Mapping[str, str]] = {
        "pass": "pass",
        "fail": "fail",
        "review": "for review",
        "error": "unreadable (for review too)",
    }
    score_column = "defect_score"
    outlier_words = ("looks defective or blank", "look defective or blank")
    decisions = ("fail", "review", "pass")
    new_class_words = "A new name is a kind of defect: parts like this one will fail."
    drift_cure = "check the camera and the light, or put a few rejected parts into class folders by what they are"
    other_labels = "defects of unknown kinds"

    # Fitting

    def check_labels(self, labels: np.ndarray, options: FitOptions) -> None:
        """A misspelt name of a good class would turn good parts into defects."""
        present = sorted(set(label_texts(labels.tolist())))
        if lacking := [name for name in label_texts(options.good) if name not in present]:
            some = ", ".join(present[:MOST_NAMED]) + ", ..." * (len(present) > MOST_NAMED)
            raise InputError(f"There is no example of the good class {lacking[0]!r}: the classes are {some}.")

    def fit_featurizer(self, pipeline: Pipeline, images: Sequence[ImageInput]) -> PatchFeaturizer:
        fitted = cast(PatchFeaturizer, pipeline.featurizer).fitted_to(images, pipeline.options.scale)
        return fitted if pipeline.options.scale else replace(fitted, tiling=fitted.tiling.whole_if_near())

    def example_table(
        self, pipeline: Pipeline, features: Iterable[Features], labels: np.ndarray, progress: Progress = silent
    ) -> ExampleTable:
        """An image without a label is turned too, since a review may yet call it good."""
        good = is_good(labels, pipeline.options)
        turned = (good | (labels.astype(str) == NO_LABEL)) & (pipeline.options.orientation == ANY_ORIENTATION)
        most_marked = MOST_MARKED
        if present := pipeline.adding_to:
            most_marked = marks_due(present[is_good(present.labels, pipeline.options)], int(good.sum()))
        featurizer = cast(PatchFeaturizer, pipeline.featurizer)
        return studied_table(featurizer, features, labels, good, turned, progress, most_marked)

    def better_featurizer(
        self, pipeline: Pipeline, images: Sequence[ImageInput], table: ExampleTable, progress: Progress
    ) -> PatchFeaturizer | None:
        return finer_if_better(pipeline, images, table, progress)

    def grouping(self, examples: ExampleTable, options: FitOptions) -> Grouping:
        good = examples.readable & is_good(examples.labels, options)
        if not good.any():
            names = " or ".join(label_texts(options.good))
            raise InputError(f"There is no readable example of {names}: inspection needs good parts.")
        return super().grouping(examples, options)

    def head(self, pipeline: Pipeline, classes: np.ndarray) -> InspectionHead:
        return InspectionHead(pipeline.featurizer.spaces, is_good(classes, pipeline.options))

    # Predictions

    def confidence(self, model: Model, outputs: Outputs) -> float:
        """Without a kind of defect, even a stopped part is closest to a good class, but with a chance below a half."""
        confidence, excess = super().confidence(model, outputs), outputs["defect_score"] / rule_of(model).pass_up_to
        if excess > 1 and is_good(model.classes, model.options)[outputs["probabilities"].argmax()]:
            return confidence / (1 + float(excess) ** DECISIVENESS)
        return confidence

    def outcome(self, row: Mapping[str, Any]) -> str:
        return str(row["status"] if row["status"] == "error" else row["decision"])

    def deciding(self, model: Model, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        """A clip is as bad as its worst frame."""
        return min(first, second, key=lambda row: (self.decisions.index(row["decision"]), -(row["defect_score"] or 0)))

    def doubt(self, prediction: Prediction) -> float:
        """Parts for review come before those that fail."""
        part = cast(InspectedPart, prediction)
        score = part.defect_score or 0.0
        return (part.decision is Decision.REVIEW) + score / (1 + score)

    def shown(self, prediction: Prediction) -> dict[str, Any]:
        part = cast(InspectedPart, prediction)
        why = {"reason": REASON_WORDS[part.reason]} if part.reason else {}
        return {"decision": part.decision, "score": round(part.defect_score or 0.0, 3)} | why

    def draw(self, model: Model, outputs: Outputs, picture: Image.Image) -> Image.Image:
        return heatmap(picture, outputs, rule_of(model))

    # Metrics

    def estimate(self, model: Model, progress: Progress = silent) -> metrics.Promise:
        return metrics.promise_of(model)

    def evaluate(self, run: TestRun) -> metrics.InspectionEvaluation:
        return metrics.evaluate_parts(run)

    def judge(self, run: TestRun, other: TestRun) -> Judged:
        return metrics.judge_decisions(run, other)

    def count(
        self, model: Model, probabilities: np.ndarray, unknown: np.ndarray, progress: Progress = silent
    ) -> list[dict[str, Any]]:
        raise InputError("Counts are not corrected for inspection: count the column 'decision' of its answers.")

    def description(self, model: Model) -> dict[str, Any]:
        rule, tiling = rule_of(model), tiling_of(model)
        facts = {
            "good": label_texts(model.options.good),
            "pass_up_to": rule.pass_up_to,
            "fail_above": rule.fail_above,
            "escape_rate": asked_escape_rate(model.options),
            "expected_escape_rate": rule.escape_rate,
            "scale": tiling.usual_scale,
            "smallest_defect": sensitivity_of(model.held_out, rule, tiling).length,
            "review_rate": asked_review_rate(model.options),
            "orientation": model.options.orientation or FIXED_ORIENTATION,
        }
        return {"inspection": facts}

    # Words

    def summary(self, model: Model, estimate: metrics.Promise | None) -> list[str]:
        return words.promise_summary(estimate or self.estimate(model))

    def headline(self, model: Model, estimate: metrics.Promise) -> Headline:
        promise = self.estimate(model)  # It costs nothing, and follows a change of the rate at once.
        return Headline("Escapes", promise.escapes.value if promise.escapes else None, self.summary(model, promise))

    def score_scale(self, model: Model) -> ScoreScale:
        good, rule = side_of(model.held_out, defective=False).scores, rule_of(model)
        return ScoreScale(rule.fail_above, good, {"pass": rule.pass_up_to, "fail": rule.fail_above})

    def rate_summary(self, model: Model) -> str:
        return words.scrap_summary(self.estimate(model))

    def rule_text(self, model: Model) -> str:
        rule = rule_of(model)
        return f"Inspection: passes a score up to {rule.pass_up_to:.4g}, and fails one above {rule.fail_above:.4g}"

    def option_texts(self, model: Model) -> list[str]:
        good = ", ".join(label_texts(model.options.good))
        rates = {"escape": asked_escape_rate(model.options), "review": asked_review_rate(model.options)}
        turning = [f"orientation {model.options.orientation}"] if model.options.orientation else []
        return [f"good class: {good}", *(f"{name} rate {rate:.3g}" for name, rate in rates.items()), *turning]

    def refit_text(self, before: Model, after: Model) -> str:
        old, new = (rule_of(model).pass_up_to for model in (before, after))
        return f"Fitted again; the pass limit went from {old:.3g} to {new:.3g}."

    def why_outlier(self, model: Model, row: int) -> str:
        if not model.examples.embeddings[row].any():
            return "is blank"
        return f"looks defective, most at x {model.audit.details['x'][row]:.2f}, y {model.audit.details['y'][row]:.2f}"

    def example_galleries(self, model: Model, row: int) -> list[Gallery]:
        return report.spot_of_example(model, row)

    def evaluation_summary(self, evaluation: metrics.InspectionEvaluation) -> list[str]:
        return words.evaluation_summary(evaluation)

    def evaluation_sections(self, evaluation: metrics.InspectionEvaluation) -> list[Section]:
        return report.outcome_sections(evaluation)
