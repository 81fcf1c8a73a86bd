"""Screening as a task: a classifier whose empty class is given only to frames without an odd spot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from handful.errors import InputError
from handful.features.samples import Features, Sample
from handful.heads.patches import TABLE_BYTES
from handful.heads.threshold import Threshold
from handful.metrics.estimate import Estimate
from handful.metrics.tally import Share
from handful.metrics.testing import as_text
from handful.model.events import empty_class, view_weight
from handful.model.model import Model
from handful.model.options import DEFAULT_MISS_RATE, FitOptions, label_text
from handful.model.pipeline import Pipeline
from handful.model.rule import Prediction, Status
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, silent
from handful.report.words import counted, percent, share_text, some_of
from handful.tasks.classification import Classification
from handful.tasks.screening.novelty import SAMPLE_SPOTS, Memory, SpotFeaturizer, limit_for, spots_in, varied_spots
from handful.tasks.screening.trials import TRIALS, add_trials, trials_in
from handful.tasks.task import Listing

MOST_SCORED = 400  # examples of each kind, for the limit and for the share of work that it saves


@dataclass(frozen=True)
class ScreenedFrame(Prediction):
    """A frame that is closest to the empty class, but is not surely empty, is unknown.

    Attributes:
        novelty: How unlike every empty example its oddest spot is.
    """

    novelty: float | None = None


class Screen:
    """What follows from a model's table: the memory of its empty examples, and the limit on the novelty.

    Attributes:
        events: The limit that the examples of other classes give. A group of them is one event.
        trials: The limit that the small animals give.
    """

    def __init__(self, model: Model) -> None:
        self._examples, self._groups = examples, groups = model.examples, model.audit.group
        self._width = examples.embeddings.shape[1]
        self.empty = empty_class(model)
        is_empty = examples.labels == self.empty
        # An empty example that the audit doubts may hold an animal. A doubted animal may just be small, so it counts.
        self._empty_rows = np.flatnonzero(examples.readable & is_empty & ~model.audit.suspect)
        self.memory = Memory(
            examples.studies[self._empty_rows].tolist(), groups[self._empty_rows].tolist(), self._width
        )
        rate = DEFAULT_MISS_RATE if model.options.miss_rate is None else model.options.miss_rate
        others = np.flatnonzero(examples.readable & ~is_empty)
        self.events = limit_for(self._of_events(others), rate)
        group_of = dict(zip(examples.hashes, groups.tolist(), strict=True))
        trials = (trial for kept in filter(None, examples.patches[others]) for trial in trials_in(kept, self._width))
        self.trials: Threshold = limit_for((self.memory.of_spots(s, group_of.get(host)) for host, s in trials), rate)
        self.limit = min(self.events.value, self.trials.value if self.trials.rate is not None else np.inf)
        if not len(self._empty_rows):
            self.limit = -np.inf

    def _of_events(self, rows: np.ndarray) -> list[float]:
        """Each group's highest novelty, with that group left out of the memory."""
        members = defaultdict(list)
        for row in rows.tolist():
            members[int(self._groups[row])].append(row)
        chosen = list(members.items())[:: len(rows) // MOST_SCORED + 1]
        studies = self._examples.studies
        return [
            max(self.memory.of_spots(spots_in(studies[row], self._width), group) for row in own)
            for group, own in chosen
        ]

    def saved(self) -> Share:
        """The share of empty events that is below the limit."""
        passed = np.array(self._of_events(self._empty_rows)) < self.limit
        return Share.of(passed, np.arange(len(passed)))


_screens: WeakKeyDictionary[Model, Screen] = WeakKeyDictionary()


def screen_of(model: Model) -> Screen:
    if model not in _screens:
        _screens[model] = Screen(model)
    return _screens[model]


class Screening(Classification):
    """An example's `studies` are its varied spots, and its `patches` are the trials that were made of it."""

    name = "screening"
    answers_in_stages = False  # A small animal needs every patch.
    featurizer, prediction = SpotFeaturizer, ScreenedFrame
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
        spot = 4 * table.embeddings.shape[1]
        most = max(TABLE_BYTES // len(table) // spot, 2 * SAMPLE_SPOTS) * spot
        return replace(table, studies=objects(study and study[:most] for study in table.studies))

    # Predictions

    def predict(self, model: Model, features: Features) -> Prediction:
        """The novelty alone says what is empty, since the classifier often takes a new camera's scene for an animal."""
        assert features.tokens is not None
        screen, named = screen_of(model), super().predict(model, features)
        novelty = screen.memory.of_frame(features.tokens)
        changes: dict[str, Any] = {"novelty": novelty}
        if novelty < screen.limit:
            chance = float(named.outputs["probabilities"][model.classes.tolist().index(screen.empty)])
            changes |= {"status": Status.KNOWN, "label": screen.empty, "closest": screen.empty, "confidence": chance}
        elif named.label == screen.empty:
            changes |= {"status": Status.UNKNOWN, "label": None}
        return replace(named, **changes).keeping(named.outputs)

    def deciding(self, model: Model, first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
        """An event is empty only if all its frames are. Short of a named view, the oddest frame is the one to see."""

        def weight(row: dict[str, Any]) -> tuple[float, ...]:
            if row["status"] == Status.KNOWN and row["label"] != screen_of(model).empty:
                return view_weight(model, row)
            return row["status"] != Status.KNOWN, row["novelty"] or 0.0

        return max(first, second, key=weight)

    def count_listing(self, model: Model, rows: Iterable[Mapping[str, Any]], progress: Progress = silent) -> Listing:
        """What was called empty counts as that, whatever the classifier's probabilities are."""
        empty = screen_of(model).empty
        sure = dict(zip(model.probability_columns, (model.classes == empty).astype(float), strict=True))
        settled = ({**row, **sure} if row["label"] is not None and row["label"] == empty else row for row in rows)
        return super().count_listing(model, settled, progress)

    def exported(self, model: Model, size: tuple[int, int] | None) -> None:
        self.check_offers("export")

    # Words

    def summary(self, model: Model, estimate: Estimate | None) -> list[str]:
        screen, lines = screen_of(model), super().summary(model, estimate)
        if screen.empty is None or screen.events.rate is None:
            return [*lines, "No frame will be called empty: that needs both empty examples and others."]
        asked, saved = model.options.miss_rate or DEFAULT_MISS_RATE, screen.saved()
        lines.append(f"At most about {percent(screen.events.rate)} of other events will be called {screen.empty}.")
        if screen.events.rate > asked:
            needed = counted(int(np.ceil(1 / asked)) - 1, "event")
            lines[-1] += f" To promise {percent(asked)}, the examples need {needed} of other classes."
        return [*lines, f"Empty events of these cameras that nobody needs to look at: {share_text(saved)}."]

    def option_texts(self, model: Model) -> list[str]:
        return [*super().option_texts(model), f"empty class {model.options.empty}"]

    def description(self, model: Model) -> dict[str, Any]:
        screen = screen_of(model)
        return super().description(model) | {"empty_below": max(screen.limit, -1.0), "miss_rate": screen.events.rate}
