"""The sentences with which `fit` ends, and with which `info` and the reports describe a model."""

from handful.encoders import BEST, BEST_COST, DEFAULT_ENCODER
from handful.metrics.description import account, fingerprint
from handful.metrics.estimate import Estimate
from handful.metrics.inspection import promise_of
from handful.model.inspection.model import InspectionModel
from handful.model.model import Model
from handful.report.findings import audit_summary, estimate_summary, groups_summary, threshold_summary
from handful.report.inspection import promise_summary
from handful.report.words import counted, percent, some_of

LOW_ACCURACY = 0.85  # below this, a stronger encoder is worth its cost
LITTLE_TRUST = 0.1
MOST_CLUSTERS = 5


def fit_summary(model: Model, estimate: Estimate) -> list[str]:
    lines = [audit_summary(model), *groups_summary(model), *evidence_summary(model)]
    lines += [*estimate_summary(model, estimate), threshold_summary(model)]
    encoder = model.setup.encoder
    is_low = estimate.is_accuracy and (estimate.accuracy or 0.0) < LOW_ACCURACY
    if is_low and encoder and encoder.spec.name == DEFAULT_ENCODER:
        lines.append(f"--encoder {BEST} is usually more accurate. It costs {BEST_COST}.")
    return lines


def inspection_summary(model: InspectionModel) -> list[str]:
    """In place of `fit_summary`."""
    return [audit_summary(model), *groups_summary(model), *promise_summary(promise_of(model), model.inspection.tiling)]


def evidence_summary(model: Model) -> list[str]:
    """What the class names and the unlabelled images did."""
    lines, trust, pile = [], model.provenance.name_trust, model.provenance.pile
    if trust is not None:
        fit = "do not fit the examples, and barely count" if trust < LITTLE_TRUST else "fit the examples, and count"
        lines.append(f"The class names {fit} (trust {trust:.2f} of 1).")
    if pile:
        copies = f", without {counted(pile['copies'], 'copy', 'copies')} of examples" if pile["copies"] else ""
        images = counted(pile["images"], "unlabelled image") + copies
        lines.append(f"The pile of {images} has trust {pile['trust']:.2f} of 1: {pile['reason']}.")
        if pile["trust"]:
            lines[-1] += (
                f" It changed the closest class of {percent(pile['changed'])} of its images, "
                f"and at least {percent(pile['strangers'])} seem to be of no known class."
            )
    for cluster in model.strange_clusters[:MOST_CLUSTERS]:
        lines.append(f"These {len(cluster):,} unlabelled images look alike and match no class: {some_of(cluster)}.")
    return lines


def provenance_lines(model: Model) -> list[str]:
    """What built the model, and from what."""
    setup, found = model.setup, model.provenance
    view = "none (fitted on vectors)"
    if spec := setup.encoder and setup.encoder.spec:
        view = f"{spec.name}, {'centre' if spec.crop else 'whole frame'} at {spec.size} px, speed {spec.precision}"
    options = [f"groups {setup.options.groups}", f"false-reject rate {model.false_reject_rate:.3g}"]
    options += ["class names"] * bool(setup.options.names) + ["unlabelled images"] * bool(found.pile)
    rule = f"Head: {setup.head.name}; unknown above a score of {model.threshold.value:.4g}"
    if isinstance(model, InspectionModel):
        spec, limits = model.inspection.encoder.spec, model.limits
        view = f"{spec.name}, in tiles at scale {model.inspection.tiling.usual_scale:.2g}, speed {spec.precision}"
        rule = f"Inspection: passes a score up to {limits.pass_up_to:.4g}, and fails one above {limits.fail_above:.4g}"
        options += [f"good {', '.join(model.inspection.good)}", f"escape rate {model.escape_rate:.3g}"]
    files = ", ".join(f"{count:,} {kind}" for kind, count in account(model).items())
    return [
        f"Encoder: {view}; {sum(setup.head.spaces)} dimensions",
        rule,
        f"Options: {'; '.join(options)}",
        f"Files: {len(model.table):,}{f' from {found.layout}' if found.layout else ''}; {files}",
        f"Fitted by Handful {found.version or '0.1.0'}; the examples' fingerprint is {fingerprint(model)}",
    ]


def info_summary(model: Model) -> list[str]:
    if isinstance(model, InspectionModel):
        return [*provenance_lines(model), *inspection_summary(model)]
    lines = [*provenance_lines(model), audit_summary(model), *groups_summary(model), *evidence_summary(model)]
    return [*lines, threshold_summary(model)]
