"""The words that `--group-unknown` offers: python -m benchmarks.classify.guesses IMAGES [--draws 3]

Each class of clothing and of Office's product photos is left out in turn. A model of `best` gets five examples of each
other class, and answers ten more photos of every class. A row is the group that holds most of the left-out class:
its `size`, how many of those are of that class (`own`), and its words. Whether a word fits is for the reader to judge.
"""

from collections import Counter
from pathlib import Path

import numpy as np
import typer

from benchmarks.image_sets import class_folders
from benchmarks.output import print_rows
from handful import ImageClassifier
from handful.encoders import BEST
from handful.jobs.rows import answer_rows

SETS = ("clothing", "office/amazon")
EXAMPLES, QUERIES = 5, 10


def main_group(photos: dict[str, list[Path]], left_out: str, seed: int) -> dict[str, object]:
    random = np.random.default_rng(seed)
    decks = {name: [files[place] for place in random.permutation(len(files))] for name, files in photos.items()}
    examples = [file for name, deck in decks.items() if name != left_out for file in deck[:EXAMPLES]]
    model = ImageClassifier(encoder=BEST, groups="none").fit(examples, [file.parent.name for file in examples])
    queries = [file for deck in decks.values() for file in deck[EXAMPLES : EXAMPLES + QUERIES]]
    rows = [row for row in answer_rows(model._model, queries, group_unknown=True) if row["group"]]
    own = Counter((row["group"], row["may_be"]) for row in rows if Path(row["path"]).parent.name == left_out)
    [((group, words), count)] = own.most_common(1) or [((None, ""), 0)]
    return {"size": sum(row["group"] == group for row in rows), "own": count, "may_be": words}


def main(images: Path, draws: int = 3) -> None:
    sets = {name: {one.name: sorted(one.iterdir()) for one in class_folders(images, name)} for name in SETS}
    print_rows(
        {"set": name, "left_out": left_out, "draw": seed} | main_group(photos, left_out, seed)
        for name, photos in sets.items()
        for left_out in photos
        for seed in range(draws)
    )


if __name__ == "__main__":
    typer.run(main)
