"""What a classifier answered for its own examples in fits that had not seen them.

The estimate and the corrected counts are worked out from these answers, which take several fits to get. So a model
keeps them, and none of them depends on the false-reject rate, which may change without a fit.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class HeldOutAnswers:
    """Arrays with a row for each example. Copies have equal rows, and NaN stands where an example was not tested.

    Attributes:
        are_chances: One value for all rows: whether the head's probabilities are calibrated chances.
        distinct: Numbers that are equal for copies under one label; -1 for an unreadable example.
        log_probabilities: (examples, classes) float16, from a fit without the example's group.
        unknown_score: From a fit without its whole class, and without any unlabelled images.
        unknown_from_rate: Only if the model has learned from unlabelled images, which puts its limit on another scale:
            the least false-reject rate at which that score is unknown.
        right_elsewhere: 1 if a fit without its whole site gave the right class, and otherwise 0.
        rejected_elsewhere_from_rate: The least false-reject rate at which that fit calls it unknown.
    """

    are_chances: np.ndarray
    distinct: np.ndarray
    log_probabilities: np.ndarray
    unknown_score: np.ndarray
    unknown_from_rate: np.ndarray
    right_elsewhere: np.ndarray
    rejected_elsewhere_from_rate: np.ndarray

    def rearranged(self, rows: np.ndarray, distinct: np.ndarray) -> HeldOutAnswers:
        """The answers for other examples, each of which was one of these `rows`, or is -1 and so untested."""
        columns = {column.name: getattr(self, column.name)[rows] for column in fields(self)[2:]}
        for values in columns.values():
            values[(rows < 0) | (distinct < 0)] = np.nan
        return replace(self, distinct=distinct, **columns)

    def once_each(self, among: np.ndarray) -> np.ndarray:
        """The row of one copy of each distinct example in an (examples,) mask."""
        rows = np.flatnonzero(among)
        return rows[np.unique(self.distinct[rows], return_index=True)[1]]
