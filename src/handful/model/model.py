"""A fitted model, of any task. It needs no scikit-learn, so that the commands start quickly."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.features.featurizer import Featurizer
from handful.features.samples import Features, Sample
from handful.features.stages import Stage, StagedFeaturizer
from handful.heads import HeldOut
from handful.heads.examples import sort_key
from handful.heads.threshold import Threshold
from handful.images import ImageInput
from handful.model.audit import Audit
from handful.model.held_out_answers import HeldOutAnswers
from handful.model.options import FitOptions, asked_rate, check_rate
from handful.model.pipeline import Pipeline, no_vectors
from handful.model.rule import Outputs, Prediction, Rule, Status
from handful.model.scorer import Scorer, Scores
from handful.model.table import ExampleTable, LabelledBy
from handful.version import __version__

if TYPE_CHECKING:
    from handful.tasks.task import Task

HIGHEST_RATE = 0.99
MOST_REFERENCE = 400  # images, which put a mean confidence within about a point


@dataclass(frozen=True)
class Provenance:
    """What a model records about how it came to be, as plain values that the model file stores.

    Attributes:
        version: Of Handful; "" for a file that does not say.
        layout: What kind of source was read, such as "class folders".
        distinct_images: How many readable examples there are, if copies count once.
        groups: How many different objects they show.
        grouped_by_time: How many examples their capture time joined to another.
        grouped_by_looks: How many examples their appearance joined to another.
        group_doubt: Why the groups that were found may be wrong, or "".
        name_trust: From 0 to 1, how far the class names were trusted, if they were offered.
        unlabelled: What was found in the unlabelled images: an `UnlabelledReport`, with the size of each cluster.
        feature_names: The headers of the DataFrame of vectors that it was fitted on, if it was.
        staged_cost: At the speed `adaptive`, the encoder's expected work on an image, as a share of the full look's.
        removed: The content hashes of the source's examples that `remove` has taken out.
        edited: For each class, how many examples have changed since examples were last held out. None for an older
            file, whose held-out results are never carried over.
        regrouped: How many other examples have changed their groups since then.
    """

    version: str = __version__
    layout: str = ""
    distinct_images: int = 0
    groups: int = 0
    grouped_by_time: int = 0
    grouped_by_looks: int = 0
    group_doubt: str = ""
    name_trust: float | None = None
    unlabelled: dict[str, Any] = field(default_factory=dict)
    feature_names: list[str] | None = None
    staged_cost: float = 1.0
    removed: list[str] = field(default_factory=list)
    edited: list[int] | None = None
    regrouped: int = 0

    @property
    def has_groups(self) -> bool:
        return self.groups < self.distinct_images


@dataclass(frozen=True, eq=False)
class Model:
    """Examples, their audit, and what was fitted to them: a featurizer, a scorer and a rule.

    Attributes:
        audit: Its rows are those of `examples`.
        held_out: What the rule's limits were taken from.
        decisions: The review decisions that shaped `table`, as in the decisions file.
        unknown_clusters: Just after a fit with unlabelled images, the clusters of them that match no class.
        stages: At the speed `adaptive`, the coarse looks that come before the full one.
        reference: (images, dimensions) a sample of the unlabelled images, which stand for those that the model will
            meet. Only the estimate uses it.
        held_out_answers: What a classifier's estimate and counts rest on, once `Task.tested` has worked them out.
        memo: The results of the head's slow steps, which a fit after an edit need not work out again.
    """

    pipeline: Pipeline
    table: ExampleTable
    classes: np.ndarray
    audit: Audit
    scorer: Scorer
    held_out: HeldOut
    rule: Rule
    provenance: Provenance
    decisions: Mapping[str, Any] = field(default_factory=dict)
    unknown_clusters: Sequence[Sequence[Path | int]] = ()
    stages: Sequence[Stage] = ()
    reference: np.ndarray = field(default_factory=no_vectors)
    held_out_answers: HeldOutAnswers | None = None
    memo: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return self.pipeline.task

    @property
    def options(self) -> FitOptions:
        return self.pipeline.options

    @property
    def featurizer(self) -> Featurizer:
        return self.pipeline.featurizer

    @cached_property
    def query_featurizer(self) -> Featurizer:
        """The featurizer for images that the model is to answer. Its vectors may come from a stage."""
        if not self.stages:
            return self.featurizer
        threshold = self.rule.unknown_above
        return StagedFeaturizer.like(self.featurizer, stages=self.stages, scorer=self.scorer, threshold=threshold)

    @cached_property
    def examples(self) -> ExampleTable:
        """The rows of the table that are not excluded."""
        return self.table[~self.table.excluded] if self.table.excluded.any() else self.table

    def with_featurizer(self, featurizer: Featurizer) -> Model:
        """The same model with its featurizer in another place, such as on another device."""
        return replace(self, pipeline=replace(self.pipeline, featurizer=featurizer))

    def with_reference(self, vectors: np.ndarray) -> Model:
        """The model with a sample of these images' embeddings, less any that are its examples.

        Examples with a proposed label stay in the sample. They are the easy images, so the rest alone look too hard.
        """
        own = {vector.tobytes() for vector in self.examples.embeddings[self.examples.labelled_by != LabelledBy.MODEL]}
        fresh = np.array([vector for vector in vectors if vector.tobytes() not in own], np.float32)
        ordered = fresh[np.argsort(sort_key(fresh))] if len(fresh) else no_vectors()
        return replace(self, reference=np.random.default_rng(0).permutation(ordered)[:MOST_REFERENCE])

    def self_contained(self) -> Model:
        """The model for a machine that has neither weights nor cache, without the images that its options name."""
        options, featurizer = replace(self.options, unlabelled=None, others=None), self.featurizer.self_contained()
        return replace(self, pipeline=replace(self.pipeline, options=options, featurizer=featurizer))

    # Limits

    @property
    def false_reject_rate(self) -> float:
        """The rate that was asked for."""
        return asked_rate(self.options)

    @property
    def threshold(self) -> Threshold:
        """The limit of the unknown score, and the share of good inputs that is expected to be rejected."""
        return Threshold(self.rule.unknown_above, self.rule.false_reject_rate)

    def calibrated_by(self, held_out: HeldOut) -> Model:
        rule = self.task.rule.calibrate(held_out, self.options, self.rule.unknown_above)
        return replace(self, held_out=held_out, rule=rule)

    def with_rate(self, false_reject_rate: float) -> Model:
        """The same model with the limits for another rate. Nothing is fitted again."""
        return self._asking(false_reject_rate).calibrated_by(self.held_out)

    def with_threshold(self, value: float) -> Model:
        """The same model with a threshold that was chosen by hand. A later fit aims at the rate that it gives."""
        model = replace(self, rule=self.rule.with_threshold(value, self.held_out))
        rate = model.rule.false_reject_rate
        return model if rate is None else model._asking(min(rate, HIGHEST_RATE))

    def _asking(self, false_reject_rate: float) -> Model:
        check_rate(false_reject_rate)
        options = replace(self.options, false_reject_rate=float(false_reject_rate))
        return replace(self, pipeline=replace(self.pipeline, options=options))

    # Predictions

    def predict(self, features: Features) -> Prediction:
        """Values that are far outside an instrument's scale are unlike every example, and so unknown."""
        if features.vector is None:
            status = Status.UNKNOWN if features.out_of_scale else Status.ERROR
            return self.task.prediction(features.sample.path, status, error=features.error)
        return self.task.predict(self, features)

    def prediction_from(self, path: str | None, outputs: Outputs) -> Prediction:
        probabilities, unknown_score = outputs["probabilities"], float(outputs["unknown_score"])
        closest = self.classes[[probabilities.argmax()]].tolist()[0]
        status, label = (Status.UNKNOWN, None) if self.rule.is_unknown(unknown_score) else (Status.KNOWN, closest)
        answer = path, status, label, closest, self.task.confidence(self, outputs), unknown_score
        return self.task.prediction(*answer, **self.rule.columns(outputs)).keeping(outputs)

    def classify(self, samples: Iterable[Sample | ImageInput]) -> Iterator[Prediction]:
        """Predictions in order, for any number of samples, in constant memory."""
        return map(self.predict, self.query_featurizer.features_of_all(samples))

    def classify_vectors(self, vectors: np.ndarray) -> list[Prediction]:
        return [
            self.prediction_from(None, {"probabilities": probabilities, "unknown_score": unknown_score})
            for probabilities, unknown_score in zip(*self.scorer(vectors), strict=True)
        ]

    def classify_rows(self, rows: ExampleTable) -> list[Prediction]:
        """For readable rows of a table. Where their vectors do not suffice, their patches come from the cache."""
        return self.classify_vectors(rows.embeddings) if self.scorer.takes_vectors else list(self.classify(rows.paths))

    def scores(self, samples: Iterable[Features]) -> Scores:
        """For one or more readable samples."""
        if self.scorer.takes_vectors:
            return self.scorer(np.array([features.vector for features in samples]))
        found = (self.scorer.outputs(features, self.rule) for features in samples)
        probabilities, scores = zip(*((one["probabilities"], one["unknown_score"]) for one in found), strict=True)
        return np.array(probabilities, np.float64), np.array(scores, np.float64)

    # Rows

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of `handful predict`."""
        return self.task.prediction.columns()

    @cached_property
    def probability_columns(self) -> list[str]:
        return [f"probability_{label}" for label in self.classes.tolist()]

    def row(self, prediction: Prediction, detailed: bool = False) -> dict[str, Any]:
        """A row of `handful predict`. A detailed one has the probabilities, and as `drawn` what the task draws."""
        row = {column: getattr(prediction, column) for column in self.columns}
        return row | self.task.beyond_columns(self, prediction, detailed)
