"""The `calibrated` head: fuses the spaces, audits the examples, and sums them up for the scorer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

import numpy as np
from array_api_compat import array_namespace
from safetensors.numpy import load

from handful.heads.base import Array, Examples, Fit, Head, HeldOut
from handful.heads.bursts import find_bursts
from handful.heads.calibrated.beliefs import believe, keep_classes, verdicts
from handful.heads.calibrated.canonical import canonicalise
from handful.heads.calibrated.fusion import fuse, space_features, space_weights
from handful.heads.calibrated.holding_out import hold_out
from handful.heads.calibrated.layers import Layers
from handful.heads.calibrated.members import Members
from handful.heads.calibrated.scorer import answer
from handful.heads.calibrated.summary import project, subspace
from handful.heads.parallel import one_thread_if_small
from handful.heads.spaces import split

WEIGHTS_FILE = "weights.safetensors"


@cache
def shipped_weights() -> dict[str, np.ndarray]:
    stored = load(files(__package__).joinpath(WEIGHTS_FILE).read_bytes())
    return {name: weight.astype(np.float64) for name, weight in stored.items()}


@dataclass(frozen=True)
class CalibratedFit(Fit):
    """A `Fit` that keeps what holding out needs.

    Attributes:
        example_of: For each row of `members`, the first example that it stands for.
    """

    members: Members
    example_of: np.ndarray


class CalibratedHead(Head):
    """A network that sees only how vectors lie to each other, and so serves any encoder and any class sizes.

    A suspicion is the chance that an example does not show its label. An unknown score is the chance that a query is
    of no known class, if half of all queries are.
    """

    name = "calibrated"
    default_threshold = 0.75  # rejects 5% of known queries on validation tasks with one example a class
    gives_chances = True
    knows_groups = True

    @property
    def weights(self) -> Mapping[str, np.ndarray]:
        return shipped_weights()

    def weigh_spaces(self, parts: list[np.ndarray], given: np.ndarray) -> np.ndarray:
        """(spaces,) the weight of each space's cosine."""
        if len(parts) == 1:
            return np.ones(1)
        return space_weights(Layers(self.weights), np.stack([space_features(part, given) for part in parts]))

    def fit(self, examples: Examples) -> CalibratedFit:
        with one_thread_if_small(len(examples)):
            return self._fit(examples)

    def _fit(self, examples: Examples) -> CalibratedFit:
        canonical = canonicalise(examples)
        given, parts = canonical.given, split(canonical.embeddings, self.spaces)
        bursts = find_bursts(fuse(parts, np.ones(len(parts))), canonical.group_ids, canonical.labels)
        typical, confirmed = bursts.typical, bursts.confirmed(canonical.confirmed)

        # Fuse the spaces.
        scales = np.sqrt(self.weigh_spaces([part[typical] for part in parts], given[typical]))
        vectors = fuse(parts, scales)
        axes = subspace(vectors)
        coordinates, _ = project(axes, vectors)

        # Audit the examples.
        memo = examples.memo if len(parts) == 1 else None  # Any edit moves the scales of several spaces.

        def audit(rows: np.ndarray) -> np.ndarray:
            return believe(Layers(self.weights), vectors[rows], coordinates[rows], given[rows], confirmed[rows], memo)

        belief = bursts.audit_in_turns(audit)
        kept = belief.copy()
        kept[typical] = keep_classes(belief[typical], given[typical])

        # Sum them up.
        members = Members(coordinates, kept[bursts.leader], bursts, canonical.together, canonical.proposed)
        state = members.summary(np.ones(len(given), bool)) | axes | {"scales": scales, "columns": canonical.columns}
        state |= {name: weight for name, weight in self.weights.items() if name.startswith("scorer.")}
        return CalibratedFit(
            state, *verdicts(examples, canonical, belief), members, np.unique(canonical.rows, return_index=True)[1]
        )

    def score(self, state: Mapping[str, Array], queries: Array) -> tuple[Array, Array]:
        vectors = fuse(split(queries, self.spaces), state["scales"])
        chances, unknown = answer(Layers(state), state, *project(state, vectors))
        return array_namespace(chances).take(chances, state["columns"], axis=-1), unknown

    def held_out(self, examples: Examples, fit: Fit) -> HeldOut:
        """Score each likely member of a class against a summary of the other examples."""
        if not isinstance(fit, CalibratedFit):
            fit = self.fit(examples)
        with one_thread_if_small(len(examples)):
            found = hold_out(Layers(self.weights), fit.members)
        return replace(found, rows=fit.example_of[found.rows])
