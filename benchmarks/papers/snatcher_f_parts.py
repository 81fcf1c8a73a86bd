"""What each part of SnaTCHer-F's score is worth: python -m benchmarks.papers.snatcher_f_parts RUN... > FILE.csv

Each figure is an AUROC over 5-shot episodes of the validation classes. The score sums over all rows of the transformed
set: the replaced one, and the others, which only the attention can move. Without the attention's output, the
transform is its layer norm alone.
"""

import csv
import sys
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from handful.research.data import open_dataset
from handful.research.episodes import EpisodeSampler, Task
from handful.research.features import embed
from handful.research.methods import Prediction
from handful.research.methods.snatcher import SnatcherF
from handful.research.runs import load_run
from handful.research.scoring import answer

EPISODES = 300
IMAGES_PER_CLASS = 100


class Parts(SnatcherF):
    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        whole, prototypes = super().predict(support, queries), support.mean(2)
        slots = functional.one_hot(whole.logits.argmax(-1), support.shape[1]).to(queries)
        moved = self.transform.replaced(prototypes, queries, slots) - self.transform(prototypes)[:, None]
        by_row, norm = moved.square().sum(-1), self.transform.get_submodule("norm")
        scores = {
            "whole_score": whole.unknown_scores["replacement"],
            "replaced_row": (by_row * slots).sum(-1),
            "other_rows": (by_row * (1 - slots)).sum(-1),
            "without_attention": (norm(queries) - slots @ norm(prototypes)).square().sum(-1),
            "distance": whole.unknown_scores["distance"],
            "nearest_cosine": whole.unknown_scores["nearest-cosine"],
        }
        return Prediction(whole.logits, scores)


def measure(folder: Path) -> dict[str, str]:
    run = load_run(folder)
    parts, dataset = Parts(run.method.settings, run.method.context), open_dataset(run.recipe.data)
    parts.load_state_dict(run.method.state_dict())
    split = dataset.split("val").limited(IMAGES_PER_CLASS)
    episodes = EpisodeSampler(Task(unknown_way=5), split).sample(range(EPISODES))
    answers = answer(parts, episodes, embed(parts, split))
    figures = {name: f"{100 * answers.auroc(name).mean():.1f}" for name in answers.scores}
    return {"data": dataset.title, "backbone": parts.encoder.title} | figures


if __name__ == "__main__":
    with torch.no_grad():
        rows = [measure(Path(folder)) for folder in sys.argv[1:]]
    writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
