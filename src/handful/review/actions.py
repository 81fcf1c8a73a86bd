"""An action as the page sends it, the check that what it was based on still holds, and how it is carried out."""

from typing import Literal

from pydantic import BaseModel

from handful.errors import InputError
from handful.model.decisions import NO_LABEL
from handful.review import edits
from handful.review.ledger import Ledger
from handful.review.refitting import Refitter
from handful.review.tiles import proposal_of, tiles_of

GONE = "That image is no longer here."


class Seen(BaseModel):
    """What the page showed of an image when the user acted. Only what is given is checked.

    Attributes:
        proposal: The model's label for it, if the user accepted that and named no class.
    """

    label: str | None = None
    excluded: bool | None = None
    proposal: str | None = None


class Sent(BaseModel):
    """What every action has.

    Attributes:
        request: The page's name for it. If the answer is lost, the page sends it again under that name.
        review: Which review the page believes that it is talking to.
    """

    request: str | None = None
    review: str | None = None


class Action(Sent):
    """It names its images, so it means the same however late it arrives.

    Attributes:
        labels: One for each id.
        seen: By id. The action is refused whole if any of it has changed.
        proposed: The ids whose label the model proposed.
        glance: Whether they were accepted as a batch.
        blind: Whether the page kept the model's answer from the user.
    """

    kind: Literal["label", "keep", "exclude", "restore", "clear", "rate", "undo", "redo"]
    ids: list[str] = []
    labels: list[str] = []
    seen: dict[str, Seen] = {}
    proposed: list[str] = []
    glance: bool = False
    blind: bool = False
    rate: float | None = None


def perform(action: Action, ledger: Ledger, refitter: Refitter | None = None) -> str:
    """Returns what was done, in words. `refitter` has the model's opinions, where the action depends on them."""
    return ledger.perform(action.kind, action.request, lambda: _decide(action, ledger, refitter))


def _decide(action: Action, ledger: Ledger, refitter: Refitter | None) -> None:
    if action.kind == "rate":
        ledger.set_rate(action.rate)  # type: ignore[arg-type]  # it refuses None
        return
    edit = _edit(action, ledger)
    _check_states(action, ledger)
    if refitter:
        _check_proposals(action, refitter)
    answer = refitter.sorted.answers.get(action.ids[0]) if refitter and action.blind else None
    ledger.decide(edit, [answer.closest] == action.labels if answer else None)


def _check_states(action: Action, ledger: Ledger) -> None:
    snapshot = ledger.snapshot
    for id, seen in action.seen.items():
        row = snapshot.images.row_of[id]
        label, excluded = str(snapshot.table.labels[row]), bool(snapshot.table.excluded[row])
        if seen.label not in (None, label) or seen.excluded not in (None, excluded):
            now = "excluded" if excluded else f"in {label}" if label != NO_LABEL else "without a label"
            raise InputError(f"Nothing was changed, because {snapshot.title(row)} is {now} by now. Look again.")


def _check_proposals(action: Action, refitter: Refitter) -> None:
    """One image that the user has looked at may take a proposal that is being worked out again. A batch may not."""
    accepted = {id: seen.proposal for id, seen in action.seen.items() if seen.proposal is not None}
    if not accepted:
        return
    outdated, tiles = (
        refitter.outdated(),
        tiles_of(refitter.ledger.snapshot, refitter.audited, refitter.sorted, refitter.ledger.library.pipeline.task),
    )
    for id, label in accepted.items():
        tile = tiles[id]
        if (action.glance or len(accepted) > 1) and ("findings" if tile["label"] else "answers") in outdated:
            raise InputError("Nothing was changed, because the model is still working out its answers. Try again.")
        if proposal_of(tile) != label:
            raise InputError(
                f"Nothing was changed, because the model no longer proposes {label} for {tile['name']}. Look again."
            )


def _edit(action: Action, ledger: Ledger) -> edits.Edit:
    snapshot, row_of = ledger.snapshot, ledger.snapshot.images.row_of
    if not action.ids or not row_of.keys() >= {*action.ids, *action.proposed, *action.seen}:
        raise InputError(GONE)
    rows = [row_of[id] for id in action.ids]
    if action.kind != "label":
        kinds = {"keep": edits.keep, "exclude": edits.exclude, "restore": edits.restore, "clear": edits.clear}
        return kinds[action.kind](snapshot, rows)
    if len(action.labels) != len(rows):
        raise InputError("Give one label for each image.")
    labels = dict(zip(rows, action.labels, strict=True))
    return edits.label(snapshot, labels, [row_of[id] for id in action.proposed], action.glance)
