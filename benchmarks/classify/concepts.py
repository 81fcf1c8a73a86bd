"""What the space of concepts adds to `best`: python -m benchmarks.classify.concepts IMAGES [--draws 100]

A task has up to 10 known classes of 5 examples and up to 5 unknown ones, and asks to reject 5% of known images.
`unnamed` is the vocabulary without any word that shares a part with one of the set's class names; those places are
filled with the last of the other words. Figures are percentages.
"""

import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.image_sets import SETS, embed_set, stacked
from benchmarks.output import print_rows
from handful.encoders import BEST, open_encoder
from handful.heads import DEFAULT_HEAD, Examples, Head, concepts
from handful.heads.threshold import threshold_for
from handful.model.pipeline import HeadSpec

EXAMPLES, MOST_KNOWN, MOST_UNKNOWN, RATE = 5, 10, 5, 0.05


def without_names(names: list[str]) -> concepts.Vocabulary:
    def parts(text: str) -> set[str]:
        return {part.removesuffix("s") for part in re.findall("[a-z]{3,}", text.lower())}

    whole, named = concepts.vocabulary(), parts(" ".join(names))
    kept = [place for place, word in enumerate(whole.words) if not parts(word) & named]
    kept += kept[len(kept) - (len(whole.words) - len(kept)) :]
    return replace(whole, words=[whole.words[place] for place in kept], codes=whole.codes[:, kept])


def measure(head: Head, classes: list[np.ndarray], seed: int) -> dict[str, float]:
    random, count = np.random.default_rng(seed), min(MOST_KNOWN, 2 * len(classes) // 3)
    decks = [random.permutation(classes[number]) for number in random.permutation(len(classes))[: count + MOST_UNKNOWN]]
    examples = Examples.plain(*stacked([deck[:EXAMPLES] for deck in decks[:count]]))
    queries, labels = stacked([deck[EXAMPLES:] for deck in decks])
    fit, known = head.fit(examples), labels < count
    probabilities, scores = head.score(fit.state, queries)
    rejected = scores > threshold_for(head.held_out(examples, fit), RATE, head.default_threshold).value
    return {
        "accuracy": (probabilities.argmax(1) == labels)[known].mean(),
        "auroc": roc_auc_score(~known, scores),
        "unknowns_caught": rejected[~known].mean(),
        "known_rejected": rejected[known].mean(),
    }


def main(images: Path, draws: int = 100) -> None:
    spaces, results = open_encoder(BEST).spec.spaces, {}
    for name in SETS:
        classes = embed_set(images, name, BEST)
        vocabularies = {"none": None, "whole": concepts.vocabulary(), "unnamed": without_names(list(classes))}
        for case, vocabulary in vocabularies.items():
            head = HeadSpec(DEFAULT_HEAD, concept_space=vocabulary and len(spaces) - 1).build(spaces)
            with patch.object(concepts, "vocabulary", return_value=vocabulary):
                results[name, case] = [measure(head, list(classes.values()), seed) for seed in range(draws)]
            results.setdefault(("all", case), []).extend(results[name, case])
    print_rows(
        {"set": name, "vocabulary": case} | {key: np.mean([one[key] for one in found]) for key in found[0]}
        for (name, case), found in sorted(results.items(), key=lambda item: item[0][0])
    )


if __name__ == "__main__":
    typer.run(main)
