"""The default head against cleanlab on labels that people gave: python -m benchmarks.head.cleanlab cifar100n.npz

It needs `pip install cleanlab`. A task has five classes, each with examples drawn from the images that bear its label.
cleanlab gets cross-validated probabilities of logistic regression. "Tuned" is, for each figure, the best of its
settings on these very tasks, which favours it.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from benchmarks.head.tasks import Task, centroid_scores, logistic
from benchmarks.output import interval, print_rows
from handful import EmbeddingClassifier
from handful.heads.spaces import unit

STRENGTHS = (1, 10, 100)  # scikit-learn's C, whose default is 1
RANKINGS = ("self_confidence", "normalized_margin")
FILTERS = ("prune_by_noise_rate", "confident_learning", "predicted_neq_given")
DEFAULTS = {"audit_auroc": "C=1 self_confidence", "accuracy": "C=1 prune_by_noise_rate logistic"}

Figures = dict[tuple[str, str], float]  # by figure and setting


def draw(stored: dict[str, np.ndarray], size: int, random: np.random.Generator) -> Task:
    names = random.choice(np.unique(stored["y"][stored["label"] == ""]), 5, replace=False)
    rows = np.concatenate([random.choice(np.flatnonzero(stored["label"] == name), size, False) for name in names])
    asked = np.flatnonzero((stored["label"] == "") & np.isin(stored["y"], names))
    answers = (stored["y"][asked, None] == names).argmax(1)
    bad = stored["y"][rows] != stored["label"][rows]
    return Task(unit(stored["X"][rows]), np.arange(5).repeat(size), bad, unit(stored["X"][asked]), answers)


def accuracies(task: Task, keep: np.ndarray, strength: float) -> dict[str, float]:
    """After cleaning. A class that would lose all its examples keeps them."""
    keep = keep | ~np.isin(task.labels, task.labels[keep])
    examples, labels = task.examples[keep], task.labels[keep]
    return {
        "logistic": np.mean(logistic(strength).fit(examples, labels).predict(task.queries) == task.answers),
        "centroid": np.mean(centroid_scores(examples, labels, task.queries).argmax(1) == task.answers),
    }


def with_cleanlab(task: Task) -> Figures:
    figures = {}
    for strength in STRENGTHS:
        chances = cross_val_predict(logistic(strength), task.examples, task.labels, cv=5, method="predict_proba")
        for ranking in RANKINGS:
            quality = get_label_quality_scores(task.labels, chances, method=ranking)
            figures["audit_auroc", f"C={strength} {ranking}"] = roc_auc_score(task.bad, -quality)
        for rule in FILTERS:
            flagged = find_label_issues(task.labels, chances, filter_by=rule, n_jobs=1)
            for classifier, accuracy in accuracies(task, ~flagged, strength).items():
                figures["accuracy", f"C={strength} {rule} {classifier}"] = accuracy
    return figures


def with_handful(task: Task) -> Figures:
    model = EmbeddingClassifier(head="calibrated").fit(task.examples, task.labels)
    cleaned = accuracies(task, ~np.isin(model.audit_.verdict, ["mislabelled", "outlier"]), 10)
    return {
        ("audit_auroc", "handful"): roc_auc_score(task.bad, model.audit_.suspicion),
        ("accuracy", "handful"): np.mean(model.predict(task.queries) == task.answers),
        ("accuracy", "handful's audit, then centroid"): cleaned["centroid"],
        ("accuracy", "no cleaning, centroid"): accuracies(task, np.ones(len(task.bad), bool), 10)["centroid"],
    }


def measure(stored: dict[str, np.ndarray], size: int, tasks: int) -> Iterator[dict[str, object]]:
    random, seen = np.random.default_rng(size), defaultdict(list)
    while len(seen["accuracy", "handful"]) < tasks:
        if (task := draw(stored, size, random)).bad.any():
            for key, value in (with_handful(task) | with_cleanlab(task)).items():
                seen[key].append(value)
    for figure, default in DEFAULTS.items():
        means = {setting: np.mean(values) for (name, setting), values in seen.items() if name == figure}
        best = max((setting for setting in means if setting.startswith("C=")), key=means.get)
        methods = {setting: setting for setting in means if not setting.startswith("C=")}
        for method, setting in (methods | {"cleanlab, defaults": default, "cleanlab, tuned": best}).items():
            spread = interval(np.subtract(seen[figure, setting], seen[figure, "handful"]))
            row = {"examples": size, "tasks": tasks, "figure": figure, "method": method, "value": means[setting]}
            yield row | {"interval_against_handful": spread, "setting": setting if setting != method else ""}


def main(file: Path, tasks: int = 100) -> None:
    with np.load(file) as stored:
        print_rows(row for size in (5, 10) for row in measure(dict(stored), size, tasks))


if __name__ == "__main__":
    typer.run(main)
