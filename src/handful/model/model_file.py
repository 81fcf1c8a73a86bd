"""The model file: safetensors arrays and one JSON record. docs/file-formats.md describes it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from handful.errors import DamagedModelError, ModelFileError
from handful.features.featurizer import Arrays, Record
from handful.features.stages import Stage
from handful.files import locked, write_whole
from handful.graphs.checking import refuse_external_data
from handful.graphs.runtime import CPU
from handful.groups import SIGNATURE_VERSION
from handful.heads import HeldOut
from handful.model.audit import Audit
from handful.model.groups import signature_matrix
from handful.model.held_out_answers import HeldOutAnswers
from handful.model.model import Model, Provenance
from handful.model.options import Location
from handful.model.pipeline import Pipeline, under
from handful.model.scorer import GraphScorer
from handful.model.table import ExampleTable, objects
from handful.model.upgrade import FORMAT_VERSION, upgrade

TEXT_COLUMNS = ("names", "hashes", "errors", "labelled_by", "groups", "sites")
# Each of these is stored joined, with where its rows end.
BYTE_COLUMNS = {
    "patches": "patch_ends",
    "studies": "study_ends",
    "coarse": "coarse_ends",
    "comparisons": "comparison_ends",
}
AUDIT, HELD_OUT, ANSWERS, MEMO, STAGE = "audit/", "held_out/", "held_out_answers/", "memo/", "stage/"

MOST_HEADER_BYTES = 100_000_000  # as in safetensors


def save_model(model: Model, path: Location) -> None:
    pipeline_record, pipeline_arrays = model.pipeline.stored()
    table_record, table_arrays = _store_examples(model.table, model.audit)
    arrays = pipeline_arrays | table_arrays | {HELD_OUT + name: one for name, one in model.held_out.details.items()}
    arrays |= {"held_out_scores": model.held_out.scores, "held_out_weights": model.held_out.weights}
    if model.held_out_answers:
        arrays |= {ANSWERS + name: column for name, column in vars(model.held_out_answers).items()}
    for number, stage in enumerate(model.stages):
        arrays |= {f"{STAGE}{number}/{name}": array for name, array in stage.stored().items()}
    arrays |= {MEMO + key: result for key, result in model.memo.items()}
    arrays["reference"] = model.reference
    arrays["scoring_graph"] = np.frombuffer(model.scorer.graph, np.uint8)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    record = pipeline_record | table_record | {"classes": model.classes.tolist(), "rule": asdict(model.rule)}
    record |= {"decisions": dict(model.decisions), "provenance": asdict(model.provenance)}
    text = json.dumps(record, default=lambda scalar: scalar.item())
    metadata = {"format": "handful-model", "version": str(FORMAT_VERSION), "crc32": _crc(text, arrays), "model": text}
    with locked(path):
        write_whole(path, save(arrays, metadata))


def load_model(path: Location, encoder: Location | None = None, device: str = CPU) -> Model:
    """Read a model. `encoder` is a folder with its encoder's weights, for a machine that cannot download them."""
    if not Path(path).is_file():
        raise ModelFileError(f"There is no model file at {path}: check the path, or make one with handful fit.")
    damaged = DamagedModelError(f"{path} is damaged or is no Handful model: copy it again, or fit the model again.")
    try:
        # `safe_open` would map the file, and then a `cp` over it would kill the process with SIGBUS.
        with Path(path).open("rb") as file:
            header_size = min(int.from_bytes(file.read(8), "little"), MOST_HEADER_BYTES)
            metadata = json.loads(file.read(header_size))["__metadata__"]
            if metadata["format"] != "handful-model":
                raise damaged
            if int(metadata["version"]) > FORMAT_VERSION:
                raise ModelFileError(f"{path} is from a newer Handful (format {metadata['version']}): upgrade Handful.")
            file.seek(0)
            arrays = load(file.read())
        if metadata["crc32"] != _crc(metadata["model"], arrays):
            raise damaged
        record = json.loads(metadata["model"])
        upgrade(record, arrays, int(metadata["version"]))
        return _model(record, arrays, encoder, device)
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise damaged from error


def _model(record: Record, arrays: Arrays, weights: Location | None, device: str) -> Model:
    for name, array in arrays.items():
        if name.endswith(("_graph", ".onnx")):
            refuse_external_data(array.tobytes())
    table, audit = _restore_examples(record, arrays)
    pipeline = Pipeline.restored(record, arrays, weights, device)
    return Model(
        pipeline=pipeline,
        table=table,
        classes=_labels(record["classes"], record),
        audit=audit,
        scorer=GraphScorer(arrays["scoring_graph"].tobytes()),
        held_out=HeldOut(arrays["held_out_scores"], arrays["held_out_weights"], under(HELD_OUT, arrays)),
        rule=pipeline.task.rule(**record["rule"]),
        provenance=Provenance(**record["provenance"]),
        decisions=record["decisions"],
        stages=tuple(map(Stage.restored, takewhile(bool, (under(f"{STAGE}{n}/", arrays) for n in count())))),
        reference=arrays["reference"],
        memo=under(MEMO, arrays),
        held_out_answers=HeldOutAnswers(**answers) if (answers := under(ANSWERS, arrays)) else None,
    )


def _labels(values: list[Any], record: Record) -> np.ndarray:
    return np.array(values, None if record["label_type"] == "other" else record["label_type"])


def _store_examples(table: ExampleTable, audit: Audit) -> tuple[Record, Arrays]:
    """Of an excluded example, only the label and the text columns are kept."""
    examples, excluded = table[~table.excluded], table[table.excluded]
    findings = {"verdicts": audit.verdict.tolist(), "suggested_labels": audit.suggested_label.tolist()}
    record = {
        "label_type": table.labels.dtype.name if table.labels.dtype.kind in "biuf" else "other",
        "examples": _lists(examples) | findings,
        "excluded": _lists(excluded),
        "audit_details": list(audit.details),
        "signature_version": SIGNATURE_VERSION,
    }
    arrays = {"embeddings": examples.embeddings, "confirmed": examples.confirmed, "added": examples.added}
    arrays |= {"suspicion": audit.suspicion, "copy_of": audit.copy_of, "group": audit.group}
    arrays |= {AUDIT + name: values for name, values in audit.details.items()}
    if any(examples.signatures):
        arrays["signatures"] = signature_matrix(examples)
    for name, ends in BYTE_COLUMNS.items():
        if any(kept := [content or b"" for content in getattr(examples, name)]):
            places = {content: place for place, content in enumerate(dict.fromkeys(kept))}
            arrays |= {name: np.frombuffer(b"".join(places), np.int8), ends: np.cumsum(list(map(len, places)))}
            if len(places) < len(kept):  # Equal rows, such as the boxes of one frame, are stored once.
                arrays[f"{name}_of_rows"] = np.array([places[content] for content in kept])
    if any(examples.boxes):
        arrays["boxes"] = np.array([box or [np.nan] * 4 for box in examples.boxes], np.float64)
    return record, arrays


def _lists(table: ExampleTable) -> Record:
    return {name: getattr(table, name).tolist() for name in ("labels", *TEXT_COLUMNS)}


def _restore_examples(record: Record, arrays: Arrays) -> tuple[ExampleTable, Audit]:
    """The table, with its excluded rows last, and the audit of the others."""

    def table_of(lists: Record, embeddings: np.ndarray) -> ExampleTable:
        texts = {name: objects(lists[name]) for name in TEXT_COLUMNS}
        return ExampleTable(embeddings, _labels(lists["labels"], record), **texts)

    lists = record["examples"]
    table = replace(table_of(lists, arrays["embeddings"]), confirmed=arrays["confirmed"], added=arrays["added"])
    if "signatures" in arrays and record["signature_version"] == SIGNATURE_VERSION:
        table.signatures[:] = objects(row.tobytes() if row.any() else None for row in arrays["signatures"])
    for name, ends in BYTE_COLUMNS.items():
        if name in arrays:
            contents = objects(one.tobytes() or None for one in np.split(arrays[name], arrays[ends][:-1]))
            getattr(table, name)[:] = contents[arrays.get(f"{name}_of_rows", slice(None))]
    if "boxes" in arrays:
        table.boxes[:] = objects(None if np.isnan(box[0]) else tuple(box) for box in arrays["boxes"].tolist())
    audit = Audit(
        path=table.names,
        label=table.labels,
        verdict=np.array(lists["verdicts"]),
        suggested_label=objects(lists["suggested_labels"]),
        suspicion=arrays["suspicion"],
        copy_of=arrays["copy_of"],
        group=arrays["group"],
        details={name: arrays[AUDIT + name] for name in record["audit_details"]},
    )
    if size := len(record["excluded"]["labels"]):
        excluded = table_of(record["excluded"], np.zeros((size, table.embeddings.shape[1]), np.float32))
        table += replace(excluded, excluded=np.ones(size, bool))
    return table, audit


def _crc(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    crc = zlib.crc32(text.encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].tobytes(), crc)
    return f"{crc:08x}"
