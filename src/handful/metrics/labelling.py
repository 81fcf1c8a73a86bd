"""Which images of a pile are most worth labelling, as the rows of `handful suggest`."""

import os
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.groups import find_mates
from handful.metrics.suggestions import suggest
from handful.metrics.testing import shows_an_example
from handful.model.embedding import sign_image
from handful.model.groups import signature_matrix
from handful.model.model import Model
from handful.model.piles import embed_pile
from handful.model.reading import table_of
from handful.model.setup import Setup
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, silent

COLUMNS = ("path", "reason", "closest")
MOST_IMAGES = 100_000
MOST_SUGGESTED = 1_000
MOST_ROUNDS = 5  # of choosing again, when a choice turns out to be another shot of an example


def suggest_images(
    pile: Any, count: int, setup: Setup, model: Model | None, progress: Progress = silent
) -> tuple[list[dict[str, Any]], list[str]]:
    """Up to `count` rows, then one for each unreadable image; and notes. An image in memory is named by its index."""
    if not (isinstance(count, int | np.integer) and 0 < count <= MOST_SUGGESTED):
        raise InputError(f"Cannot suggest {count!r} images: ask for 1 to {MOST_SUGGESTED:,}.")
    if setup.inspection:
        raise InputError("An inspection model suggests no images: label those that handful predict sends to review.")
    sample, total = embed_pile(pile, setup, MOST_IMAGES, progress)
    paths = {
        place: os.fspath(one.image) if isinstance(one.image, str | os.PathLike) else place
        for place, one in sample.items()
    }
    places = [place for place, one in sample.items() if one.vector is not None]
    if not places:
        place = next(iter(sample))
        raise InputError(f"No image can be read ({paths[place]}: {sample[place].error}): check them.")
    table = table_of((sample[place] for place in places), np.zeros(len(places)), setup)

    @cache
    def signed(row: int) -> ExampleTable:
        """Only the few images that are considered need a signature."""
        return replace(table[[row]], signatures=objects([sign_image(setup, sample[places[row]].image)]))

    def are_mates(first: int, second: int) -> bool:
        one, other = signed(first), signed(second)
        return bool(
            find_mates(one.embeddings, signature_matrix(one), other.embeddings, signature_matrix(other))[0] >= 0
        )

    hashes = set(model.examples.hashes) if model else set()
    seen = [row for row, content_hash in enumerate(table.hashes) if content_hash in hashes]
    for _ in range(MOST_ROUNDS):
        chosen = suggest(table.embeddings, count, setup.head.spaces, model, seen=seen, are_mates=are_mates)
        familiar = [one.index for one in chosen if model and shows_an_example(signed(one.index), model)[0]]
        if not familiar:
            break
        seen += familiar
    rows = [(paths[places[one.index]], str(one.reason), one.closest) for one in chosen if one.index not in familiar]
    rows += [(paths[place], f"cannot be read: {one.error}", None) for place, one in sample.items() if one.error]
    notes = [f"Chose from a seeded sample of {len(sample):,} of the {total:,} images."] if len(sample) < total else []
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows], notes
