"""The few operations that the networks are built from, on arrays of any library."""

from collections.abc import Mapping, Sequence

from array_api_compat import array_namespace

from handful.heads.base import Array

LIMIT = 10.0  # on every input of a network, so that none lies far outside what it was trained on

Features = dict[str, Array]
"""Inputs of a network by name. The weights depend on their order."""


class Layers:
    """Named weights. Training uses a subclass that creates each one when it is first asked for."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights

    def linear(self, name: str, inputs: Array, width: int, gain: float = 1.0) -> Array:
        """(..., features) to (..., width). `gain` scales the weights that training starts from."""
        return inputs @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def rectify(self, values: Array) -> Array:
        return array_namespace(values).maximum(values, 0.0)

    def bound(self, values: Array) -> Array:
        return array_namespace(values).clip(values, -LIMIT, LIMIT)

    def inputs(self, features: Sequence[Array]) -> Array:
        """Features of one shape, bounded and stacked on a new last axis."""
        return self.bound(array_namespace(features[0]).stack(features, axis=-1))

    def perceptron(self, name: str, inputs: Array, hidden: int, width: int, gain: float = 1.0) -> Array:
        return self.linear(f"{name}.out", self.rectify(self.linear(f"{name}.in", inputs, hidden)), width, gain)


def total(values: Array, axis: int = -1) -> Array:
    """The sum along an axis, which is kept."""
    return array_namespace(values).sum(values, axis=axis, keepdims=True)


def below_best(values: Array) -> Array:
    """Each value less the largest along the last axis."""
    return values - array_namespace(values).max(values, axis=-1, keepdims=True)
