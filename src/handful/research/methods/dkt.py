"""Deep kernel transfer: a Gaussian process for each class regresses ±1 targets on a learned cosine kernel."""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from handful.research.episodes import OUTSIDE, Episodes
from handful.research.methods.base import Context, Losses, Method, Prediction, Step
from handful.research.settings import Settings


class DktSettings(Settings):
    noise_variance: PositiveFloat = 0.1


class Processes(nn.Module):
    """A constant mean and a kernel scale for each class slot. Slots past the trained ones reuse them in turn."""

    def __init__(self, way: int, noise_variance: float) -> None:
        super().__init__()
        self.means, self.raw_scales = nn.Parameter(torch.zeros(way)), nn.Parameter(torch.zeros(way))
        self.noise_variance = noise_variance

    def _conditioned(self, points: Tensor, labels: Tensor, way: int) -> tuple[Tensor, ...]:
        """Means and scales (way, 1), and the Cholesky factors and centred targets (episodes, way, points, ·)."""
        slots = torch.arange(way, device=points.device)[:, None]
        means, scales = (
            self.means[slots % len(self.means)],
            functional.softplus(self.raw_scales[slots % len(self.means)]),
        )
        noise = self.noise_variance * torch.eye(points.shape[1], device=points.device)
        factor = torch.linalg.cholesky(scales[..., None] * (points @ points.mT)[:, None] + noise)
        return means, scales, factor, (2 * (labels[:, None] == slots) - 1 - means)[..., None]

    def surprise(self, points: Tensor, labels: Tensor, way: int) -> Tensor:
        """Minus the log evidence of (episodes, points) labels, for a class and a point, less a constant."""
        _, _, factor, targets = self._conditioned(points, labels, way)
        whitened = torch.linalg.solve_triangular(factor, targets, upper=False)
        return whitened.square().mean() / 2 + factor.diagonal(dim1=-2, dim2=-1).log().mean()

    def posterior_means(self, points: Tensor, labels: Tensor, way: int, queries: Tensor) -> Tensor:
        """(episodes, queries, way)."""
        means, scales, factor, targets = self._conditioned(points, labels, way)
        weights = torch.cholesky_solve(targets, factor)[..., 0]  # (episodes, way, points)
        return (means + scales * (weights @ points) @ queries.mT).mT


class Dkt(Method):
    title = "DKT"
    citation = "Patacchiola et al. (2020), Bayesian Meta-Learning for the Few-Shot Setting via Deep Kernels"
    settings: DktSettings

    def __init__(self, settings: DktSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.norm = nn.BatchNorm1d(self.encoder.width)
        self.processes = Processes(context.task.way, settings.noise_variance)

    def _points(self, support: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """The supports and then the queries as unit vectors, and the supports' (episodes, way × shot) labels."""
        episodes, way, shot, _ = support.shape
        features = torch.cat([support.flatten(1, 2), queries], 1).to(self.norm.weight.dtype)
        labels = torch.arange(way, device=support.device).repeat_interleave(shot).expand(episodes, -1)
        return functional.normalize(self.norm(features.flatten(0, 1)), dim=-1).view_as(features), labels

    def predict(self, support: Tensor, queries: Tensor) -> Prediction:
        with torch.autocast(support.device.type, enabled=False):
            points, labels = self._points(support, queries)
            known, asked = points.split([labels.shape[1], queries.shape[1]], 1)
            return Prediction(self.processes.posterior_means(known, labels, support.shape[1], asked))

    def episode_loss(self, episodes: Episodes, step: Step) -> Losses:
        """Training makes no difference between supports and queries."""
        known = episodes.query_labels[0] != OUTSIDE
        with torch.autocast(known.device.type, enabled=False):
            points, labels = self._points(episodes.support, episodes.queries[:, known])
            labels = torch.cat([labels, episodes.query_labels[:, known]], 1)
            return {"evidence": self.processes.surprise(points, labels, episodes.support.shape[1])}
