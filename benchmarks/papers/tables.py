"""Writes the tables and figures of the results pages and of checkpoints/README.md from the committed results.

    python -m benchmarks.papers.tables

A table stands between `<!-- table SOURCE [METRIC[+METRIC] [KEY=VALUE...]] -->` and `<!-- end -->`. SOURCE is a file in
`results/`, or one of `SUMMARIES`. Without a metric the file is shown as it is; several metrics stand side by side.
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
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import mean

import matplotlib
from matplotlib.figure import Figure

from handful.research.benchmark import read_results
from handful.research.benchmark.plots import accuracy_against_noise
from handful.research.benchmark.results import PAIRED_WITH, Row, published_figure, published_rows
from handful.research.benchmark.tables import METRICS, Lookup, Table, markdown_text, tables

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "docs" / "results.md", ROOT / "docs" / "research-tables.md", ROOT / "checkpoints" / "README.md"]
RESULTS = ROOT / "benchmarks" / "papers" / "results"
USUAL = re.compile(
    r", (with 95% intervals|novel classes|5-way|clean|(laptop|covariance|resnet)\S* recipe|600 episodes)"
)
"""What the page says once of all its tables."""
OWN_SCORES = r"(?!.*/(probability|distance|nearest-cosine|calibrated)$).*"
LEVEL = 0.5  # points; the summaries call two figures level if they differ by less
UNKNOWN_STUDY = "mini_imagenet_handful_unknown"
RESNET_STUDIES = ("mini_imagenet_resnet12", "mini_imagenet_resnet18")
SNATCHERS = ("SnaTCHer-F", "SnaTCHer-T", "SnaTCHer-L")
OPEN_SET = ("Centroids", *SNATCHERS, "Handful")
BACKBONES = {"C64E": "Conv-4", "C64E-covariance": "Conv-4"}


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


def against(rival: str, lead: float) -> str:
    if abs(lead) < LEVEL:
        return f"level with {rival}"
    return f"{abs(lead):.1f} {'above' if lead > 0 else 'below'} {rival}"


def rows_of(study: str, method: str, metric: str) -> list[Row]:
    return [row for row in read_results(RESULTS / f"{study}.csv") if (row["method"], row["metric"]) == (method, metric)]


def mean_value(rows: list[Row]) -> float:
    return mean(row["value"] for row in rows)


def summary(header: list[str], lines: list[list[str]]) -> str:
    """A table whose first and last columns are words."""
    rule = "|---|" + "--:|" * (len(header) - 2) + "---|"
    return "\n".join([f"| {' | '.join(header)} |", rule, *(f"| {' | '.join(line)} |" for line in lines)])


def setting_of(row: Row) -> str:
    return f"{row['dataset']}, {BACKBONES.get(row['backbone'], row['backbone'])}"


def ideal_summary() -> str:
    """IDEAL-B's mean accuracy over the paper's noise settings, beside plain centroids on the same backbones."""
    lines = []
    studies = ("mini_imagenet_noise", "cifar_fs_noise", "fc100_noise", "cifar_fs_resnet_noise")
    controls = dict.fromkeys(studies, "IDEAL-B/uniform-weights") | {"mini_imagenet_resnet12_noise": "Centroids"}
    for study, plain in controls.items():
        rows = rows_of(study, "IDEAL-B", "accuracy")
        ours, control = mean_value(rows), mean_value(rows_of(study, plain, "accuracy"))
        published = mean_value([published_figure(row) for row in rows])
        verdict = f"{against('the paper', ours - published)}; {against('the control', ours - control)}"
        figures = (f"{figure:.1f}" for figure in (published, ours, control))
        lines.append([setting_of(rows[0]), *figures, verdict[0].upper() + verdict[1:]])
    return summary(["Data and backbone", "Published", "Ours", "Control", "Verdict"], lines)


def snatcher_summary() -> str:
    """Each SnaTCHer's AUROC on both ResNets, beside the paper's and three plain scores of the same network."""
    controls = {"the probability": "/probability", "the distance": "/distance", "the cosine": "/nearest-cosine"}
    lines = []
    for study, method in product(RESNET_STUDIES, SNATCHERS):
        scores = (rows_of(f"{study}_open_set", method + name, "auroc") for name in ("", *controls.values()))
        for ours, *plain in zip(*scores, strict=True):
            name, best = max(zip(controls, plain, strict=True), key=lambda pair: pair[1]["value"])
            verdict = against(name, ours["value"] - best["value"])
            figures = (f"{row['value']:.1f}" for row in (published_figure(ours), ours, *plain))
            lines.append([f"{ours['backbone']}, {method}, {ours['shot']}-shot", *figures, verdict.capitalize()])
    header = ["Unknown AUROC", "Published", "Ours", "Probability", "Distance", "Cosine", "Against the best of these"]
    return summary(header, lines)


def with_interval(row: Row) -> str:
    return f"{row['value']:+.1f} ± {row['ci95']:.1f}"


def handful_summary() -> str:
    """Mean accuracy over IDEAL's noise settings, beside the paper's and that of three heads on the same backbone."""
    lines, methods = [], ("Centroids", "TraNFS", "IDEAL-B", "Handful")
    for data in ("mini_imagenet", "cifar_fs"):
        study, earlier = f"{data}_handful_noise", rows_of(f"{data}_noise", "IDEAL-B", "accuracy")
        published = mean_value([published_figure(row) for row in earlier])
        *controls, ours = (mean_value(rows_of(study, method, "accuracy")) for method in methods)
        *_, lead = rows_of(study, f"Handful{PAIRED_WITH}IDEAL-B", "accuracy")  # the last row is the mean
        verdict = f"{against('the paper', ours - published)}; {with_interval(lead)} on IDEAL-B here"
        lines.append([lead["dataset"], *(f"{figure:.1f}" for figure in (published, *controls, ours)), verdict])
    return summary(["Accuracy", "IDEAL-B, published", *methods, "Verdict"], lines)


def unknown_lines(study: str) -> Iterator[tuple[Row, list[str]]]:
    """For each condition: one of its rows, the AUROCs, and the paired lead over whichever SnaTCHer is best under it."""
    for position, rows in enumerate(zip(*(rows_of(study, name, "auroc") for name in OPEN_SET), strict=True)):
        best = max((row for row in rows if row["method"] in SNATCHERS), key=lambda row: row["value"])
        lead = rows_of(study, f"Handful{PAIRED_WITH}{best['method']}", "auroc")[position]
        yield best, [*(f"{row['value']:.1f}" for row in rows), f"{with_interval(lead)} on {best['method']}"]


def handful_unknown_summary() -> str:
    """AUROC on miniImageNet: with Conv-4 under each noise, and with the ResNets at each shot."""
    lines = []
    for study in (UNKNOWN_STUDY, *(f"{study}_open_set" for study in RESNET_STUDIES)):
        for row, cells in unknown_lines(study):
            noise = f"{row['rate']:.0%} {row['noise'].replace('_', '-')} noise" if row["rate"] else "clean"
            lines.append([f"{BACKBONES.get(row['backbone'], row['backbone'])}, {row['shot']}-shot, {noise}", *cells])
    return summary(["Unknown AUROC, miniImageNet", *OPEN_SET, "Verdict"], lines)


def handful_resnet_summary() -> str:
    """Mean accuracy over IDEAL's noise settings on both ResNets."""
    lines, methods = [], ("Centroids", "IDEAL-B", "Handful")
    for study in (f"{study}_noise" for study in RESNET_STUDIES):
        figures = (f"{mean_value(rows_of(study, method, 'accuracy')):.1f}" for method in methods)
        *_, lead = rows_of(study, f"Handful{PAIRED_WITH}IDEAL-B", "accuracy")  # the last row is the mean
        lines.append([lead["backbone"], *figures, f"{with_interval(lead)} on IDEAL-B"])
    return summary(["Accuracy, miniImageNet", *methods, "Verdict"], lines)


SUMMARIES = {
    "checkpoints": checkpoints_table,
    "handful": handful_summary,
    "handful-resnets": handful_resnet_summary,
    "handful-unknown": handful_unknown_summary,
    "ideal": ideal_summary,
    "snatcher": snatcher_summary,
}


def noise_figure() -> Figure:
    methods = ("IDEAL-B", "IDEAL-B/uniform-weights", "ProtoNet")
    return accuracy_against_noise([row for name in methods for row in rows_of("mini_imagenet_noise", name, "accuracy")])


def joint_figure() -> Figure:
    """Accuracy against AUROC. Each line follows one method as more of its supports get a wrong label."""
    figure = Figure((7.5, 4.5), layout="constrained")
    panel = figure.subplots()
    for method in ("Handful", "IDEAL-B", "SnaTCHer-T", "SnaTCHer-F", "Centroids"):
        accuracy, auroc = (
            [row for row in rows_of(UNKNOWN_STUDY, method, metric) if row["noise"] in ("none", "in_task")]
            for metric in ("accuracy", "auroc")
        )
        points = [(across["value"], up["value"]) for across, up in zip(accuracy, auroc, strict=True)]
        panel.plot(*zip(*points, strict=True), "o-", label=method)
        if method == "Handful":  # the lines are alike, and labels on all would overlap
            for row, point in zip(accuracy, points, strict=True):
                panel.annotate(f"{row['rate']:.0%}", point, xytext=(0, 8), textcoords="offset points", ha="center")
    panel.set(xlabel="accuracy on known classes (%)", ylabel="AUROC of unknown queries (%)")
    panel.set_title("miniImageNet, 5-shot, one backbone, by share of wrong labels")
    panel.margins(y=0.1)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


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
    if source in SUMMARIES:
        return SUMMARIES[source]()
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
    with matplotlib.rc_context({"axes.spines.top": False, "axes.spines.right": False}):
        noise_figure().savefig(RESULTS / "figures" / "accuracy-against-noise.png", dpi=90)
        joint_figure().savefig(RESULTS / "figures" / "joint-task.png", dpi=100)
