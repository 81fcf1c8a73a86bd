"""What to expect on other backgrounds and at other sites, in plain words."""

from collections import Counter

from handful.metrics.estimate import Estimate
from handful.metrics.sites import mean_over_sites
from handful.model.model import Model
from handful.report.words import counted, roughly

FEW_GROUPS = 10  # So few stated groups are probably sites, if most of them hold several classes.


def background_summary(model: Model) -> list[str]:
    """Nothing, unless the answers followed the background."""
    head = model.pipeline.head
    if not head.against_backgrounds:
        return []
    return [
        f"Your classes differ in their backgrounds: when those were swapped, {roughly(head.follows_background or 0.0)} "
        "of the answers followed the background. The model has learned against that, but not wholly. "
        "To mend it, photograph each class on the others' backgrounds too."
    ]


def sites_summary(model: Model, estimate: Estimate) -> list[str]:
    examples = model.examples[model.examples.readable]
    if not (sites := set(examples.sites) - {""}):
        return _sites_given_as_groups(model)
    if len(sites) == 1:
        return ["All examples are from one site, so nothing can be said of a new one. Add examples from another."]
    if estimate.new_site is None:
        return ["Nothing can be said of a new site: that takes at least two classes that occur at several sites."]
    name, worst = min(estimate.by_site.items(), key=lambda item: item[1].accuracy)
    rejected = mean_over_sites(estimate.by_site, "rejected") or 0.0
    return [
        f"At a new site, expect about {roughly(estimate.new_site)} right and {roughly(rejected)} called unknown, going "
        f"by {counted(len(estimate.by_site), 'site')} left out in turn. The worst was {name}, with "
        f"{roughly(worst.accuracy)} right."
    ]


def _sites_given_as_groups(model: Model) -> list[str]:
    stated = model.examples[model.examples.readable & (model.examples.groups != "")]
    classes = Counter(group for group, _ in set(zip(stated.groups, stated.labels.tolist(), strict=True)))
    if len(classes) > FEW_GROUPS or 2 * sum(count > 1 for count in classes.values()) <= len(classes):
        return []
    return ["Most of your groups hold several classes. If they are places or cameras, use --sites and not --groups."]
