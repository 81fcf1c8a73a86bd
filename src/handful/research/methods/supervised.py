"""Ordinary classification of the base classes: the pre-training that other methods start from.

With a linear classifier this is the first stage of FEAT and SnaTCHer; with a cosine one it is Baseline++, IDEAL's
supervised prior. On their own, both answer an episode by the cosine to the mean of unit vectors.
"""

from torch import Tensor, nn
from torch.nn import functional

from handful.research.methods.base import Context, Losses, Method, Prediction, Step
from handful.research.methods.metric import cosines
from handful.research.settings import Settings


class CosineClassifier(nn.Module):
    """Logit c is scale × length c × the cosine to direction c."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(nn.Linear(width, classes, bias=False).weight.detach())
        self.lengths = nn.Parameter(self.directions.detach().norm(dim=1))
        self.scale = 2 if classes <= 200 else 10

    def forward(self, features: Tensor) -> Tensor:
        return self.scale * self.lengths * cosines(features, self.directions)


class Supervised(Method):
    title = "Supervised"
    citation = "Cross-entropy on the base classes"
    classifier_kind: type[nn.Module] = nn.Linear

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.classifier = self.classifier_kind(self.encoder.width, context.base_classes)

    def image_loss(self, images: Tensor, labels: Tensor, step: Step) -> Losses:
        return {"classes": functional.cross_entropy(self.classifier(self.encoder(images)), labels)}

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        similarity = cosines(queries, functional.normalize(support, dim=-1).mean(2))
        return Prediction(10 * similarity, {"cosine": 1 - similarity.amax(-1)})


class BaselinePlusPlus(Supervised):
    title = "Baseline++"
    citation = "Chen et al. (2019), A Closer Look at Few-shot Classification; its pre-training, with cosine centroids"
    classifier_kind = CosineClassifier
