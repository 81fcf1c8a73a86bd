"""How far a model that carries its held-out results over a change lies from a fresh fit of the same examples.

python -m benchmarks.classify.small_changes IMAGES

Each draw fits 8 photos of each class of grocery and cub20, on their embeddings. It then adds the most that are carried
over, in one draw at random and in the next the least familiar photos of different classes. The other photos are the
new images. Each row has the carried model's figure less the fresh one's.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.output import print_rows
from handful import EmbeddingClassifier, ImageClassifier
from handful.model.carrying import MOST_EDITED

EXAMPLES = 8


def differences(vectors: np.ndarray, labels: np.ndarray, draws: int) -> Iterator[dict[str, object]]:
    for draw in range(draws):
        order = np.random.default_rng(draw).permutation(len(labels))
        first = np.concatenate([order[labels[order] == label][:EXAMPLES] for label in np.unique(labels)])
        rest, model = order[~np.isin(order, first)], EmbeddingClassifier().fit(vectors[first], labels[first])
        model.estimate()
        if draw % 2:
            rest = rest[np.argsort(-model.unknown_score(vectors[rest]))]
        added = rest[np.sort(np.unique(labels[rest], return_index=True)[1])][: int(MOST_EDITED * len(first))]
        model.add(vectors[added], labels[added])
        assert any(model._model.provenance.edited), "The change was not carried over."
        examples, new = np.r_[first, added], vectors[np.setdiff1d(rest, added)]
        fresh = EmbeddingClassifier().fit(vectors[examples], labels[examples])
        yield {
            "added": "least familiar" if draw % 2 else "at random",
            "rejected": model.is_unknown(new).mean() - fresh.is_unknown(new).mean(),
            "estimate": model.estimate().accuracy - fresh.estimate().accuracy,
            "unknowns caught": model.estimate().unknowns_caught - fresh.estimate().unknowns_caught,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    files = [file for name in ("grocery", "cub20") for file in sorted((options.images / name).glob("*/*"))]
    labels = np.array([file.parent.name for file in files])
    vectors = ImageClassifier(groups="none").fit(files[:2], labels[:2]).transform(files)
    print_rows(differences(vectors, labels, options.draws))


if __name__ == "__main__":
    main()
