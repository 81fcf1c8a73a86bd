"""A model as plain data, for `handful info`, the reports and the HTTP API."""

import hashlib
from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from handful.model.audit import COLUMNS
from handful.model.model import Model
from handful.model.options import stored_options

CLASS_COLUMNS = ("label", "examples", "suspects", "confirmed")
FINGERPRINT_DIGITS = 16


def describe(model: Model) -> dict[str, Any]:
    examples, classes, encoder = model.examples, model.classes.tolist(), model.featurizer.encoder
    kinds = (examples.readable, model.audit.suspect, examples.confirmed)
    counts = [Counter(examples.labels[kind].tolist()) for kind in kinds]
    return {
        "task": model.task.name,
        "classes": classes,
        "examples": int(examples.readable.sum()),
        "encoder": encoder and asdict(encoder.spec),
        "head": model.pipeline.head.name,
        "threshold": model.threshold.value,
        "false_reject_rate": model.false_reject_rate,
        "expected_false_reject_rate": model.threshold.rate,
        "class_details": [dict(zip(CLASS_COLUMNS, (c, *(count[c] for count in counts)), strict=True)) for c in classes],
        "version": model.provenance.version or None,
        "options": stored_options(model.options) | {"unlabelled": model.provenance.unlabelled.get("images", 0)},
        "fingerprint": fingerprint(model),
        "files": account(model),
    } | model.task.description(model)


def fingerprint(model: Model) -> str:
    """Equal for models of the same images with the same labels and boxes, whatever their names and their order."""
    examples = model.examples[model.examples.readable]
    contents = (
        given or vector.tobytes().hex() for given, vector in zip(examples.hashes, examples.embeddings, strict=True)
    )
    rows = zip(contents, examples.labels.tolist(), examples.boxes, strict=True)
    lines = sorted(ascii((content, label, *(box or ()))) for content, label, box in rows)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:FINGERPRINT_DIGITS]


def account(model: Model) -> dict[str, int]:
    """Every file, once: used alone, grouped with its copies or with other shots, excluded, or unreadable."""
    examples = model.examples
    files = {
        name if box else row: row for row, (name, box) in enumerate(zip(examples.names, examples.boxes, strict=True))
    }
    once = np.isin(np.arange(len(examples)), list(files.values()))  # An image has a row for each of its boxes.
    sizes = np.unique(model.audit.group[examples.readable & once], return_counts=True)[1]
    return {
        "used": int((sizes == 1).sum()),
        "grouped": int(sizes[sizes > 1].sum()),
        "excluded": int(model.table.excluded.sum()),
        "unreadable": int((~examples.readable & once).sum()),
    }


def audit_rows(model: Model) -> list[dict[str, Any]]:
    """The audit's rows, each with its group, which is counted from 1."""
    groups = [group + 1 or None for group in model.audit.group.tolist()]
    return [row | {"group": group} for row, group in zip(model.audit.rows(), groups, strict=True)]


def excluded_rows(model: Model) -> list[dict[str, Any]]:
    """Rows like the audit's for the examples that were left out in review."""
    excluded = model.table[model.table.excluded]
    cells = (
        (name, label, "excluded", None, None)
        for name, label in zip(excluded.names, excluded.labels.tolist(), strict=True)
    )
    return [dict.fromkeys(model.audit.columns) | dict(zip(COLUMNS, row, strict=True)) for row in cells]
