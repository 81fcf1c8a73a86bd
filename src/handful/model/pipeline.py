"""From the user's options to a task, a featurizer and a head that go together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from handful.encoders import Encoder, joined, open_encoder
from handful.errors import InputError
from handful.features.featurizer import Arrays, Featurizer, Record
from handful.features.stages import TeachingFeaturizer
from handful.heads import DEFAULT_HEAD, HEADS, Head, concepts, with_groups
from handful.heads.backgrounds import BackgroundHead
from handful.heads.concepts import ConceptsHead
from handful.heads.names import NamesHead, texts_for
from handful.heads.others import OthersHead
from handful.heads.spaces import unit
from handful.heads.unlabelled import UnlabelledHead
from handful.model.options import FitOptions, Location, check_options, stored_options, task_name
from handful.model.table import ExampleTable
from handful.registry import Registry
from handful.sources import read_descriptions

if TYPE_CHECKING:
    from handful.tasks.task import Task

TASKS: Registry[type[Task]] = Registry(
    "task",
    "handful.tasks",
    {
        "classification": "handful.tasks.classification:Classification",
        "crops": "handful.tasks.crops:Crops",
        "detection": "handful.tasks.detection.task:ObjectDetection",
        "inspection": "handful.tasks.inspection.task:Inspection",
        "screening": "handful.tasks.screening.task:Screening",
    },
)
ASSET, UNLABELLED = "head_asset/", "unlabelled/"


def no_vectors() -> np.ndarray:
    return np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class HeadSpec:
    """Which head classifies, and the evidence beside the examples with which it is made again.

    Attributes:
        assets: The files of a head that was trained by `handful train`.
        descriptions: The user's words for each class, by its label as text.
        name_vectors: The text vector of each class, by its label as text, if names count as evidence.
        name_space: The number of the embedding space in which those lie.
        unlabelled: What was learned from unlabelled images.
        concept_space: The number of the embedding space from which concepts are taken, if the head uses them.
        others: (images, dimensions) the embeddings of images that are of none of the classes.
        follows_background: The share of answers that followed a swapped background, if that was tested.
        against_backgrounds: Whether it learns against backgrounds, from the shifts that the examples keep.
    """

    name: str
    assets: Mapping[str, bytes] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    name_vectors: Mapping[str, np.ndarray] = field(default_factory=dict)
    name_space: int = 0
    unlabelled: Mapping[str, np.ndarray] = field(default_factory=dict)
    concept_space: int | None = None
    others: np.ndarray = field(default_factory=no_vectors)
    follows_background: float | None = None
    against_backgrounds: bool = False

    def build(self, spaces: tuple[int, ...]) -> Head:
        if self.concept_space is None:
            head = with_groups(HEADS.get(self.name)(spaces, self.assets))
        else:
            head = ConceptsHead(spaces, self.concept_space)
        if self.against_backgrounds:
            head = BackgroundHead(head)
        if len(self.others):
            head = OthersHead(head, self.others)
        if self.name_vectors:
            head = NamesHead(head, self.name_space)
        return UnlabelledHead(head, dict(self.unlabelled)) if self.unlabelled else head

    def with_names(self, labels: Iterable[Any], encoder: Encoder) -> HeadSpec:
        """The same head with a text vector for each label. Only those that it lacks are worked out."""
        wanted, vectors, space = sorted(set(map(str, labels))), dict(self.name_vectors), self.name_space
        if lacking := [label for label in wanted if label not in vectors]:
            texts = [texts_for(label, self.descriptions.get(label)) for label in lacking]
            embedded, space = encoder.embed_texts([text for several in texts for text in several])
            by_label = np.split(unit(embedded), np.cumsum([len(several) for several in texts])[:-1])
            vectors |= {label: several.mean(0) for label, several in zip(lacking, by_label, strict=True)}
        return replace(self, name_vectors={label: vectors[label] for label in wanted}, name_space=space)

    def stored(self) -> tuple[Record, Arrays]:
        arrays = {ASSET + name: np.frombuffer(content, np.uint8) for name, content in self.assets.items()}
        arrays |= {UNLABELLED + name: array for name, array in self.unlabelled.items()}
        arrays["others"] = self.others
        if self.name_vectors:
            arrays["name_vectors"] = np.array(list(self.name_vectors.values()))
        names = {"labels": list(self.name_vectors), "space": self.name_space, "descriptions": dict(self.descriptions)}
        backgrounds = {"follows": self.follows_background, "learned": self.against_backgrounds}
        return {
            "head": self.name,
            "concept_space": self.concept_space,
            "names": names,
            "backgrounds": backgrounds,
        }, arrays

    @classmethod
    def restored(cls, record: Record, arrays: Arrays) -> HeadSpec:
        names = record["names"]
        return cls(
            name=record["head"],
            assets={name: array.tobytes() for name, array in under(ASSET, arrays).items()},
            descriptions=names["descriptions"],
            name_vectors=dict(zip(names["labels"], arrays.get("name_vectors", []), strict=True)),
            name_space=names["space"],
            unlabelled=under(UNLABELLED, arrays),
            concept_space=record["concept_space"],
            others=arrays["others"],
            follows_background=record["backgrounds"]["follows"],
            against_backgrounds=record["backgrounds"]["learned"],
        )


class CarriedEncoder(str):
    """The name of an encoder that travels in a model file. It brings what a clone of the loaded model needs."""

    encoder: Encoder
    head: HeadSpec


@dataclass(frozen=True, eq=False)
class Pipeline:
    """The parts that turn an example table into a model. A model keeps them, so that it can be fitted again.

    Attributes:
        options: As the user gave them. What a fit learns goes into `featurizer` and `head`, and never here.
        adding_to: Only while further examples are read: those that the model has already.
    """

    task: Task
    options: FitOptions
    featurizer: Featurizer
    head: HeadSpec
    adding_to: ExampleTable | None = None

    @classmethod
    def of(cls, options: FitOptions) -> Pipeline:
        check_options(options)
        task = TASKS.get(task_name(options))()
        words = read_descriptions(options.descriptions) if options.descriptions else options.names
        descriptions = {str(label): text for label, text in words.items()} if isinstance(words, Mapping) else {}
        encoder, head = _of_checkpoint(Path(options.checkpoint), options) if options.checkpoint else _by_name(options)
        featurizer = task.featurizer.of(encoder.on(options.device))
        space = _concept_space(featurizer.network) if head.name == DEFAULT_HEAD else None  # Only it weighs spaces.
        return cls(task, options, featurizer, replace(head, descriptions=descriptions, concept_space=space))

    @classmethod
    def for_vectors(cls, options: FitOptions, spaces: tuple[int, ...]) -> Pipeline:
        check_options(options)
        return cls(TASKS.get(task_name(options))(), options, Featurizer(spaces), HeadSpec(options.head))

    @property
    def example_featurizer(self) -> Featurizer:
        """The featurizer for images that are examples, or may become so."""
        has_stages = self.task.answers_in_stages and self.featurizer.network.coarse
        return TeachingFeaturizer.like(self.featurizer) if has_stages else self.featurizer

    @property
    def uses_names(self) -> bool:
        return self.options.names is not False or self.options.descriptions is not None

    def with_names(self, labels: Iterable[Any]) -> Pipeline:
        """The pipeline whose head knows the names of these classes, if names count as evidence."""
        return replace(self, head=self.head.with_names(labels, self.featurizer.network)) if self.uses_names else self

    def stored(self) -> tuple[Record, Arrays]:
        (featurizer, featurizer_arrays), (head, head_arrays) = self.featurizer.stored(), self.head.stored()
        record = {"task": self.task.name, "false_reject_rate": self.options.false_reject_rate}
        return record | {"options": stored_options(self.options)} | featurizer | head, featurizer_arrays | head_arrays

    @classmethod
    def restored(cls, record: Record, arrays: Arrays, weights: Location | None, device: str) -> Pipeline:
        """Its options are those that would fit the same model without the files that the original ones named."""
        task, head = TASKS.get(record["task"])(), HeadSpec.restored(record, arrays)
        featurizer = task.featurizer.restored(record, arrays, weights, device)
        given = record["options"] | {"head": head.name, "false_reject_rate": record["false_reject_rate"]}
        given["names"] = dict(head.descriptions) or bool(head.name_vectors)
        if encoder := featurizer.encoder:
            given["encoder"] = [_name(part, head) for part in encoder.parts] or weights or _name(encoder, head)
            given |= {"crop": encoder.spec.crop, "speed": encoder.spec.precision}
        return cls(task, FitOptions(device=device, **given), featurizer, head)


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names have this prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _concept_space(encoder: Encoder) -> int | None:
    """The number of the space in which the vocabulary's words lie, if the encoder has it."""
    names = [part.spec.name for part in encoder.parts or (encoder,) for _ in part.spec.spaces]
    return names.index(concepts.ENCODER) if concepts.ENCODER in names else None


def _name(encoder: Encoder, head: HeadSpec) -> str:
    if encoder.found_by_name:
        return encoder.spec.name
    name = CarriedEncoder(encoder.spec.name)
    name.encoder, name.head = encoder, head
    return name


def _by_name(options: FitOptions) -> tuple[Encoder, HeadSpec]:
    def opened(name: Location) -> Encoder:
        if isinstance(name, CarriedEncoder):
            return name.encoder.changed(crop=options.crop, precision=str(options.speed))
        return open_encoder(name, str(options.speed), crop=options.crop)

    HEADS.get(options.head)  # This refuses a wrong name before an encoder is downloaded.
    names = [options.encoder] if isinstance(options.encoder, str | os.PathLike) else options.encoder
    carried = options.encoder.head if isinstance(options.encoder, CarriedEncoder) else None
    assets = carried.assets if carried and carried.name == options.head else {}
    return joined([opened(name) for name in names]), HeadSpec(options.head, assets)


def _of_checkpoint(run: Path, options: FitOptions) -> tuple[Encoder, HeadSpec]:
    """A run folder of `handful train` brings its own encoder and head."""
    if options.encoder != FitOptions.encoder or options.head != FitOptions.head:
        raise InputError("A checkpoint brings its own encoder and head: leave those options out.")
    if not ((run / "encoder.onnx").is_file() and (run / "head").is_dir()):
        raise InputError(f"{run} has no encoder.onnx and head folder: give a finished run of IDEAL or SnaTCHer.")
    encoder = open_encoder(run / "encoder.onnx", str(options.speed), crop=options.crop)
    assets = {file.name: file.read_bytes() for file in sorted((run / "head").iterdir()) if file.is_file()}
    return encoder.changed(name=run.resolve().name), HeadSpec("checkpoint", assets)
