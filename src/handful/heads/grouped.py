"""Makes any head respect groups of shots."""

import numpy as np

from handful.heads.base import Array, Examples, Fit, Head, HeldOut, hold_out_in_folds
from handful.heads.bursts import burst_numbers, find_bursts
from handful.heads.centroid_audit import class_sums
from handful.heads.spaces import units_of
from handful.heads.wrapping import WrappingHead


def with_groups(head: Head) -> Head:
    """A head like this one, for which no shot vouches for its own group and each burst has one vote."""
    return head if head.knows_groups else GroupedHead(head)


class GroupedHead(WrappingHead):
    """Shows a head that knows nothing of groups one example a burst: a shot to audit, and the mean to classify by.

    Examples with no groups go straight to that head.
    """

    def fit(self, examples: Examples) -> Fit:
        if not examples.has_groups:
            return self.head.fit(examples)
        units = units_of(examples.embeddings.astype(np.float64), self.spaces)
        bursts = find_bursts(units, examples.group_ids, examples.labels)
        confirmed = bursts.confirmed(examples.confirmed)

        def audit(rows: np.ndarray) -> np.ndarray:
            fit = self.head.fit(_standing_in(examples, rows, examples.embeddings[rows], confirmed[rows]))
            return np.column_stack([fit.suspicion, fit.believed, fit.checked])

        suspicion, believed, checked = bursts.audit_in_turns(audit).T
        testable = examples.groups_a_class()[examples.labels] > 1
        believed = np.where(testable, believed.astype(int), examples.labels)
        state = self._state(examples, believed == examples.labels)
        return Fit(state, suspicion * testable, believed, checked.astype(bool) & testable)

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        """Score real shots against the means of the other groups. The audit is not repeated."""
        if not examples.has_groups and not examples.is_proposed.any():
            return self.head.held_out(examples, fit)
        trusted = fit.believed == examples.labels
        return hold_out_in_folds(self, examples, fit, lambda rest: self._state(examples.subset(rest)[0], trusted[rest]))

    def _state(self, examples: Examples, trusted: np.ndarray) -> dict[str, np.ndarray]:
        """The head's state for the bursts' means. A flagged shot stays out of the mean of a burst that is trusted."""
        burst = burst_numbers(examples.group_ids, examples.labels)
        counted = trusted | (np.bincount(burst, trusted) == 0)[burst]
        shares = counted / np.bincount(burst, counted)[burst]
        means = class_sums(examples.embeddings, burst, shares, burst.max() + 1).astype(np.float32)
        firsts, confirmed = np.unique(burst, return_index=True)[1], np.bincount(burst, examples.confirmed) > 0
        return self.head.fit(_standing_in(examples, firsts, means, confirmed, shares[firsts] == 1)).state


def _standing_in(
    examples: Examples, rows: np.ndarray, embeddings: np.ndarray, confirmed: np.ndarray, unchanged: Array = True
) -> Examples:
    """Ungrouped examples with the labels of `rows`. Only a vector that is `unchanged` can still be a copy."""
    fresh = examples.duplicate_group.max() + 1 + np.arange(len(rows))
    copies = np.where(unchanged, examples.duplicate_group[rows], fresh)
    return Examples(embeddings, examples.labels[rows], confirmed, copies, name_vectors=examples.name_vectors)
