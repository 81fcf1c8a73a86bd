"""One review of boxes from start to end, and its state as the page is sent it."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from handful.boxes import iou
from handful.model.audit import Verdict
from handful.model.box_decisions import FrameDecision, from_the_top
from handful.progress import Progress, silent
from handful.report.words import percent
from handful.review.boxes.actions import BoxAction, perform
from handful.review.boxes.ledger import BoxLedger, BoxSnapshot
from handful.review.boxes.refitting import DetectorRefitter, FittedDetector
from handful.review.following import Feed, View
from handful.review.output import ModelOutput
from handful.tasks.detection.examples import CORNERS
from handful.tasks.detection.words import UNBOXED

ANSWERED = 0.3  # the IoU from which a box, drawn or rejected, answers the suspicion that an object lacks one
DIGITS = 3  # of a suspicion


class BoxSession:
    """Any thread may use it. Close it to stop the background work and finish the model file.

    Args:
        output: A model file to keep up to date.
        progress: Of the first fit, which is over when the session has begun.
    """

    def __init__(self, ledger: BoxLedger, output: Path | None = None, progress: Progress = silent) -> None:
        self.ledger = ledger
        self.refitter = DetectorRefitter(ledger, ModelOutput(output) if output else None, progress)
        self.feed = BoxFeed(self.refitter)

    def act(self, action: BoxAction) -> str:
        """Carry out an action, and say in words what was done."""
        with self.refitter.changing() as ledger:
            return perform(action, ledger)

    def why_no_model(self) -> str:
        return self.refitter.fitted.reason

    def close(self) -> None:
        self.refitter.close()


class BoxFeed(Feed):
    def __init__(self, refitter: DetectorRefitter) -> None:
        super().__init__(refitter)
        self._refitter = refitter

    def _describe(self) -> tuple[View, Callable[[], dict[str, View]]]:
        refitter = self._refitter
        summary = _about_model(refitter.fitted) | {"basis": refitter.basis()}
        return summary, partial(_frames, refitter.ledger.snapshot, refitter.fitted)


@lru_cache(maxsize=1)
def _about_model(fitted: FittedDetector) -> View:
    if not (model := fitted.model):
        return {"fitted": False, "audit": [fitted.reason], "accuracy": {"title": "Objects found"}}
    estimate = model.task.estimate(model)
    figure = None if estimate.recall.value is None else percent(estimate.recall.value)
    accuracy = {"title": "Objects found", "figure": figure, "lines": model.task.summary(model, estimate)}
    return {"fitted": True, "audit": [model.task.examples_summary(model)[0], *fitted.notes], "accuracy": accuracy}


def _frames(snapshot: BoxSnapshot, fitted: FittedDetector) -> dict[str, View]:
    views = {}
    for place, (id, size) in enumerate(zip(snapshot.frames.ids, snapshot.frames.sizes, strict=True)):
        made = snapshot.reviewed[place]
        views[id] = {"id": id, "name": made.name, "size": size, "finished": made.finished, "excluded": made.excluded}
        views[id] |= {"decided": place in snapshot.reviewed.decided, "annotated": bool(made.was)}
        views[id] |= _boxes(made, fitted.suspects.get(made.name, []) if made.is_example else [])
    return views


def _boxes(made: FrameDecision, suspects: list[View]) -> View:
    """The boxes with the audit's findings, and the objects that seem to lack one. Decisions overtake findings."""
    boxes = {box[:2]: box._asdict() for box in from_the_top(made.boxes)}
    drawn = np.array([corners for _, corners in boxes]).reshape(-1, 4)
    view: View = {"boxes": list(boxes.values()), "unboxed": []}
    for row in suspects:
        corners, doubt = tuple(row[corner] for corner in CORNERS), round(row["suspicion"], DIGITS)
        if row["verdict"] == Verdict.UNREADABLE:
            view["error"] = row["why"]
        elif row["verdict"] == UNBOXED:
            if iou(np.array([corners]), drawn).max(initial=0) < ANSWERED:
                suspect = {"verdict": UNBOXED, "doubt": doubt}
                view["unboxed"].append({"label": row["suggested_label"], "corners": corners, "suspect": suspect})
        elif (box := boxes.get((row["label"], corners))) and not box["mark"]:
            is_stray = row["verdict"] == Verdict.OUTLIER and row["stray"] > row["badly_drawn"]
            verdict = "stray" if is_stray else str(row["verdict"])
            box["suspect"] = {"verdict": verdict, "doubt": doubt, "suggested": row["suggested_label"]}
    return view
