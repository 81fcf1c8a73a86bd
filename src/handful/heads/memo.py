"""Lets a fit take over the results of an earlier one, wherever a slow step is given the very same inputs."""

import hashlib
from collections.abc import Callable, Iterable, Mapping

import numpy as np


class Memo:
    """Results by a hash of their inputs. Several threads may use it.

    Attributes:
        used: The results that this fit has asked for, which are those worth keeping for the next.
    """

    def __init__(self, earlier: Mapping[str, np.ndarray]) -> None:
        self._earlier = earlier
        self.used: dict[str, np.ndarray] = {}

    def result(self, inputs: Iterable[np.ndarray], work: Callable[[], np.ndarray]) -> np.ndarray:
        """What `work` gives, which must follow from `inputs` alone."""
        digest = hashlib.sha256()
        for array in inputs:
            digest.update(repr(array.shape).encode() + array.tobytes())
        key = digest.hexdigest()[:32]
        self.used[key] = found = self._earlier[key] if key in self._earlier else work()
        return found
