"""Result rows as a paper would print them: methods down, conditions across, the published figure beneath ours."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from handful.research.benchmark.results import PAIRED_WITH, SETTING, Row, published_figure

METRICS = {"accuracy": "Accuracy", "auroc": "AUROC", "thresholded_accuracy": "Thresholded accuracy", "f1": "F1"}
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


@dataclass(frozen=True)
class Table:
    """`cells` starts with the header."""

    caption: str
    cells: list[list[str]]

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.cells, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in self.cells)
        return "\n".join([self.caption, *lines])

    def markdown(self) -> str:
        lines = ["| " + " | ".join(map(markdown_text, row)) + " |" for row in self.cells]
        lines.insert(1, "|---|" + "--:|" * (len(self.cells[0]) - 1))
        return "\n".join([markdown_text(self.caption), "", *lines])

    def latex(self) -> str:
        """Needs the booktabs package."""
        header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in self.cells)
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(self.caption)}}}"]
        tabular = [rf"\begin{{tabular}}{{l{'r' * (len(self.cells[0]) - 1)}}}", r"\toprule", header, r"\midrule", *body]
        return "\n".join([*opening, *tabular, r"\bottomrule", r"\end{tabular}", r"\end{table}"])


def markdown_text(text: str) -> str:
    return re.sub(r"[\\|*`<\[]|(?<!\w)_", lambda found: "\\" + found[0], text)


def latex_text(text: str) -> str:
    return re.sub(r"[\\~^±&%$#_{}]", lambda found: LATEX.get(found[0], "\\" + found[0]), text)


def render(rows: Iterable[Row], style: str, notes: Sequence[str] = ()) -> str:
    """The rows' tables and the notes, in the style `text`, `markdown` or `latex`."""
    escape = {"text": lambda text: text, "markdown": markdown_text, "latex": latex_text}[style]
    return "\n\n".join([*(getattr(table, style)() for table in tables(rows)), *map(escape, notes)]) + "\n"


def tables(rows: Iterable[Row]) -> list[Table]:
    """One for each metric, and another for its paired differences."""
    groups: dict[tuple[str, bool], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row["metric"], PAIRED_WITH in row["method"]].append(row)
    return [_table(group, METRICS[metric], paired) for (metric, paired), group in groups.items()]


def _describe(row: Row) -> dict[str, str]:
    noise = row["noise"].replace("_", "-")
    return {
        "dataset": row["dataset"],
        "classes": f"{row['classes']} classes",
        "backbone": row["backbone"],
        "way": f"{row['way']}-way",
        "shot": f"{row['shot']}-shot",
        "noise": {"none": "clean", "mean": "mean"}.get(noise, f"{noise} {row['rate']:.0%}"),
        "recipe": f"{row['recipe']} recipe",
        "episodes": f"{row['episodes']} episodes",
    }


def _table(rows: list[Row], metric: str, paired: bool) -> Table:
    described = [_describe(row) for row in rows]
    varying = [name for name in described[0] if len({each[name] for each in described}) > 1]
    of_method = [name for name in varying if name in ("backbone", "recipe")]
    lines: dict[str, dict[str, Row]] = defaultdict(dict)
    columns: dict[str, None] = {}
    for row, each in zip(rows, described, strict=True):
        column = ", ".join(each[name] for name in varying if name not in of_method) or metric
        columns[column] = None
        lines[", ".join([row["method"], *(each[name] for name in of_method)])][column] = row
        if published := published_figure(row):
            lines[", ".join([row["method"], *(each[name] for name in of_method), "published"])][column] = published

    with_mean = not paired and [name for name in varying if name in SETTING and name not in of_method] == ["noise"]
    cells = [["Method", *columns, *["mean"] * with_mean]]
    for name, line in lines.items():
        cells.append([name, *(_cell(line.get(column), paired) for column in columns)])
        if with_mean:
            whole = len(line) == len(columns)
            cells[-1].append(f"{fmean(row['value'] for row in line.values()):.2f}" if whole else "")
    shared = ", ".join(value for name, value in described[0].items() if name not in varying)
    return Table(f"{metric}{', paired differences' * paired}, with 95% intervals: {shared}", cells)


def _cell(row: Row | None, signed: bool) -> str:
    if row is None:
        return ""
    digits = 3 if row["metric"] == "f1" else 2
    value = f"{row['value']:{'+' * signed}.{digits}f}"
    return value if row["ci95"] is None else f"{value} ± {row['ci95']:.{digits}f}"
