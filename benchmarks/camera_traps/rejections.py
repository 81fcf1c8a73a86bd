"""How often an event is unknown, on the real bursts that `labelled.py` describes.

    python -m benchmarks.camera_traps.rejections MLWIC

An event is the first eight frames of a run with one label. Each of 30 models has up to 12 events of the empty class
and of five species, and a rate of 5%. The sixth species, another each time, is unknown. The last column is what the
threshold of a single photo would give.
"""

import csv
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks.output import print_rows
from handful.model.events import joined
from handful.model.fitting import fit_table
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable, objects

SPECIES = {"13": "bobcat", "14": "skunk", "20": "puma", "21": "rabbit", "4": "elk", "1": "cattle"}
CLASSES = SPECIES | {"27": "empty"}
MODELS, MOST_EXAMPLES = 30, 12


def measure(root: Path) -> Iterator[dict[str, object]]:
    listed = sorted(csv.reader((root / "image_labels.csv").read_text().splitlines()))
    runs = [(CLASSES[label], list(run)) for label, run in groupby(listed, lambda row: row[1]) if label in CLASSES]
    frames = [
        (root / "images" / name, label, number)
        for number, (label, run) in enumerate(runs)
        for name, _ in run[: 2 if label == "empty" else 8]
    ]
    files, labels, run_of = map(np.array, zip(*frames, strict=True))
    pipeline, random, rejected = Pipeline.of(FitOptions()), np.random.default_rng(0), defaultdict(list)
    vectors = np.array([features.vector for features in pipeline.featurizer.features_of_all(files)])
    for unknown in np.resize(list(SPECIES.values()), MODELS):
        own = [random.permutation(np.unique(run_of[labels == label])) for label in CLASSES.values() if label != unknown]
        taught = np.isin(run_of, np.concatenate([some[: min(len(some) // 2, MOST_EXAMPLES)] for some in own]))
        table = ExampleTable(vectors[taught], labels[taught], groups=objects(map(str, run_of[taught])))
        model = fit_table(table, pipeline)
        rows = objects(map(model.row, model.classify_vectors(vectors)))
        empties = rows[~taught & (labels == "empty")]
        for run in np.unique(run_of[~taught & (labels != "empty")]):
            burst = rows[run_of == run]
            view = random.choice(burst)
            events = {"one view": [view], "the burst": burst, "one view 100 times": [view] * 100}
            events["one view and 10 empty frames"] = [view, *random.choice(empties, 10)]
            for name, event in events.items():
                row = reduce(partial(joined, model), event)
                outcome = row["status"] == "unknown", model.rule.is_unknown(row["unknown_score"])
                rejected["unknown" if runs[run][0] == unknown else "known", name].append(outcome)
    for (kind, name), outcomes in sorted(rejected.items()):
        now, as_photos = np.mean(outcomes, axis=0)
        yield {"species": kind, "event": name, "total": len(outcomes), "rejected": now, "as_photos": as_photos}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_rows(measure(Path(sys.argv[1])))
