"""How `add` and `remove` end."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from handful.cli.fitting import tell_findings
from handful.cli.output import note, say

if TYPE_CHECKING:
    from handful.model.editing import Changes
    from handful.model.model import Model


def save_and_tell(before: Model, after: Model, changes: Changes, target: Path) -> None:
    from handful.model.model_file import save_model
    from handful.report.findings import counted

    save_model(after, target)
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
    say(
        f"Fitted again with this release's {after.head.name} head; "
        f"the unknown threshold went from {before.threshold.value:.3g} to {after.threshold.value:.3g}."
    )
    tell_findings(after)
