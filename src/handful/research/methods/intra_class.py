"""Networks that weigh a class's supports from their similarities: (classes, shot, shot) to (classes, shot) shares.

Both depend on the order of the supports, and are tied to the shot that they were built for.
"""

from torch import Tensor, nn

HIDDEN = 20


def _shares(inputs: int, shot: int) -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(inputs, HIDDEN),
        nn.BatchNorm1d(HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, shot),
        nn.Softmax(1),
    )


class RecurrentWeights(nn.Module):
    """A two-layer bidirectional LSTM over the rows."""

    def __init__(self, shot: int) -> None:
        super().__init__()
        self.rows = nn.LSTM(shot, HIDDEN, num_layers=2, bidirectional=True, batch_first=True)
        self.shares = _shares(2 * HIDDEN * shot, shot)

    def forward(self, similarities: Tensor) -> Tensor:
        return self.shares(self.rows(similarities)[0])


class TransformerWeights(nn.Module):
    """One encoder layer over the rows, as in the paper. The authors' code attends across classes instead."""

    def __init__(self, shot: int, dropout: float) -> None:
        super().__init__()
        heads = 5 if shot % 5 == 0 else 1
        self.rows = nn.TransformerEncoderLayer(shot, heads, 2 * HIDDEN, dropout, batch_first=True)
        self.shares = _shares(shot * shot, shot)

    def forward(self, similarities: Tensor) -> Tensor:
        return self.shares(self.rows(similarities))
