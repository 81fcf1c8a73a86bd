"""The shape of an episode and what is wrong with it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from handful.research.settings import Settings

Noise = Literal["none", "in_task", "paired", "symmetric", "out_of_task", "out_of_domain"]
IN_TASK = ("in_task", "paired", "symmetric")


class Task(Settings):
    """What to draw.

    Attributes:
        queries: Queries of each class, known or unknown.
        unknown_way: Further classes that have queries and no supports.
        noise: What fills a noisy slot. `in_task` is IDEAL's ring, in which each class receives the images taken out
            of the next. `paired` and `symmetric` (Liang et al., 2022) take fresh images of one fixed other class, or
            of any others. `out_of_task` draws from the split's other classes, `out_of_domain` from another data set.
        rate: Exactly round(rate × shot) supports of every class are noisy.
    """

    way: int = Field(default=5, ge=1)
    shot: int = Field(default=5, ge=1)
    queries: int = Field(default=15, ge=1)
    unknown_way: int = Field(default=0, ge=0)
    noise: Noise = "none"
    rate: float = Field(default=0.0, ge=0, le=1)

    @property
    def noisy_shots(self) -> int:
        return round(self.rate * self.shot)

    @model_validator(mode="after")
    def _noise_is_possible(self) -> Self:
        noisy = self.noisy_shots
        if self.noise == "none" and self.rate:
            raise ValueError("a rate needs a kind of noise")
        if noisy and self.noise in IN_TASK and self.way < 2:
            raise ValueError(f"{self.noise} noise needs two classes")
        if noisy and self.noise == "symmetric" and (self.shot - noisy - 1) * (self.way - 1) < noisy:
            raise ValueError("symmetric noise must leave the clean supports more numerous than any wrong class's")
        return self
