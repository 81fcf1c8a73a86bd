"""Draws on a part's picture where it looks wrong: a heat map that shows on any colour, a ring, and a legend."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from handful.heads.inspection.scoring import Reason
from handful.model.rule import Outputs
from handful.tasks.inspection.rule import REASON_WORDS, Decision, InspectionRule, reason_in

COLOURS = {Decision.PASS: (40, 170, 90), Decision.REVIEW: (255, 200, 0), Decision.FAIL: (235, 25, 45)}
OPACITY = 0.45  # of the colour over the grey of the picture, which leaves the defect itself in sight
OWN_SHARE = 0.4  # of the way from a typical score to the frame's worst, below which nothing is coloured
HALO = 0.85  # of the worst score, down to which a stopped part is coloured in any case
RING_RADIUS = 0.08  # of the picture's longer side
SMALLEST_FOR_LEGEND = 160  # pixels of width
LEGEND_CHARACTERS = 30  # A font's size is the width over this.


def heatmap(picture: Image.Image, outputs: Outputs, rule: InspectionRule) -> Image.Image:
    """The upright picture, at any size, under its map, with a ring at the worst spot and a legend.

    The colours depend on the model's limits and not on the picture, so a part that passes stays clear.
    """
    scores, score = np.asarray(outputs["defect_map"], np.float32), np.float32(outputs["defect_score"])
    decision, reason = rule.decision(score), reason_in(outputs)
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    x, y = (column + 0.5) / scores.shape[1], (row + 0.5) / scores.shape[0]
    drawn = picture.convert("RGB")
    if reason is not Reason.BLANK:
        if decision is not Decision.PASS:
            drawn = _coloured(drawn, scores, float(score), rule)
        drawn = with_spot(drawn, x, y, COLOURS[decision])
    why = f": {REASON_WORDS[reason]}" if reason and decision is not Decision.PASS else ""
    if drawn.width >= SMALLEST_FOR_LEGEND:
        _add_legend(drawn, f"{decision.title()} at {score:.2f}{why}", rule, at_top=bool(y > 0.5))
    return drawn


def _coloured(picture: Image.Image, scores: np.ndarray, score: float, rule: InspectionRule) -> Image.Image:
    """Under the colour the picture turns grey, and each region has a black and white edge."""
    field = np.asarray(Image.fromarray(scores).resize(picture.size, Image.Resampling.BICUBIC))
    field = field * (score / field.max())  # The peak then has the colour of the decision.
    lowest = min(max(rule.pass_up_to, 1 + OWN_SHARE * (score - 1)), HALO * score)
    shown, line = field > lowest, max(max(picture.size) // 320, 1)
    pixels, grey = np.array(picture), np.asarray(picture.convert("L"))[shown, None]
    colours = np.where(rule.fails(field[shown, None]), COLOURS[Decision.FAIL], COLOURS[Decision.REVIEW])
    pixels[shown] = (1 - OPACITY) * grey + OPACITY * colours
    inner = _grown(shown, line)
    pixels[inner & ~shown], pixels[_grown(inner, line) & ~inner] = 0, 255
    return Image.fromarray(pixels)


def _grown(region: np.ndarray, pixels: int) -> np.ndarray:
    grown = region.copy()
    for view, source in ((grown, region), (grown.T, region.T)):
        view[pixels:] |= source[:-pixels]
        view[:-pixels] |= source[pixels:]
    return grown


def with_spot(
    picture: Image.Image, x: float, y: float, colour: tuple[int, int, int] = COLOURS[Decision.FAIL]
) -> Image.Image:
    """A copy with a ring around the spot, whose place is given as shares of the width and the height."""
    marked = picture.convert("RGB")
    centre, radius = (x * marked.width, y * marked.height), RING_RADIUS * max(marked.size)
    pen, line = ImageDraw.Draw(marked), max(round(radius / 24), 1)
    for beyond, lines, ink in ((2, 4, "black"), (2, 1, "white"), (1, 2, colour)):  # so that it shows on any colour
        pen.circle(centre, radius + beyond * line, outline=ink, width=lines * line)
    return marked


def _add_legend(picture: Image.Image, verdict: str, rule: InspectionRule, at_top: bool) -> None:
    """Two lines at the edge that is farther from the spot: the decision with its reason, and what the colours mean."""
    size = max(min(picture.width // LEGEND_CHARACTERS, picture.height // 16), 8)
    font, pen, pad = ImageFont.load_default(size), ImageDraw.Draw(picture), size // 4
    keys = {Decision.REVIEW: rule.pass_up_to} if rule.pass_up_to < rule.fail_above else {}
    texts = {key: f"{key} above {limit:.2f}" for key, limit in (keys | {Decision.FAIL: rule.fail_above}).items()}
    steps = [1.8 * size + font.getlength(text) for text in texts.values()]
    height = 2 * size + 3 * pad
    top = 0 if at_top else picture.height - height
    pen.rectangle((0, top, max(font.getlength(verdict), sum(steps)) + 2 * pad, top + height), "black")
    pen.text((pad, top + pad // 2), verdict, "white", font)
    left, line = float(pad), top + size + 2 * pad
    for (key, text), step in zip(texts.items(), steps, strict=True):
        pen.rectangle((left, line, left + size - 1, line + size - 1), COLOURS[key])
        pen.text((left + size + pad, line - pad // 2), text, "white", font)
        left += step
