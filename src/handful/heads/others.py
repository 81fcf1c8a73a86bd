"""Tightens rejection near images that are known to be of none of the classes, for any head.

These *others* make no class, and need not resemble each other. A ridge regression learns the classes and the others
together. Where a query is about as near the others as to any class, or nearer, its unknown score is raised. Elsewhere
it is left alone, so that unknowns of further kinds are caught as before.
"""

from collections.abc import Mapping

import numpy as np
from array_api_compat import array_namespace

from handful.heads.base import Array, Fit, Head, HeldOut, hold_out_in_folds
from handful.heads.examples import Examples, held_out_folds, shares_of
from handful.heads.grouped import with_groups
from handful.heads.spaces import unit, units_of
from handful.heads.wrapping import WrappedFit, WrappingHead

FOLDS = 10
# These were chosen on validation classes.
RIDGE = 0.3  # in examples
SHARPNESS = 14.0  # log odds of being like the others, for each unit of their lead over the best class
HEAD_START = 0.12  # is added to that lead, because a query that the others nearly win is seldom of a known class
HANDICAP = 0.2  # the lead that they gain when a class lacks one example, times the number of examples in a class
FEWEST_FOR_HANDICAP = 3  # a smaller class is given the handicap of one with so many examples


class OthersHead(WrappingHead):
    """The audit and the class probabilities are the inner head's. The others are never held out or tested.

    Args:
        head: Any head.
        others: (images, dimensions) embeddings.
    """

    prefix = "others."

    def __init__(self, head: Head, others: np.ndarray) -> None:
        super().__init__(with_groups(head))
        self.others = others

    def fit(self, examples: Examples) -> WrappedFit:
        inner = self.head.fit(examples)
        own = self._learn(examples, inner.believed == examples.labels) | {"ceiling": self._ceiling(examples, inner)}
        return WrappedFit(self.state_of(inner, own), inner.suspicion, inner.believed, inner.checked, inner)

    def _learn(self, examples: Examples, used: np.ndarray) -> dict[str, np.ndarray]:
        """The centre, and (dimensions, classes + 1) slopes whose last column stands for the others."""
        points = units_of(np.concatenate([examples.embeddings[used], self.others]).astype(np.float64), self.spaces)
        labels = np.r_[examples.labels[used], np.full(len(self.others), examples.n_classes)]
        roots = np.sqrt(np.r_[shares_of(examples.group_ids[used]), np.ones(len(self.others))])[:, None]
        centre = np.average(points, axis=0, weights=roots[:, 0] ** 2)
        points, targets = roots * unit(points - centre), roots * np.eye(examples.n_classes + 1)[labels]
        if len(points) < points.shape[1]:  # The same regression, in whichever form is the smaller.
            slopes = points.T @ np.linalg.solve(points @ points.T + RIDGE * np.eye(len(points)), targets)
        else:
            slopes = np.linalg.solve(points.T @ points + RIDGE * np.eye(points.shape[1]), points.T @ targets)
        return {"centre": centre, "slopes": slopes}

    def _ceiling(self, examples: Examples, inner: Fit) -> np.ndarray:
        """An unknown score that is surely above the threshold."""
        if self.gives_chances:
            return np.ones(())
        scores = self.head.score(inner.state, np.concatenate([examples.embeddings, self.others]))[1]
        return np.asarray(2 * max(scores.max(), self.default_threshold) - scores.min())

    def _raised(self, own: Mapping[str, Array], queries: Array, unknown: Array, handicap: float = 0.0) -> Array:
        xp = array_namespace(queries)
        predicted = unit(units_of(queries, self.spaces) - own["centre"]) @ own["slopes"]
        lead = predicted[:, -1] - xp.max(predicted[:, :-1], axis=1)
        chance = (1 + xp.tanh(SHARPNESS * (lead + (HEAD_START - handicap)) / 2)) / 2
        return unknown + chance * xp.maximum(own["ceiling"] - unknown, 0.0)

    def adjust(
        self, own: Mapping[str, Array], queries: Array, probabilities: Array, unknown: Array
    ) -> tuple[Array, Array]:
        return probabilities, self._raised(own, queries, unknown)

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        """Raise each of the inner head's held-out scores by a regression that has not seen that example either.

        Such an example lacks a classmate that a real query has, and so loses more often. That handicap is taken off.
        """
        inner = fit.inner if isinstance(fit, WrappedFit) else self.head.fit(examples)
        found = self.head.held_out(examples, inner)
        if found.rows is None:  # The inner head does not say which example a score belongs to.
            return hold_out_in_folds(self, examples, fit, lambda rest: self.fit(examples.subset(rest)[0]).state)
        scores, trusted = found.scores.copy(), inner.believed == examples.labels
        ceiling, tested = self._ceiling(examples, inner), np.isin(np.arange(len(examples)), found.rows)
        handicap = HANDICAP / max(examples.groups_a_class().mean(), FEWEST_FOR_HANDICAP)
        for rest, asked in held_out_folds(examples, FOLDS, tested, without_classmates=True):
            own, among = self._learn(examples, trusted & rest) | {"ceiling": ceiling}, asked[found.rows]
            queries = examples.embeddings[found.rows[among]].astype(np.float64)
            scores[among] = self._raised(own, queries, scores[among], handicap)
        return HeldOut(scores, found.weights, found.details, found.rows)
