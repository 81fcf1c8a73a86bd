"""What the page knows of each image, as plain data. A key is left out where it has nothing to say."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from handful.metrics.suspects import needing_attention
from handful.model.decisions import NO_LABEL
from handful.model.table import LabelledBy
from handful.review.events import event_views
from handful.review.following import View
from handful.review.library import Snapshot
from handful.review.refitting import Fitted
from handful.review.sorting import Sorted
from handful.tasks.task import Task

DIGITS = 3  # of a score; more would make every tile differ after every fit


class _Finding(NamedTuple):
    """What the audit found about one example.

    Attributes:
        premise: The label, and whether it was confirmed, when the example was judged.
        copy_label: The label that its copy had then, if it has a copy.
    """

    premise: tuple[str, bool]
    copy_label: str | None
    group: View
    verdict: View


def tiles_of(snapshot: Snapshot, audited: Fitted, answered: Sorted, task: Task) -> dict[str, View]:
    """By id. The model may lag behind the decisions, so an opinion that they have overtaken is left out."""
    table, findings, answers = snapshot.table, _findings(audited), _answers(answered, task)
    columns = (table.names, table.labels, table.confirmed, table.excluded, table.errors)
    tiles = {}
    rows = zip(snapshot.images.ids, *(column.tolist() for column in columns), strict=True)
    for id, name, label, confirmed, excluded, error in rows:
        tile = tiles[id] = {"id": id, "name": name, "label": label}
        if error:
            tile["unreadable"] = True
        if excluded:
            continue
        if label == NO_LABEL:
            if id in answers and answers[id]["answer"]["closest"] in snapshot.classes:
                tile |= answers[id]
        elif finding := findings.get(id):
            tile |= finding.group
            if (error or not confirmed) and _holds(finding, snapshot, label, confirmed):
                tile |= finding.verdict
    for row in snapshot.decisions.by_row(snapshot.source):
        tiles[snapshot.images.ids[row]] |= {"name": snapshot.title(row), "decision": _decision(snapshot, row)}
    for row in np.flatnonzero(table.labelled_by == LabelledBy.MODEL.value).tolist():
        tiles[snapshot.images.ids[row]]["proposed"] = True
    for id, view in event_views(snapshot, audited.model, answered).items():
        tiles[id] |= view
    return tiles


def is_judged(snapshot: Snapshot, audited: Fitted, row: int) -> bool:
    """Whether the audit's verdict on an example still applies."""
    table, finding = snapshot.table, _findings(audited).get(snapshot.images.ids[row])
    return finding is not None and _holds(finding, snapshot, table.labels[row], table.confirmed[row])


def proposal_of(tile: View) -> str | None:
    """The label that the model puts forward for an image."""
    proposal: str | None = tile.get("suggested", tile.get("answer", {}).get("label"))
    return proposal


def _holds(finding: _Finding, snapshot: Snapshot, label: str, confirmed: bool) -> bool:
    """False once the user has decided about the example or its copy, or has removed the class that was suggested."""
    verdict = finding.verdict
    if finding.premise != (label, confirmed) or (
        "suggested" in verdict and verdict["suggested"] not in snapshot.classes
    ):
        return False
    if "copy" not in verdict:
        return True
    copy = snapshot.images.row_of.get(verdict["copy"])
    return copy is not None and snapshot.is_example[copy] and snapshot.table.labels[copy] == finding.copy_label


def _decision(snapshot: Snapshot, row: int) -> str:
    if snapshot.table.excluded[row]:
        return "excluded"
    if row in snapshot.images.copies:
        return "added"
    if snapshot.source.labels[row] == NO_LABEL:
        return "named"
    return "kept" if snapshot.table.labels[row] == snapshot.source.labels[row] else "moved"


@lru_cache(maxsize=1)
def _findings(audited: Fitted) -> dict[str, _Finding]:
    if audited.model is None:
        return {}
    audit, confirmed = audited.model.audit, audited.model.examples.confirmed
    urgency = {row: place for place, row in enumerate(needing_attention(audited.model).tolist())}
    _, first, group, sizes = np.unique(audit.group, return_index=True, return_inverse=True, return_counts=True)
    findings = {}
    for row, id in enumerate(audited.ids):
        finding: View = {"verdict": str(audit.verdict[row]), "doubt": round(float(audit.suspicion[row]), DIGITS)}
        if row in urgency:
            finding["urgency"] = urgency[row]
        if audit.suggested_label[row] is not None:
            finding["suggested"] = str(audit.suggested_label[row])
        burst = {"group": audited.ids[first[group[row]]]} if sizes[group[row]] > 1 and audit.group[row] >= 0 else {}
        copy_label = None
        if (copy := audit.copy_of[row]) >= 0:
            finding["copy"], copy_label = audited.ids[copy], str(audit.label[copy])
        findings[id] = _Finding((str(audit.label[row]), bool(confirmed[row])), copy_label, burst, finding)
    return findings


@lru_cache(maxsize=1)
def _answers(answered: Sorted, task: Task) -> dict[str, View]:
    views = {}
    for id, answer in answered.answers.items():
        if answer.error:  # the file has gone or changed since it was read
            continue
        confidence = round(answer.confidence or 0.0, DIGITS)
        shown = {"status": answer.status, "label": answer.label, "closest": answer.closest, "confidence": confidence}
        if id in answered.clusters:
            shown["cluster"] = answered.clusters[id]
            if guesses := answered.guesses[answered.clusters[id]]:
                shown["guesses"] = guesses
        views[id] = {"answer": shown | task.shown(answer), "doubt": round(task.doubt(answer), DIGITS)}
    return views
