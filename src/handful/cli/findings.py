"""What the commands that fit a model print."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from handful.cli.options import Format
from handful.cli.output import note, progress_bars, say, write_rows
from handful.model.options import DEFAULT_TASK, TASK_FOR_BOXES, FitOptions, task_name
from handful.sources.options import SourceOptions

if TYPE_CHECKING:
    from handful.model.editing import Changes
    from handful.model.model import Model

MOST_LISTED = 20


def fit_and_note(
    source: Path, options: FitOptions, decisions: Path | None = None, source_options: SourceOptions | None = None
) -> tuple[Model, list[str]]:
    """Call the one fit with progress bars, and print its notes."""
    from handful.model.fitting import fit
    from handful.model.listing import StoredExamples
    from handful.report.findings import decisions_summary
    from handful.sources.box_detection import BoxesFound

    given = StoredExamples(source, decisions, source_options or SourceOptions())
    with progress_bars() as progress:
        try:
            model, notes = fit(given, options, progress)
        except BoxesFound:
            if options.task or task_name(options) != DEFAULT_TASK:
                raise
            model, notes = fit(given, replace(options, task=TASK_FOR_BOXES), progress)
    for line in notes + decisions_summary(model):
        note(f"Note: {line}")
    return model, notes


def tested(model: Model) -> Model:
    """The model as it is to be saved: tested on its own examples, with a progress bar."""
    with progress_bars() as progress:
        return model.task.tested(model, progress)


def summarise(model: Model) -> list[str]:
    """All that there is to say about a model that has been `tested`."""
    from handful.report.summary import model_summary

    return model_summary(model, model.task.estimate(model))


def tell_findings(model: Model, summary: list[str]) -> None:
    """Print the summary, with the suspects after its first line."""
    say(summary[0])
    if attention := model.task.suspects(model):
        say()
        write_rows(("path", "label", "verdict", "suspicion", "why"), attention[:MOST_LISTED], Format.TABLE)
    if len(attention) > MOST_LISTED:
        say(f"... and {len(attention) - MOST_LISTED} more; handful audit lists them all.")
    say()
    for line in summary[1:]:
        say(line)


def tell_changes(before: Model, after: Model, changes: Changes, target: Path) -> None:
    from handful.report.words import counted

    note(f"Wrote {target}")
    counts = [("Added", changes.added), ("Removed", changes.removed), ("Already in the model:", changes.skipped)]
    for verb, count in counts:
        if count:
            say(f"{verb} {counted(count, 'example')}.")
    for title, labels in (("New", changes.new_classes), ("Lost", changes.lost_classes)):
        if labels:
            say(f"{title} {'class' if len(labels) == 1 else 'classes'}: {', '.join(map(str, labels))}.")
    for name, old, new in changes.verdicts:
        say(f"{name} was {old} and is now {new}.")
    say(after.task.refit_text(before, after))
    tell_findings(after, summarise(after))
