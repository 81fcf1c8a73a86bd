"""The `calibrated` head: weighs the spaces, audits the examples, and sums them up for the scorer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files

import numpy as np
from array_api_compat import array_namespace
from safetensors.numpy import load

from handful.heads.base import NO_CLASS, Array, Examples, Fit, Head, HeldOut
from handful.heads.calibrated.arrangement import arrange
from handful.heads.calibrated.layers import Layers
from handful.heads.calibrated.parallel import side_by_side
from handful.heads.calibrated.scorer import evidence, judge
from handful.heads.calibrated.subtasks import MOST_CLASSES, audit_in_parts
from handful.heads.calibrated.summary import frame, place, summarise
from handful.heads.calibrated.weighing import describe, join, weigh
from handful.heads.spaces import softmax, split

WEIGHTS_FILE = "weights.safetensors"
FLAG_ABOVE = 0.45  # of suspicion; on validation classes, this finds more bad examples than 0.5 at a better F1
LEAST_MASS = 0.6  # examples that a class keeps, even if the audit doubts them all
MOST_PAIRS = 50_000  # of a query and a class, in memory at once
MOST_DENSE = 1_000_000  # beliefs in a state; beyond that, it lists each class's members
MOST_LISTED = 100_000
LEAVE_ONE_OUT = 64  # examples; more are held out in folds
FOLDS = 10
ENOUGH_HELD_OUT = 1_500
HANDICAP = 0.2  # in log odds, measured on validation classes; it fades beyond `HANDICAP_SIZE` examples a class
HANDICAP_SIZE = 10


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    stored = load(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return {name: weight.astype(np.float64) for name, weight in stored.items()}


@dataclass(frozen=True)
class CalibratedFit(Fit):
    """A `Fit` that keeps what holding out needs: each distinct image's coordinates (E, R) and beliefs (E, C)."""

    coordinates: np.ndarray
    belief: np.ndarray


def _answer(layers: Layers, state: Mapping[str, Array], coordinates: Array, outside: Array) -> tuple[Array, Array]:
    """Class probabilities and the chance of "unknown". NumPy works in batches that bound its memory."""
    xp = array_namespace(coordinates)
    batch = max(1, MOST_PAIRS // (state["mass"].shape[-1] + state["lengths"].shape[-1] // 100))
    if isinstance(coordinates, np.ndarray) and coordinates.ndim == 2 and len(coordinates) > batch:
        starts = range(0, len(coordinates), batch)
        parts = [_answer(layers, state, coordinates[i : i + batch], outside[i : i + batch]) for i in starts]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    blocks, unknown = judge(layers, state, *evidence(state, coordinates, outside))
    return softmax(blocks[-1]), 1 / (1 + xp.exp(-xp.clip(unknown, -50.0, 50.0)))


def _keep_classes(belief: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The beliefs, with each class that has lost its examples given back the likeliest of them."""
    lacking = np.maximum(LEAST_MASS - belief.sum(0), 0)
    kept = belief.copy()
    kept[np.where(given > 0, belief, -1).argmax(0), np.arange(len(lacking))] += lacking
    return kept / kept.sum(1, keepdims=True).clip(1)


def _list_members(belief: np.ndarray) -> dict[str, np.ndarray]:
    """Large beliefs (E, C) as the M likeliest `members` (M C,) of each class and their weights (M, C)."""
    if belief.size <= MOST_DENSE:
        return {"belief": belief}
    count = min((belief > 0.01).sum(0).max(), MOST_LISTED // belief.shape[1])
    members = np.argsort(-belief, axis=0, kind="stable")[:count]
    listed = np.take_along_axis(belief, members, axis=0)
    return {"members": members.ravel(), "belief": listed * belief.sum(0) / listed.sum(0)}


def _reconsider(layers: Layers, coordinates: np.ndarray, belief: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The beliefs after the scorer has compared each doubted example with all classes, not only with its group."""
    upheld = belief * (given > 0)
    doubt = 1 - upheld.sum(1, keepdims=True)
    asked = doubt[:, 0] > FLAG_ABOVE
    if not asked.any():
        return belief
    kept = _keep_classes(belief * ~asked[:, None], given)
    state = summarise(coordinates, kept, 1.0 * kept.any(1, keepdims=True)) | _list_members(kept)
    chances, unknown = _answer(layers, state, coordinates[asked], np.zeros((asked.sum(), 1)))
    belief = belief.copy()
    belief[asked] = upheld[asked] + doubt[asked] * (1 - unknown[:, None]) * chances * (given[asked] == 0)
    return belief


class CalibratedHead(Head):
    """A network that sees only how vectors lie to each other, and so serves any encoder and any class sizes.

    A suspicion is the chance that an example does not show its label. An unknown score is the chance that a query is
    of no known class, if half of all queries are.
    """

    name = "calibrated"
    default_threshold = 0.75  # rejects 5% of known queries on validation tasks with one example a class

    @property
    def weights(self) -> Mapping[str, np.ndarray]:
        return shipped_weights()

    def weigh_spaces(self, parts: list[np.ndarray], given: np.ndarray) -> np.ndarray:
        """(spaces,) the weight of each space's cosine."""
        if len(parts) == 1:
            return np.ones(1)
        return weigh(Layers(self.weights), np.stack([describe(part, given) for part in parts]))

    def fit(self, examples: Examples) -> CalibratedFit:
        layers, arranged = Layers(self.weights), arrange(examples)
        given, parts = arranged.given, split(arranged.embeddings, self.spaces)
        scales = np.sqrt(self.weigh_spaces(parts, given))
        vectors = join(parts, scales)
        axes = frame(vectors)
        coordinates = place(axes, vectors)[0]
        belief = audit_in_parts(layers, vectors, given, arranged.certain)
        if examples.n_classes > MOST_CLASSES:
            belief = _reconsider(layers, coordinates, belief, given)
        kept = _keep_classes(belief, given)
        state = summarise(coordinates, kept, np.ones((len(kept), 1))) | _list_members(kept) | axes
        state |= {name: weight for name, weight in self.weights.items() if name.startswith("scorer.")}
        state |= {"scales": scales, "columns": arranged.columns}

        shows = belief[arranged.rows][:, arranged.columns]
        own = np.arange(len(examples)), examples.labels
        suspicion = np.where(examples.confirmed, 0.0, np.clip(1 - shows[own], 0, 1))
        none = 1 - shows.sum(1)
        shows[own] = -1
        instead = np.where(shows.max(1) > none, shows.argmax(1), NO_CLASS)
        # Of copies with different labels, one is not corrected to another that is doubted too.
        borne = given[arranged.rows, arranged.columns[instead]] > 0
        unsettled = (instead != NO_CLASS) & borne & (1 - shows.max(1) > FLAG_ABOVE)
        flagged = (suspicion > FLAG_ABOVE) & ~unsettled
        checked = flagged | (np.bincount(examples.labels)[examples.labels] >= 3)
        return CalibratedFit(state, suspicion, np.where(flagged, instead, examples.labels), checked, coordinates, kept)

    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, Array]:
        vectors = join(split(queries, self.spaces), state["scales"])
        chances, unknown = _answer(Layers(state), state, *place(state, vectors))
        return array_namespace(chances).take(chances, state["columns"], axis=-1), unknown

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        """Score each likely member of a class against a summary of the other examples. The audit is not repeated."""
        if not isinstance(fit, CalibratedFit):
            fit = self.fit(examples)
        weights, shown = fit.belief.sum(1), fit.belief.argmax(1)
        company = fit.belief.sum(0)[shown] - fit.belief.max(1)
        asked = np.flatnonzero((weights > 0.5) & (company > 0.5))
        asked = asked[np.argsort(shown[asked], kind="stable")]
        if not len(asked):
            return HeldOut(np.empty(0), np.empty(0))
        if len(weights) <= LEAVE_ONE_OUT:
            return HeldOut(self._score_without(fit, asked[:, None])[:, 0], weights[asked])
        count = min(len(asked), max(FOLDS, len(asked) // ENOUGH_HELD_OUT))
        folds = [asked[start::count] for start in range(count)]
        folds = folds[: -(-ENOUGH_HELD_OUT // len(folds[-1]))]
        scores = side_by_side(partial(self._score_without, fit), folds)
        return HeldOut(np.concatenate(scores), weights[np.concatenate(folds)])

    def _score_without(self, fit: CalibratedFit, rows: np.ndarray) -> np.ndarray:
        """The unknown scores of `rows`, (held out,) or (folds, held out), as if they were no examples.

        Such a row lacks a classmate that a real query has, and so looks stranger. That handicap is taken off.
        """
        present = np.ones((*rows.shape[:-1], len(fit.belief)))
        np.put_along_axis(present, rows, 0, axis=-1)
        state = summarise(fit.coordinates, fit.belief, present[..., None])
        if rows.ndim == 1:
            state |= _list_members(state["belief"])
        scores = _answer(Layers(self.weights), state, fit.coordinates[rows], np.zeros((*rows.shape, 1)))[1]
        handicap = HANDICAP * min(1, HANDICAP_SIZE / fit.belief.sum(0).mean())
        return scores / (scores + (1 - scores) * np.exp(handicap))
