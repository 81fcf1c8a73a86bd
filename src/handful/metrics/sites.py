"""What to expect at a new site, from fits that leave out whole sites."""

from dataclasses import dataclass, replace

import numpy as np

from handful.heads.examples import shares_of
from handful.heads.parallel import one_thread_if_small
from handful.heads.threshold import threshold_for
from handful.model.groups import merge_copies
from handful.model.model import Model
from handful.model.scorer import HeadScorer
from handful.progress import Progress, silent

FOLDS_BY_SIZE = ((500, 10), (np.inf, 4))  # up to so many examples, so many fits; further sites share one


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


def hold_out_sites(model: Model, progress: Progress = silent) -> dict[str, SiteResult]:
    """The result of each site that can be tested.

    An example is tested only if its class occurs at another site. Examples without a site, and the unlabelled images,
    take no part, because they may be from the site that is left out.
    """
    given = model.examples
    if len(set(given.sites[given.readable]) - {""}) < 2 or len(model.classes) < 2:
        return {}
    merged = merge_copies(given, model.audit.group, model.pipeline.head.name_vectors)
    examples, plain = merged.examples, replace(model.pipeline, head=replace(model.pipeline.head, unlabelled={}))
    head, located = model.task.head(plain, merged.classes), given.readable & (given.sites != "")
    names = np.unique(given.sites[located]).tolist()
    at = {name: np.isin(np.arange(len(examples)), merged.row[located & (given.sites == name)]) for name in names}
    count = min(len(names), next(count for size, count in FOLDS_BY_SIZE if len(examples) <= size))
    results, anywhere = {}, np.any(list(at.values()), axis=0)
    for fold in range(count):
        left_out = np.any([at[name] for name in names[fold::count]], axis=0)
        rest = anywhere & ~np.isin(examples.group_ids, examples.group_ids[left_out])
        if len(np.unique(examples.labels[rest])) < 2:
            continue
        training, classes = examples.subset(rest)
        with one_thread_if_small(len(training)):
            fit = head.fit(training)
            held_out = fit.held_out or head.held_out(training, fit)
        limit = threshold_for(held_out, model.false_reject_rate, head.default_threshold).value
        for name in names[fold::count]:
            if (asked := at[name] & np.isin(examples.labels, classes) & ~examples.is_proposed).any():
                probabilities, scores = HeadScorer(head, fit.state)(examples.embeddings[asked])
                outcomes = classes[probabilities.argmax(1)] == examples.labels[asked], scores > limit
                accuracy, rejected = np.average(outcomes, axis=1, weights=shares_of(examples.group_ids[asked])).tolist()
                results[name] = SiteResult(accuracy, rejected, len(np.unique(examples.group_ids[asked])))
        progress("Trying new sites", fold + 1, count)
    return dict(sorted(results.items()))


def mean_over_sites(results: dict[str, SiteResult], figure: str = "accuracy") -> float | None:
    """Each site counts once, however many examples it has, since the next one may be like any of them."""
    return float(np.mean([getattr(result, figure) for result in results.values()])) if results else None
