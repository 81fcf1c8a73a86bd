"""A small task for Handful: a confident answer is accepted, and any other goes to a person."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from array_api_compat import array_namespace

from handful.heads import Array
from handful.model.rule import Outputs, Prediction, Rule
from handful.tasks.classification import Classification

ROUTES = ("accept", "check")


@dataclass(frozen=True)
class Routed(Prediction):
    """The further field becomes a column of every output. An unreadable image gets its default."""

    route: str = "check"


@dataclass(frozen=True)
class TriageRule(Rule):
    """The model file stores the further field beside the calibrated threshold."""

    least_confidence: float = 0.9

    def decide(self, outputs: Outputs) -> dict[str, Array]:
        xp = array_namespace(outputs["probabilities"])
        is_sure = xp.max(outputs["probabilities"], axis=-1) > self.least_confidence
        return {"route": xp.where(self.is_unknown(outputs["unknown_score"]), 1, xp.where(is_sure, 0, 1))}

    def columns(self, outputs: Outputs) -> dict[str, Any]:
        return {"route": ROUTES[int(self.decide(outputs)["route"])]}


class Triage(Classification):
    name = "triage"
    rule = TriageRule
    prediction = Routed
    outcomes: ClassVar[Mapping[str, str]] = {"accept": "accepted", "check": "to check"}

    def outcome(self, row: Mapping[str, Any]) -> str:
        return str(row["route"])

    def evaluation_summary(self, evaluation: Any) -> list[str]:
        accepted = evaluation.run.column("route") == "accept"
        wrong = accepted & ~evaluation.run.right
        return [f"Accepted {accepted.sum()}, of which {wrong.sum()} wrongly.", *super().evaluation_summary(evaluation)]
