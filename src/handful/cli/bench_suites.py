"""`handful bench --suite`: says what is needed, then goes through the suites."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from handful.cli.bench_output import Results
from handful.cli.output import note, say
from handful.errors import InputError
from handful.research.benchmark.duration import training_seconds
from handful.research.benchmark.planning import Part
from handful.research.benchmark.results import means_over_seeds
from handful.research.benchmark.running import Report, Runner

Plans = Mapping[str, Sequence[Part]]


def say_plans(plans: Plans, device: str) -> None:
    seconds: dict[Path, float] = {}  # by run, since suites share their runs
    for name, parts in plans.items():
        for part in parts:
            say(f"{name} in {part.folder.path}: methods {len(part.methods)}, conditions {len(part.conditions)}")
            if untrained := part.untrained():
                say(f"  to train: {' '.join(str(run.relative_to(part.folder.path)) for run in untrained)}")
                needed = {run: training_seconds(recipe, device) for run, recipe in part.recipes_to_train().items()}
                say(f"  with the runs that they start from: about {_duration(sum(needed.values()))}")
                seconds |= needed
            for sentence in part.lacking():
                say(f"  lacks data: {sentence}")
    if seconds:
        say(f"All the training takes roughly {_duration(sum(seconds.values()))} on this machine, without the scoring.")


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "a minute"


def run_suites(runner: Runner, plans: Plans, reports: Mapping[str, Report], skip: bool, results: Results) -> None:
    """Whatever would stop a suite for want of data is said before the first run is trained."""
    lacking: dict[str, dict[str, None]] = {}
    for name, parts in plans.items():
        for sentence in (sentence for part in parts for sentence in part.lacking()):
            lacking.setdefault(sentence, {})[name] = None
    causes = " ".join(f"For {', '.join(names)}: {sentence}" for sentence, names in lacking.items())
    possible = {name: [each for part in parts if (each := part.possible()).conditions] for name, parts in plans.items()}
    if lacking and not any(possible.values()):
        raise InputError(causes)
    if lacking and not skip:
        raise InputError(f"{causes} Or add --skip-missing to do the rest.")
    if lacking:
        note(f"Leaving out what lacks its data. {causes}")
    for part in (part for parts in possible.values() for part in parts):
        part.check(runner.progress, note)

    for name, parts in possible.items():
        folders = {part.folder.path for part in parts}
        for part in parts:
            repeat = f"repeat-{part.folder.repeat}" if part.folder.repeat else ""
            subfolder = Path(name * (len(plans) > 1), part.folder.path.name * (len(folders) > 1), repeat)
            reports[name].add(part.methods, runner.carry_out(reports[name].suite, part), str(subfolder))
        if any(part.folder.repeat for part in parts):
            reports[name].rows = means_over_seeds(reports[name].rows)
        if parts:
            results.write_suite(name, reports[name])
