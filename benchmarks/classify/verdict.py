"""Does what `fit` says hold, however the examples were chosen?

python -m benchmarks.classify.verdict IMAGES [--draws 20] [--only PART ...]

A task has 4 to 10 classes of one set. Two thirds of their images may be labelled, and the rest give the truth. Figures
are percentages.

estimate: `random` and `wrong` have five labels a class, of which `wrong` changes 30%, and no unlabelled images.
    `suggested` has as many from two rounds of `suggest`. `page N` answers N of the page's questions, with a new fit
    after every five, and accepts the right ones among the look-alikes of each. `error` is the estimate less the truth,
    `held` the share of intervals that hold the truth, and `width` their mean width.
unknowns: the stated share of unknowns caught, beside what the set's other classes then get.
others: five images of one unknown class are given as `others`. `own` is the share of its other images that is caught,
    and `further` that of the other unknown classes.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.image_sets import SETS, embed_set, stacked
from benchmarks.output import print_rows
from handful import EmbeddingClassifier
from handful.encoders import DEFAULT_ENCODER
from handful.metrics.estimate import estimate_accuracy
from handful.metrics.likeness import look_alikes
from handful.metrics.suggestions import suggest
from handful.model.fitting import fit_table
from handful.model.model import Model
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable, objects
from handful.review.sorting import LOOK_ALIKES

EXAMPLES, WRONG, ANSWERS, QUESTIONS = 5, 0.3, (10, 20, 40), 5
Figures = Iterator[tuple[str, dict[str, float]]]


def fitted(vectors: np.ndarray, labels: np.ndarray, rows: list[int], proposed: list[int] | None = None) -> Model:
    """With `proposed`, as on the page, where the user's own answers are confirmed."""
    every, by = rows + (proposed or []), objects(["source"] * len(rows) + ["model"] * len(proposed or []))
    table = ExampleTable(
        vectors[every], labels[every], labelled_by=by, confirmed=(by == "source") & (proposed is not None)
    )
    return fit_table(table, Pipeline.for_vectors(FitOptions(), vectors.shape[1:]))


def labellings(vectors: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> Iterator[tuple[str, Model]]:
    spaces, classes = vectors.shape[1:], labels.max() + 1
    drawn = [row for label in range(classes) for row in np.flatnonzero(labels == label)[:EXAMPLES]]
    yield "random", fitted(vectors, labels, drawn)
    noisy, changed = labels.copy(), random.permutation(drawn)[: round(WRONG * len(drawn))]
    noisy[changed] = (labels[changed] + random.integers(1, classes, len(changed))) % classes
    yield "wrong", fitted(vectors, noisy, drawn)

    rows = [one.index for one in suggest(vectors, len(drawn) // 2, spaces)]
    rows += [one.index for one in suggest(vectors, len(drawn) // 2, spaces, fitted(vectors, labels, rows), seen=rows)]
    yield "suggested", fitted(vectors, labels, rows).with_reference(vectors)

    rows, proposed, model = [], [], None
    for answers in range(QUESTIONS, max(ANSWERS) + 1, QUESTIONS):
        rows += (asked := [one.index for one in suggest(vectors, QUESTIONS, spaces, model, seen=rows + proposed)])
        for row in asked:
            waiting = ~np.isin(np.arange(len(labels)), rows + proposed)
            if waiting.sum() > max(ANSWERS) - answers + LOOK_ALIKES:  # Enough must be left for the other questions.
                rivals = [other for other in rows + proposed if labels[other] != labels[row]]
                offered = look_alikes(vectors, spaces, row, waiting, LOOK_ALIKES, rivals)
                proposed += offered[labels[offered] == labels[row]].tolist()
        model = fitted(vectors, labels, rows, proposed)
        if answers in ANSWERS:
            yield f"page {answers}", model.with_reference(vectors)


def estimate(decks: list[np.ndarray], random: np.random.Generator) -> Figures:
    decks = decks[: random.integers(4, 11)]
    queries, truths = stacked([deck[: len(deck) // 3] for deck in decks])
    for name, model in labellings(*stacked([deck[len(deck) // 3 :] for deck in decks]), random):
        known, found = np.isin(truths, model.classes), estimate_accuracy(model)
        truth = (model.classes[model.scorer(queries[known])[0].argmax(1)] == truths[known]).mean()
        if found.accuracy is not None:
            errors = {"error": found.accuracy - truth, "off_by": abs(found.accuracy - truth)}
            interval = {"held": found.low <= truth <= found.high, "width": found.high - found.low}
            yield name, {"truth": truth} | errors | interval


def _split(decks: list[np.ndarray]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    known = min(10, 2 * len(decks) // 3)
    return decks[:known], decks[known : known + 5]


def unknowns(decks: list[np.ndarray], random: np.random.Generator) -> Figures:
    known, unknown = _split(decks)
    model = EmbeddingClassifier().fit(*stacked([deck[:EXAMPLES] for deck in known]))
    stated, caught = model.estimate().unknowns_caught, model.is_unknown(np.concatenate(unknown)).mean()
    yield "unknowns", {"stated": stated, "caught": caught, "off_by": abs(stated - caught)}


def others(decks: list[np.ndarray], random: np.random.Generator) -> Figures:
    known, (own, *further) = _split(decks)
    queries = {"known": np.concatenate([deck[EXAMPLES:] for deck in known]), "own": own[EXAMPLES:]}
    queries["further"] = np.concatenate(further)
    for name, given in (("without", None), ("with", own[:EXAMPLES])):
        model = EmbeddingClassifier().fit(*stacked([deck[:EXAMPLES] for deck in known]), others=given)
        yield name, {kind: model.is_unknown(vectors).mean() for kind, vectors in queries.items()}


PARTS = {part.__name__: part for part in (estimate, unknowns, others)}


def main(images: Path, draws: int = 20, only: Annotated[list[str] | None, typer.Option()] = None) -> None:
    sets = {name: list(embed_set(images, name, DEFAULT_ENCODER).values()) for name in SETS}
    for part in only or PARTS:
        results = defaultdict(list)
        for name, classes in sets.items():
            for random in map(np.random.default_rng, range(draws)):
                decks = [random.permutation(classes[number]) for number in random.permutation(len(classes))]
                for case, figures in PARTS[part](decks, random):
                    results[case, name].append(figures)
                    results[case, "all"].append(figures)
        print_rows(
            {"case": case, "set": name} | {key: np.mean([one[key] for one in found]) for key in found[0]}
            for (case, name), found in sorted(results.items())
        )


if __name__ == "__main__":
    typer.run(main)
