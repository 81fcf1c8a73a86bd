"""Adjusts the answers of any head by unlabelled images, as far as those come from the same place as the examples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array, Fit, Head, HeldOut, hold_out_in_folds
from handful.heads.bursts import burst_numbers
from handful.heads.examples import Examples
from handful.heads.grouped import with_groups
from handful.heads.parallel import one_thread_if_small
from handful.heads.spaces import softmax, unit, units_of
from handful.heads.unlabelled.landmarks import means_by
from handful.heads.unlabelled.metric import whiten
from handful.heads.unlabelled.spreading import Spread, attention, spread_labels
from handful.heads.wrapping import LEAST_CHANCE, WrappedFit, WrappingHead

MOST_GROUPS = 1_000  # among the examples; beyond that, an unlabelled set has little to add and the graph grows costly
REFIT_BUDGET = 2_000  # examples, summed over the refits of one calibration
ENOUGH_HELD_OUT = 300

# Trust rises from 0 to 1 between these values. They and the weights were fitted on training and validation classes.
MINGLING = (0.3, 0.8)
EVENNESS = (0.45, 0.85)
SHORTFALL = (-0.18, 0.32)
# A smaller shortfall is no sign of unknowns, and the unknown score then stays that of the inner head. It is measured on
# the examples, so few of them need a larger one: this much over the root of their number.
LEAST_SHORTFALL, SHORTFALL_NOISE = 0.1, 0.75
CLASS_SHARE = 0.7  # the unlabelled set's say in the class, at full trust
CLASS_SCALE = 9.0  # turns its regression into logits
UNKNOWN_SHARE = 0.67  # its say in the unknown score, where it holds unknowns
REACHED, RESEMBLANCE, OFFSET = 2.1, 5.2, 2.0  # log odds of being known: OFFSET + REACHED × reached + ...
NOVELTY = 7.5  # log odds of being unknown for each cosine further from the unlabelled set, where it holds no unknowns
USUAL_DEVIATION = 1.5  # of a calibrated head's log odds over an unlabelled set; it gives other heads' scores a scale


@dataclass(frozen=True)
class UnlabelledFit(WrappedFit):
    """A fit, with how far it trusts the unlabelled set.

    Attributes:
        trust: From 0 to 1, how far the unlabelled set is taken to be from the same place as the examples.
        unknowns_trust: From 0 to `trust`, how far it is also taken to hold kinds that have no example.
    """

    trust: float
    unknowns_trust: float

    @property
    def name_trust(self) -> float | None:
        """The inner head's, if it reads the classes' names."""
        return getattr(self.inner, "name_trust", None)


def _ramp(value: float, span: tuple[float, float]) -> float:
    return float(np.interp(value, span, (0, 1)))


class UnlabelledHead(WrappingHead):
    """The labels are spread over the unlabelled set afresh in each fit, so a held-out example's label never reaches it.

    The audit is the inner head's, and only the examples that it trusts are spread.

    Args:
        head: Any head.
        unlabelled: The arrays from `learn_unlabelled`.
    """

    prefix = "unlabelled."

    def __init__(self, head: Head, unlabelled: Mapping[str, np.ndarray]) -> None:
        super().__init__(with_groups(head))
        self.unlabelled = {name: array.astype(np.float64) for name, array in unlabelled.items()}

    def fit(self, examples: Examples, needs_sign: bool = True) -> UnlabelledFit:
        inner = self.head.fit(examples)
        own: dict[str, np.ndarray | float] = {}
        trust = unknowns_trust = 0.0
        if spread := self.spread(examples, inner):
            trust = _ramp(spread.mingling, MINGLING)
            # With one example a class the threshold cannot be set afresh, so the unknown score must stay as it is.
            score_trust = trust * _ramp(spread.evenness, EVENNESS) * (examples.groups_a_class().max() > 1)
            least = max(LEAST_SHORTFALL, SHORTFALL_NOISE / np.sqrt(examples.groups_a_class().sum()))
            score_trust *= spread.shortfall > least or not needs_sign
            unknowns_trust = float(score_trust * _ramp(spread.shortfall, SHORTFALL))
            if trust:
                own = self._for_classes(spread, trust)
            if unknowns_trust:
                own |= self._for_unknown(spread, score_trust, unknowns_trust) | self._scale(inner)
        state = self.state_of(inner, own)
        return UnlabelledFit(state, inner.suspicion, inner.believed, inner.checked, inner, trust, unknowns_trust)

    def spread(self, examples: Examples, inner: Fit) -> Spread | None:
        """Each burst is one node. A class whose examples are all doubted keeps them."""
        trusted = inner.believed == examples.labels
        trusted |= ~np.isin(examples.labels, examples.labels[trusted])
        bursts = burst_numbers(examples.group_ids[trusted], examples.labels[trusted])
        if not len(self.unlabelled["landmarks"]) or bursts.max() >= MOST_GROUPS:
            return None
        units = units_of(examples.embeddings[trusted].astype(np.float64), self.spaces)
        labels = examples.labels[trusted][np.unique(bursts, return_index=True)[1]]
        with one_thread_if_small(len(labels)):
            return spread_labels(unit(means_by(units, bursts)), labels, self.unlabelled)

    def _for_classes(self, spread: Spread, trust: float) -> dict[str, np.ndarray | float]:
        return {
            "directions": self.unlabelled["directions"],
            "centre": spread.centre,
            "slopes": trust * CLASS_SHARE * CLASS_SCALE * spread.slopes,
            "class_kept": 1 - trust * CLASS_SHARE,
        }

    def _for_unknown(self, spread: Spread, trust: float, unknowns_trust: float) -> dict[str, np.ndarray | float]:
        """An image counts as known where the labels reach and, as far as unknowns are in doubt, near any landmark."""
        known = OFFSET + REACHED * spread.reached + RESEMBLANCE * spread.resemblance
        return {
            "nodes": spread.nodes.T,
            "log_weights": np.log(spread.weights),
            "known": unknowns_trust * known[:, None],
            "unknown_kept": 1 - unknowns_trust * UNKNOWN_SHARE,
            "novelty": (trust - unknowns_trust) * NOVELTY,
            "nearness": spread.nearness,
        }

    def _scale(self, inner: Fit) -> dict[str, np.ndarray | float]:
        """For unknown scores that are no chances: the score at even odds, and what a unit of log odds is worth."""
        if self.gives_chances:
            return {}
        scores = self.head.score(inner.state, self.unlabelled["landmarks"].astype(np.float32))[1]
        return {"even": np.median(scores), "step": scores.std() / USUAL_DEVIATION}

    def adjust(
        self, own: Mapping[str, Array], queries: Array, probabilities: Array, unknown: Array
    ) -> tuple[Array, Array]:
        xp = array_namespace(queries)
        points = unit(whiten(units_of(queries, self.spaces), own["directions"]) - own["centre"])
        logits = own["class_kept"] * xp.log(probabilities + LEAST_CHANCE) + points @ own["slopes"]
        if "nodes" not in own:
            return softmax(logits), unknown

        cosines = points @ own["nodes"]  # (queries, nodes)
        # An unlabelled image is nearest to its own landmark, so no node counts as nearer than the second.
        second = xp.max(xp.where(cosines < xp.max(cosines, axis=1, keepdims=True), cosines, -1.0), axis=1)
        known = (attention(xp.minimum(cosines, second[:, None]), own["log_weights"]) @ own["known"])[:, 0]
        evidence = own["novelty"] * (own["nearness"] - second) - known
        if not self.gives_chances:
            return softmax(logits), own["even"] + own["unknown_kept"] * (unknown - own["even"]) + own["step"] * evidence
        log_odds = xp.log(unknown + LEAST_CHANCE) - xp.log(1 - unknown + LEAST_CHANCE)
        return softmax(logits), 1 / (1 + xp.exp(-(own["unknown_kept"] * log_odds + evidence)))

    def held_out(self, examples: Examples, fit: Fit, budget: int = REFIT_BUDGET) -> HeldOut:
        """Fit both the inner head and the spreading without each fold, until enough examples have been scored.

        Whether the unknown score is adjusted at all was settled on all examples, and holds for every fold.
        """
        if isinstance(fit, UnlabelledFit) and not fit.unknowns_trust:
            return self.head.held_out(examples, fit.inner)

        def state_of(rest: np.ndarray) -> dict[str, np.ndarray]:
            return self.fit(examples.subset(rest)[0], needs_sign=False).state

        return hold_out_in_folds(self, examples, fit, state_of, budget, ENOUGH_HELD_OUT)
