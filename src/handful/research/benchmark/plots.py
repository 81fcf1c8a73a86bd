"""Charts of a benchmark's measurements, and the papers' pictures of what IDEAL and SnaTCHer do inside an episode."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from handful.files import replacing
from handful.research.benchmark.measuring import Benchmark, Measurement
from handful.research.benchmark.results import Row, published_figure, result_rows
from handful.research.benchmark.tables import METRICS
from handful.research.episodes import OUTSIDE, Episodes
from handful.research.methods.ideal import Ideal
from handful.research.methods.set_transforms import LayerTaskNorm
from handful.research.methods.snatcher import Snatcher
from handful.research.modules import device_of


def write_plots(benchmark: Benchmark, measurements: Sequence[Measurement], folder: Path) -> list[Path]:
    """Every chart that applies to these measurements. Returns the files."""
    files = []
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        for name, figure in _figures(benchmark, measurements):
            files.append(folder / (re.sub(r"[^a-z0-9+.]+", "-", name.lower()) + ".png"))
            with replacing(files[-1]) as partial:
                figure.savefig(partial, dpi=110)
    return files


def _figures(benchmark: Benchmark, measurements: Sequence[Measurement]) -> Iterator[tuple[str, Figure]]:
    by_shape: dict[str, list[Row]] = defaultdict(list)
    results = result_rows(measurements)
    for row in results:
        if row["metric"] == "accuracy":
            by_shape[f"{row['way']}-way {row['shot']}-shot"].append(row)
    for shape, rows in by_shape.items():
        if any(row["rate"] for row in rows):
            yield f"accuracy against noise {shape}", accuracy_against_noise(rows)
    by_setting: dict[str, list[Row]] = defaultdict(list)
    for row in results:
        noise = f" {row['noise']} {row['rate']}" * bool(row["rate"])
        by_setting[f"{row['dataset']} {row['shot']}-shot{noise}"].append(row)
    for setting, rows in by_setting.items():
        if len({row["way"] for row in rows}) > 1:
            yield f"against ways {setting}", against_ways(rows)
    several_sets = len({measurement.dataset for measurement in measurements}) > 1
    for measurement in measurements:
        task = measurement.condition.task
        name = f"{measurement.run.title} {task.way}-way {task.shot}-shot"
        name += f" {task.noise} {task.rate}" * bool(task.rate) + f" {measurement.dataset}" * several_sets
        if task.unknown_way:
            yield f"scores {name}", score_histograms(measurement)
        features = benchmark.features(measurement.run, measurement.sampler)
        for kind, figure in method_pictures(measurement, features):
            yield f"{kind} {name}", figure


def accuracy_against_noise(rows: Sequence[Row]) -> Figure:
    """A panel for each kind of noise. Crosses mark the published figures."""
    kinds = list(dict.fromkeys(row["noise"] for row in rows if row["rate"]))
    methods = list(dict.fromkeys(row["method"] for row in rows))
    figure = Figure((4 * len(kinds) + 2.5, max(3.8, 0.25 * len(methods))), layout="constrained")
    panels = figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0]
    for panel, kind in zip(panels, kinds, strict=True):
        for position, method in enumerate(methods):
            line = [row for row in rows if row["method"] == method and row["noise"] in (kind, "none")]
            line.sort(key=lambda row: row["rate"])
            rates, values, intervals = (np.array([row[name] for row in line]) for name in ("rate", "value", "ci95"))
            style = ("o-", "s--", "^:", "D-.")[position // 10 % 4]  # there are ten colours
            panel.errorbar(100 * rates, values, intervals, fmt=style, color=f"C{position}", capsize=2, label=method)
            for published in filter(None, map(published_figure, line)):
                panel.plot(100 * published["rate"], published["value"], "x", color=f"C{position}")
        panel.set(title=kind.replace("_", "-"), xlabel="noisy supports (%)")
    panels[0].set_ylabel("accuracy (%); × as published")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def against_ways(rows: Sequence[Row]) -> Figure:
    """Accuracy and AUROC as the known classes grow in number: Figures 8 and 9 of SnaTCHer's supplement."""
    methods = list(dict.fromkeys(row["method"] for row in rows if row["metric"] == "accuracy"))
    metrics = [metric for metric in ("accuracy", "auroc") if any(row["metric"] == metric for row in rows)]
    figure = Figure((4 * len(metrics) + 1.5, 3.5), layout="constrained")
    panels = figure.subplots(1, len(metrics), squeeze=False)[0]
    for panel, metric in zip(panels, metrics, strict=True):
        for method in methods:
            line = sorted(
                (row["way"], row["value"], row["ci95"])
                for row in rows
                if (row["method"], row["metric"]) == (method, metric)
            )
            ways, values, intervals = np.transpose(line)
            panel.errorbar(ways, values, intervals, fmt="o-", markersize=3, capsize=2, label=method)
        panel.set(xlabel="known classes", ylabel=f"{METRICS[metric]} (%)", xticks=sorted({row["way"] for row in rows}))
    figure.suptitle(f"{rows[0]['dataset']}, {rows[0]['backbone']}, {rows[0]['shot']}-shot")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def score_histograms(measurement: Measurement) -> Figure:
    """A panel for each unknown score, pooled over the episodes."""
    answers = measurement.answers
    figure = Figure((3.6 * len(answers.scores), 3), layout="constrained")
    panels = figure.subplots(1, len(answers.scores), squeeze=False)[0]
    for panel, (name, scores) in zip(panels, answers.scores.items(), strict=True):
        edges = np.histogram_bin_edges(scores.astype(np.float64), 50)
        for label, chosen in (("known", ~answers.unknown), ("unknown", answers.unknown)):
            panel.hist(scores[chosen], edges, alpha=0.6, label=label)
        panel.set(title=f"AUROC {100 * answers.auroc(name).mean():.1f}", xlabel=f"{name} score", yticks=[])
    panels[0].legend(frameon=False)
    figure.suptitle(measurement.run.title)
    return figure


MOST_IMAGES = 100  # in a picture of an episode
MOST_EPISODES = 200  # in a histogram whose features are all in memory at once


@torch.no_grad()
def method_pictures(measurement: Measurement, features: Tensor) -> Iterator[tuple[str, Figure]]:
    """The pictures that suit the measurement's method, by name. Those of one episode show the first."""
    method, episodes, task = measurement.run.method, measurement.episodes, measurement.condition.task
    features = features.to(device_of(method))
    first = episodes[:1].map(features.__getitem__)
    if isinstance(method, Ideal) and task.rate and task.way * task.shot <= MOST_IMAGES:
        intra, inter = (weights[0].cpu().numpy() for weights in method.weights(first.support))
        yield "weights", episode_weights(measurement, intra, inter)
    if isinstance(method, Snatcher) and task.unknown_way:
        yield "replacement", replacement(method, first.support, first.queries[:, [0, -1]])
        yield (
            "logit norms",
            logit_norms(method, episodes[:MOST_EPISODES].map(features.__getitem__), measurement.run.title),
        )
        if isinstance(method.transform, LayerTaskNorm):
            figure = Figure((4.5, 3), layout="constrained")
            panel = figure.subplots()
            panel.hist(method.transform.share(features[episodes.support].mean(2)).flatten().double().cpu(), 40)
            panel.set(xlabel="generated weight of layer normalisation", ylabel="episodes", title=measurement.run.title)
            yield "generator", figure


def episode_weights(measurement: Measurement, intra: np.ndarray, inter: np.ndarray) -> Figure:
    """The supports, one class a row, with their (way, shot) intra-class weights; beside them the inter-class ones."""
    way, shot = intra.shape
    numbers, noisy = measurement.episodes.support[0].tolist(), measurement.episodes.noisy[0]
    figure = Figure((1.1 * shot + 7, 1.25 * way + 0.5), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.1 * shot, 7])[0]
    left.suptitle("intra-class weights (red: noisy)")
    for (label, position), panel in np.ndenumerate(left.subplots(way, shot, squeeze=False)):
        panel.imshow(measurement.sampler.pixels(numbers[label][position]))
        panel.set_title(f"{intra[label, position]:.2f}", color="red" if noisy[label, position] else "black", pad=2)
        panel.set_axis_off()
    panel = right.subplots()
    right.colorbar(panel.imshow(inter, aspect="auto", cmap="Blues"))
    labels = [f"{label}.{position}" for label, position in np.ndindex(way, shot)]
    panel.set_xticks(range(way * shot), labels, rotation=90)
    for tick, is_noisy in zip(panel.get_xticklabels(), noisy.flatten(), strict=True):
        tick.set_color("red" if is_noisy else "black")
    panel.set(title="inter-class weights", xlabel="support (row.column)", ylabel="class", yticks=range(way))
    return figure


def replacement(method: Snatcher, support: Tensor, queries: Tensor) -> Figure:
    """The transformed prototypes before and after a known and an unknown query, (1, 2, width), replace one."""
    prediction, prototypes = method.predict(support, queries), support.mean(2)
    slots = torch.eye(support.shape[1], device=support.device)[prediction.logits.argmax(-1)]
    sets = torch.cat([method.transform(prototypes), method.transform.replaced(prototypes, queries, slots)[0]])
    centred = (sets - sets.mean((0, 1))).cpu().numpy()  # (3, way, width)
    before, *afters = centred @ np.linalg.svd(np.concatenate(centred), full_matrices=False).Vh[:2].T
    figure = Figure((8, 4), layout="constrained")
    panels, scores = figure.subplots(1, 2, sharex=True, sharey=True), prediction.unknown_scores["replacement"][0]
    for panel, after, kind, score in zip(panels, afters, ("known", "unknown"), scores, strict=True):
        panel.plot(*np.stack([before, after]).transpose(2, 0, 1), color="grey", linewidth=1)
        panel.scatter(*before.T, s=110, facecolors="none", edgecolors="C0", label="before")
        panel.scatter(*after.T, s=30, color="C3", label="after")
        panel.set(
            title=f"{kind} query: score {score:.2f}", xlabel="first two principal components", xticks=[], yticks=[]
        )
    panels[0].legend(frameon=False)
    return figure


def logit_norms(method: Snatcher, episodes: Episodes, title: str) -> Figure:
    """The length of each query's vector of logits, which a softmax hides, for known and for unknown queries."""
    logits = method.logits(episodes.queries, method.transform(episodes.support.mean(2)))
    norms, unknown = logits.norm(dim=-1).double().cpu().numpy(), (episodes.query_labels == OUTSIDE).numpy()
    figure = Figure((4.5, 3), layout="constrained")
    panel, edges = figure.subplots(), np.histogram_bin_edges(norms, 50).tolist()
    for label, chosen in (("known", ~unknown), ("unknown", unknown)):
        panel.hist(norms[chosen], edges, alpha=0.6, label=f"{label}, mean {norms[chosen].mean():.1f}")
    panel.set(xlabel="norm of the logits", yticks=[], title=title)
    panel.legend(frameon=False)
    return figure
