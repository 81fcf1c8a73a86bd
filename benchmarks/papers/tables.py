"""Rewrites the tables of docs/results.md and checkpoints/README.md from the committed results and checkpoints.

A table stands between `<!-- table SOURCE [METRIC[+METRIC] [KEY=VALUE...]] -->` and `<!-- end -->`. SOURCE is a file in
benchmarks/papers/results, or `checkpoints`. Without a metric the file is shown as it is; several stand side by side.
The keys are:

    only=PATTERN     the methods whose whole name matches; by default all, without their secondary scores
    less=METHOD      paired differences from that method, or from each method's own row `/score`; commas join several
    order=ranked     best first, by the first metric
    paper=NAME:N     beneath ours, the figures of a paper's table N, which was measured on other data
    paper=none       leaves out the published figures
"""

import csv
import json
import re
import shlex
from pathlib import Path

from handful.research.benchmark import read_results
from handful.research.benchmark.results import PAIRED_WITH, Row, published_figure, published_rows
from handful.research.benchmark.tables import METRICS, Lookup, Table, markdown_text, tables

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "docs" / "results.md", ROOT / "checkpoints" / "README.md"]
RESULTS = ROOT / "benchmarks" / "papers" / "results"
USUAL = re.compile(r", (with 95% intervals|novel classes|5-way|clean|laptop(-84|-resnet)? recipe|600 episodes)")
"""What the page says once of all its tables."""
OWN_SCORES = r"(?!.*/(probability|distance|nearest-cosine|calibrated)$).*"


def checkpoints_table() -> str:
    lines = ["| Run | Starts from | CPU minutes | Recipe |", "|---|---|--:|---|"]
    folder = ROOT / "checkpoints"
    for file in sorted(folder.rglob("run.json"), key=lambda file: (len(file.parts), file)):
        record = json.loads(file.read_bytes())
        if record["recipe"]["seed"] or "/" in record["recipe"]["method"]:  # these repeat a line
            continue
        start = ", ".join(dict.fromkeys(source.partition(":")[0] for source in record["recipe"]["start"].values()))
        name, minutes = file.parent.relative_to(folder).as_posix(), f"{record['cpu_seconds'] / 60:.1f}"
        lines.append("| " + " | ".join(map(markdown_text, (name, start, minutes, record["recipe"]["note"]))) + " |")
    return "\n".join(lines)


def chosen(rows: list[Row], only: str, less: str | None) -> list[Row]:
    def wanted(method: str) -> bool:
        first, _, second = method.partition(PAIRED_WITH)
        rivals = [name for rival in less.split(",") for name in (rival, first + rival)] if less else [""]
        return second in rivals and bool(re.fullmatch(only, first))

    return [row for row in rows if wanted(row["method"])]


def side_by_side(parts: dict[str, Table], caption: str) -> Table:
    """The first table's lines, with the columns of all. Each key goes before its table's headings."""
    cells = [[USUAL.sub("", caption)], *([line[0]] for line in next(iter(parts.values())).cells[1:])]
    for label, part in parts.items():
        (_, *header), lines = part.cells[0], {name: line for name, *line in part.cells[1:]}
        cells[0] += [", ".join(filter(None, dict.fromkeys([label, heading]))) for heading in header]
        for line in cells[1:]:
            line += lines.get(line[0], [""] * len(header))
    return Table("", cells)  # the caption is in the corner


def counterparts(paper: str) -> Lookup:
    """Finds a row's like in `NAME:N`, whatever the data and backbone. Across domains, the birds keep their side."""

    def key(row: Row) -> tuple[object, ...]:
        birds = tuple("cub" in side.lower() for side in row["dataset"].split(";"))
        return birds, *(row[name] for name in ("method", "way", "shot", "noise", "rate", "metric"))

    rows = [row for row in published_rows() if f"{row['paper']}:{row['table']}" == paper]
    theirs = {key(row): row for row in rows}
    if len(theirs) < len(rows):
        raise ValueError(f"{paper} has several data sets or backbones, so a row has no single counterpart.")
    return lambda row: theirs.get(key(row))


def table(source: str, metrics: str = "", *options: str) -> str:
    if source == "checkpoints":
        return checkpoints_table()
    if not metrics:
        cells = list(csv.reader((RESULTS / source).read_text(encoding="utf-8").splitlines()))
        return Table("", [[name.replace("_", " ") for name in cells[0]], *cells[1:]]).markdown().strip()
    keys, names = dict(option.split("=", 1) for option in options), metrics.split("+")
    rows = chosen(read_results(RESULTS / source), keys.get("only", OWN_SCORES), keys.get("less"))
    ranked, paper = keys.get("order") == "ranked", keys.get("paper")
    beneath = counterparts(paper) if paper else published_figure
    found = [tables([row for row in rows if row["metric"] == name], ranked, beneath) for name in names]
    texts = []
    for alike in zip(*found, strict=True):  # the inductive methods, then the transductive ones
        parts = {METRICS[name] * (len(names) > 1): part for name, part in zip(names, alike, strict=True)}
        caption = alike[0].caption.replace(METRICS[names[0]], " and ".join(METRICS[name] for name in names), 1)
        texts.append(side_by_side(parts, caption).markdown().strip())
    text = "\n\n".join(texts)
    return text.replace(", published |", f", their Table {paper.partition(':')[2]} |") if paper else text


def regenerated(page: str) -> str:
    return re.sub(
        r"(<!-- table ([^\n]+?) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{table(*shlex.split(found[2]))}\n{found[3]}",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(regenerated(page.read_text(encoding="utf-8")), encoding="utf-8")
