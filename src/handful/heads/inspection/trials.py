"""Learns from some examples, and judges every example by what was learned without any shot of its part.

A memory can leave a part out without being built again, so each part is held out on its own. Only the kinds of defect
are learned in folds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handful.heads.base import NO_CLASS
from handful.heads.examples import Examples, held_out_folds, sort_key
from handful.heads.inspection.kinds import Defect, learn_kinds
from handful.heads.inspection.memory import CHUNK, FAR, Layout, Remembered, mean_of_worst
from handful.heads.inspection.scoring import Kinds, Scale, evidence, judge, layout_map, odd_content
from handful.heads.inspection.views import CELL_CENTRES, MARK_LENGTHS, SIDE, View, views_of
from handful.heads.patches import is_blank, patches_of
from handful.heads.spaces import unit

FOLDS = 5
BANK, TURNED_BANK, ALL_BANKS = 6144, 12288, 18432  # patches of a product, of one with turned copies, and of all
REFERENCES, FEWEST_REFERENCES, ALL_REFERENCES = 24, 4, 72  # for a product's layout, and for all products'
DEFAULT_DISTANCE = 0.25  # of a good part's worst patches, where none can be held out; rough surfaces give about this
LEAST_SPREAD = 0.1  # of a log distance. A few examples understate how much good parts and their lighting vary.
FEWEST_FOR_LAYOUT = 3  # good parts
MOST_HANDICAP = 3.0  # deviations; so even parts that vary are stopped by a layout that is far off
LEAST_RADIUS = 0.15  # of cosine distance: less is what a change of light does to a whole frame
RADIUS_MARGIN = 1.3  # times the farthest good example's distance


@dataclass(frozen=True)
class Parts:
    """Examples with their views.

    Attributes:
        good: (classes,) True for a class of good parts.
    """

    examples: Examples
    good: np.ndarray

    @cached_property
    def views(self) -> list[View]:
        return views_of(self.examples)

    @property
    def is_good(self) -> np.ndarray:
        """(examples,)."""
        return np.asarray(self.good[self.examples.labels])

    def by_class(self, chosen: np.ndarray) -> dict[int, list[View]]:
        """Each class's views of the `chosen` examples, in an order that follows from their vectors alone."""
        views = [view for view in self.views if chosen[view.row]]
        classes: dict[int, list[View]] = {}
        for place in np.argsort(sort_key(np.array([view.vector for view in views])), kind="stable") if views else ():
            classes.setdefault(int(self.examples.labels[views[place].row]), []).append(views[place])
        return dict(sorted(classes.items()))


class Compared(NamedTuple):
    """A view beside the memory of its nearest product.

    Attributes:
        cosines: (classes,) with each product's mean frame and, once they have weighed it, each kind; else NaN.
        distances: (patches,) from the nearest good patch.
    """

    product: int
    cosines: np.ndarray
    distances: np.ndarray
    layout: Layout


class Trials:
    """What the `used` examples teach, of which at least one is good, and how each view fares when it is held out.

    The arrays have a row for each view, so their first rows are those of the examples.

    Attributes:
        tested: False where no other part could stand in. The other arrays mean nothing there.
        product: The good class that the view was compared with.
        scores: Its defect score.
        spot: (views, 2) x and y of its worst spot, or NaN.
        cosines: (views, classes) with each good class and each kind; NaN where the class was absent.
    """

    def __init__(self, parts: Parts, used: np.ndarray, memories: dict[int, Remembered] | None = None) -> None:
        self._parts, self._used = parts, used
        self._good = parts.by_class(used & parts.is_good)
        self._memories = memories or _remember(self._good)
        compared = {view: found for view in parts.views if (found := self._compare(view))}
        self._defects = {
            view: Defect.of(view.part, found.distances, view.patches().content)
            for view, found in compared.items()
            if used[view.row] and not parts.is_good[view.row]
        }
        size = len(parts.views)
        self.tested = np.array([view in compared for view in parts.views])
        self.product, self.scores = np.full(size, NO_CLASS), np.ones(size)
        self.spot, self.cosines = np.full((size, 2), np.nan), np.full((size, len(parts.good)), np.nan)

        self._kinds = self._kinds_by_row()
        self._compared = {view: self._weighed(view, found) for view, found in compared.items()}
        self._scales = {product: self._scale(product) for product in self._good}
        for number, view in enumerate(parts.views):
            if view in compared:
                self._record(number, view)

    def without(self, left_out: np.ndarray) -> Trials:
        """Quick trials in which these examples vouch for no other. They stay in the memory, so use no `state` of it."""
        return Trials(self._parts, self._used & ~left_out, self._memories)

    def mark_scores(self) -> np.ndarray:
        """(views, MARK_LENGTHS) the defect score with each mark drawn on the view.

        It is 0 if the worst spot would lie elsewhere, and NaN if there is no such mark. The layout is taken to stay as
        it was, since only the patches around a mark are kept.
        """
        scores = np.full((len(self.tested), len(MARK_LENGTHS)), np.nan)
        for number, view in enumerate(self._parts.views):
            found = self._compared.get(view)
            if view.marks is None or not found:
                continue
            near, scale = patches_of(view.marks, len(view.vector)), self._scales[found.product]
            distances = self._memories[found.product].distances(near.texture, view, self._used)
            distances = self._kinds[view.row].weigh(distances, near.content)
            for size, own in enumerate(np.split(distances, len(MARK_LENGTHS))):
                if view.marks[size].any():
                    worst = mean_of_worst(np.concatenate([own, found.distances]))
                    marked = judge(scale, worst, found.layout, found.cosines[found.product])
                    elsewhere = max(found.distances.max(), marked.layout_score * np.exp(scale.centre[0]))
                    scores[number, size] = marked.score * (own.max() >= elsewhere)
        return scores

    def state(self) -> dict[str, np.ndarray]:
        """What `scoring.score` needs, but for `kind_sharpness` and the limits."""
        learned = [
            vars(self._memories[product].memory) | self._scales[product]._asdict() | {"looks": _mean_frame(views)}
            for product, views in self._good.items()
        ]
        stacked = {name: np.array([one[name] for one in learned], np.float32) for name in learned[0]}
        return stacked | self._learn_kinds(self._used)._asdict() | {"products": np.array(list(self._good))}

    def _compare(self, view: View) -> Compared | None:
        label, cosines = self._parts.examples.labels[view.row], np.full(len(self._parts.good), np.nan)
        for product, views in self._good.items():
            if others := [other for other in views if other.part != view.part]:
                cosines[product] = _mean_frame(others) @ unit(view.vector)
        if is_blank(view.vector) or np.isnan(cosines[label] if self._parts.good[label] else cosines).all():
            return None
        product = int(np.nanargmax(cosines))
        found = self._memories[product].compare(view, self._used)
        return found and Compared(product, cosines, *found)

    def _learn_kinds(self, chosen: np.ndarray) -> Kinds:
        defective = self._parts.by_class(chosen & ~self._parts.is_good)
        defects = {kind: [self._defects[v] for v in views if v in self._defects] for kind, views in defective.items()}
        good = [view for views in self._good.values() for view in views]
        taught = {kind: own for kind, own in defects.items() if own}
        return learn_kinds([view for view in good if chosen[view.row]] or good, taught)

    def _kinds_by_row(self) -> dict[int, Kinds]:
        """For each example, the kinds that the other folds teach."""
        kinds: dict[int, Kinds] = {}
        for rest, asked in held_out_folds(self._parts.examples, FOLDS, np.ones_like(self._used), True, True):
            kinds |= dict.fromkeys(np.flatnonzero(asked).tolist(), self._learn_kinds(self._used & rest))
        return kinds

    def _weighed(self, view: View, found: Compared) -> Compared:
        kinds = self._kinds[view.row]
        if not len(kinds.labels):
            return found
        content, cosines = view.patches().content, found.cosines.copy()
        distances = kinds.weigh(found.distances, content)
        cosines[kinds.labels] = kinds.prototypes @ odd_content(distances, content)
        return found._replace(distances=distances, cosines=cosines)

    def _scale(self, product: int) -> Scale:
        """A product none of whose parts could be held out borrows the others' distances, and has no layout."""
        views, compared = self._good[product], self._compared
        farthest = 1 - (unit(np.array([view.vector for view in views])) @ _mean_frame(views)).min()
        radius = max(RADIUS_MARGIN * farthest, LEAST_RADIUS)
        held_out = [view for others in self._good.values() for view in others if view in compared]
        own = [view for view in held_out if compared[view].product == product]
        distances = [
            [mean_of_worst(compared[view].distances), *compared[view].layout.distances] for view in own or held_out
        ]
        measured = np.array(distances or [[DEFAULT_DISTANCE] * 4], np.float32)
        handicap = MOST_HANDICAP * self._memories[product].memory.variety
        has_layout = len({view.part for view in own}) >= FEWEST_FOR_LAYOUT
        has_layout &= all(view.layout is not None for view in self._parts.views)
        centre, spread = np.median(np.log(measured), axis=0), np.hypot(np.log(measured).std(0), LEAST_SPREAD)
        scale = Scale(centre, spread, handicap if has_layout else 100 * FAR, 0.0, radius)
        return scale._replace(typical=np.median([evidence(scale, row[0], row[1:])[2] for row in measured]))

    def _record(self, number: int, view: View) -> None:
        found = self._compared[view]
        scale = self._scales[found.product]
        judged = judge(scale, mean_of_worst(found.distances), found.layout, found.cosines[found.product])
        self.product[number], self.scores[number], self.cosines[number] = found.product, judged.score, found.cosines
        self.spot[number] = view.place(int(found.distances.argmax()))
        if judged.layout_score > found.distances.max() / np.exp(scale.centre[0]):
            row, column = divmod(int(layout_map(found.layout).argmax()), SIDE)
            self.spot[number] = CELL_CENTRES[column], CELL_CENTRES[row]


def _mean_frame(views: list[View]) -> np.ndarray:
    return np.asarray(unit(unit(np.array([view.vector for view in views])).mean(0)))


def _remember(products: dict[int, list[View]]) -> dict[int, Remembered]:
    """All memories have one size, so that the graph can pick a product's from a stack. Many products share the room."""
    is_turned = any(len(views) > len({view.row for view in views}) for views in products.values())
    available = max(sum(view.size for view in views) for views in products.values())
    patches = min(TURNED_BANK if is_turned else BANK, ALL_BANKS // len(products), available)
    references = min(
        REFERENCES, max(ALL_REFERENCES // len(products), FEWEST_REFERENCES), max(map(len, products.values()))
    )
    return {label: Remembered(views, -(-patches // CHUNK) * CHUNK, references) for label, views in products.items()}
