"""All that differs between tasks. Other code asks the task, and never which task it is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from handful.errors import InputError
from handful.features.featurizer import Featurizer
from handful.features.samples import Features
from handful.groups import Grouping
from handful.heads import Fit, Head
from handful.heads.patches import trimmed
from handful.images import ImageInput
from handful.metrics import counts
from handful.metrics.comparison import Judged, judge_answers
from handful.metrics.description import audit_rows
from handful.metrics.evaluation import evaluate
from handful.metrics.suspects import needing_attention
from handful.metrics.testing import TestRun, run_test
from handful.model.audit import COLUMNS, Audit, audit_of
from handful.model.events import also_seen, views_of
from handful.model.groups import Merged, grouping_of, merge_copies
from handful.model.listing import GivenExamples
from handful.model.model import Model
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.reading import ReadSource, read_source
from handful.model.rule import Outputs, Prediction, Rule, Status
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, silent
from handful.report.audit_page import example_sections
from handful.report.evaluation_page import answer_sections
from handful.report.findings import audit_summary, groups_summary, reason, threshold_summary
from handful.report.measured import answers_summary
from handful.report.page import Gallery, Section
from handful.sources import LeftOut, SourceOptions, find_inputs
from handful.sources.inputs import Carried

Listing = tuple[Sequence[str], Iterable[Mapping[str, Any]]]
"""Columns, and rows that have them."""


@dataclass(frozen=True)
class Headline:
    """The one figure that the review page shows for a model, and the sentences behind it."""

    title: str
    value: float | None
    lines: list[str]


@dataclass(frozen=True)
class ScoreScale:
    """The score that the false-reject rate puts a limit on, as the review page draws it.

    Attributes:
        examples: The held-out scores of the good examples.
        named_limits: Where there are several limits, each by the decision that it bounds.
    """

    limit: float
    examples: np.ndarray
    named_limits: Mapping[str, float] | None = None


class Task:
    """A choice of parts, with its metrics and its words. A subclass overrides what differs from these defaults.

    By default a sample is one vector, the head is the one that the options name, and the answer is a class or unknown.
    A task holds no state: all that is fitted lives in the model.
    """

    name: ClassVar[str]
    featurizer: ClassVar[type[Featurizer]] = Featurizer
    rule: ClassVar[type[Rule]] = Rule
    prediction: ClassVar[type[Prediction]] = Prediction
    """Its fields are the columns of `predict`. The rule fills those that `Prediction` lacks."""
    merges_near_copies: ClassVar[bool] = True
    """Whether examples that are almost identical count once, as identical ones always do."""
    probes_backgrounds: ClassVar[bool] = False
    """Whether a fit tests if the answers follow the background, and learns against that."""
    answers_in_stages: ClassVar[bool] = False
    """Whether `--speed adaptive` may answer from a coarse look. If not, that speed is the same as `balanced`."""
    drawn: ClassVar[tuple[str, ...]] = ()
    """The head's outputs that `draw` needs. The pages draw only if there are any, since it is then quick."""
    outcomes: ClassVar[Mapping[str, str]] = {"known": "known", "unknown": "unknown", "error": "unreadable"}
    """The words for each value of `outcome`, in the order in which `predict` counts them."""
    score_column: ClassVar[str] = "unknown_score"
    """The field of a prediction on which the false-reject rate puts a limit."""
    outlier_words: ClassVar[tuple[str, str]] = ("fits no class", "fit no class")
    """What is said of one outlier among the examples, and of several."""
    decisions: ClassVar[tuple[str, ...]] = ()
    """The values of `decision` in `shown`, worst first. The review page sorts and filters new images by them."""
    new_class_words: ClassVar[str] = ""
    """What the review page says will follow, before it makes a new class."""
    other_labels: ClassVar[str] = "unknown"
    """What `evaluate` takes a label for that is none of the model's classes."""
    drift_cure: ClassVar[str] = "put one image of each class into class folders, a rejected one where you can"
    """How to make the source that `handful add` needs when the images have drifted."""
    lacks: ClassVar[tuple[str, ...]] = ()
    """The commands and flags that `check_offers` refuses."""
    annotation_writers: ClassVar[Mapping[str, Callable[..., None]]] = {}
    """By format, what takes the classes, the rows of `predict` and a target, and writes them for another tool."""

    def check_offers(self, feature: str) -> None:
        if feature in self.lacks:
            raise InputError(f"A model for {self.name} does not work with {feature}.")

    # Fitting

    def read_source(self, source: GivenExamples, pipeline: Pipeline, progress: Progress, adding: bool) -> ReadSource:
        return read_source(source, pipeline, progress, adding)

    def check_labels(self, labels: np.ndarray, options: FitOptions) -> None:
        """Refuse, before any image is read, a source whose labels do not suit the options."""

    def fit_featurizer(self, pipeline: Pipeline, images: Sequence[ImageInput]) -> Featurizer:
        return pipeline.featurizer.fitted_to(images)

    def example_table(
        self, pipeline: Pipeline, features: Iterable[Features], labels: np.ndarray, progress: Progress = silent
    ) -> ExampleTable:
        """One row for each sample, with all that a fit needs of it."""
        return ExampleTable.of(features, labels, sum(pipeline.featurizer.spaces))

    def better_featurizer(
        self, pipeline: Pipeline, images: Sequence[ImageInput], table: ExampleTable, progress: Progress
    ) -> Featurizer | None:
        """Another featurizer, if the images' table shows that they should be read again with it."""
        return None

    def superseded(self, old: ExampleTable, new: ExampleTable) -> np.ndarray:
        """True for the old examples that must go when the new ones are added."""
        return np.zeros(len(old), bool)

    def kept(self, table: ExampleTable) -> ExampleTable:
        """The table as the model keeps it, with no more patches than its file has room for."""
        studied = sum(len(study or b"") for study in table.studies[~table.excluded])
        return replace(table, patches=objects(trimmed(table.patches.tolist(), table.embeddings.shape[1], studied)))

    def grouping(self, examples: ExampleTable, options: FitOptions) -> Grouping:
        return grouping_of(examples, options.groups)

    def merged(self, examples: ExampleTable, grouping: Grouping, pipeline: Pipeline) -> Merged:
        """What the head is given."""
        return merge_copies(examples, grouping.group, pipeline.head.name_vectors, self.merges_near_copies)

    def head(self, pipeline: Pipeline, classes: np.ndarray) -> Head:
        """The head to fit, for these sorted labels."""
        return pipeline.head.build(pipeline.featurizer.spaces)

    def audit(self, examples: ExampleTable, merged: Merged, fit: Fit, pipeline: Pipeline) -> Audit:
        return audit_of(examples, merged, fit, pipeline.featurizer.reading)

    def completed(self, model: Model) -> Model:
        """The calibrated model, with whatever the task fits from its audit."""
        return model

    # Predictions

    def inputs(
        self,
        paths: Iterable[str | Path],
        left_out: LeftOut,
        options: SourceOptions,
        with_clips: bool = False,
        carried: Carried | None = None,
    ) -> Iterator[Any]:
        """The files, or the samples in them, that `predict` answers for these paths."""
        return find_inputs(paths, left_out, options, with_clips, carried)

    def predict(self, model: Model, features: Features) -> Prediction:
        """For a readable sample."""
        return model.prediction_from(features.sample.path, model.scorer.outputs(features, model.rule))

    def beyond_columns(self, model: Model, prediction: Prediction, detailed: bool) -> dict[str, Any]:
        """What a sample's row holds beside the prediction's columns, as plain JSON values."""
        row: dict[str, Any] = dict.fromkeys(model.probability_columns) if detailed else {}
        if detailed and (outputs := prediction.outputs):
            row |= zip(model.probability_columns, outputs["probabilities"].tolist(), strict=True)
            if self.drawn:
                row["drawn"] = {name: outputs[name].tolist() for name in self.drawn}
        return row

    def records(self, row: Mapping[str, Any]) -> list[dict[str, Any]]:
        """What the user gets for a row. Jobs handle one row a sample, and only the output makes several of it."""
        return [dict(row)]

    def deciding(self, model: Model, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        """Of two readable frames of a clip or an event, the row that answers for both. Ties go to the first."""
        return views_of(model).best(first, second)

    def event_columns(self, columns: Sequence[str]) -> list[str]:
        """Those of `event_records`, from those of a file."""
        return [*columns, "also_seen"]

    def event_records(self, model: Model, event: dict[str, Any]) -> list[dict[str, Any]]:
        """What the user gets for the row of an event."""
        return [event | {"also_seen": also_seen(model, event)}]

    def settings(self, model: Model) -> dict[str, Any]:
        """What a run may choose beside the model file. Each row holds it, so that a resumed job can compare."""
        return {}

    def with_min_score(self, model: Model, min_score: float) -> Model:
        raise InputError("Only a model that finds objects has a least score: fit one on a source with boxes.")

    def confidence(self, model: Model, outputs: Outputs) -> float:
        """The chance that the closest class is right."""
        return float(outputs["probabilities"].max())

    def outcome(self, row: Mapping[str, Any]) -> str:
        """The key in `outcomes` of a row of `predict`."""
        return str(row["status"])

    def doubt(self, prediction: Prediction) -> float:
        """From 0 to 2, how urgently a person should look. An unknown image comes before any known one."""
        return (prediction.status is not Status.KNOWN) + 1 - (prediction.confidence or 0.0)

    def shown(self, prediction: Prediction) -> dict[str, Any]:
        """What a tile of the review page shows of a prediction, beside its class."""
        return {}

    def check_draws(self) -> None:
        if not self.drawn:
            raise InputError(f"A model for {self.name} has no heat maps.")

    def draw(self, model: Model, outputs: Outputs, picture: Image.Image) -> Image.Image:
        """The upright picture, at any size, with the `drawn` outputs of its prediction over it."""
        return picture

    def exported(self, model: Model, size: tuple[int, int] | None) -> bytes | None:
        """The checked ONNX file, if the task's answer is not one class a sample. With a `size`, the portable one."""
        return None

    # Metrics

    def tested(self, model: Model, progress: Progress = silent) -> Model:
        """The model with whatever its estimate takes further fits to learn, so that its file keeps that too."""
        return model

    def estimate(self, model: Model, progress: Progress = silent) -> Any:
        """What to expect of new images, from the model's own examples. None if the task makes no estimate."""
        return None

    def test(
        self, model: Model, source: GivenExamples, progress: Progress = silent, rule: str | None = None
    ) -> TestRun:
        """The model's answers on labelled images. `rule` says which of them show one object."""
        return run_test(model, source, progress, rule)

    def evaluate(self, run: TestRun) -> Any:
        """Figures from a model's answers on labelled images. The result has `run` and `rows()`."""
        return evaluate(run)

    def judge(self, run: TestRun, other: TestRun) -> Judged:
        """How `compare` scores the answers of `run`, beside those of another model on the same images."""
        return judge_answers(run, other)

    def count(
        self, model: Model, probabilities: np.ndarray, unknown: np.ndarray, progress: Progress = silent
    ) -> list[dict[str, Any]]:
        """The rows of `predict --counts`, from the images' probabilities and whether each was called unknown."""
        raise InputError(f"Counts are not corrected for {self.name}: count the rows of handful predict.")

    def count_listing(self, model: Model, rows: Iterable[Mapping[str, Any]], progress: Progress = silent) -> Listing:
        """What `predict --counts` lists, from detailed rows."""
        return counts.COLUMNS, counts.count_rows(model, rows, progress)

    def audit_listing(self, model: Model) -> Listing:
        """What `handful audit` lists. Each row also has its `group`."""
        return COLUMNS, audit_rows(model)

    def description(self, model: Model) -> dict[str, Any]:
        """Further plain data for `handful info` and `GET /model`."""
        return {}

    # Words

    def examples_summary(self, model: Model) -> list[str]:
        """What was found in the examples. The first sentence sums up the audit."""
        return [audit_summary(model), *groups_summary(model)]

    def suspects(self, model: Model) -> list[dict[str, Any]]:
        """The audit's rows that need attention, the worst first, each with its reason as `why`."""
        rows = model.audit.rows()
        return [rows[index] | {"why": reason(model, index)} for index in needing_attention(model)]

    def summary(self, model: Model, estimate: Any) -> list[str]:
        """What to expect of the model. `estimate` is None where none was made, as in `handful info`."""
        return [threshold_summary(model)]

    def headline(self, model: Model, estimate: Any) -> Headline:
        return Headline("Rejected", model.rule.false_reject_rate, self.summary(model, estimate))

    def score_scale(self, model: Model) -> ScoreScale:
        return ScoreScale(model.rule.unknown_above, model.held_out.scores)

    def rate_summary(self, model: Model) -> str:
        """What the limit of the `score_scale` will reject."""
        return threshold_summary(model)

    def rule_text(self, model: Model) -> str:
        return f"Head: {model.pipeline.head.name}; unknown above a score of {model.rule.unknown_above:.4g}"

    def option_texts(self, model: Model) -> list[str]:
        """The task's own options, as `handful info` lists them."""
        return []

    def refit_text(self, before: Model, after: Model) -> str:
        """What `add` or `remove` did to the limits."""
        old, new = (f"{model.rule.unknown_above:.3g}" for model in (before, after))
        moved = f"; the unknown threshold went from {old} to {new}" if old != new else ""
        return f"Fitted again with this release's {after.pipeline.head.name} head{moved}."

    def why_outlier(self, model: Model, row: int) -> str:
        return "looks like none of the classes"

    def example_sections(self, model: Model) -> list[Section]:
        """The body of the report of `fit`."""
        return example_sections(model)

    def example_galleries(self, model: Model, row: int) -> list[Gallery]:
        """Further pictures for a suspect example in the report of `fit`."""
        return []

    def evaluation_summary(self, evaluation: Any) -> list[str]:
        return answers_summary(evaluation)

    def evaluation_sections(self, evaluation: Any) -> list[Section]:
        """The body of the report of `evaluate`."""
        return answer_sections(evaluation)
