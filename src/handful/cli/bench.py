from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from handful.cli import options
from handful.cli.output import check_targets, note, progress_bars, say, write_rows
from handful.cli.train import Device
from handful.files import write_whole


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    MARKDOWN = "markdown"
    LATEX = "latex"


ENDINGS = {".txt": Format.TABLE, ".json": Format.JSON, ".md": Format.MARKDOWN, ".tex": Format.LATEX}
DataName = Annotated[
    str | None, typer.Option(metavar="NAME|FOLDER", help="Default: what the first run was trained on.")
]


def bench(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="RUN...", help="Run folders, or names in --runs; RUN/VARIANT too.")
    ] = None,
    runs: Annotated[Path, typer.Option(metavar="FOLDER", help="Where named runs lie.")] = Path(
        "runs/cifar_fs-conv4-laptop"
    ),
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="Named conditions: noise, open-set.")] = None,
    data: DataName = None,
    classes: Annotated[str | None, typer.Option(metavar="NAME", help="novel (default), base+novel, val, ...")] = None,
    way: Annotated[list[int] | None, typer.Option(help="Classes. Default: 5. May be repeated.")] = None,
    shot: Annotated[list[int] | None, typer.Option(help="Supports a class. Default: 5. May be repeated.")] = None,
    queries: Annotated[int | None, typer.Option(help="Queries a class. Default: 15.")] = None,
    noise: Annotated[
        list[str] | None, typer.Option(metavar="KIND:RATE", help="Such as in_task:0.4, or none. May be repeated.")
    ] = None,
    foreign: Annotated[str | None, typer.Option(metavar="NAME|FOLDER", help="For out-of-domain noise.")] = None,
    unknown_way: Annotated[int | None, typer.Option(help="Classes with queries and no supports.")] = None,
    unknown_data: Annotated[str | None, typer.Option(metavar="NAME|FOLDER", help="Their domain, if another.")] = None,
    episodes: Annotated[int, typer.Option(min=2, max=100_000)] = 600,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one of the methods' settings.")
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="RUN|/SCORE", help="Add paired differences from it. May be repeated.")
    ] = None,
    plots: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write charts here.")] = None,
    device: Device = "auto",
    format: Annotated[Format | None, typer.Option(help="Default: by the ending of --output, or else a table.")] = None,
    output: options.Output = None,
) -> None:
    """Research: score trained methods on identical episodes, beside the published figures."""
    from handful.research.benchmark import SUITES, Benchmark, Condition, Suite, difference_rows, result_rows
    from handful.research.benchmark.suites import varied
    from handful.research.hardware import choose_device
    from handful.research.runs import RECORD_FILE, load_run
    from handful.research.training.recipe_files import parse_overrides

    check_targets([output])
    chosen = SUITES.get(suite) if suite else Suite("", (), (Condition(),))
    if not (targets or chosen.methods):
        raise typer.BadParameter("name a run, or a --suite")
    rivals = [name for name in against or [] if not name.startswith("/") or Path(name).parent != Path("/")]
    loaded = {}
    for name in dict.fromkeys([*(targets or chosen.methods), *rivals]):
        is_path = Path(name).is_absolute() or any(
            (path / RECORD_FILE).is_file() for path in (Path(name), Path(name).parent)
        )
        loaded[name] = load_run(name if is_path else runs / name, parse_overrides(overrides or []))
        loaded[name].method.to(choose_device(device))

    unknown_way = 5 if unknown_data and unknown_way is None else unknown_way
    shapes = {"way": way or [], "shot": shot or []}
    shapes |= {
        key: [value] for key, value in {"queries": queries, "unknown_way": unknown_way}.items() if value is not None
    }
    given = {"data": data, "classes": classes, "unknown_data": unknown_data, "foreign": foreign}
    sources: dict[str, Any] = {key: value for key, value in given.items() if value}
    conditions = dict.fromkeys(
        replace(condition, task=task, **sources)
        for condition in chosen.conditions
        for task in varied([condition.task], shapes, noise or [])
    )
    with progress_bars() as progress:
        benchmark = Benchmark(list(loaded.values()), episodes=episodes, seed=seed, progress=progress, note=note)
        measurements = benchmark.measure(list(conditions))
    paired = [loaded[name].title if name in loaded else name for name in dict.fromkeys(against or [])]
    rows = result_rows(measurements) + difference_rows(measurements, paired)
    _write(rows, benchmark.notes(measurements), format, output)
    if plots:
        from handful.research.benchmark.plots import write_plots

        note(f"Wrote {len(write_plots(benchmark, measurements, plots))} charts to {plots}")


def _write(rows: list[dict[str, Any]], notes: list[str], format: Format | None, output: Path | None) -> None:
    from handful.research.benchmark import COLUMNS
    from handful.research.benchmark.tables import render

    format = format or (ENDINGS.get(output.suffix.lower(), Format.CSV) if output else Format.TABLE)
    if format in (Format.CSV, Format.JSON):
        write_rows(COLUMNS, rows, options.Format(format), output)
        return
    text = render(rows, "text" if format == Format.TABLE else format, notes)
    if output:
        write_whole(output, text)
    else:
        for line in text.splitlines():
            say(line)
