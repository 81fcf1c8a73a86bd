"""What to expect at a new site, from fits that leave out whole sites."""

from dataclasses import dataclass

import numpy as np

from handful.heads.examples import shares_of
from handful.model.held_out_answers import HeldOutAnswers
from handful.model.model import Model


@dataclass(frozen=True)
class SiteResult:
    """How one site's examples fared under a model that had seen nothing from there.

    Attributes:
        accuracy: How often the closest class was right.
        rejected: The share that was called unknown.
        groups: How many different objects were tested.
    """

    accuracy: float
    rejected: float
    groups: int


def results_by_site(model: Model, answers: HeldOutAnswers) -> dict[str, SiteResult]:
    """Of each site that could be tested."""
    sites, is_tested, results = model.examples.sites, ~np.isnan(answers.right_elsewhere), {}
    for name in sorted(set(sites[is_tested]) - {""}):
        rows = answers.once_each(is_tested & (sites == name))
        is_rejected = answers.rejected_elsewhere_from_rate[rows] <= model.false_reject_rate
        outcomes, groups = (answers.right_elsewhere[rows], is_rejected), model.audit.group[rows]
        accuracy, rejected = np.average(outcomes, axis=1, weights=shares_of(groups)).tolist()
        results[name] = SiteResult(accuracy, rejected, len(np.unique(groups)))
    return results


def mean_over_sites(results: dict[str, SiteResult], figure: str = "accuracy") -> float | None:
    """Each site counts once, however many examples it has, since the next one may be like any of them."""
    return float(np.mean([getattr(result, figure) for result in results.values()])) if results else None
