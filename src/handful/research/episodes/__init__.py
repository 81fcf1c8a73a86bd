"""Few-shot episodes: batched, seeded by index, and the same for every method."""

from handful.research.episodes.batch import OUTSIDE, Episodes
from handful.research.episodes.sampler import EpisodeSampler
from handful.research.episodes.task import Noise, Task

__all__ = ["OUTSIDE", "EpisodeSampler", "Episodes", "Noise", "Task"]
