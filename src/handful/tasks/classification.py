"""Classification: each image gets one of the classes, or is called unknown."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from handful.encoders import BEST, BEST_COST, DEFAULT_ENCODER
from handful.metrics.counts import count_classes
from handful.metrics.cross_validation import held_out_answers
from handful.metrics.estimate import Estimate, estimate_accuracy
from handful.metrics.evaluation import Evaluation
from handful.model.model import Model
from handful.model.rule import Outputs
from handful.progress import Progress, silent
from handful.report.findings import advice, estimate_summary, evidence_summary, threshold_summary
from handful.report.looking import at_examples, at_tests, spotlight
from handful.report.page import Section
from handful.report.surroundings import background_summary, sites_summary
from handful.tasks.task import Headline, Task

LOW_ACCURACY = 0.85  # below this, a stronger encoder is worth its cost


class Classification(Task):
    name = "classification"
    probes_backgrounds = True
    answers_in_stages = True

    def check_draws(self) -> None:
        """It draws from the picture alone, and needs no outputs of the head."""

    def draw(self, model: Model, outputs: Outputs, picture: Image.Image) -> Image.Image:
        return spotlight(model, picture)

    def tested(self, model: Model, progress: Progress = silent) -> Model:
        return replace(model, held_out_answers=held_out_answers(model, progress))

    def estimate(self, model: Model, progress: Progress = silent) -> Estimate:
        return estimate_accuracy(model, progress)

    def count(
        self, model: Model, probabilities: np.ndarray, unknown: np.ndarray, progress: Progress = silent
    ) -> list[dict[str, Any]]:
        return count_classes(model, probabilities, unknown, progress)

    def summary(self, model: Model, estimate: Estimate | None) -> list[str]:
        if estimate is None:
            return [*evidence_summary(model), *background_summary(model), threshold_summary(model)]
        lines = [*evidence_summary(model), *estimate_summary(model, estimate)]
        lines += [*background_summary(model), *sites_summary(model, estimate)]
        lines += [threshold_summary(model, estimate.unknowns_caught), *advice(model, estimate)]
        encoder = model.featurizer.encoder
        is_low = estimate.is_accuracy and (estimate.without_suspects or estimate.accuracy or 0.0) < LOW_ACCURACY
        if is_low and encoder and encoder.spec.name == DEFAULT_ENCODER:
            lines.append(f"--encoder {BEST} is usually more accurate. It costs {BEST_COST}.")
        return lines

    def headline(self, model: Model, estimate: Estimate) -> Headline:
        title = "Accuracy" if estimate.is_accuracy or estimate.accuracy is None else "Agreement with the labels"
        lines = [*estimate_summary(model, estimate), *background_summary(model), *sites_summary(model, estimate)]
        lines += advice(model, estimate)
        return Headline(title, estimate.accuracy if estimate.is_informative else None, lines)

    def example_sections(self, model: Model) -> list[Section]:
        suspects, *others = super().example_sections(model)
        return [suspects, at_examples(model), *others]

    def evaluation_sections(self, evaluation: Evaluation) -> list[Section]:
        *figures, mistakes = super().evaluation_sections(evaluation)
        return [*figures, at_tests(evaluation.run), mistakes]

    def option_texts(self, model: Model) -> list[str]:
        uses = {"class names": model.pipeline.uses_names, "unlabelled images": model.provenance.unlabelled}
        uses["images of other classes"] = len(model.pipeline.head.others)
        return [evidence for evidence, is_used in uses.items() if is_used]
