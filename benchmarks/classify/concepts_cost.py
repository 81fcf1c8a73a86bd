"""What concepts cost: python -m benchmarks.classify.concepts_cost IMAGES

A model of ten classes of five examples answers 30 clothing photos one at a time, which is the worst case, since the
vocabulary is then read for each. Each photo passes the encoder and then both heads' graphs. Times are CPU times, and
`added` is the concepts' share of an image's time without them, in percent.
"""

import time
from collections import Counter
from pathlib import Path

import numpy as np
import typer

from benchmarks.output import print_rows
from handful.encoders import BEST, open_encoder
from handful.heads import DEFAULT_HEAD, Examples, concepts
from handful.images import decode
from handful.model.pipeline import HeadSpec
from handful.model.scorer import GraphScorer

CLASSES, EXAMPLES, PHOTOS = 10, 5, 30


def cost(name: str, photos: list[Path]) -> dict[str, object]:
    encoder = open_encoder(name, "balanced")
    spaces, seconds = encoder.spec.spaces, Counter[str]()
    vectors = np.random.default_rng(0).standard_normal((CLASSES * EXAMPLES, sum(spaces)), np.float32)
    examples = Examples.plain(vectors, np.repeat(np.arange(CLASSES), EXAMPLES))
    heads = {"without": HeadSpec(DEFAULT_HEAD), "with": HeadSpec(DEFAULT_HEAD, concept_space=len(spaces) - 1)}
    graphs = {case: (head := spec.build(spaces)).graph(head.fit(examples).state) for case, spec in heads.items()}
    scorers = {case: GraphScorer(graph) for case, graph in graphs.items()}
    for photo in (photos[0], *photos):
        if photo is photos[0]:  # The first pass only loads the graphs.
            seconds.clear()
        start = time.process_time()
        vector = encoder.embed(encoder.prepare(decode(photo))[None])
        seconds["encoder"] += time.process_time() - start
        for case, scorer in scorers.items():
            start = time.process_time()
            scorer(vector)
            seconds[case] += time.process_time() - start
    return (
        {"encoder": name}
        | {f"{part}_ms": f"{1000 * total / len(photos):.2f}" for part, total in seconds.items()}
        | {"added": (seconds["with"] - seconds["without"]) / (seconds["encoder"] + seconds["without"])}
        | {"added_mb": f"{(len(graphs['with']) - len(graphs['without'])) / 1e6:.1f}"}
    )


def main(images: Path) -> None:
    photos = sorted((images / "clothing").glob("*/*"))[:PHOTOS]
    print_rows(cost(name, photos) for name in (BEST, concepts.ENCODER))


if __name__ == "__main__":
    typer.run(main)
