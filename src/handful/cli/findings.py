"""What the commands that fit a model print."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from handful.cli.options import Format
from handful.cli.output import note, progress_bars, say, write_rows
from handful.model.options import FitOptions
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

    with progress_bars() as progress:
        model, notes = fit(StoredExamples(source, decisions, source_options or SourceOptions()), options, progress)
    for line in notes + decisions_summary(model):
        note(f"Note: {line}")
    return model, notes


def summarise(model: Model) -> list[str]:
    """Estimate the model's accuracy, with a progress bar, and return all that there is to say about it."""
    from handful.report.summary import model_summary

    with progress_bars() as progress:
        return model_summary(model, model.task.estimate(model, progress))


def tell_findings(model: Model, summary: list[str]) -> None:
    """Print the summary, with the suspects after its first line."""
    from handful.metrics.suspects import needing_attention
    from handful.report.findings import reason

    say(summary[0])
    attention, rows = needing_attention(model), model.audit.rows()
    if len(attention):
        say()
        shown = (rows[index] | {"why": reason(model, index)} for index in attention[:MOST_LISTED])
        write_rows(("path", "label", "verdict", "suspicion", "why"), shown, Format.TABLE)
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
