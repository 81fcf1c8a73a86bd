"""What a detector's fit and its evaluation found, in plain words."""

from collections import Counter
from typing import Any

import numpy as np

from handful.features.pyramid import Follows, Pyramid
from handful.heads.objects.head import EncodedFrame
from handful.heads.objects.naming import SURE
from handful.metrics.tally import Share
from handful.model.audit import Verdict
from handful.model.model import Model
from handful.report.words import counted, percent, share_text, some_of
from handful.tasks.detection.evaluation import DetectionEvaluation
from handful.tasks.detection.examples import CORNERS, NO_OBJECT, frames_of
from handful.tasks.detection.figures import HeldOutFrames

UNBOXED = "unboxed"  # the verdict on an object that nobody boxed
WORTH_LISTING = 0.001  # the least suspicion of such an object
MANY_FRAMES = 100


def unboxed_rows(model: Model) -> list[dict[str, Any]]:
    """Rows like the audit's for what was found in held-out frames where nobody drew a box, the surest first.

    Those that are more likely the model's own mistakes have the verdict "ok".
    """
    examples, found = model.examples[model.examples.readable], model.held_out.details
    first = examples[np.unique(frames_of(examples), return_index=True)[1]]
    sizes, rows = [np.tile(EncodedFrame.of(content).size, 2) for content in first.patches], []
    for number in np.argsort(-found["unboxed"], kind="stable")[: (found["unboxed"] > WORTH_LISTING).sum()]:
        frame, suspicion = found["frame"][number], float(found["unboxed"][number])
        row = {"path": first.names[frame], "verdict": UNBOXED if suspicion > SURE else Verdict.OK.value}
        row |= {"suggested_label": model.classes[found["classes"][number]].item(), "suspicion": suspicion}
        corners = (found["boxes"][number] * sizes[frame]).round(1).tolist()
        rows.append(dict.fromkeys(model.audit.columns) | row | dict(zip(CORNERS, corners, strict=True)))
    return rows


def suspects(model: Model) -> list[dict[str, Any]]:
    """The rows that need attention, each with its reason as `why`. The drawn boxes come first, and the worst first."""
    flagged = (Verdict.MISLABELLED, Verdict.OUTLIER, UNBOXED)
    rows = [row for row in model.audit.rows() + unboxed_rows(model) if row["verdict"] in flagged]
    rows.sort(key=lambda row: (row["verdict"] == UNBOXED, -row["suspicion"]))
    errors = zip(model.audit.rows(), model.examples.errors, strict=True)
    unreadable = {row["path"]: row | {"label": None, "why": error} for row, error in errors if error}
    return [row | {"why": _why(row)} for row in rows] + list(unreadable.values())


def _why(row: dict[str, Any]) -> str:
    place = ", ".join(f"{row[corner]:.0f}" for corner in CORNERS)
    if row["verdict"] == UNBOXED:
        return f"what looks like {row['suggested_label']} at {place} has no box"
    if row["verdict"] == Verdict.MISLABELLED:
        return f"the box at {place} looks like {row['suggested_label']}"
    return f"the box at {place} " + (
        "seems to hold nothing" if row["stray"] > row["badly_drawn"] else "fits its object badly"
    )


def examples_summary(model: Model) -> list[str]:
    examples, verdicts = model.examples[model.examples.readable], Counter(model.audit.verdict.tolist())
    frame, is_object = frames_of(examples), examples.labels != NO_OBJECT
    frames, groups = frame.max() + 1, model.provenance.groups
    parts = [
        (verdicts[Verdict.MISLABELLED], "seems mislabelled", "seem mislabelled"),
        (verdicts[Verdict.OUTLIER], "seems stray or badly drawn", "seem stray or badly drawn"),
        (
            int((model.held_out.details["unboxed"] > SURE).sum()),
            "object seems to lack a box",
            "objects seem to lack a box",
        ),
        (verdicts[Verdict.UNCHECKED], "has no classmate in another image", "have no classmate in another image"),
        (len(set(model.examples.names[~model.examples.readable])), "image is unreadable", "images are unreadable"),
    ]
    boxes = f"{counted(int(is_object.sum()), 'box', 'boxes')} of {counted(len(model.classes), 'class', 'classes')}"
    found = ", ".join(counted(*part) for part in parts if part[0]) or "all look fine"
    lines = [f"{boxes} in {counted(frames, 'image')}: {found}."]
    if model.provenance.layout:
        lines.append(f"Read as {model.provenance.layout}. The report (--report) draws them, so that you can check.")
    if empty := frames - len(np.unique(frame[is_object])):
        lines.append(f"{counted(empty, 'image is', 'images are')} marked as empty, which teaches the background.")
    if groups < frames:
        lines.append(
            f"The images form {counted(groups, 'group')} of copies or shots of one scene, each tested as a whole."
        )
    return lines


def _opposite(share: Share) -> Share:
    return Share(share.total - share.count, share.total, share.worth)


def model_summary(model: Model, pyramid: Pyramid) -> list[str]:
    held_out = HeldOutFrames(model)
    estimate, counter = held_out.estimate(), held_out.counters[None]
    lines = [
        f"Expect it to miss {share_text(_opposite(estimate.recall))} of the objects. Of the boxes that it gives, "
        f"{share_text(_opposite(estimate.precision))} will fit no object. That is judged by your boxes, on "
        f"{counted(estimate.frames, 'image')} held out in turn."
    ]
    if len(model.classes) > 1:
        lines.append(f"It names {share_text(estimate.class_accuracy)} of the objects that it finds correctly.")
        weak = [label for label, share in estimate.recall_by_class.items() if (share.value or 0) < 0.5]
        lines += [f"It misses most of {some_of(weak)}: more boxes of those would help most."] if weak else []
    total = counter(max(round(counter.found * MANY_FRAMES / counter.frames), 1), MANY_FRAMES)
    margin = (total["estimated"] - total["low"]) / max(total["estimated"], 1)
    lines.append(f"A count over {MANY_FRAMES} such images should be within {margin:.0%} of the truth, 19 times in 20.")
    if (rate := model.rule.false_reject_rate) is None:
        lines.append("No object could be tested against another of its class, so hardly any will be called unknown.")
    else:
        lines.append(f"Up to about {percent(rate)} of the objects of these classes will be called unknown.")
    size = f"{pyramid.width}×{pyramid.height}"
    scaled = {
        Follows.FRAME: "Images of other sizes are taken to show the same field of view",
        Follows.PIXELS: "Images of other sizes are taken to have the same magnification",
        Follows.EITHER: "Images of other sizes are tried at the same magnification and as the same field of view",
    }
    smallest = f"In an image of {size}, objects under about {1.5 * pyramid.patch_side:.0f} pixels are often missed"
    return [*lines, f"{smallest}. {scaled[Follows(pyramid.follows)]}."]


def evaluation_summary(found: DetectionEvaluation) -> list[str]:
    counts = f"It counts {found.counted:,} objects where there are {found.objects:,}"
    lines = [f"{counts}, and is off by {found.count_error:.1f} an image."]
    if found.ap50_any_class is not None:
        recall, precision = share_text(found.recall), share_text(found.precision)
        lines.append(f"It finds {recall} of the objects. The share of its boxes that is right is {precision}.")
        by_class = "" if found.ap50 is None else f", and {100 * found.ap50:.1f} by class"
        lines.append(f"AP50 is {100 * found.ap50_any_class:.1f} regardless of class{by_class}.")
    if found.class_accuracy.total and len(found.run.model.classes) > 1:
        lines.append(f"The closest class is right for {share_text(found.class_accuracy)} of those that it finds.")
    if others := sorted(set(found.recall_by_class) - set(found.run.model.classes.tolist())):
        seen, rejected = counted(found.unknown_rejected.total, "such object"), found.unknown_rejected.count
        lines.append(f"The model lacks {some_of(others)}. It finds {seen}, and calls {rejected:,} of them unknown.")
    return lines
