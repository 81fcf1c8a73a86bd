"""An action about boxes as the page sends it, the check that its basis still holds, and how it is carried out."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from handful.errors import InputError
from handful.model.box_decisions import REGION, FrameDecision, MarkedBox
from handful.report.words import counted
from handful.review.actions import GONE, Sent
from handful.review.boxes.ledger import LEAST_SIDE, BoxLedger
from handful.review.edits import spelled

WORDS = {
    "draw": "Drew {boxes} in {name}",
    "adjust": "Adjusted {boxes} in {name}",
    "rename": "Named a box {label} in {name}",
    "accept": "Accepted {boxes} in {name}",
    "keep": "Kept {boxes} in {name}",
    "reject": "Rejected {boxes} in {name}",
    "finish": "Finished {name} with {objects}",
    "reopen": "Reopened {name}",
    "exclude": "Excluded {name}",
    "restore": "Put back {name}",
    "clear": "Reverted {name}",
}
NEW_STATES: dict[str, dict[str, Any]] = {
    "finish": {"finished": True},
    "reopen": {"finished": False},
    "exclude": {"excluded": True},
    "restore": {"excluded": False},
}


class SeenFrame(BaseModel):
    """What the page showed of a frame when the user acted. `boxes` counts the rejected ones too."""

    boxes: int
    finished: bool
    excluded: bool


class BoxAction(Sent):
    """It spells out every box that it takes away or adds, so what is saved is what the user saw.

    Attributes:
        ids: The frame's, alone.
    """

    kind: Literal[
        "draw", "adjust", "rename", "accept", "keep", "reject",
        "finish", "reopen", "exclude", "restore", "clear", "undo", "redo",
    ]  # fmt: skip
    ids: tuple[str, ...] = ()
    gone: tuple[dict[str, object], ...] = ()
    added: tuple[dict[str, object], ...] = ()
    seen: SeenFrame | None = None


def perform(action: BoxAction, ledger: BoxLedger) -> str:
    """Returns what was done, in words."""
    return ledger.perform(action.kind, action.request, lambda: _decide(action, ledger))


def _decide(action: BoxAction, ledger: BoxLedger) -> None:
    if len(action.ids) != 1 or action.ids[0] not in ledger.frames.place_of:
        raise InputError(GONE)
    place = ledger.frames.place_of[action.ids[0]]
    old, gone = ledger.snapshot.reviewed[place], _boxes_of(action.gone)
    seen = SeenFrame(boxes=len(old.boxes), finished=old.finished, excluded=old.excluded)
    if action.seen not in (None, seen) or not gone <= old.boxes:
        raise InputError(f"Nothing was changed, because the boxes of {old.name} have changed by now. Look again.")
    classes = ledger.snapshot.classes | {REGION for box in gone if box.label == REGION}
    added = frozenset(_checked(box, ledger.frames.sizes[place], classes) for box in _boxes_of(action.added))
    # No two boxes of a frame have the same label and corners, so an added one replaces its like.
    taken = {box[:2] for box in added}
    boxes = added | {box for box in old.boxes - gone if box[:2] not in taken}
    new = replace(old, boxes=boxes, **NEW_STATES.get(action.kind, {}))
    ledger.decide(place, None if action.kind == "clear" else new, _in_words(action.kind, added, new))


def _checked(box: MarkedBox, size: tuple[int, int], classes: set[str]) -> MarkedBox:
    x0, y0, x1, y1 = box.corners
    if x1 > size[0] or y1 > size[1] or min(x1 - x0, y1 - y0) <= LEAST_SIDE:
        raise InputError(f"A box must lie within its image, and be over {LEAST_SIDE} pixel wide and high.")
    return box._replace(label=spelled(box.label, classes))


def _boxes_of(records: tuple[dict[str, object], ...]) -> frozenset[MarkedBox]:
    try:
        return frozenset(map(MarkedBox.of, records))
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"A box makes no sense ({error}).") from error


def _in_words(kind: str, added: frozenset[MarkedBox], result: FrameDecision) -> str:
    label = min((box.label for box in added), default="") or "a crowd"
    boxes = f"a box of {label}" if len(added) == 1 else counted(len(added), "box", "boxes")
    objects = counted(sum(box.is_object for box in result.boxes), "object")
    return WORDS[kind].format(boxes=boxes, label=label, objects=objects, name=result.name)
