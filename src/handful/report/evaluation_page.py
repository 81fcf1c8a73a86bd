"""The report of `evaluate`."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from handful.images.thumbnails import thumbnail_address
from handful.metrics.evaluation import Evaluation
from handful.metrics.likeness import resembling
from handful.metrics.tally import Share
from handful.metrics.testing import TestRun
from handful.report.curve import curve_svg
from handful.report.measured import run_notes
from handful.report.page import BESIDE, MOST_CASES, Case, Picture, Section, Shaded, write_page
from handful.report.summary import provenance_lines
from handful.report.words import percent, share_text, with_interval

MOST_IN_MATRIX = 30  # labels


def write_evaluation_page(
    target: Path, title: str, evaluation: Any, column: str | None, by_value: Mapping[str, list[dict[str, Any]]]
) -> None:
    """`evaluation` is the result of the task's `evaluate`, and `by_value` holds the rows of `--by COLUMN`."""
    run, task = evaluation.run, evaluation.run.model.task
    unreadable = zip(run.images.names[~run.answered], run.images.errors[~run.answered], strict=True)
    sections = [
        _by_column(column, by_value),
        *task.evaluation_sections(evaluation),
        Section("Files left out", table=[("File", "Why"), *unreadable]),
        Section("The model", provenance_lines(run.model)),
    ]
    write_page(target, title, task.evaluation_summary(evaluation), run_notes(run), sections)


def _by_column(column: str | None, by_value: Mapping[str, list[dict[str, Any]]]) -> Section:
    def text(row: dict[str, Any]) -> str:
        if row["low"] is None:
            return f"{row['value']:.3f}"
        return f"{with_interval(row['value'], row['low'], row['high'])} of {row['total']:,}"

    cells = {value: {row["measure"]: text(row) for row in rows} for value, rows in by_value.items()}
    measures = list(dict.fromkeys(measure for found in cells.values() for measure in found))
    lines = [(value or "(empty)", *(found.get(name, "") for name in measures)) for value, found in cells.items()]
    header = (column, *(name.replace("_", " ").capitalize() for name in measures))
    return Section(f"By {column}", table=[header, *lines])


def answer_sections(evaluation: Evaluation) -> list[Section]:
    """Tables by class, and then the mistakes with their pictures."""
    run = evaluation.run
    known: list[tuple[object, ...]] = [
        ("Class", "Images", "Closest class is right", "Wrongly called unknown", "Right when it is the answer")
    ]
    for label, precision in evaluation.precision_by_class.items():
        rejected = run.share(run.rejected, run.known & (run.labels == label))
        right = evaluation.tally.by_class.get(label, Share(0, 0))
        if rejected.total or precision.total:
            known.append((label, rejected.total, *map(share_text, (right, rejected, precision))))
    if len(run.classes) == 1:  # Its closest class cannot be wrong.
        known = [(*cells[:2], *cells[3:]) for cells in known]
    foreign = [(label, share.total, share_text(share)) for label, share in evaluation.rejected_by_class.items()]
    return [
        Section("Known classes", table=known),
        _confusion_matrix(run),
        Section("Confusions", table=[("Images of", "were taken for", "Times"), *evaluation.tally.confusions]),
        Section("Classes that the model lacks", table=[("Label", "Images", "Rightly called unknown"), *foreign]),
        Section(
            "Images of other classes that were accepted",
            table=[("Images of", "were called", "Times"), *evaluation.others_called],
        ),
        _choosing_a_rate(evaluation),
        _mistakes(run),
    ]


def _confusion_matrix(run: TestRun) -> Section:
    """Of many labels, those with the most wrong answers are shown, each with the answers that it got."""
    labels, wrong = run.labels[run.answered], Counter(run.labels[run.answered & ~run.right].tolist())
    answers = np.where(run.rejected, None, run.closest.astype(object))[run.answered]  # type: ignore[call-overload]
    counts, sizes = Counter(zip(labels.tolist(), answers, strict=True)), Counter(labels.tolist())
    shown = sorted(sizes, key=lambda label: -wrong[label])[:MOST_IN_MATRIX]
    shown.sort(key=lambda label: (label not in run.classes, label))
    columns = [name for name in run.classes if name in shown or any(counts[label, name] for label in shown)]
    table: list[list[object]] = [["", *columns, "(unknown)"]]
    for label in shown:
        right = label if label in run.classes else None
        cells = (Shaded(counts[label, name], sizes[label], name == right) for name in [*columns, None])
        table.append([label, *cells])
    lines = ["Each row holds the images of one label, and each column those that got one answer."]
    return Section("Confusion matrix", lines, table, omitted=len(sizes) - len(shown))


def _choosing_a_rate(evaluation: Evaluation) -> Section:
    run, at_rates = evaluation.run, evaluation.at_rates()
    if not at_rates:
        return Section("Choosing a rate", ["The model has too few examples to set a rate: add a second to a class."])
    header = ("Rate", "Known classes called unknown", "Other classes called unknown", "Accepted and right", "All right")
    table: list[tuple[str, ...]] = [header]
    for rate, *shares in at_rates:
        name = f"{rate:.2g}" + " (this model)" * (rate == run.model.rule.false_reject_rate)
        table.append((name, *("" if share.value is None else percent(share.value) for share in shares)))
    lines = [
        "A higher false-reject rate catches more images of other classes, and rejects more good ones. "
        "Give the rate that you choose to fit or to predict, as --false-reject-rate."
    ]
    if not run.foreign.any():
        lines.append("To see how many images of other classes each rate catches, add a folder of them to this test.")
        table = [(*cells[:2], *cells[3:]) for cells in table]
    return Section("Choosing a rate", lines, table, _rate_curve(run))


def _rate_curve(run: TestRun) -> str:
    """What every limit catches, against what it costs. Without other classes, it catches only wrong classes."""
    unwanted, title = run.foreign, "Other classes called unknown"
    if not unwanted.any():
        unwanted, title = run.known & (run.closest != run.labels), "Wrong classes called unknown"
    if not (unwanted.any() and run.known.any()):
        return ""
    limits = np.concatenate([[-np.inf], np.unique(run.unknown_scores[run.images.readable])])
    cost, caught = (
        1 - np.searchsorted(np.sort(run.unknown_scores[side]), limits, "right") / side.sum()
        for side in (run.known, unwanted)
    )
    own = float(run.rejected[run.known].mean()), float(run.rejected[unwanted].mean())
    return curve_svg(zip(cost, caught, strict=True), own, "Known classes called unknown", title)


def _mistakes(run: TestRun) -> Section:
    """The model holds no pictures, so each mistake stands beside tested images of the class that it was taken for."""
    model, images = run.model, run.images
    address = cache(partial(thumbnail_address, reading=model.featurizer.reading))

    def picture(row: int, marked: bool = False) -> Picture:
        return Picture(address(images.paths[row]), images.names[row], run.labels[row], marked)

    wrong, cases = np.flatnonzero(images.readable & ~run.right), []
    for row in wrong[:MOST_CASES]:
        answer, nearest = run.answers[row], resembling(model, images.embeddings[row], ~model.audit.suspect, BESIDE)
        names = ", ".join(model.audit.path[example] or f"#{example}" for example in nearest)
        said = f"called unknown, closest to {answer.closest}" if run.rejected[row] else f"called {answer.label}"
        why = f"{said} (confidence {answer.confidence:.2f}). The model's nearest examples: {names}"
        peers = [picture(peer) for peer in np.flatnonzero((run.labels == run.closest[row]) & run.right)[:BESIDE]]
        verdict = "rejected" if run.rejected[row] else "wrong"
        cases.append(Case(picture(row, True), verdict, why, [(f"Tested images of {answer.closest}", peers)]))
    return Section("Mistakes", [] if cases else ["None."], cases=cases, omitted=len(wrong) - len(cases))
