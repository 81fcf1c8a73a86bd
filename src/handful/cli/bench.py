from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from handful.cli.bench_output import Format, Results
from handful.cli.output import note, progress_bars
from handful.cli.train import Device, Precision

DataName = Annotated[
    str | None, typer.Option(metavar="NAME|FOLDER", help="Default: what the first run was trained on.")
]
SUITE_HELP = (
    "Named conditions and methods; trains what is missing and skips what is done. May be repeated. "
    "papers; ideal-1 to ideal-6, ideal-1-4, ideal-5-trained, ideal-eta, ideal-gamma; "
    "snatcher-2 to snatcher-9, snatcher-ways; open-world, noise, open-set."
)


def bench(
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN...", help="Run folders, names in --runs, or .py files; RUN/VARIANT too."),
    ] = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where named runs lie. Default: runs/cifar_fs-conv4-laptop.")
    ] = None,
    suite: Annotated[list[str] | None, typer.Option(metavar="NAME", help=SUITE_HELP)] = None,
    add: Annotated[list[str] | None, typer.Option(metavar="RUN", help="Score it beside a suite's own methods.")] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="What a suite trains by. Default: as in --runs, or laptop.")
    ] = None,
    train_on: Annotated[str | None, typer.Option(metavar="NAME|FOLDER", help="A suite's training data.")] = None,
    backbone: Annotated[str | None, typer.Option(metavar="NAME", help="A suite's backbone.")] = None,
    stand_in: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FOLDER", help="Test images in place of a set that a suite names.")
    ] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Only say what a suite would train, for how long, and what it lacks.")
    ] = False,
    skip_missing: Annotated[bool, typer.Option("--skip-missing", help="Leave out what lacks its data.")] = False,
    rescore: Annotated[bool, typer.Option("--rescore", help="Ignore the answers that a suite has stored.")] = False,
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
    training_seeds: Annotated[
        int, typer.Option(min=1, max=100, help="Train a suite's methods so many times, and give means and deviations.")
    ] = 1,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one of the methods' settings.")
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="RUN|/SCORE", help="Add paired differences from it. May be repeated.")
    ] = None,
    plots: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Write charts here.")] = None,
    device: Device = "auto",
    precision: Precision = None,
    format: Annotated[Format | None, typer.Option(help="Default: by the ending of --output, or else a table.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="{suite} in its name gives a file a suite.")
    ] = None,
) -> None:
    """Research: score trained methods on identical episodes, beside the published figures."""
    from handful.cli.bench_suites import run_suites, say_plans
    from handful.research.benchmark import planning
    from handful.research.benchmark.planning import is_path
    from handful.research.benchmark.running import Report, Runner
    from handful.research.benchmark.suites import Condition, Suite, named_suites, varied
    from handful.research.method_files import method_name
    from handful.research.runs import default_runs
    from handful.research.training.recipe_files import parse_overrides

    for_training = recipe, train_on, backbone, precision, training_seeds > 1
    if not suite and any([add, stand_in, plan, skip_missing, rescore, *for_training]):
        raise typer.BadParameter("that option needs a --suite")
    suites = named_suites(suite) if suite else {"": Suite("", (), (Condition(),))}
    if not (targets or add or all(each.methods for each in suites.values())):
        raise typer.BadParameter("name a run, or a --suite")
    results = Results(format, output, list(suites))
    chosen, added, rivals = (tuple(map(method_name, names or [])) for names in (targets, add, against))
    added += tuple(name for name in rivals if not name.startswith("/") or Path(name).parent != Path("/"))

    unknown_way = 5 if unknown_data and unknown_way is None else unknown_way
    shapes = {"way": way or [], "shot": shot or []}
    shapes |= {
        key: [value] for key, value in {"queries": queries, "unknown_way": unknown_way}.items() if value is not None
    }
    given = {"data": data, "classes": classes, "unknown_data": unknown_data, "foreign": foreign}
    sources: dict[str, Any] = {key: value for key, value in given.items() if value}
    reports = {}
    for name, each in suites.items():
        conditions = dict.fromkeys(
            replace(condition, task=task, **sources)
            for condition in each.conditions
            for task in varied([condition.task], shapes, noise or [])
        )
        reports[name] = Report(replace(each, conditions=tuple(conditions)), rivals, plots)

    with progress_bars() as progress:
        runner = Runner(episodes, seed, device, parse_overrides(overrides or []), rescore, progress, note, precision)
        if suite:
            stand_ins = _stand_ins(stand_in or [])
            request = planning.Request(runs, recipe, train_on, backbone, chosen, added, stand_ins, training_seeds)
            plans = {name: planning.plan(report.suite, request) for name, report in reports.items()}
            if plan:
                return say_plans(plans, device)
            run_suites(runner, plans, reports, skip_missing, results)
        else:
            names, folder = list(dict.fromkeys(chosen + added)), runs or default_runs("cifar_fs", "conv4", "laptop")
            loaded = [runner.load(Path(name) if is_path(name) else folder / name) for name in names]
            reports[""].add(names, [runner.score(loaded, reports[""].suite.conditions)])
    results.write_all(reports)
    if plots:
        note(f"Wrote {sum(report.charts for report in reports.values())} charts to {plots}")


def _stand_ins(texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=")[::2] for text in texts]
    if not all(name and folder for name, folder in pairs):
        raise typer.BadParameter("write --stand-in as NAME=FOLDER, such as cub=birds/")
    return dict(pairs)
