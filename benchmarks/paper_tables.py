"""Rewrites the tables of docs/results.md from the committed results and checkpoints.

A table stands between `<!-- table SOURCE [METRIC [paired]] -->` and `<!-- end -->`. SOURCE is a file in
benchmarks/results, or `checkpoints`.
"""

import csv
import json
import re
from pathlib import Path

from handful.research.benchmark import COLUMNS, read_results
from handful.research.benchmark.results import PAIRED_WITH
from handful.research.benchmark.tables import Table, markdown_text, render

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "results.md"


def checkpoints_table() -> str:
    lines = ["| Run | Starts from | CPU minutes | Recipe |", "|---|---|--:|---|"]
    for file in sorted((ROOT / "checkpoints").glob("*/run.json")):
        record = json.loads(file.read_bytes())
        start = ", ".join(dict.fromkeys(source.partition(":")[0] for source in record["recipe"]["start"].values()))
        cells = file.parent.name, start, f"{record['cpu_seconds'] / 60:.1f}", record["recipe"]["note"]
        lines.append("| " + " | ".join(map(markdown_text, cells)) + " |")
    return "\n".join(lines)


def table(source: str, metric: str = "", paired: str = "") -> str:
    if source == "checkpoints":
        return checkpoints_table()
    file = ROOT / "benchmarks" / "results" / source
    cells = list(csv.reader(file.read_text(encoding="utf-8").splitlines()))
    if tuple(cells[0]) != COLUMNS:
        return Table("", [[name.replace("_", " ") for name in cells[0]], *cells[1:]]).markdown().strip()
    rows = [row for row in read_results(file) if row["metric"] == metric]
    return render([row for row in rows if (PAIRED_WITH in row["method"]) == bool(paired)], "markdown").strip()


def regenerated(page: str) -> str:
    return re.sub(
        r"(<!-- table (.+?) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{table(*found[2].split())}\n{found[3]}",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
