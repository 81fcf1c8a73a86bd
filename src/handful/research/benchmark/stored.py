"""Keeps a method's answers to a set of episodes in the cache, so that a suite scores nothing twice."""

import hashlib
import inspect
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from handful import __version__
from handful.files import cache_folder, write_whole
from handful.research.episodes import Episodes, EpisodeSampler
from handful.research.features import device_of
from handful.research.methods import Method
from handful.research.scoring import Answers


def method_digest(method: Method) -> str:
    """Covers the release, the settings, the weights, and the source files of the method's and its parts' classes."""
    described = __version__, type(method).__qualname__, method.settings, method.context, device_of(method).type
    digest = hashlib.sha256(ascii(described).encode())
    for tensor in method.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    kinds = dict.fromkeys(kind for part in method.modules() for kind in type(part).__mro__)
    for kind in kinds:
        if kind not in Method.__mro__ and not kind.__module__.startswith("torch."):
            with suppress(OSError, TypeError):  # a class from a notebook has no file
                digest.update(Path(inspect.getfile(kind)).read_bytes())
    return digest.hexdigest()


def answers_file(digest: str, sampler: EpisodeSampler, episodes: Episodes) -> Path:
    """Named after the method's digest and the very images that it is shown."""
    key = hashlib.sha256(digest.encode())
    for split in sampler.sources:
        key.update(split.dataset.fingerprint.encode() + split.rows.tobytes())
    for numbers in (episodes.support, episodes.queries, episodes.query_labels):
        key.update(ascii(tuple(numbers.shape)).encode() + numbers.numpy().tobytes())
    return cache_folder() / "answers" / f"{key.hexdigest()[:32]}.safetensors"


def read_answers(file: Path, episodes: Episodes) -> tuple[Answers, str] | None:
    """The answers and the hardware that gave them; nothing if the file is absent or damaged."""
    with suppress(OSError, SafetensorError, KeyError, TypeError, ValueError), safe_open(file, "np") as stored:
        arrays, described = {name: stored.get_tensor(name) for name in stored.keys()}, stored.metadata()  # noqa: SIM118
        scores = {name: arrays[f"scores/{name}"] for name in json.loads(described["scores"])}
        predicted = arrays["predicted"].astype(np.int64)
        return Answers(episodes.query_labels.numpy(), predicted, scores, arrays.get("threshold")), described["hardware"]
    return None


def write_answers(file: Path, answers: Answers, hardware: str) -> None:
    arrays = {"predicted": answers.predicted.astype(np.int32)}
    arrays |= {f"scores/{name}": scores for name, scores in answers.scores.items()}
    arrays |= {} if answers.threshold is None else {"threshold": answers.threshold}
    described = {"scores": json.dumps(list(answers.scores)), "hardware": hardware}
    with suppress(OSError):
        write_whole(file, save({name: np.ascontiguousarray(array) for name, array in arrays.items()}, described))
