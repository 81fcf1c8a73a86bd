"""An action as the page sends it, and how it is carried out."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel

from handful.errors import InputError
from handful.model.model import Prediction
from handful.review import edits
from handful.review.ledger import Ledger

GONE = "That image is no longer here: reload the page."


class Action(BaseModel):
    """It names its images, so it means the same however late it arrives.

    Attributes:
        request: The page's name for it. If the answer is lost, the page sends it again under that name.
        review: Which review the page believes that it is talking to.
        labels: One for each id.
        proposed: The ids whose label the model proposed.
        glance: Whether they were accepted as a batch.
        blind: Whether the page kept the model's answer from the user.
    """

    kind: Literal["label", "exclude", "restore", "clear", "rate", "undo", "redo"]
    request: str | None = None
    review: str | None = None
    ids: list[str] = []
    labels: list[str] = []
    proposed: list[str] = []
    glance: bool = False
    blind: bool = False
    rate: float | None = None


def perform(action: Action, ledger: Ledger, answers: Mapping[str, Prediction] | None = None) -> str:
    """Returns what was done, in words. `answers` are the model's, for the unlabelled images."""
    with ledger.writing(action.request):
        if action.request and action.request == ledger.history.request:
            return "Saved"
        if action.kind == "undo":
            return f"Undone: {ledger.undo().text}"
        if action.kind == "redo":
            return f"Redone: {ledger.redo().text}"
        if action.kind == "rate":
            ledger.set_rate(action.rate)  # type: ignore[arg-type]  # it refuses None
            return ledger.history.done[-1].text
        edit = _edit(action, ledger)
        answer = (answers or {}).get(action.ids[0]) if action.blind else None
        ledger.decide(edit, [answer.closest] == action.labels if answer else None)
        return edit.text


def _edit(action: Action, ledger: Ledger) -> edits.Edit:
    snapshot, row_of = ledger.snapshot, ledger.snapshot.images.row_of
    if not action.ids or not row_of.keys() >= {*action.ids, *action.proposed}:
        raise InputError(GONE)
    rows = [row_of[id] for id in action.ids]
    if action.kind != "label":
        return {"exclude": edits.exclude, "restore": edits.restore, "clear": edits.clear}[action.kind](snapshot, rows)
    if len(action.labels) != len(rows):
        raise InputError("Give one label for each image.")
    labels = dict(zip(rows, action.labels, strict=True))
    return edits.label(snapshot, labels, [row_of[id] for id in action.proposed], action.glance)
