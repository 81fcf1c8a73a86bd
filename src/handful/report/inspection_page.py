"""The parts of the reports that show where an inspected part looks wrong."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from handful.errors import UnreadableImageError
from handful.images import decode
from handful.images.thumbnails import data_address
from handful.metrics.evaluation import Evaluation
from handful.metrics.inspection import Outcome
from handful.model.inspection.model import InspectedPart, InspectionModel
from handful.model.inspection.pictures import heatmap, with_spot
from handful.model.model import Model
from handful.model.rule import Decision
from handful.report.inspection_chart import trade_off_svg
from handful.report.page import Case, Gallery, Picture, Section
from handful.report.words import share_text

SIDE = 360  # pixels; a small defect is lost in an ordinary thumbnail
MOST_SHOWN = 40  # in each section


def _address(model: Model, path: Path | None, draw: Callable[[Image.Image], Image.Image] = Image.Image.copy) -> str:
    try:
        picture = decode(path, SIDE, model.setup.reading) if path else None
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
    spot = model.audit.spot
    if spot is None or np.isnan(spot[row]).any():
        return []
    source = _address(model, model.examples.paths[row], partial(with_spot, x=spot[row, 0], y=spot[row, 1]))
    return [("Its worst spot", [Picture(source, model.audit.path[row], "", large=True)])]


def outcome_sections(evaluation: Evaluation, outcome: Outcome) -> list[Section]:
    """The trade-off, the escapes by kind, and then the parts that escaped, were scrapped and were caught."""
    run = evaluation.run
    by_class = [(label, share.total, share_text(share)) for label, share in evaluation.escapes_by_class().items()]
    passed, failed = run.decisions == Decision.PASS, run.decisions == Decision.FAIL
    return [
        Section("Escapes against good parts stopped", drawing=trade_off_svg(outcome)),
        Section("Escapes by kind", table=[("Label", "Images", "Passed"), *by_class]),
        _parts("Defective parts that escaped", evaluation, run.defective & passed),
        _parts("Good parts that failed", evaluation, run.images.readable & ~run.defective & failed),
        _parts("Defective parts that were stopped", evaluation, run.defective & ~passed),
    ]


def _parts(heading: str, evaluation: Evaluation, among: np.ndarray) -> Section:
    run, cases = evaluation.run, []
    for row in np.flatnonzero(among)[:MOST_SHOWN]:
        answer, path, name = run.answers[row], run.images.paths[row], run.images.names[row]
        assert isinstance(run.model, InspectionModel) and isinstance(answer, InspectedPart)
        assert answer.defect_map is not None
        plain = Picture(_address(run.model, path), name, run.labels[row], large=True)
        heat = _address(run.model, path, partial(heatmap, defect_map=answer.defect_map, limits=run.model.limits))
        why = f"defect score {answer.defect_score:.2f}, worst at x {answer.x:.2f}, y {answer.y:.2f}"
        why += "" if answer.decision is Decision.PASS else f"; the kind is {answer.label or 'unknown'}"
        cases.append(
            Case(plain, answer.decision, why, [("Heat map", [Picture(heat, name, answer.decision, large=True)])])
        )
    return Section(heading, [] if cases else ["None."], cases=cases, omitted=int(among.sum()) - len(cases))
