"""Which images of an unlabelled set are most worth labelling, as the rows of `handful suggest`."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.features.featurizer import Featurizer
from handful.groups import find_leaks
from handful.metrics.suggestions import suggest
from handful.metrics.testing import shows_an_example
from handful.model.groups import signature_matrix
from handful.model.model import Model
from handful.model.reading import sample_unlabelled
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, silent
from handful.sources import LeftOut

COLUMNS = ("path", "reason", "closest")
MOST_IMAGES = 100_000
MOST_SUGGESTED = 1_000
MOST_ROUNDS = 5  # of choosing again, when a choice turns out to be another shot of an example


def suggest_images(
    unlabelled: Any, count: int, featurizer: Featurizer, model: Model | None, progress: Progress = silent
) -> tuple[list[dict[str, Any]], list[str]]:
    """Up to `count` rows, then one for each unreadable image; and notes. An image in memory is named by its index."""
    if not (isinstance(count, int | np.integer) and 0 < count <= MOST_SUGGESTED):
        raise InputError(f"Cannot suggest {count!r} images: ask for 1 to {MOST_SUGGESTED:,}.")
    if model and not model.scorer.takes_vectors:
        raise InputError("A model that looks at patches suggests no images: label those that it sends to review.")
    left_out = LeftOut()
    sample, total = sample_unlabelled(unlabelled, featurizer, MOST_IMAGES, progress, left_out)
    paths = {place: one.sample.path or place for place, one in sample.items()}
    places = [place for place, one in sample.items() if one.vector is not None]
    if not places:
        place = next(iter(sample))
        raise InputError(f"No image can be read ({paths[place]}: {sample[place].error}): check them.")
    table = ExampleTable.of((sample[place] for place in places), np.zeros(len(places)), sum(featurizer.spaces))

    @cache
    def signed(row: int) -> ExampleTable:
        """Only the few images that are considered need a signature."""
        return replace(table[[row]], signatures=objects([featurizer.signature_of(sample[places[row]].sample)]))

    def show_one_object(first: int, second: int) -> bool:
        one, other = signed(first), signed(second)
        return bool(
            find_leaks(one.embeddings, signature_matrix(one), other.embeddings, signature_matrix(other))[0] >= 0
        )

    hashes = set(model.examples.hashes) if model else set()
    seen = [row for row, content_hash in enumerate(table.hashes) if content_hash in hashes]
    for _ in range(MOST_ROUNDS):
        chosen = suggest(table.embeddings, count, featurizer.spaces, model, seen=seen, show_one_object=show_one_object)
        familiar = [one.index for one in chosen if model and shows_an_example(signed(one.index), model)[0]]
        if not familiar:
            break
        seen += familiar
    rows = [(paths[places[one.index]], str(one.reason), one.closest) for one in chosen if one.index not in familiar]
    rows += [(paths[place], f"cannot be read: {one.error}", None) for place, one in sample.items() if one.error]
    notes = [f"Chose from a seeded sample of {len(sample):,} of the {total:,} images."] if len(sample) < total else []
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows], notes + left_out.notes("predict")
