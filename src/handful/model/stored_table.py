"""The example table and its audit, as a model file holds them."""

from dataclasses import replace
from typing import Any

import numpy as np

from handful.groups.signatures import SIGNATURE_VERSION
from handful.heads.examples import number_by_appearance
from handful.model.audit import Audit
from handful.model.groups import signature_matrix
from handful.model.table import ExampleTable, objects

TEXT_COLUMNS = ("names", "hashes", "errors", "labelled_by", "groups")

Record = dict[str, Any]
Arrays = dict[str, np.ndarray]


def store_examples(table: ExampleTable, audit: Audit) -> tuple[Record, Arrays]:
    """Of an excluded example, only the label and the text columns are kept."""
    examples, excluded = table[~table.excluded], table[table.excluded]
    findings = {"verdicts": audit.verdict.tolist(), "suggested_labels": audit.suggested_label.tolist()}
    record = {
        "label_type": table.labels.dtype.name if table.labels.dtype.kind in "biuf" else "other",
        "examples": _lists(examples) | findings,
        "excluded": _lists(excluded),
        "signature_version": SIGNATURE_VERSION,
    }
    arrays = {"embeddings": examples.embeddings, "confirmed": examples.confirmed}
    arrays |= {"suspicion": audit.suspicion, "copy_of": audit.copy_of, "group": audit.group}
    if any(examples.signatures):
        arrays["signatures"] = signature_matrix(examples)
    if audit.spot is not None:
        kept = [patches or b"" for patches in examples.patches]
        arrays |= {"patches": np.frombuffer(b"".join(kept), np.int8), "patch_ends": np.cumsum(list(map(len, kept)))}
        arrays["spot"] = audit.spot
    return record, arrays


def _lists(table: ExampleTable) -> Record:
    return {name: getattr(table, name).tolist() for name in ("labels", *TEXT_COLUMNS)}


def restore_examples(record: Record, arrays: Arrays) -> tuple[ExampleTable, Audit]:
    """The table, with its excluded rows last, and the audit of the others."""
    label_type, lists = None if record["label_type"] == "other" else record["label_type"], record["examples"]

    def table_of(lists: Record, embeddings: np.ndarray) -> ExampleTable:
        texts = {name: objects(lists[name]) for name in TEXT_COLUMNS if name in lists}
        return ExampleTable(embeddings, np.array(lists["labels"], label_type), **texts)

    table = replace(table_of(lists, arrays["embeddings"]), confirmed=arrays["confirmed"])
    if "signatures" in arrays and record["signature_version"] == SIGNATURE_VERSION:
        table.signatures[:] = objects(row.tobytes() if row.any() else None for row in arrays["signatures"])
    group = arrays["group"] if "group" in arrays else _copy_groups(arrays["copy_of"], table.readable)
    verdicts, suggested = np.array(lists["verdicts"]), objects(lists["suggested_labels"])
    audit = Audit(table.names, table.labels, verdicts, suggested, arrays["suspicion"], arrays["copy_of"], group)
    if "patches" in arrays:
        kept = np.split(arrays["patches"], arrays["patch_ends"][:-1])
        table.patches[:] = objects(patches.tobytes() or None for patches in kept)
        audit = replace(audit, spot=arrays["spot"])
    if count := len(record.get("excluded", {}).get("labels", [])):
        excluded = table_of(record["excluded"], np.zeros((count, table.embeddings.shape[1]), np.float32))
        table += replace(excluded, excluded=np.ones(count, bool))
    return table, audit


def _copy_groups(copy_of: np.ndarray, readable: np.ndarray) -> np.ndarray:
    """The groups of a file that records none: each example with its copies.

    Two steps along `copy_of` reach the first of them from any of the others.
    """
    rows = np.arange(len(copy_of))
    step = np.where(copy_of >= 0, copy_of, rows)
    first = np.minimum(rows, np.minimum(step, step[step]))
    return np.where(readable, number_by_appearance(first), -1)
