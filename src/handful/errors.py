"""The errors that a user can cause. Each message is one sentence or two: the cause and the cure."""

from importlib.util import find_spec


class HandfulError(Exception):
    """Base of every error that is the input's fault and not a bug."""


class InputError(HandfulError, ValueError):
    """Examples, vectors, a table or a setting that cannot be used."""


class UnreadableImageError(InputError):
    """One image cannot be decoded."""


class OutOfScaleError(UnreadableImageError):
    """An instrument's image lies far outside the scale of the model's examples, so its answer is "unknown"."""


class ModelFileError(HandfulError):
    """A stored file is missing, damaged or from a newer release."""


class DamagedModelError(ModelFileError):
    """A file is no model that any release could open."""


class EncoderError(HandfulError):
    """An encoder cannot be found, downloaded or run."""


class MissingExtraError(HandfulError, ImportError):
    """A feature needs an optional dependency."""


def require_extra(extra: str, *modules: str) -> None:
    """Raise unless all of `modules`, which the extra installs, can be imported."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(
                f"This needs the extra '{extra}' ({module} is missing): "
                f'run pip install ".[{extra}]" in Handful\'s source folder.'
            )
