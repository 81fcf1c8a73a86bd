"""IDEAL's second stage: SimSiam, with the backbone held near a frozen supervised teacher.

Colour jitter acts before normalisation; in the authors' code it acts after, and so clips the images. All views
are jittered, and a fifth of them then made grey.
"""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from handful.research.augmentation import Augmentation
from handful.research.methods.base import Context, Losses, Method, Prediction, Step
from handful.research.methods.metric import cosines
from handful.research.modules import evaluating
from handful.research.settings import Settings


class ConditionalSimSiamSettings(Settings):
    projection_width: PositiveInt = 2048
    prediction_width: PositiveInt = 512
    teacher_weight: NonNegativeFloat = 1.0
    views: Augmentation = Augmentation(hue=0.1, grey=0.2, blur=True)


class ConditionalSimSiam(Method):
    title = "Conditional SimSiam"
    citation = "An et al. (2021), Conditional Self-Supervised Learning for Few-Shot Classification; its second stage"
    training_only = ("teacher", "projector", "predictor")
    backbone_passes = 3.3  # two views and the image, and the teacher without a gradient
    settings: ConditionalSimSiamSettings

    def __init__(self, settings: ConditionalSimSiamSettings, context: Context) -> None:
        super().__init__(settings, context)
        wide, narrow = settings.projection_width, settings.prediction_width
        self.teacher = context.new_backbone()
        self.projector = nn.Sequential(
            *_layer(self.encoder.width, wide), nn.ReLU(), *_layer(wide, wide), nn.ReLU(), *_layer(wide, wide)
        )
        self.predictor = nn.Sequential(*_layer(wide, narrow), nn.ReLU(), nn.Linear(narrow, wide))

    def image_loss(self, images: Tensor, labels: Tensor, step: Step) -> Losses:
        first, second = (self.projector(self.encoder(self.settings.views(images, images.shape[-1]))) for _ in range(2))
        agreement = cosine_similarity(self.predictor(first), second.detach()) + cosine_similarity(
            self.predictor(second), first.detach()
        )
        with evaluating(self.teacher):
            taught = self.teacher(images)
        closeness = cosine_similarity(self.encoder(images), taught)
        return {"views": -agreement.mean() / 2, "teacher": -self.settings.teacher_weight * closeness.mean()}

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        return Prediction(10 * cosines(queries, support.mean(2)))


def _layer(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    return nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs)
