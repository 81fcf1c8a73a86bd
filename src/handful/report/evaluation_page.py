"""The report of `evaluate`."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from handful.images.thumbnails import thumbnail_address
from handful.metrics.evaluation import Evaluation
from handful.metrics.likeness import resembling
from handful.metrics.tally import Share
from handful.metrics.testing import TestRun
from handful.report.measured import run_notes
from handful.report.page import BESIDE, MOST_CASES, Case, Picture, Section, write_page
from handful.report.summary import provenance_lines
from handful.report.words import share_text


def write_evaluation_page(target: Path, title: str, evaluation: Any) -> None:
    """`evaluation` is the result of the task's `evaluate`."""
    run, task = evaluation.run, evaluation.run.model.task
    unreadable = [(name, error) for name, error in zip(run.images.names, run.images.errors, strict=True) if error]
    sections = [
        *task.evaluation_sections(evaluation),
        Section("Files left out", table=[("File", "Why"), *unreadable]),
        Section("The model", provenance_lines(run.model)),
    ]
    write_page(target, title, task.evaluation_summary(evaluation), run_notes(run), sections)


def answer_sections(evaluation: Evaluation) -> list[Section]:
    """Tables by class, and then the mistakes with their pictures."""
    run = evaluation.run
    known: list[tuple[object, ...]] = [("Class", "Images", "Closest class is right", "Wrongly called unknown")]
    for label, right in evaluation.tally.by_class.items():
        rows = run.known & (run.labels == label)
        rejected = Share.of(run.rejected[rows], run.groups[rows])
        known.append((label, right.total, share_text(right), share_text(rejected)))
    if len(run.model.classes) == 1:  # its closest class cannot be wrong
        known = [(*cells[:2], *cells[3:]) for cells in known]
    strange = [(label, share.total, share_text(share)) for label, share in evaluation.rejected_by_class.items()]
    return [
        Section("Known classes", table=known),
        Section("Confusions", table=[("Images of", "were taken for", "Times"), *evaluation.tally.confusions]),
        Section("Classes that the model lacks", table=[("Label", "Images", "Rightly called unknown"), *strange]),
        Section(
            "Images of other classes that were accepted",
            table=[("Images of", "were called", "Times"), *evaluation.strangers_called],
        ),
        _mistakes(run),
    ]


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
