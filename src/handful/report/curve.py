"""A curve of one share against another, as SVG."""

from collections.abc import Iterable

PLOT_SIDE, MARGIN = 280, 48  # pixels
TICKS = (0, 0.25, 0.5, 0.75, 1)

Point = tuple[float, float]


def curve_svg(points: Iterable[Point], own: Point, across_title: str, up_title: str) -> str:
    """The curve, with a mark at the model's `own` point. The titles are not escaped, so they hold no user's text."""

    def place(across: float, up: float) -> tuple[int, int]:
        return round(MARGIN + across * PLOT_SIDE), round(MARGIN / 3 + (1 - up) * PLOT_SIDE)

    (left, bottom), (right, top), (x, y) = place(0, 0), place(1, 1), place(*own)
    curve = " ".join(f"{across},{up}" for across, up in dict.fromkeys(place(*point) for point in points))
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
        f'<text x="{min(x + 8, right - 50)}" y="{y - 8 if y > top + 24 else y + 18}">this model</text>',
        f'<text x="{(left + right) // 2}" y="{bottom + 34}" text-anchor="middle">{across_title}</text>',
        f'<text transform="translate(10 {(top + bottom) // 2}) rotate(-90)" text-anchor="middle">{up_title}</text>',
    ]
    size = f'viewBox="0 0 {right + MARGIN // 2} {bottom + MARGIN}" width="{right + MARGIN // 2}"'
    label = f'role="img" aria-label="{up_title} against {across_title.lower()}, for every limit"'
    return f'<svg {size} {label} fill="currentColor" font-size="11">{"".join(shapes)}</svg>'
