"""The detector as a head: it audits the boxes, fits without the bad ones, and tests itself on held-out frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy
from array_api_compat import array_namespace
from safetensors.numpy import load

from handful.boxes import SAME_OBJECT, areas, intersections, iou, match
from handful.heads.base import NO_CLASS, Array, Fit, Head, HeldOut
from handful.heads.examples import Examples, number_by_appearance
from handful.heads.objects import network
from handful.heads.objects.learning import View, learn, smallest_size
from handful.heads.objects.naming import SURE, Contents, bank_of, check_labels, held_out_outputs, learn_names
from handful.heads.objects.network import Found, Level

MOST_FOLDS = 10
FIRST_ROUNDS, LATER_ROUNDS = 2, 4  # of checking the labels: before a detector has judged the boxes, and after
MOST_WEIGHT = 6  # of an object of a rare class
MOST_GAIN, GAIN_MARGIN = 2.5, 0.9  # A class that lies within the margin of the others is left alone.
LEAST_SCORE = 0.1  # of the threshold; below this a candidate is noise
THRESHOLDS, SCORE_BLUR = np.linspace(LEAST_SCORE, 0.95, 171), 0.02
SLOPES, MISSING_SHARES = (10, 20, 40, 80, 160), (0.01, 0.03, 0.1, 0.2, 0.3)
MISSING_DOUBT = 10  # the log likelihood by which a share of 1 would have to be the better explanation
FLUKE = 0.01  # the chance that a candidate of any score happens to fit a box
STRAY_SUPPORT = 0.3  # A box with under this share of its class's usual support is stray.
FULL_SUPPORT, LEAST_TRUST = 0.9, 0.01  # With under this share of its size's usual support, a box teaches names less.
NEARBY = 0.1  # the IoU from which a found box is about the same object as a drawn one
APART, TOUCHING = 0.2, 0.4  # IoUs under which a found box is about another object than a drawn one
OUTPUTS: dict[str, list[int | str]] = {
    "boxes": ["objects", 4],
    "object_score": ["objects"],
    "probabilities": ["objects", "classes"],
    "unknown_score": ["objects"],
}
PLAIN, MIRRORED, SMALLER, RESCALED = "plain", "mirrored", "smaller", "rescaled"
"""The views of a frame. Examples may have the first three, of which the third is mirrored too."""


class EncodedFrame(NamedTuple):
    """What the featurizer makes of a frame: its (width, height), and each view's levels, the finest first."""

    size: np.ndarray
    views: dict[str, list[np.ndarray]]

    @classmethod
    def of(cls, content: bytes) -> "EncodedFrame":
        arrays, views = load(content), dict[str, list[np.ndarray]]()
        for view in (PLAIN, MIRRORED, SMALLER, RESCALED):
            if levels := sum(name.startswith(view) for name in arrays):
                views[view] = [arrays[f"{view}/{number}"] for number in range(levels)]
        return cls(arrays["size"], views)


@dataclass(frozen=True, kw_only=True)
class BoxedExamples(Examples):
    """One row a box. `duplicate_group` numbers the frames from 0, and `patches` holds each frame's `EncodedFrame`.

    Attributes:
        boxes: (examples, 4) in pixels. Where the label is `NO_CLASS`, it is a region, or NaN for an empty frame.
    """

    boxes: np.ndarray


class Candidates(NamedTuple):
    """What was found in the example frames, each by a detector that had not seen it.

    Attributes:
        frame: (candidates,) the number of its frame.
        boxes: (candidates, 4) in shares of the frame.
        matched: (candidates,) the example that it stands for, or -1.
        overlap: (candidates,) its greatest IoU with any drawn box.
        alone: (candidates,) whether no drawn box can be about the same object.
    """

    frame: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    contents: np.ndarray
    matched: np.ndarray
    overlap: np.ndarray
    alone: np.ndarray


def count_threshold(scores: np.ndarray, objects: int) -> float:
    """The score above which there are as many candidates as objects, so that a count is right on average.

    Each score is blurred a little. A threshold among many scores costs as much as a small error of the count, so
    that one missing box does not move it out of a clear gap and into the objects.
    """
    scores, costs = np.append(scores, np.zeros(objects + 1)), []
    for tried in THRESHOLDS:
        above = scipy.special.expit((scores - tried) / SCORE_BLUR)
        costs.append((above.sum() - objects) ** 2 + 4 * (above * (1 - above)).sum())
    return float(THRESHOLDS[np.argmin(costs)])


def class_gains(candidates: Candidates, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(classes,) factors that lift the scores of a class that is found less surely, so that one threshold suits all.

    No class is lifted so far that more of it would be counted than the examples' `labels` hold.
    """
    found, gains = candidates.matched >= 0, np.ones(probabilities.shape[1], np.float32)
    scores, drawn_as, closest = candidates.scores[found], labels[candidates.matched[found]], probabilities.argmax(1)
    threshold = count_threshold(candidates.scores, int((labels != NO_CLASS).sum()))
    for label in np.setdiff1d(drawn_as, [NO_CLASS]):
        own = scores[drawn_as == label]
        wanted = GAIN_MARGIN * (np.median(scores) / np.median(own)) ** (len(own) / (len(own) + 1))
        allowed = threshold / count_threshold(candidates.scores[closest == label], int((labels == label).sum()))
        gains[label] = min(wanted, allowed)
    return gains.clip(1, MOST_GAIN)


class ObjectHead(Head):
    """Its `held_out` has the unknown scores of the objects that were found, and these details of every candidate.

    `frame`, `boxes`, `scores` and `matched` are those of `Candidates`. `classes` is the class that it was taken for,
    `unknown` its unknown score, and `unboxed` the suspicion that it is an object which nobody boxed. Beside these,
    `min_score` holds the threshold.
    """

    name = "objects"
    default_threshold = 1.0
    knows_groups = needs_patches = True

    def __init__(self, spaces: tuple[int, ...], levels: int) -> None:
        super().__init__(spaces)
        self.levels = levels

    def fit(self, examples: Examples) -> Fit:
        assert isinstance(examples, BoxedExamples)
        frames = _Frames(examples)
        labels, is_object = examples.labels, examples.labels != NO_CLASS
        checked = is_object & frames.has_classmates()
        doubted = checked & ~examples.confirmed
        # The labels are checked first, because a rare class's boxes count for more and are judged beside each other.
        contents = frames.contents()
        first_believed = check_labels(contents, labels, frames.fold, is_object * 1.0, doubted, FIRST_ROUNDS).mended()
        states, candidates = frames.cross_validate(first_believed)
        support, unboxed = frames.support(candidates), unboxed_suspicion(candidates)
        # Stray boxes resemble each other, and could take over a rare class. So the labels are now checked afresh.
        trust = np.zeros(len(labels))
        trust[is_object] = np.where(doubted[is_object], trust_in(frames.boxes[is_object], support[is_object]), 1)
        beliefs = check_labels(contents, labels, frames.fold, trust, doubted, LATER_ROUNDS)
        # A box that is not found as it was drawn, and does not look like its class, is likelier stray than mislabelled.
        was_missed = ~np.isin(np.arange(len(labels)), candidates.matched)
        stray = doubted * np.maximum(stray_suspicion(support, beliefs.mended()), beliefs.wrong * was_missed)
        misdrawn = doubted * frames.misdrawn_suspicion(candidates)
        believed = np.where(np.maximum(stray, misdrawn) > SURE, NO_CLASS, beliefs.mended())
        trusted = believed != NO_CLASS
        if (believed != first_believed).any() or (unboxed > SURE).any():
            states, candidates = frames.cross_validate(believed, [part[unboxed > SURE] for part in candidates[:2]])
        class_weights = learn_names(contents, beliefs, frames.fold, trust * trusted)
        logits = held_out_outputs(candidates.contents, frames.frame_fold[candidates.frame], class_weights)
        probabilities = scipy.special.softmax(logits, axis=1)
        gains = class_gains(candidates, probabilities, believed)
        candidates = candidates._replace(scores=(candidates.scores * (probabilities @ gains)).clip(0, 1))
        means, known = contents.means(len(labels)), checked & (believed == labels)
        state = states[-1] | {"class_weights": class_weights[-1], "class_gains": gains}
        return Fit(
            state | bank_of(means[trusted], believed[trusted]),
            suspicion=np.max([stray, misdrawn, beliefs.wrong], axis=0),
            believed=believed,
            checked=checked | ~is_object,
            details={"stray": stray, "badly_drawn": misdrawn, "wrong_label": beliefs.wrong},
            held_out=frames.held_out(candidates, probabilities.argmax(1), means, believed, known),
        )

    def score(self, state: Mapping[str, Array], queries: Sequence[Array]) -> Any:
        """The `OUTPUTS` for the levels of one frame. Boxes are in shares of its width and height."""
        boxes, scores, contents = network.detect(state, [Level.of(tokens) for tokens in queries])
        xp, probabilities = array_namespace(boxes), network.class_probabilities(state, contents)
        scores = xp.minimum(scores * (probabilities @ state["class_gains"]), 1)
        order = network.suppress(boxes, scores, 1)  # This drops nothing, and sorts.
        outputs = boxes, scores, probabilities, network.unknown_scores(state, contents)
        return tuple(xp.take(output, order, axis=0) for output in outputs)

    def graph(self, state: Mapping[str, np.ndarray]) -> bytes:
        from handful.graphs.builder import GraphBuilder, tensor  # onnx is slow to import
        from handful.graphs.tracing import Traced

        graph, names = GraphBuilder(), [f"level_{number}" for number in range(self.levels)]
        results = self.score(state, [Traced(graph, name, np.int8) for name in names])
        inputs = [tensor(name, np.int8, [f"{name}_rows", f"{name}_columns", network.WIDTH]) for name in names]
        outputs = [
            tensor(graph.rename(result.name, name), np.float32, shape)
            for result, (name, shape) in zip(results, OUTPUTS.items(), strict=True)
        ]
        return bytes(graph.model(inputs, outputs).SerializeToString())


def trust_in(boxes: np.ndarray, support: np.ndarray) -> np.ndarray:
    """(boxes,) up to 1, by each one's support beside that of the boxes of about its size. Their labels have no say."""
    steps, usual = np.round(np.log2(areas(boxes)) * 2), np.zeros(len(boxes))  # Four steps double a box's sides.
    for step in np.unique(steps):
        usual[steps == step] = np.median(support[np.abs(steps - step) <= 2])
    return np.clip(((support + 0.01) / (FULL_SUPPORT * usual + 0.01)) ** 8, LEAST_TRUST, 1)


def stray_suspicion(support: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(examples,) from 0 to 1, by how little was found in each box, beside what is usual for its class."""
    usual = np.zeros(len(support))
    for label in np.unique(labels):
        usual[labels == label] = np.median(support[labels == label])
    # Where a class is hardly ever found, finding nothing says nothing.
    return np.asarray((usual > LEAST_SCORE) / (1 + ((support + 0.01) / (STRAY_SUPPORT * usual + 0.01)) ** 4))


def unboxed_suspicion(candidates: Candidates) -> np.ndarray:
    """For a candidate that is `alone`, the chance that it is an object all the same; otherwise 0.

    This is learning from positive and unlabelled data (Elkan and Noto 2008). The chance of being an object is logistic
    in the score, and some share of the objects lacks a box. The result is the mean over a grid of those three numbers.
    Candidates that touch a box have no say in them, since many are mere echoes of that box's object.
    """
    boxed, alone = candidates.matched >= 0, candidates.alone & (candidates.scores >= LEAST_SCORE)
    slope, middle, missing = (part.reshape(-1, 1) for part in np.meshgrid(SLOPES, THRESHOLDS[::5], MISSING_SHARES))
    drawn, other = (scipy.special.expit(slope * (candidates.scores[rows] - middle)) for rows in (boxed, alone))
    no_box = 1 - (1 - missing) * other
    of_others = np.log(no_box[:, candidates.overlap[alone] < APART]).sum(1)
    likelihood = np.log((1 - missing) * drawn + FLUKE).sum(1) + of_others - MISSING_DOUBT * missing[:, 0]
    suspicion = np.zeros(len(boxed))
    suspicion[alone] = scipy.special.softmax(likelihood) @ (missing * other / no_box)
    return suspicion


class _Frames:
    """The examples, frame by frame, in folds that keep each group of frames whole."""

    def __init__(self, examples: BoxedExamples) -> None:
        assert examples.patches is not None
        self.labels, self.frame = examples.labels, examples.duplicate_group
        first = np.unique(self.frame, return_index=True)[1]
        self.encoded = [EncodedFrame.of(content) for content in examples.patches[first]]
        self.boxes = examples.boxes / np.tile([frame.size for frame in self.encoded], 2)[self.frame]
        self.rows = [np.flatnonzero((self.frame == n) & ~np.isnan(self.boxes[:, 0])) for n in range(len(first))]
        # The groups with objects are dealt out first, so that no fold has all of them.
        order, self.fold = np.argsort(self.labels == NO_CLASS, kind="stable"), np.empty(len(examples), int)
        self.fold[order] = number_by_appearance(examples.group_ids[order]) % MOST_FOLDS
        self.frame_fold = self.fold[first]
        patches = np.array([np.prod(frame.views[PLAIN][0].shape[:2]) for frame in self.encoded])
        self.smallest = smallest_size(np.sqrt(areas(self.boxes) * patches[self.frame])[self.labels != NO_CLASS])

    def has_classmates(self) -> np.ndarray:
        """(examples,) whether another fold has a box of the same class."""
        pairs = np.unique(np.column_stack([self.labels, self.fold]), axis=0)
        return np.bincount(pairs[:, 0] + 1)[self.labels + 1] > 1

    def _views(self, weights: np.ndarray, ignored: Sequence[np.ndarray] = ()) -> list[tuple[int, str, View]]:
        """Each view with its frame and its name. `ignored` are the frames and the boxes of further regions."""
        views = []
        for number, (frame, rows) in enumerate(zip(self.encoded, self.rows, strict=True)):
            regions = ignored[1][ignored[0] == number] if ignored else np.zeros((0, 4))
            boxes, its_weights = (
                np.vstack([self.boxes[rows], regions]),
                np.append(weights[rows], np.zeros(len(regions))),
            )
            for name, tokens in frame.views.items():
                seen = boxes if name == PLAIN else np.abs([1, 0, 1, 0] - boxes[:, [2, 1, 0, 3]])
                views.append((number, name, View(tokens, self.frame_fold[number], seen, its_weights, self.smallest)))
        return views

    def contents(self) -> Contents:
        frames, names, views = zip(*self._views(np.ones(len(self.labels))), strict=True)
        return Contents.of(views, [self.rows[frame] for frame in frames], [name != PLAIN for name in names])

    def cross_validate(
        self, labels: np.ndarray, ignored: Sequence[np.ndarray] = ()
    ) -> tuple[list[dict[str, np.ndarray]], Candidates]:
        """Learn from the boxes that have a class in `labels`. All that were drawn are used to judge the candidates."""
        trusted = labels != NO_CLASS
        counts = np.bincount(labels[trusted], minlength=self.labels.max() + 1).clip(1)
        views = self._views(trusted * np.sqrt(counts.max() / counts).clip(1, MOST_WEIGHT)[labels], ignored)
        states, maps = learn([view for _, _, view in views], self.fold.max() + 1)
        parts = [
            self._judged(frame, network.detect(states[view.fold], view.levels, its_maps))
            for (frame, name, view), its_maps in zip(views, maps, strict=True)
            if name == PLAIN
        ]
        return states, Candidates(*map(np.concatenate, zip(*parts, strict=True)))

    def _judged(self, frame: int, found: Found) -> Candidates:
        """A candidate that lies in a region and stands for no object is dropped."""
        rows = self.rows[frame]
        objects, regions = rows[self.labels[rows] != NO_CLASS], self.boxes[rows[self.labels[rows] == NO_CLASS]]
        overlaps = iou(found.boxes, self.boxes[objects])
        matched = np.append(objects, -1)[match(overlaps)]
        covered = intersections(found.boxes[:, None], regions[None]).max(1, initial=0) / areas(found.boxes)
        # Objects may touch, so a box that has a candidate of its own leaves more room for another beside it.
        alone = (overlaps < np.where(np.isin(objects, matched), TOUCHING, APART)).all(1)
        candidates = Candidates(np.full(len(matched), frame), *found, matched, overlaps.max(1, initial=0), alone)
        return Candidates(*(part[(matched >= 0) | (covered < SAME_OBJECT)] for part in candidates))

    def _beside(self, candidates: Candidates) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each frame: its examples, its candidates, and the IoU of the ones with the others."""
        found = [np.flatnonzero(candidates.frame == frame) for frame in range(len(self.rows))]
        pairs = zip(self.rows, found, strict=True)
        return [(rows, own, iou(self.boxes[rows], candidates.boxes[own])) for rows, own in pairs]

    def support(self, candidates: Candidates) -> np.ndarray:
        """(examples,) the best score of what was found in each box, less where that fits the box badly."""
        support = np.zeros(len(self.labels))
        for rows, own, overlaps in self._beside(candidates):
            support[rows] = (candidates.scores[own] * (overlaps / SAME_OBJECT).clip(0, 1)).max(1, initial=0)
        return support

    def misdrawn_suspicion(self, candidates: Candidates) -> np.ndarray:
        """(examples,) high for a box that stands for no candidate, and lies askew on a sure one that has no box."""
        suspicion, drawn = np.zeros(len(self.labels)), np.sort(candidates.scores[candidates.matched >= 0])
        sureness = np.searchsorted(drawn, candidates.scores) / (len(drawn) + 1) * (candidates.matched < 0)
        for rows, own, overlaps in self._beside(candidates):
            askew = (overlaps > NEARBY) * ((SAME_OBJECT - overlaps) / NEARBY).clip(0, 1)
            suspicion[rows] = (np.sqrt(sureness[own]) * askew).max(1, initial=0)
        suspicion[candidates.matched[candidates.matched >= 0]] = 0
        return suspicion * len(drawn) / max((self.labels != NO_CLASS).sum(), 1)  # A poor detector is no judge.

    def held_out(
        self, candidates: Candidates, classes: np.ndarray, means: np.ndarray, believed: np.ndarray, known: np.ndarray
    ) -> HeldOut:
        """The candidates that stand for `known` examples give the unknown scores."""
        unboxed = unboxed_suspicion(candidates)
        min_score = count_threshold(candidates.scores, int((self.labels != NO_CLASS).sum() + (unboxed > SURE).sum()))
        fold = self.frame_fold[candidates.frame]
        unknown = np.zeros(len(fold))
        for number in np.unique(fold):
            own, rest = fold == number, (believed != NO_CLASS) & (self.fold != number)
            if rest.any():
                unknown[own] = network.unknown_scores(bank_of(means[rest], believed[rest]), candidates.contents[own])
        tested = (candidates.matched >= 0) & known[candidates.matched] & (candidates.scores >= min_score)
        details = {name: getattr(candidates, name) for name in ("frame", "boxes", "scores", "matched")}
        details |= {"classes": classes, "unknown": unknown, "unboxed": unboxed}
        return HeldOut(unknown[tested], np.ones(tested.sum()), details | {"min_score": np.array([min_score])})
