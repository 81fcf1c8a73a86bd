"""The images and the decisions about them at one moment. It never changes, so any thread may read it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handful.model.decisions import NO_LABEL, Decision, Decisions
from handful.model.options import DEFAULT_RATE, FitOptions
from handful.model.table import ExampleTable
from handful.review.library import Images


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What the page shows and the model is fitted on.

    Attributes:
        options: Those of the command line, without their rate once the slider has been moved.
        revision: Grows whenever the model must be fitted again.
    """

    images: Images
    decisions: Decisions
    options: FitOptions
    revision: int = 0

    @property
    def source(self) -> ExampleTable:
        return self.images.table

    @cached_property
    def table(self) -> ExampleTable:
        """The same rows with the decisions applied."""
        return self.decisions.edit(self.source)

    @cached_property
    def is_example(self) -> np.ndarray:
        """True for the rows of the model's examples."""
        return np.asarray((self.table.labels != NO_LABEL) & ~self.table.excluded)

    @cached_property
    def is_waiting(self) -> np.ndarray:
        """True for the readable images that have no label yet, and have not been set aside."""
        return np.asarray((self.table.labels == NO_LABEL) & self.table.usable)

    @property
    def has_examples(self) -> bool:
        return bool((self.is_example & self.table.readable).any())

    @property
    def rate(self) -> float:
        rates = (self.options.false_reject_rate, self.decisions.false_reject_rate)
        return next((rate for rate in rates if rate is not None), DEFAULT_RATE)

    def decision(self, row: int) -> Decision | None:
        return self.decisions.about(self.source, row)

    def title(self, row: int) -> str:
        """The image's name as the user knows it: for an added image, the name under which it was dropped."""
        decision = self.decision(row) if row in self.images.copies else None
        return str(decision.name if decision and decision.file and decision.name else self.source.names[row])
