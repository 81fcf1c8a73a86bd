"""The default head on five classes with bad examples and unknown queries.

python -m benchmarks.head.conditions SET.npz ...

A set's junk is the next set. `oracle` is the nearest centroid after every bad example has been removed for it.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from benchmarks.head.tasks import CONDITIONS, Task, centroid_scores, draw_task, logistic, read_classes
from benchmarks.output import print_rows
from handful import EmbeddingClassifier


def calibration_error(chances: list[float], happened: list[float]) -> float:
    """Over ten bins of equal width."""
    bins = np.minimum(10 * np.array(chances), 9).astype(int)
    return np.abs(np.bincount(bins, np.subtract(chances, happened))).sum() / len(bins)


def observe(task: Task) -> dict[str, np.ndarray]:
    """Observations by figure; a figure is the mean of all tasks' observations."""
    known, answers = task.answers >= 0, task.answers[task.answers >= 0]
    model = EmbeddingClassifier(head="calibrated").fit(task.examples, task.labels)
    chances, unknown = model.predict_proba(task.queries[known]), model.unknown_score(task.queries)
    rejected, suspicion = model.is_unknown(task.queries), np.asarray(model.audit_.suspicion)
    flagged = np.isin(model.audit_.verdict, ["mislabelled", "outlier"])
    oracle = centroid_scores(task.examples[~task.bad], task.labels[~task.bad], task.queries)
    return {
        "accuracy": chances.argmax(1) == answers,
        "logistic_accuracy": logistic().fit(task.examples, task.labels).predict(task.queries[known]) == answers,
        "oracle_accuracy": oracle[known].argmax(1) == answers,
        "unknown_auroc": np.array([roc_auc_score(~known, unknown)]),
        "oracle_unknown_auroc": np.array([roc_auc_score(~known, -oracle.max(1))]),
        "audit_auroc": np.array([roc_auc_score(task.bad, suspicion)] if task.bad.any() else []),
        "flag_precision": task.bad[flagged],
        "flag_recall": flagged[task.bad],
        "good_flagged": flagged[~task.bad],
        "known_rejected": rejected[known],
        "unknown_rejected": rejected[~known],
        "confidence": chances.max(1),
        "suspicion": suspicion,
        "bad": task.bad,
    }


def measure(files: list[Path], tasks: int, seed: int) -> Iterator[dict[str, object]]:
    sets = [read_classes(file) for file in files]
    for number, (file, classes) in enumerate(zip(files, sets, strict=True)):
        junk = np.concatenate(sets[(number + 1) % len(sets)]) if len(sets) > 1 else None
        for condition in (name for name in CONDITIONS if junk is not None or name != "junk40"):
            random, seen = np.random.default_rng([seed, CONDITIONS.index(condition)]), defaultdict(list)
            for _ in range(tasks):
                for figure, values in observe(draw_task(classes, junk, condition, random)).items():
                    seen[figure].extend(values.astype(float))
            errors = {
                "confidence_error": calibration_error(seen.pop("confidence"), seen["accuracy"]),
                "suspicion_error": calibration_error(seen.pop("suspicion"), seen.pop("bad")),
            }
            figures = {figure: np.mean(values) if values else "" for figure, values in seen.items()}
            yield {"set": file.stem, "condition": condition, "tasks": tasks} | figures | errors


def main(files: list[Path], tasks: int = 100, seed: int = 0) -> None:
    print_rows(measure(files, tasks, seed))


if __name__ == "__main__":
    typer.run(main)
