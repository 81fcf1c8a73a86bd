"""One self-contained HTML page, made of sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from handful.files import write_whole

MOST_CASES = 200
BESIDE = 3  # pictures in each row of a case


@dataclass(frozen=True)
class Picture:
    source: str  # a data address, or "" if there is no picture
    name: str
    caption: str
    marked: bool = False
    large: bool = False


Gallery = tuple[str, list[Picture]]
"""A titled row of pictures."""


@dataclass(frozen=True)
class Case:
    """One doubtful image, and rows of images to compare it with."""

    picture: Picture
    verdict: str
    reason: str
    beside: Sequence[Gallery] = ()


@dataclass(frozen=True)
class Shaded:
    """A table's cell with a count. It is tinted by the count's share of `total`, in a colour for right or wrong."""

    count: int
    total: int
    is_right: bool


@dataclass(frozen=True)
class Section:
    """A heading and what stands below it, in this order. One that has nothing is left out.

    Attributes:
        table: Its first row is the header.
        drawing: SVG that holds no text of the user's, and is not escaped.
        omitted: How many more there would be.
    """

    heading: str
    lines: Sequence[str] = ()
    table: Sequence[Sequence[object]] = ()
    drawing: str = ""
    cases: Sequence[Case] = ()
    galleries: Sequence[Gallery] = ()
    omitted: int = 0


def write_page(target: Path, title: str, summary: list[str], notes: list[str], sections: list[Section]) -> None:
    import jinja2  # It is slow to import, and most commands write no page.

    templates = jinja2.Environment(loader=jinja2.PackageLoader("handful.report", "."), autoescape=True)
    filled = [one for one in sections if one.lines or one.table[1:] or one.drawing or one.cases or one.galleries]
    text = templates.get_template("page.html").render(title=title, summary=summary, notes=notes, sections=filled)
    write_whole(target, text.encode(errors="backslashreplace"))
