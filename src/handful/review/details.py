"""The evidence about one image: why it has its state, and the trusted examples that it most resembles."""

import numpy as np

from handful.errors import UnreadableImageError
from handful.metrics.likeness import resembling
from handful.model.audit import TRUSTED
from handful.model.decisions import NO_LABEL
from handful.model.model import Model
from handful.model.rule import Prediction
from handful.model.table import LabelledBy
from handful.report import findings
from handful.review.following import View
from handful.review.library import Snapshot
from handful.review.refitting import Fitted, Refitter
from handful.review.tiles import is_judged
from handful.sources.source import listing

BESIDE = 4  # examples in a strip
CHOICES = 3  # classes to offer for an image without a label


def details_of(snapshot: Snapshot, row: int, refitter: Refitter) -> View:
    audited, fitted = refitter.audited, refitter.newest(snapshot)
    table, model = snapshot.table, fitted.model
    audit_row = fitted.row_of.get(snapshot.images.ids[row], -1)
    judged_row = audit_row if audited.revision == fitted.revision and is_judged(snapshot, audited, row) else -1
    twins = [snapshot.title(other) for other in snapshot.images.rows_with.get(table.hashes[row], ()) if other != row]
    notes = [f"Identical to {listing(twins, 3)}. A decision here is about this file alone."] if twins else []
    if table.labelled_by[row] == LabelledBy.MODEL.value:
        notes.append("The model proposed this label, so it is not used to test the model.")
    details: View = {
        "id": snapshot.images.ids[row],
        "reason": _reason(snapshot, row, model, judged_row),
        "notes": notes,
    }
    if model is None or table.errors[row]:
        return details | {"beside": []}
    vector, label = table.embeddings[row], table.labels[row]
    trusted = np.isin(model.audit.verdict, TRUSTED)
    trusted &= _unchanged(snapshot, fitted, model)
    if audit_row >= 0:
        trusted &= model.audit.group != model.audit.group[audit_row]
    if label == NO_LABEL:
        choices = _choices(model, vector, predicted(model, snapshot, row).outputs["probabilities"], trusted)
        strips = [choice for choice in choices if choice[0]["label"] in snapshot.classes]
    else:
        strips = _rivals(model, vector, trusted, label, judged_row)
    beside = [strip | {"ids": [fitted.ids[index] for index in indices]} for strip, indices in strips if len(indices)]
    return details | {"beside": beside}


def _unchanged(snapshot: Snapshot, fitted: Fitted, model: Model) -> np.ndarray:
    """True for each of the model's examples that is still an example, and of the same class."""
    rows = np.array([snapshot.images.row_of.get(id, -1) for id in fitted.ids])
    return np.asarray((rows >= 0) & snapshot.is_example[rows] & (snapshot.table.labels[rows] == model.audit.label))


def _reason(snapshot: Snapshot, row: int, model: Model | None, audit_row: int) -> str:
    table, was = snapshot.table, snapshot.source.labels[row]
    if table.excluded[row]:
        return f"you {'set it aside' if table.labels[row] == NO_LABEL else 'excluded it'}; the file is untouched"
    if table.errors[row]:
        return str(table.errors[row])
    if table.labels[row] == NO_LABEL:
        return "the model has not sorted it yet"
    if table.confirmed[row]:
        if row in snapshot.images.copies or was == NO_LABEL:
            return "you added it to this class"
        return "you confirmed its label" if was == table.labels[row] else f"you moved it from {was}"
    if model and audit_row >= 0:
        return findings.reason(model, audit_row)
    return "it is being checked"


def predicted(model: Model, snapshot: Snapshot, row: int) -> Prediction:
    """The model's answer for a row of the page, with all of its outputs."""
    (prediction,) = model.classify_rows(snapshot.table[[row]])
    if prediction.error:
        raise UnreadableImageError(prediction.error)
    return prediction


def _choices(
    model: Model, vector: np.ndarray, chances: np.ndarray, trusted: np.ndarray
) -> list[tuple[View, np.ndarray]]:
    """The likeliest classes, each with its nearest examples."""
    strips = []
    for number in np.argsort(-chances, kind="stable")[:CHOICES]:
        label, members = str(model.classes[number]), model.audit.label == model.classes[number]
        among = members & trusted if (members & trusted).any() else members
        strip = {"title": label, "label": label, "chance": float(chances[number])}
        strips.append((strip, resembling(model, vector, among, BESIDE)))
    return strips


def _rivals(
    model: Model, vector: np.ndarray, trusted: np.ndarray, label: str, audit_row: int
) -> list[tuple[View, np.ndarray]]:
    classmates = model.audit.label == label
    copies = model.audit.copy_of[[audit_row]] if audit_row >= 0 else np.zeros(0, int)
    return [
        ({"title": "Its copy"}, copies[copies >= 0]),
        ({"title": "Nearest in other classes"}, resembling(model, vector, trusted & ~classmates, BESIDE)),
        ({"title": "Nearest in its class", "label": label}, resembling(model, vector, trusted & classmates, BESIDE)),
    ]
