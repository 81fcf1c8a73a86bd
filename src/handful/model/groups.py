"""Which rows of a table belong together: copies, which are merged, and shots of one object, which form a group.

The user states the groups, or else capture times and appearance suggest them.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.features.cache import Cache
from handful.groups import SIGNATURE_BYTES, Grouping, find_groups
from handful.groups.comparisons import key_of, together
from handful.heads import Examples
from handful.heads.centroid_audit import class_sums
from handful.heads.copies import copy_groups, united
from handful.model.options import AUTO_GROUPS, NO_GROUPS
from handful.model.table import ExampleTable, LabelledBy, objects
from handful.sources import Source


def with_stated_groups(table: ExampleTable, rule: str, source: Source | None) -> tuple[ExampleTable, list[str]]:
    """The table with the groups that the rule of `--groups` reads from the source, and a note on those it misses."""
    kind, _, argument = rule.partition(":")
    stated: Sequence[str] = []
    if kind == AUTO_GROUPS and source and source.groups:
        stated = source.groups
    elif kind == "column" and source:
        stated = source.column(argument)
    elif kind == "folder":
        stated = list(map(_subfolder, table.names, table.labels.tolist()))
    elif kind == "name":
        matches = (re.search(argument, PurePosixPath(name).name) for name in table.names)
        stated = [match[0] if match else "" for match in matches]
    groups = objects([*map(str.strip, stated), *[""] * (len(table) - len(stated))])  # images added in review have none
    if source and source.labelled_by:  # Older exports of a review all number their groups from "thing 1".
        numbered = np.array([bool(re.fullmatch(r"thing \d+", name)) for name in groups], bool)
        groups[numbered] = lasting_names(groups[numbered].tolist(), table.hashes[numbered])
    missed = int((groups == "").sum())
    if missed and kind not in (AUTO_GROUPS, NO_GROUPS):
        note = f"--groups {rule} gives no group to {missed:,} of {len(table):,} examples, so each stands alone."
        return replace(table, groups=groups), [note]
    return replace(table, groups=groups), []


def lasting_names(groups: Sequence[Hashable], hashes: Iterable[str]) -> list[str]:
    """A name for each row's group, from the content of its images, so that no other source's group has it by chance."""
    lowest: dict[Hashable, str] = {}
    for group, content_hash in zip(groups, hashes, strict=True):
        lowest[group] = min(content_hash, lowest.get(group, content_hash))
    return [f"object {lowest[group][:12]}" for group in groups]


def _subfolder(name: str, label: Any) -> str:
    """The first folder inside the class's own, as "class/folder". Where no folder is the class's, the file's own."""
    folders = PurePosixPath(name).parent.parts
    if str(label) not in folders:
        return "/".join(folders)
    start = folders.index(str(label))
    return "/".join(folders[: start + 2]) if start + 1 < len(folders) else ""


def group_texts(groups: Any, count: int, kind: str = "group") -> np.ndarray:
    """An array of groups, as in scikit-learn, as the table's column. None and NaN stand for no group."""
    given = np.asarray(groups, dtype=object)
    if given.shape != (count,):
        raise InputError(f"There are {count} examples but {kind}s of shape {given.shape}: give one {kind} an example.")
    return objects("" if group is None or group != group else str(group) for group in given.tolist())


def grouping_of(examples: ExampleTable, rule: str) -> Grouping:
    """A group number for each row. Stated groups stand; under `auto`, the other rows' groups are found."""
    group = np.arange(len(examples))
    stated = examples.groups != ""
    group[stated] = len(examples) + np.unique(examples.groups[stated], return_inverse=True)[1]
    signed = np.array([signature is not None for signature in examples.signatures], bool)
    open_rows = np.flatnonzero(~stated & signed & examples.readable)
    if rule != AUTO_GROUPS or not len(open_rows):
        return Grouping(group)
    unstated = examples[open_rows]
    with closing(Cache("comparisons", "")) as cache:
        keys = [key_of(signature).hex() for signature in unstated.signatures]
        kept = [own or cache.read(key) or b"" for own, key in zip(unstated.comparisons, keys, strict=True)]
        found = find_groups(unstated.embeddings, unstated.labels, signature_matrix(unstated), kept)
        for key, before, after in zip(keys, kept, found.comparisons, strict=True):
            if after and after != before and (both := together(after, before)) != before:
                cache.write(key, both)
    group[open_rows] = 2 * len(examples) + found.group
    comparisons = np.full(len(examples), None)
    comparisons[open_rows] = objects(found.comparisons)
    return replace(found, group=group, comparisons=comparisons.tolist())


def with_comparisons(table: ExampleTable, grouping: Grouping) -> ExampleTable:
    """The table that keeps what was compared in grouping those of its rows that are not excluded."""
    if not grouping.comparisons:
        return table
    comparisons = table.comparisons.copy()
    comparisons[~table.excluded] = objects(grouping.comparisons)
    return replace(table, comparisons=comparisons)


def signature_matrix(table: ExampleTable) -> np.ndarray:
    """uint8 (examples, SIGNATURE_BYTES); zeros where an example has none."""
    content = b"".join(signature or bytes(SIGNATURE_BYTES) for signature in table.signatures)
    return np.frombuffer(content, np.uint8).reshape(len(table), SIGNATURE_BYTES)


@dataclass(frozen=True)
class Merged:
    """What the head is given.

    Attributes:
        examples: One row for each distinct image and label.
        classes: The label of each class number.
        row: For each of the user's examples, its row in `examples`, or -1 if it is unreadable.
    """

    examples: Examples
    classes: np.ndarray
    row: np.ndarray


def merge_copies(
    given: ExampleTable, shots: np.ndarray, name_vectors: Mapping[str, np.ndarray], near: bool = True
) -> Merged:
    """`shots` (examples,) is equal for shots of one object. Groups that share a copy become one.

    Without `near`, only identical images are copies.
    """
    readable = given[given.readable]
    classes, labels = np.unique(readable.labels, return_inverse=True)
    group = copy_groups(readable.embeddings, labels, near)
    _, first, row = np.unique(group * len(classes) + labels, return_index=True, return_inverse=True)
    share = 1 / np.bincount(row)[row]
    embeddings = class_sums(readable.embeddings, row, share, len(first)).astype(np.float32)
    confirmed = np.bincount(row, readable.confirmed) > 0
    rows = np.full(len(given), -1)
    rows[given.readable] = row
    examples = Examples(
        embeddings,
        labels[first],
        confirmed,
        group[first],
        group=united(group, shots[given.readable])[first],
        name_vectors=np.array([name_vectors[str(label)] for label in classes.tolist()]) if name_vectors else None,
        proposed=np.bincount(row, readable.labelled_by != LabelledBy.MODEL) == 0,
        patches=readable.patches[first] if any(readable.patches) else None,
        studies=readable.studies[first] if any(readable.studies) else None,
    )
    return Merged(examples, classes, rows)
