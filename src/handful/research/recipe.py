"""Everything that decides a training run."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from handful.research.augmentation import Augmentation
from handful.research.backbones import ImageSettings
from handful.research.episodes import Noise, Task
from handful.research.settings import Settings


class Stage(Settings):
    """One optimiser run. `docs/research.md` explains every key."""

    name: str = "train"
    sampling: Literal["images", "episodes"] = "episodes"
    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 1
    batches_per_step: PositiveInt = 1
    batch_classes: PositiveInt | None = None
    way: PositiveInt | None = None
    shot: PositiveInt | None = None
    queries: PositiveInt | None = None
    unknown_way: NonNegativeInt | None = None

    augmentation: Augmentation = Augmentation()
    small_size: int = Field(default=24, ge=16)
    small_share: float = Field(default=0.0, ge=0, le=1)
    cached: bool = False
    images_per_class: PositiveInt | None = None

    optimizer: Literal["adam", "adamw", "sgd", "muon", "soap"] = "adam"
    learning_rate: float = Field(default=1e-3, gt=0)
    rate_factors: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["steps", "one_cycle"] = "steps"
    warm_up: float | None = Field(default=None, ge=0, lt=1)
    milestones: tuple[float, ...] = ()
    decay: float = Field(default=0.1, gt=0)

    validate_every: PositiveInt = 100
    keep: Literal["best", "last"] = "best"

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give either steps or epochs")
        if self.sampling == "episodes" and self.epochs:
            raise ValueError("a stage that samples episodes counts steps, not epochs")
        if self.sampling == "images" and self.cached:
            raise ValueError("only a stage that samples episodes can use cached features")
        if not all(0 < milestone < 1 for milestone in self.milestones):
            raise ValueError("milestones are shares of the stage, between 0 and 1")
        return self


class Validation(Settings):
    """The episodes of validation classes on which the best weights are chosen."""

    episodes: PositiveInt = 100
    images_per_class: PositiveInt | None = None
    metric: Literal["accuracy", "auroc"] = "accuracy"


class NoiseMix(Settings):
    """Each training and validation episode draws one of the kinds and one of the rates."""

    kinds: tuple[Noise, ...] = Field(min_length=1)
    rates: tuple[float, ...] = Field(min_length=1)


class Recipe(Settings):
    """A method, what it starts from, and its stages.

    Attributes:
        name: A preset, such as `laptop`; with "*" once it is changed by an override.
        note: How this departs from the published recipe. Tables print it.
        start: A submodule of this method to the run whose weights it starts from, as `method` for that run's
            encoder or `method:submodule`. `method@preset` is its run under another preset.
        feature_rms: Unless 0, each of the backbone's vectors is scaled to this root mean square.
    """

    name: str
    method: str
    note: str = ""
    data: str = "cifar_fs"
    backbone: str = "conv4"
    seed: int = Field(default=0, ge=0)
    images: ImageSettings = ImageSettings()
    feature_rms: NonNegativeFloat = 0.0
    task: Task = Task()
    noise: NoiseMix | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    start: dict[str, str] = Field(default_factory=dict)
    validation: Validation = Validation()
    stages: tuple[Stage, ...] = ()

    def tasks(self, **changes: int | None) -> list[Task]:
        """The recipe's task under each kind and rate of its noise, with the changes that are not None."""
        task = self.task.model_dump() | {key: value for key, value in changes.items() if value is not None}
        if self.noise is None:
            return [Task.checked(task, "The recipe's task")]
        mixes = ({"noise": kind, "rate": rate} for kind in self.noise.kinds for rate in self.noise.rates)
        return [Task.checked(task | mix, "The recipe's noise") for mix in mixes]
