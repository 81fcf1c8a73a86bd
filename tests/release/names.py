"""The documented Python names, and how their signatures are written down and compared."""

import inspect
import json
from pkgutil import resolve_name

import handful

ESTIMATORS = ("handful:EmbeddingClassifier", "handful:ImageClassifier")

# To pin another name, add it here and record. The names in `handful.__all__` and the estimators' methods are found.
CALLED = (
    *(f"handful.heads:{name}" for name in ("Examples", "Examples.plain", "Fit", "HeldOut")),
    *(f"handful.heads:Head{member}" for member in ("", ".fit", ".score", ".held_out", ".graph")),
    *(f"handful.encoders:{name}" for name in ("Encoder", "EncoderSpec")),
    "handful:Audit.rows",
    *(f"handful.research.methods:Method{member}" for member in ("", ".build_encoder", ".predict", ".finish")),
    *(f"handful.research.methods:Method.{name}" for name in ("training_features", "episode_loss", "image_loss")),
    "handful.research.methods:Prediction",
    "handful.research.methods:Variant",
    "handful.research.backbones:Backbone",
    "handful.research.data:DatasetSpec",
    "handful.research.data:open_dataset",
    *(f"handful.research.benchmark:{name}" for name in ("Benchmark", "Benchmark.measure", "Condition", "Setup")),
    *(f"handful.research.benchmark:{name}" for name in ("Suite", "result_rows")),
    *(f"handful.research.episodes:{name}" for name in ("Task", "EpisodeSampler", "EpisodeSampler.sample")),
    "handful.research.features:embed",
    "handful.research.runs:load_run",
    "handful.research.training.recipe_files:load_recipe",
    "handful.research.training.trainer:Trainer",
    "handful.research.training.trainer:Trainer.train",
)
ONLY_IMPORTED = ("handful:__version__", "handful.heads:NO_CLASS", "handful.research.settings:Settings")
PLAIN = (type(None), bool, int, float, str, tuple)


def exists(name):
    try:
        resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def import_paths():
    names = [*(f"handful:{name}" for name in handful.__all__), *CALLED, *ONLY_IMPORTED]
    return [name for name in names if "." not in name.partition(":")[2] and exists(name)]


def signatures():
    """Programs read the results, such as `Audit`, and never build them, so their constructors are not pinned."""
    functions = [f"handful:{name}" for name in handful.__all__ if inspect.isfunction(getattr(handful, name))]
    methods = [
        f"{estimator}.{name}"
        for estimator in ESTIMATORS
        for name, method in inspect.getmembers(resolve_name(estimator), inspect.isfunction)
        if not name.startswith("_") and (method.__module__.startswith("handful") or name == "score")
    ]
    names = [*functions, *ESTIMATORS, *methods, *CALLED]
    return {name: parameters(resolve_name(name)) for name in names if exists(name)}


def parameters(function):
    """As they are written, such as `["path", "*", "device=\\"cpu\\""]`. A default that is no plain value is `...`."""
    written = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        if parameter.default is parameter.empty:
            written.append(parameter.name)
        else:
            default = json.dumps(parameter.default) if isinstance(parameter.default, PLAIN) else "..."
            written.append(f"{parameter.name}={default}")
    return written


def call_still_works(pinned, found):
    """Old parameters keep their names, defaults and places; they may gain a default, and new ones have one."""

    def by_position(written):
        return [each.partition("=")[0] for each in (written[: written.index("*")] if "*" in written else written)]

    old, new = (dict(each.partition("=")[::2] for each in written if each != "*") for written in (pinned, found))
    return (
        by_position(found)[: len(by_position(pinned))] == by_position(pinned)
        and all(name in new and default in ("", new[name]) for name, default in old.items())
        and all(default for name, default in new.items() if name not in old)
    )
