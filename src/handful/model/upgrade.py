"""Brings what an older release stored in a model file up to the newest version. No other code knows of old files."""

import numpy as np

from handful.features.featurizer import Arrays, Record
from handful.heads import HeldOut
from handful.heads.examples import number_by_appearance, shares_of
from handful.heads.threshold import threshold_for
from handful.model.options import DEFAULT_REVIEW_RATE
from handful.model.pipeline import no_vectors, under
from handful.model.table import LabelledBy

FORMAT_VERSION = 3


def upgrade(record: Record, arrays: Arrays, version: int) -> None:
    """Change the record and the arrays in place."""
    if version < 3:
        _complete(record, arrays)
        _to_version_3(record, arrays)


def _complete(record: Record, arrays: Arrays) -> None:
    """Fill in what files of versions 1 and 2 may leave out."""
    blanks: Record = {
        "encoder_parts": [],
        "reading": None,
        "options": {},
        "names": {"labels": [], "space": 0},
        "provenance": {"version": ""},
        "excluded": {"labels": [], "names": [], "hashes": [], "errors": []},
        "signature_version": None,
    }
    record.update(blanks | record)
    for lists in (record["examples"], record["excluded"]):
        lists.setdefault("labelled_by", [LabelledBy.SOURCE.value] * len(lists["labels"]))
        lists.setdefault("groups", [""] * len(lists["labels"]))
    if "group" not in arrays:
        # Each example was grouped with its copies alone. Two steps along `copy_of` reach the first of them.
        rows = np.arange(len(arrays["copy_of"]))
        step = np.where(arrays["copy_of"] >= 0, arrays["copy_of"], rows)
        first = np.minimum(rows, np.minimum(step, step[step]))
        arrays["group"] = np.where(np.array(record["examples"]["errors"]) == "", number_by_appearance(first), -1)


def _to_version_3(record: Record, arrays: Arrays) -> None:
    provenance, words = record["provenance"], record["options"].get("names")
    record["names"]["descriptions"] = words if isinstance(words, dict) else {}
    provenance["groups"], provenance["unlabelled"] = provenance.pop("things", 0), provenance.pop("pile", {})
    if provenance["unlabelled"]:
        provenance["unlabelled"]["unknown_share"] = provenance["unlabelled"].pop("strangers")
    arrays.update({f"unlabelled/{name}": array for name, array in under("pile/", arrays).items()})
    record["backgrounds"] = {"follows": None, "learned": False}
    for lists in (record["examples"], record["excluded"]):
        lists["sites"] = [""] * len(lists["labels"])
    record["concept_space"] = None
    arrays["others"] = arrays["reference"] = no_vectors()
    # These files do not say which examples `add` brought. It dropped the source's layout, so without one, any may be.
    arrays["added"] = np.full(len(arrays["confirmed"]), not provenance.get("layout"))
    if "tiling" not in record:
        rule = {"unknown_above": record["threshold"]["value"], "false_reject_rate": record["threshold"]["rate"]}
        record.update(task="classification", rule=rule, audit_details=[])
        return
    record.update(task="inspection", rule=record["limits"] | {"unknown_above": 1.0}, audit_details=["x", "y"])
    record["frame_size"] = None
    held_out = under("held_out_parts/", arrays)
    arrays.update(held_out_scores=held_out.pop("scores"), held_out_weights=shares_of(held_out["group"]))
    arrays.update({f"held_out/{name}": array for name, array in held_out.items()})
    arrays["audit/x"], arrays["audit/y"] = arrays["spot"].T
    record["rule"]["stop_rate"] = None
    if not held_out["defective"].any():
        _add_review_band(record["rule"], HeldOut(arrays["held_out_scores"], arrays["held_out_weights"]))


def _add_review_band(rule: Record, good: HeldOut) -> None:
    """These passed nearly every score that a good example had. The unknown score keeps its unit, the old limit."""
    bulk = threshold_for(good, DEFAULT_REVIEW_RATE, rule["pass_up_to"])
    limit = min(float(np.float32(bulk.value)), rule["pass_up_to"])
    stop_rate = bulk.rate and max(bulk.rate, rule["false_reject_rate"])
    rule.update(unknown_above=limit / rule["pass_up_to"], pass_up_to=limit, stop_rate=stop_rate)
