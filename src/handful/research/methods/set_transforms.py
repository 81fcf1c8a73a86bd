"""Maps from a set of prototypes to another, (..., way, width), that commute with reordering the set.

`SetAttention` follows FEAT's code. The other two are reconstructions, which `docs/research-methods.md` explains.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.heads.formulas import with_query

EPSILON = 1e-5


class SetTransform(nn.Module):
    def replaced(self, prototypes: Tensor, queries: Tensor, slots: Tensor) -> Tensor:
        """The transform of each set in which a query has taken one prototype's place, in evaluation mode.

        An override may work in place, and so give no gradient.

        Args:
            prototypes: (episodes, way, width).
            queries: (episodes, queries, width).
            slots: (episodes, queries, way), 1 at the row that the query replaces and 0 elsewhere.

        Returns:
            (episodes, queries, way, width).
        """
        return self(with_query(prototypes, queries, slots))


def _with_query(prototypes: Tensor, queries: Tensor, slots: Tensor) -> Tensor:
    """`with_query` in one pass over memory, for the shortcuts below."""
    return torch.lerp(prototypes[:, None], queries[:, :, None], slots[..., None])


class SetAttention(SetTransform):
    """One head of self-attention, a residual connection and layer normalisation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        for layer in (self.query, self.key, self.value):
            nn.init.normal_(layer.weight, std=width**-0.5)
        self.output = nn.Linear(width, width)
        nn.init.xavier_normal_(self.output.weight)
        self.attention_dropout, self.output_dropout = nn.Dropout(0.1), nn.Dropout(0.5)
        self.norm = nn.LayerNorm(width)
        self.scale = width**-0.5

    def forward(self, prototypes: Tensor) -> Tensor:
        attention = (self.query(prototypes) @ self.key(prototypes).mT * self.scale).softmax(-1)
        update = self.output(self.attention_dropout(attention) @ self.value(prototypes))
        return self.norm(prototypes + self.output_dropout(update))

    def replaced(self, prototypes: Tensor, queries: Tensor, slots: Tensor) -> Tensor:
        """The same result for a tenth of the work: each vector is projected once, and not once in every set."""
        both, sizes = torch.cat([prototypes, queries], 1), [prototypes.shape[1], queries.shape[1]]

        def through(first: Tensor, second: Tensor) -> Tensor:
            """Wide features are projected twice, and narrow ones by the product of the two matrices."""
            return torch.linalg.multi_dot([both.flatten(0, 1), first, second]).view_as(both)

        asking, query_asking = (through(self.query.weight.T, self.key.weight) * self.scale).split(sizes, 1)
        row, column = slots[..., None], slots[..., None, :]
        in_query_row = torch.lerp(query_asking @ prototypes.mT, (query_asking * queries).sum(-1, keepdim=True), slots)
        in_other_rows = torch.lerp((asking @ prototypes.mT)[:, None], (queries @ asking.mT)[..., None], column)
        attention = torch.lerp(in_other_rows, in_query_row[:, :, None], row).softmax(-1)  # (..., way, way)

        sent, query_sent = (through(self.value.weight.T, self.output.weight.T) + self.output.bias).split(sizes, 1)
        sets = _with_query(prototypes, queries, slots)
        sets.flatten(1, 2).baddbmm_((attention * (1 - column)).flatten(1, 2), sent)
        return self.norm(sets.addcmul_((attention * column).sum(-1, keepdim=True), query_sent[:, :, None]))


def _centred(values: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the values less it, and the biased variance."""
    mean = values.mean(axis, keepdim=True)
    centred = values - mean
    return mean, centred, (centred * centred).mean(axis, keepdim=True)


def _set_moments_with_query(prototypes: Tensor, queries: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    """Each changed set's mean and variance over its rows, (episodes, queries, 1, width), without building the set."""
    origin, kept, way = prototypes.mean(1, keepdim=True), 1 - slots, slots.shape[-1]
    prototypes, queries = prototypes - origin, queries - origin  # small numbers lose less to the subtraction below
    mean = queries.baddbmm(kept, prototypes, beta=1 / way, alpha=1 / way)
    squares = queries.square().baddbmm_(kept, prototypes.square(), beta=1 / way, alpha=1 / way)
    return (mean + origin)[:, :, None], squares.addcmul_(mean, mean, value=-1).clamp_(min=0)[:, :, None]


class TaskNorm(SetTransform):
    """Normalises by a learned blend of each channel's moments over the set and each prototype's over its channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.slope, self.offset = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, prototypes: Tensor) -> Tensor:
        share = torch.sigmoid(self.slope * prototypes.shape[-2] + self.offset)
        set_mean, _, set_variance = _centred(prototypes, -2)
        layer_mean, centred, layer_variance = _centred(prototypes, -1)
        gap = set_mean - layer_mean
        # The variance of the mixture: the blend of the variances, and that of the two means.
        variance = share * set_variance + ((1 - share) * layer_variance + EPSILON)
        variance = torch.addcmul(variance, share * (1 - share) * gap, gap)
        return torch.addcmul(self.bias, torch.addcmul(centred, -share, gap) * variance.rsqrt(), self.weight)

    def replaced(self, prototypes: Tensor, queries: Tensor, slots: Tensor) -> Tensor:
        """The same result from each vector's own moments, computed once, and with only two arrays of full size."""
        share = torch.sigmoid(self.slope * prototypes.shape[-2] + self.offset)
        set_mean, set_variance = _set_moments_with_query(prototypes, queries, slots)
        layer_mean, centred, layer_variance = (
            _with_query(*pair, slots) for pair in zip(_centred(prototypes, -1), _centred(queries, -1), strict=True)
        )
        gap = set_mean - layer_mean
        centred.addcmul_(gap, -share)
        variance = gap.mul_(gap).mul_(share * (1 - share)).add_(share * set_variance)
        variance.add_((1 - share) * layer_variance + EPSILON)
        return centred.mul_(variance.rsqrt_()).mul_(self.weight).add_(self.bias)


class LayerTaskNorm(SetTransform):
    """Blends layer and instance normalisation by one share, which a small network computes from the set.

    Args:
        layer_share: Replaces the network's output: 1 is layer normalisation alone, 0 instance normalisation alone.
    """

    def __init__(self, width: int, layer_share: float | None = None) -> None:
        super().__init__()
        self.layer_share = layer_share
        self.describe, self.decide = nn.Linear(width, 64), nn.Linear(64, 1)
        nn.init.constant_(self.decide.bias, 2)
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def share(self, prototypes: Tensor) -> Tensor:
        """(..., 1, 1) the weight of layer normalisation."""
        return self._share(self.describe(prototypes))

    def forward(self, prototypes: Tensor) -> Tensor:
        share, (_, centred, variance) = self.share(prototypes), _centred(prototypes, -2)
        layer = functional.layer_norm(prototypes, self.weight.shape, eps=EPSILON)
        blend = torch.addcmul(share * layer, centred, (1 - share) * (variance + EPSILON).rsqrt())
        return torch.addcmul(self.bias, blend, self.weight)

    def replaced(self, prototypes: Tensor, queries: Tensor, slots: Tensor) -> Tensor:
        """The same result with each vector described and layer-normalised once."""
        share = self._share(_with_query(self.describe(prototypes), self.describe(queries), slots))
        mean, variance = _set_moments_with_query(prototypes, queries, slots)
        layers = [functional.layer_norm(rows, self.weight.shape, eps=EPSILON) for rows in (prototypes, queries)]
        blend = _with_query(prototypes, queries, slots).sub_(mean).mul_(variance.add_(EPSILON).rsqrt_())
        return blend.lerp_(_with_query(layers[0], layers[1], slots), share).mul_(self.weight).add_(self.bias)

    def _share(self, described: Tensor) -> Tensor:
        share = self.decide(described.amax(-2, keepdim=True).relu()).sigmoid()
        return share if self.layer_share is None else torch.full_like(share, self.layer_share)
