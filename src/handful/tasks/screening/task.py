"""Screening as a task: a classifier whose empty class is given only to frames without an odd spot."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.features.samples import Features, Sample
from handful.heads.patches import TABLE_BYTES
from handful.metrics.estimate import Estimate
from handful.metrics.testing import as_text
from handful.model.events import views_of
from handful.model.model import Model
from handful.model.options import FitOptions, label_text
from handful.model.pipeline import Pipeline
from handful.model.rule import Prediction, Status
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, silent
from handful.report.words import counted, percent, share_text, some_of
from handful.tasks.classification import Classification
from handful.tasks.screening.motion import joined_scenes, scene_of
from handful.tasks.screening.novelty import (
    SAMPLE_SPOTS,
    SPOT,
    SpotFeaturizer,
    even_sample,
    in_spots,
    novelties_of,
    varied_spots,
)
from handful.tasks.screening.rule import ScreeningRule, asked_miss_rate, oddness_of, rule_of, saved, with_screen
from handful.tasks.screening.trials import TRIALS, add_trials
from handful.tasks.task import Listing


@dataclass(frozen=True)
class ScreenedFrame(Prediction):
    """A frame that is closest to the empty class, but is not surely empty, is unknown.

    Attributes:
        novelty: How unlike the empty examples, and how like the others, its oddest spot is.
    """

    novelty: float | None = None


def _called(is_empty: bool, empty: Any) -> dict[str, Any]:
    return {"status": Status.KNOWN, "label": empty} if is_empty else {"status": Status.UNKNOWN, "label": None}


class Screening(Classification):
    """An example's `studies` are its varied spots, and its `patches` are the trials that were made of it."""

    name = "screening"
    answers_in_stages = False  # A small animal needs every patch.
    featurizer, rule, prediction = SpotFeaturizer, ScreeningRule, ScreenedFrame
    merges_near_copies = False  # A small animal is all that tells its frame from an empty one.
    probes_backgrounds = False
    lacks = ("review", "export")

    def check_labels(self, labels: np.ndarray, options: FitOptions) -> None:
        classes, empty = sorted(set(as_text(labels).tolist())), label_text(options.empty)
        if empty not in classes:
            raise InputError(f"There is no example of the empty class {empty!r}: the classes are {some_of(classes)}.")
        if len(classes) < 2:
            raise InputError("A miss rate needs examples that are not empty: add a class of those.")

    def example_table(
        self, pipeline: Pipeline, features: Iterable[Features], labels: np.ndarray, progress: Progress = silent
    ) -> ExampleTable:
        is_empty = as_text(labels) == label_text(pipeline.options.empty)
        tried = set(np.random.default_rng(0).permutation(np.flatnonzero(~is_empty))[: 2 * TRIALS].tolist())
        studies: list[bytes | None] = []
        samples: dict[int, Sample] = {}
        tokens: dict[int, np.ndarray] = {}

        def studied() -> Iterator[Features]:
            for row, one in enumerate(features):
                studies.append(None if one.tokens is None else varied_spots(one.tokens))
                samples[row] = replace(one.sample, decoded=None)  # A clip's frames would fill the memory.
                if row in tried and one.tokens is not None:
                    tokens[row] = one.tokens
                yield one

        table = ExampleTable.of(studied(), labels, sum(pipeline.featurizer.spaces), with_patches=False)
        table = replace(table, studies=objects(studies))
        progress("Trying small animals", 0, None)
        add_trials(table, samples, tokens, np.flatnonzero(is_empty & table.readable), pipeline.featurizer)
        return table

    def kept(self, table: ExampleTable) -> ExampleTable:
        spot = SPOT * table.embeddings.shape[1]
        most = max(TABLE_BYTES // len(table) // spot, 2 * SAMPLE_SPOTS) * spot
        return replace(table, studies=objects(study and study[:most] for study in table.studies))

    def completed(self, model: Model) -> Model:
        return with_screen(model)

    # Predictions

    def predict(self, model: Model, features: Features) -> Prediction:
        """The novelty alone says what is empty, since the classifier often takes a new camera's scene for an animal."""
        assert features.tokens is not None
        empty, named, rule = views_of(model).empty, super().predict(model, features), rule_of(model)
        oddness = oddness_of(model, features.tokens)
        alone, if_still = novelties_of(even_sample(oddness), in_spots(oddness))
        changes: dict[str, Any] = {"novelty": alone}
        outputs = dict(named.outputs)
        if alone < rule.empty_below or if_still < rule.still_below:
            chance = float(outputs["probabilities"][model.classes.tolist().index(empty)])
            changes |= {"closest": empty, "confidence": chance} | _called(alone < rule.empty_below, empty)
            outputs["scene"] = scene_of(oddness)
        elif named.label == empty:
            changes |= _called(False, empty)
        return replace(named, **changes).keeping(outputs)

    def beyond_columns(self, model: Model, prediction: Prediction, detailed: bool) -> dict[str, Any]:
        """A row has a `scene` for as long as its frames may be those of an empty event."""
        return super().beyond_columns(model, prediction, detailed) | {"scene": prediction.outputs.get("scene")}

    def deciding(self, model: Model, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        """An event is empty only if each frame may be, and no spot comes or goes.

        Short of a named view, the oddest frame is the one to see.
        """
        views, scenes = views_of(model), (first["scene"], second["scene"])
        if views.is_named(first) or views.is_named(second):
            return views.best(first, second)
        row = max(first, second, key=lambda row: (not row["scene"], row["novelty"] or 0.0))
        row = row | {"views": views.ranges(first, second)}
        if not all(scenes):
            return row
        if scenes[0][0] == scenes[1][0]:
            scene, change = joined_scenes(*scenes)
            is_empty = change <= rule_of(model).changing_above
        else:  # A photo and a clip of another shape cannot be compared, so each must be empty by itself.
            scene, is_empty = scenes[1], first["status"] == second["status"] == Status.KNOWN
        return row | _called(is_empty, views.empty) | {"scene": scene if is_empty else None}

    def count_listing(self, model: Model, rows: Iterable[Mapping[str, Any]], progress: Progress = silent) -> Listing:
        """What was called empty counts as that, whatever the classifier's probabilities are."""
        empty = views_of(model).empty
        sure = dict(zip(model.probability_columns, (model.classes == empty).astype(float), strict=True))
        settled = ({**row, **sure} if row["label"] is not None and row["label"] == empty else row for row in rows)
        return super().count_listing(model, settled, progress)

    def exported(self, model: Model, size: tuple[int, int] | None) -> None:
        self.check_offers("export")

    # Words

    def summary(self, model: Model, estimate: Estimate | None) -> list[str]:
        rule, lines = rule_of(model), super().summary(model, estimate)
        if rule.miss_rate is None:
            return [*lines, "No frame will be called empty: that needs both empty examples and others."]
        asked, empty = asked_miss_rate(model.options), views_of(model).empty
        lines.append(f"At most about {percent(rule.miss_rate)} of other events will be called {empty}.")
        if rule.miss_rate > asked:
            needed = counted(int(np.ceil(1 / asked)) - 1, "event")
            lines[-1] += f" To promise {percent(asked)}, the examples need {needed} of other classes."
        return [*lines, f"Empty events of these cameras that nobody needs to look at: {share_text(saved(model))}."]

    def option_texts(self, model: Model) -> list[str]:
        return [*super().option_texts(model), f"empty class {model.options.empty}"]

    def description(self, model: Model) -> dict[str, Any]:
        rule = rule_of(model)
        return super().description(model) | {"empty_below": rule.empty_below, "miss_rate": rule.miss_rate}
