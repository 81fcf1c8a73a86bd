"""The state of a review of whole images, as the page is sent it."""

from collections.abc import Callable
from functools import lru_cache, partial

from handful.model.model import Model
from handful.report import findings
from handful.report.words import percent
from handful.review.following import Feed, View
from handful.review.inbox import Inbox
from handful.review.refitting import Fitted, Refitter
from handful.review.sorting import Sorted, outlook
from handful.review.tiles import tiles_of

MOST_MARKS = 150  # in a strip of scores


class ImageFeed(Feed):
    def __init__(self, refitter: Refitter, inbox: Inbox) -> None:
        super().__init__(refitter)
        self._refitter = refitter
        self._inbox = inbox

    def _describe(self) -> tuple[View, Callable[[], dict[str, View]]]:
        refitter = self._refitter
        basis = refitter.ledger.snapshot, refitter.audited, refitter.sorted
        return self._summarise(), partial(tiles_of, *basis, refitter.ledger.library.pipeline.task)

    def _summarise(self) -> View:
        refitter, inbox = self._refitter, self._inbox
        reading, pending, outdated = inbox.reading, refitter.pending(), refitter.outdated()
        history, snapshot = refitter.ledger.history, refitter.ledger.snapshot
        fitted = refitter.newest(snapshot)
        model = fitted.model
        return {
            "fit": f"{self.run}-{fitted.revision}-{fitted.is_calibrated:d}-{snapshot.rate}",
            "outdated": outdated,
            "fitted": model is not None,
            "audit": _audit(refitter.audited),
            "accuracy": _headline(refitter.estimated, snapshot.rate),
            "rate": {"value": snapshot.rate} | _threshold(model, refitter.sorted, pending),
            "suggestions": [{"id": id, "reason": reason} for id, reason in refitter.suggestions.items()],
            "outlook": outlook(history),
            "reading": reading and {"done": reading[0], "total": reading[1]},
            "dropped": inbox.dropped,
            "left_out": len(inbox.left_out),
        }


def _threshold(model: Model | None, answered: Sorted, pending: list[str]) -> View:
    if model is None:
        return {"summary": "The share of good images that may be called unknown."}
    scale = model.task.score_scale(model)
    is_starting = "threshold" in pending and not len(model.held_out.scores)
    scores = [getattr(answer, model.task.score_column) for answer in answered.answers.values()]
    return {
        "summary": "Calibrating." if is_starting else model.task.rate_summary(model),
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
