"""The limit below which a frame is empty, from examples and trials that were held out.

All that a prediction needs is fitted here, and kept among the model's held-out details, which its file stores.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from handful.heads import HeldOut
from handful.heads.threshold import Threshold, threshold_for
from handful.metrics.tally import Share
from handful.model.events import empty_class
from handful.model.model import Model
from handful.model.options import DEFAULT_MISS_RATE, FitOptions
from handful.model.rule import Rule
from handful.tasks.screening.novelty import SAMPLE_SPOTS, Memory, directions, novelties_of, spots_in
from handful.tasks.screening.trials import trials_in

MOST_SCORED = 400  # examples of each kind, for the limit and for the share of work that it saves
ANIMAL_SPOTS = 2  # The most distant spots of an example that is not empty are taken for its animal.
MOST_CHANGE = 0.25  # of a spot's oddness. Wind and noise stay below this, and a rabbit that turns its head does not.
NEVER = -1e9  # a limit that no novelty is below; JSON has no infinity


@dataclass(frozen=True)
class ScreeningRule(Rule):
    """Beside the classifier's limit, those within which an event is empty.

    Attributes:
        empty_below: A frame is empty if its novelty is below this.
        still_below: A burst in which nothing moves is empty if the novelty that its frames then have is below this.
        changing_above: An event is not empty if a spot's oddness changes by more than this.
        miss_rate: The share of other events that is expected to be called empty at most, or None if none can be.
    """

    empty_below: float = NEVER
    still_below: float = NEVER
    changing_above: float = MOST_CHANGE
    miss_rate: float | None = None

    @classmethod
    def calibrate(cls, held_out: HeldOut, options: FitOptions, default_threshold: float) -> Self:
        """Each limit is the lower of two: that of the examples' other events, and that of the small animals."""
        rule, found = super().calibrate(held_out, options, default_threshold), held_out.details
        if not (len(found.get("other_novelty", ())) and len(found["empty_novelty"])):
            return rule
        rate, tested = asked_miss_rate(options), [found["other_novelty"], found["trial_novelty"]]
        alone, still = (min(limit_for(own[:, kind], rate).value for own in tested if len(own)) for kind in (0, 1))
        return replace(rule, empty_below=alone, still_below=still, miss_rate=limit_for(tested[0][:, 0], rate).rate)


def rule_of(model: Model) -> ScreeningRule:
    assert isinstance(model.rule, ScreeningRule)
    return model.rule


def asked_miss_rate(options: FitOptions) -> float:
    return DEFAULT_MISS_RATE if options.miss_rate is None else options.miss_rate


def limit_for(novelties: Iterable[float], miss_rate: float) -> Threshold:
    """The conformal quantile below which that share of such scores lies. Without any score, nothing lies below it."""
    scores = np.fromiter(novelties, float)
    found = threshold_for(HeldOut(-scores, np.ones(len(scores))), miss_rate, default=0.0)
    return Threshold(-found.value, found.rate)


def with_screen(model: Model) -> Model:
    """The model with the memory of its empty examples, the direction of its animals, and the limits.

    A group of examples is one event. It is scored with a memory and a direction that have not seen it, and so is a
    trial, with regard to both its animal and its host.
    """
    examples, groups = model.examples, model.audit.group
    width, is_empty = examples.embeddings.shape[1], examples.labels == empty_class(model)
    # An empty example that the audit doubts may hold an animal. A doubted animal may just be small, so it counts.
    empty = np.flatnonzero(examples.readable & is_empty & ~model.audit.suspect)
    others = np.flatnonzero(examples.readable & ~is_empty)
    memory = Memory.of(examples.studies[empty].tolist(), groups[empty].tolist(), width)

    def frames(rows: np.ndarray) -> Iterator[tuple[int, list[tuple[np.ndarray, np.ndarray]]]]:
        """For some of the groups, the spots of each frame and their distances."""
        members = defaultdict(list)
        for row in rows.tolist():
            members[int(groups[row])].append(spots_in(examples.studies[row], width))
        for group, own in list(members.items())[:: len(rows) // MOST_SCORED + 1]:
            yield group, [(spots, memory.distances(spots, group)) for spots in own]

    other_events = dict(frames(others))
    animals = np.array([_animal_in(event) for event in other_events.values()]).reshape(-1, width)
    discriminant, without = np.zeros(width, np.float32), {}
    if len(animals) > 1:
        discriminant = memory.discriminants(animals.mean(0))
        rests = (animals.sum(0) - animals) / (len(animals) - 1)
        without = dict(zip(other_events, memory.discriminants(rests), strict=True))

    def novelty(spots: np.ndarray, distances: np.ndarray, group: int) -> tuple[float, float]:
        """At most those of the frame that the spots were kept of."""
        oddness = memory.oddness(spots, without.get(group, discriminant), distances)
        return novelties_of(oddness[:SAMPLE_SPOTS], oddness[SAMPLE_SPOTS:])

    def of_event(group: int, event: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        return np.asarray(np.max([novelty(*frame, group) for frame in event], axis=0))

    group_of = dict(zip(examples.hashes, groups.tolist(), strict=True))
    novelties = {
        "other": [of_event(group, event) for group, event in other_events.items()],
        "empty": [of_event(group, event) for group, event in frames(empty)],
        "trial": [
            novelty(spots, memory.distances(spots, group_of.get(host)), int(groups[row]))
            for row in others.tolist()
            for host, spots in trials_in(examples.patches[row] or b"", width)
        ],
    }
    details = {f"{kind}_novelty": np.array(values, float).reshape(-1, 2) for kind, values in novelties.items()}
    details |= {"memory": memory.patches, "discriminant": discriminant}
    return model.calibrated_by(replace(model.held_out, details={**model.held_out.details, **details}))


def _animal_in(event: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The mean over an event's frames of their most distant spots."""
    oddest = [spots[np.argsort(-distances.mean(1), kind="stable")[:ANIMAL_SPOTS]] for spots, distances in event]
    return np.asarray(directions(np.concatenate(oddest)).mean((0, 1)))


_memories: WeakKeyDictionary[Model, Memory] = WeakKeyDictionary()


def oddness_of(model: Model, tokens: np.ndarray) -> np.ndarray:
    """Of a frame's (rows, columns, width) patches."""
    found = model.held_out.details
    memory = _memories.setdefault(model, Memory(found["memory"]))
    return memory.oddness(tokens, found["discriminant"], memory.distances(tokens))


def saved(model: Model) -> Share:
    """The share of the examples' empty events that is below the limit."""
    return Share.of(model.held_out.details["empty_novelty"][:, 0] < rule_of(model).empty_below)
