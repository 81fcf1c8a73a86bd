"""The state of the review as the page is sent it. Of the images, it gets only those that have changed."""

import hashlib
import os
import threading
from functools import lru_cache

from handful.model.model import Model
from handful.report import findings
from handful.report.words import percent
from handful.review.inbox import Inbox
from handful.review.ledger import Step
from handful.review.refitting import Fitted, Refitter
from handful.review.sorting import Sorted, outlook
from handful.review.tiles import View, tiles_of

REMEMBERED_VERSIONS = 4  # a page that is further behind gets all the images
MOST_MARKS = 150  # in a strip of scores


class Feed:
    """Any thread may use it.

    Attributes:
        review: Tells this source's review from another that is later served at the same address.
        run: Tells this run of the review from an earlier one.
    """

    def __init__(self, refitter: Refitter, inbox: Inbox) -> None:
        self.review = hashlib.sha256(os.fsencode(refitter.ledger.file.resolve())).hexdigest()[:16]
        self.run = refitter.version
        self._refitter = refitter
        self._inbox = inbox
        self._lock = threading.Lock()
        self._tiles: dict[int, dict[str, View]] = {}
        self._summary: View = {}

    def since(self, version: int) -> View:
        """The state, for a page that has `version` of it."""
        refitter = self._refitter
        with self._lock:
            newest = refitter.version
            if newest == version:
                return {"review": self.review, "version": version}
            if newest not in self._tiles:
                with refitter.holding_still():
                    newest, basis = refitter.version, (refitter.ledger.snapshot, refitter.audited, refitter.sorted)
                    self._summary = self._summarise() | {"review": self.review, "version": newest}
                self._tiles[newest] = tiles_of(*basis, refitter.ledger.library.pipeline.task)
                self._tiles = dict(list(self._tiles.items())[-REMEMBERED_VERSIONS:])
            summary, tiles, known = self._summary, self._tiles[newest], self._tiles.get(version)
        if known is None:
            return summary | {"since": None, "images": list(tiles.values()), "gone": []}
        changed = [tile for id, tile in tiles.items() if known.get(id) != tile]
        return summary | {"since": version, "images": changed, "gone": list(known.keys() - tiles.keys())}

    def _summarise(self) -> View:
        refitter, inbox = self._refitter, self._inbox
        reading, pending, outdated = inbox.reading, refitter.pending(), refitter.outdated()
        history, snapshot = refitter.ledger.history, refitter.ledger.snapshot
        fitted = refitter.newest(snapshot)
        model = fitted.model
        return {
            "run": self.run,
            "fit": f"{self.run}-{fitted.revision}-{fitted.is_calibrated:d}-{snapshot.rate}",
            "pending": pending,
            "outdated": outdated,
            "problem": refitter.problem,
            "question": refitter.output and refitter.output.question,
            "fitted": model is not None,
            "audit": _audit(refitter.audited),
            "accuracy": _headline(refitter.estimated, snapshot.rate),
            "rate": {"value": snapshot.rate} | _threshold(model, refitter.sorted, pending),
            "history": {
                "done": list(map(_step, history.done)),
                "undone": list(map(_step, history.undone)),
                "request": history.request,
            },
            "suggestions": [{"id": id, "reason": reason} for id, reason in refitter.suggestions.items()],
            "outlook": outlook(history),
            "reading": reading and {"done": reading[0], "total": reading[1]},
            "dropped": inbox.dropped,
            "left_out": len(inbox.left_out),
        }


def _step(step: Step) -> View:
    return {"text": step.text, "time": step.time, "subject": step.subject}


def _threshold(model: Model | None, answered: Sorted, pending: list[str]) -> View:
    if model is None:
        return {"summary": "The share of good images that may be called unknown."}
    scale = model.task.score_scale(model)
    is_starting = "threshold" in pending and not len(model.held_out.scores)
    scores = [getattr(answer, model.task.score_column) for answer in answered.answers.values()]
    return {
        "summary": "Calibrating." if is_starting else scale.summary,
        "threshold": scale.limit,
        "examples": _some(scale.examples.tolist()),
        "new": _some([score for score in scores if score is not None]),
    } | ({"limits": scale.named_limits} if scale.named_limits else {})


def _some(scores: list[float]) -> list[float]:
    return sorted(scores)[:: len(scores) // MOST_MARKS + 1]


@lru_cache(maxsize=1)
def _audit(audited: Fitted) -> list[str]:
    if audited.model is None:
        return ["No image has a label yet."]
    return [findings.audit_summary(audited.model), *findings.groups_summary(audited.model)]


@lru_cache(maxsize=1)
def _headline(fitted: Fitted | None, rate: float) -> View | None:
    if not (fitted and fitted.model):
        return None
    headline = fitted.model.task.headline(fitted.model.with_rate(rate), fitted.estimate)
    figure = None if headline.value is None else percent(headline.value)
    return {"title": headline.title, "figure": figure, "lines": headline.lines}
