"""The sentences with which `fit` ends, and with which `info` and the reports describe a model."""

from typing import Any

from handful.metrics.description import account, fingerprint
from handful.model.model import Model

FILE_WORDS = {"used": "used alone", "grouped": "used in groups"}


def model_summary(model: Model, estimate: Any = None) -> list[str]:
    """What was found in the examples, and what to expect. `estimate` is the task's, if one was made."""
    return [*model.task.examples_summary(model), *model.task.summary(model, estimate)]


def provenance_lines(model: Model) -> list[str]:
    """What built the model, and from what."""
    found = model.provenance
    options = [f"groups {model.options.groups}", f"false-reject rate {model.false_reject_rate:.3g}"]
    files = ", ".join(f"{count:,} {FILE_WORDS.get(kind, kind)}" for kind, count in account(model).items())
    return [
        f"Encoder: {model.featurizer}; {sum(model.featurizer.spaces)} dimensions",
        model.task.rule_text(model),
        f"Options: {'; '.join(options + model.task.option_texts(model))}",
        f"Files: {sum(account(model).values()):,}{f' from {found.layout}' if found.layout else ''}; {files}",
        f"Fitted by Handful {found.version or '0.1.0'}; the examples' fingerprint is {fingerprint(model)}",
    ]


def info_summary(model: Model) -> list[str]:
    return [*provenance_lines(model), *model_summary(model)]
