"""Which examples need the user's attention."""

import numpy as np

from handful.model.audit import Verdict
from handful.model.model import Model


def open_conflicts(model: Model) -> np.ndarray:
    """True where a copy has another label, and neither the head nor the user has said which is wrong."""
    return model.audit.conflict & (model.audit.verdict == Verdict.DUPLICATE)


def needing_attention(model: Model) -> np.ndarray:
    """Indices of the suspects, worst first, then of open conflicts and unreadable files."""
    kinds = [model.audit.suspect, open_conflicts(model), model.audit.verdict == Verdict.UNREADABLE]
    order = np.argsort(-model.audit.suspicion, kind="stable")
    return np.concatenate([order[kind[order]] for kind in kinds])


def is_identical(model: Model, index: int) -> bool:
    """Whether an example has the very content of its copy, and is not only close to it."""
    examples, copy = model.examples, model.audit.copy_of[index]
    return bool(copy >= 0 and np.array_equal(examples.embeddings[index], examples.embeddings[copy]))
