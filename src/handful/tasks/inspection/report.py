"""The parts of the reports that show where a part looks wrong and what the limits cost."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from handful.errors import UnreadableImageError
from handful.images import decode
from handful.images.thumbnails import data_address
from handful.model.model import Model
from handful.report.curve import curve_svg
from handful.report.page import Case, Gallery, Picture, Section
from handful.report.words import share_text
from handful.tasks.inspection.drawing import heatmap, with_spot
from handful.tasks.inspection.metrics import InspectionEvaluation, Outcome, decisions_in, defective_in
from handful.tasks.inspection.rule import REASON_WORDS, Decision, InspectedPart, rule_of

SIDE = 360  # pixels; a small defect is lost in an ordinary thumbnail
MOST_SHOWN = 40  # in each section


def _address(model: Model, path: Path | None, draw: Callable[[Image.Image], Image.Image] = Image.Image.copy) -> str:
    try:
        picture = decode(path, SIDE, model.featurizer.reading) if path else None
    except UnreadableImageError:
        picture = None
    if picture is None:
        return ""
    picture.thumbnail((SIDE, SIDE))
    content = io.BytesIO()
    draw(picture).save(content, "JPEG", quality=85)
    return data_address(content.getvalue())


def spot_of_example(model: Model, row: int) -> list[Gallery]:
    """The example with a ring around its worst spot, if it has one."""
    x, y = (model.audit.details[axis][row] for axis in "xy")
    if np.isnan(x):
        return []
    source = _address(model, model.examples.paths[row], partial(with_spot, x=x, y=y))
    return [("Its worst spot", [Picture(source, model.audit.path[row], "", large=True)])]


def outcome_sections(evaluation: InspectionEvaluation) -> list[Section]:
    """The trade-off, the escapes by kind, and then the parts that went each way."""
    run, outcome = evaluation.run, evaluation.inspection
    defective, decisions = defective_in(run), decisions_in(run)
    good = run.images.readable & ~defective
    by_class = [(label, share.total, share_text(share)) for label, share in evaluation.escapes_by_class().items()]
    passed, failed = decisions == Decision.PASS, decisions == Decision.FAIL
    return [
        Section("Escapes against good parts stopped", drawing=trade_off_svg(outcome)),
        Section("Escapes by kind", table=[("Label", "Images", "Passed"), *by_class]),
        _parts("Defective parts that escaped", evaluation, defective & passed),
        _parts("Good parts that failed", evaluation, good & failed),
        _parts("Good parts that went to review", evaluation, good & ~passed & ~failed),
        _parts("Defective parts that were stopped", evaluation, defective & ~passed),
    ]


def _parts(heading: str, evaluation: InspectionEvaluation, among: np.ndarray) -> Section:
    run, cases = evaluation.run, []
    among = among & run.images.readable  # A part that is far outside the scale has no score and no map.
    for row in np.flatnonzero(among)[:MOST_SHOWN]:
        answer, path, name = run.answers[row], run.images.paths[row], run.images.names[row]
        assert isinstance(answer, InspectedPart)
        plain = Picture(_address(run.model, path), name, run.labels[row], large=True)
        heat = _address(run.model, path, partial(heatmap, outputs=answer.outputs, rule=rule_of(run.model)))
        why = f"defect score {answer.defect_score:.2f}"
        why += f": {REASON_WORDS[answer.reason]}" if answer.reason else ""
        why += "" if answer.x is None else f", worst at x {answer.x:.2f}, y {answer.y:.2f}"
        why += f"; the kind is {answer.label}" if answer.label and answer.decision is not Decision.PASS else ""
        cases.append(
            Case(plain, answer.decision, why, [("Heat map", [Picture(heat, name, answer.decision, large=True)])])
        )
    return Section(heading, [] if cases else ["None."], cases=cases, omitted=int(among.sum()) - len(cases))


def trade_off_svg(outcome: Outcome) -> str:
    """Escapes against good parts stopped, with the model's own point. It holds no user's text, and may be ""."""
    if not len(outcome.trade_off):
        return ""
    own = 1 - (outcome.good_passed.value or 0), outcome.escapes.value or 0
    return curve_svg(outcome.trade_off, own, "Good parts stopped", "Escapes")
