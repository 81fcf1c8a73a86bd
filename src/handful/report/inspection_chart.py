"""What stopping more defects would cost in good parts, as a chart."""

from handful.metrics.inspection import Outcome

PLOT_SIDE, MARGIN = 280, 48  # pixels
TICKS = (0, 0.25, 0.5, 0.75, 1)


def trade_off_svg(outcome: Outcome) -> str:
    """Escapes against good parts stopped, with the model's own point. It holds no user's text, and may be ""."""
    if not len(outcome.trade_off):
        return ""

    def place(stopped: float, escaped: float) -> tuple[int, int]:
        return round(MARGIN + stopped * PLOT_SIDE), round(MARGIN / 3 + (1 - escaped) * PLOT_SIDE)

    (left, bottom), (right, top) = place(0, 0), place(1, 1)
    curve = " ".join(f"{x},{y}" for x, y in dict.fromkeys(place(*point) for point in outcome.trade_off))
    x, y = place(1 - (outcome.good_passed.value or 0), outcome.escapes.value or 0)
    shapes = []
    for tick in TICKS:
        across, up = place(tick, tick)
        shapes += [
            f'<path d="M{across},{top}V{bottom}M{left},{up}H{right}" stroke="var(--line, #ddd)"/>',
            f'<text x="{across}" y="{bottom + 16}" text-anchor="middle">{tick:.0%}</text>',
            f'<text x="{left - 4}" y="{up + 4}" text-anchor="end">{tick:.0%}</text>',
        ]
    shapes += [
        f'<polyline points="{curve}" fill="none" stroke="var(--accent, #35c)" stroke-width="2"/>',
        f'<circle cx="{x}" cy="{y}" r="5" fill="var(--bad, #b22)"/>',
        f'<text x="{min(x + 8, right - 50)}" y="{max(y - 8, top)}">this model</text>',
        f'<text x="{(left + right) // 2}" y="{bottom + 34}" text-anchor="middle">Good parts stopped</text>',
        f'<text transform="translate(10 {(top + bottom) // 2}) rotate(-90)" text-anchor="middle">Escapes</text>',
    ]
    size = f'viewBox="0 0 {right + MARGIN // 2} {bottom + MARGIN}" width="{right + MARGIN // 2}"'
    label = 'role="img" aria-label="Escapes against good parts stopped, for every pass limit"'
    return f'<svg {size} {label} fill="currentColor" font-size="11">{"".join(shapes)}</svg>'
