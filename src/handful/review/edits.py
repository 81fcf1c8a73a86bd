"""What each of the user's actions changes in the decisions. Nothing here is saved."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from handful.errors import InputError
from handful.model.decisions import NO_LABEL, Decision, decision_key, file_key, files_of, row_keys
from handful.report.words import counted
from handful.review.library import Snapshot
from handful.sources import one_spelling

LONGEST_LABEL = 200


@dataclass(frozen=True)
class Edit:
    """An action in words, and the new decision about each of its rows, or None to leave the row undecided."""

    text: str
    decisions: dict[int, Decision | None]


def label(snapshot: Snapshot, labels: Mapping[int, str], proposed: Sequence[int] = (), glance: bool = False) -> Edit:
    """Give rows labels, which may be those that they have. One that is accepted at a `glance` is not confirmed."""
    known = {*snapshot.source.labels.tolist(), *snapshot.table.labels.tolist()} - {NO_LABEL}
    spellings = {typed: spelled(typed, known) for typed in set(labels.values())}
    new, by_model = {row: spellings[typed] for row, typed in labels.items()}, set(proposed)
    decisions: dict[int, Decision | None] = {}
    for row, given in new.items():
        if error := snapshot.source.errors[row]:
            raise InputError(f"{snapshot.title(row)} cannot be read ({error}): mend the file, or exclude it.")
        earlier = _decision(snapshot, row)
        is_proposal = row in by_model or (earlier.proposed and earlier.given_label == given)
        decisions[row] = replace(earlier, label=given, excluded_from=None, proposed=is_proposal, confirmed=not glance)

    old, classes = {row: str(snapshot.table.labels[row]) for row in new}, sorted(set(new.values()))
    target = classes[0] if len(classes) == 1 else counted(len(classes), "class", "classes")
    subject = _subject(snapshot, list(new))
    if old == new:
        return Edit(f"Kept {subject} in {target}", decisions)
    return Edit(f"{'Added' if set(old.values()) == {NO_LABEL} else 'Moved'} {subject} to {target}", decisions)


def keep(snapshot: Snapshot, rows: Sequence[int]) -> Edit:
    """Confirm the labels that the rows have when the action arrives, which an earlier action may just have changed."""
    for row in rows:
        if snapshot.table.labels[row] == NO_LABEL:
            raise InputError(f"{snapshot.title(row)} has no label to keep.")
    return label(snapshot, {row: str(snapshot.table.labels[row]) for row in rows})


def exclude(snapshot: Snapshot, rows: Sequence[int]) -> Edit:
    earlier = {row: _decision(snapshot, row) for row in rows}
    verb = "Set aside" if all(snapshot.table.labels[row] == NO_LABEL for row in rows) else "Excluded"
    return Edit(
        f"{verb} {_subject(snapshot, rows)}",
        {row: replace(made, label=None, excluded_from=made.given_label) for row, made in earlier.items()},
    )


def restore(snapshot: Snapshot, rows: Sequence[int]) -> Edit:
    """Take back an exclusion, and nothing that was decided before it."""
    decisions: dict[int, Decision | None] = {}
    for row in rows:
        made = _decision(snapshot, row)
        decisions[row] = replace(made, label=made.given_label, excluded_from=None) if made.given_label else None
    return Edit(f"Put back {_subject(snapshot, rows)}", decisions)


def clear(snapshot: Snapshot, rows: Sequence[int]) -> Edit:
    """Leave the images as the source has them."""
    for row in rows:
        if row in snapshot.images.copies or snapshot.decision(row) is None:
            raise InputError(f"There is no decision about {snapshot.title(row)} to clear.")
    return Edit(f"Cleared the decision about {_subject(snapshot, rows)}", dict.fromkeys(rows))


def filed(snapshot: Snapshot, decisions: Mapping[int, Decision | None]) -> dict[str, Decision | None]:
    """The changes by key. A decision follows the content, unless that would make it cover another row too."""
    source, earlier_keys = snapshot.source, snapshot.decision_keys
    contents = set(source.hashes[list(decisions)])  # A decision covers no rows but those of one content.
    rows = [row for row, content_hash in enumerate(source.hashes) if content_hash in contents]
    files = dict(zip(rows, files_of(source[rows]), strict=True))
    listings = Counter((file.content_hash, file.name) for file in files.values())
    keys_of_rows = dict(zip(rows, row_keys(list(files.values())), strict=True))

    def key_for(row: int, made: Decision) -> str:
        content_hash, name, _ = files[row]
        if listings[content_hash, name] > 1:
            return keys_of_rows[row]
        has_twins = len(snapshot.images.rows_with.get(content_hash, ())) > 1
        return (file_key if has_twins or NO_LABEL in made.was else decision_key)(content_hash, name)

    # An earlier decision that also covers other rows goes on holding for each of those.
    replaced = {earlier_keys[row] for row in decisions if row in earlier_keys}
    others = {row: _decision(snapshot, row) for row, key in earlier_keys.items() if key in replaced}
    changes: dict[str, Decision | None] = dict.fromkeys(sorted(replaced))
    changes |= {key_for(row, made): made for row, made in {**others, **decisions}.items() if made}
    return {key: made for key, made in changes.items() if made != snapshot.decisions.images.get(key)}


def _decision(snapshot: Snapshot, row: int) -> Decision:
    """What has been decided about this one row, or else a blank decision about it."""
    source, earlier = snapshot.source, snapshot.decision(row)
    name = source.names[row]
    if earlier and earlier.file == name:
        return earlier
    return replace(earlier or Decision(None), was=(str(source.labels[row]),), name=name, file=None)


def _subject(snapshot: Snapshot, rows: Sequence[int]) -> str:
    return snapshot.title(rows[0]) if len(rows) == 1 else counted(len(rows), "image")


def spelled(typed: str, known: Collection[str]) -> str:
    """The class that the user means: stray spaces, or accents stored another way, make no new one."""
    if typed in known:
        return typed
    name = one_spelling(typed.strip())
    if not 0 < len(name) <= LONGEST_LABEL or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError(f"Give the class a name of 1 to {LONGEST_LABEL} characters, without control characters.")
    return min((other for other in known if other.strip() == name), default=name)
