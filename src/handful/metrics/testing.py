"""A model's answers on labelled images, row by row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from handful.errors import InputError
from handful.features.samples import Features
from handful.groups import find_leaks
from handful.heads.copies import united
from handful.heads.examples import number_by_appearance
from handful.metrics.tally import Share
from handful.model.clips import answer_files
from handful.model.groups import grouping_of, signature_matrix
from handful.model.listing import GivenExamples, ListedExamples, StoredExamples
from handful.model.model import Model
from handful.model.options import AUTO_GROUPS, NO_GROUPS, FitOptions, check_groups
from handful.model.reading import described_by
from handful.model.rule import Prediction, Status
from handful.model.table import ExampleTable, objects
from handful.progress import Progress, counting, silent
from handful.sources import Source, one_spelling


@dataclass(frozen=True, eq=False)
class TestRun:
    """The images as a table, unreadable ones included, and the answer for each. Labels are compared as text.

    `group_rule` is as for `--groups`: only under `auto` are the groups of images without a stated one found.
    """

    model: Model
    images: ExampleTable
    answers: list[Prediction]
    notes: list[str]
    group_rule: str = AUTO_GROUPS

    @property
    def classes(self) -> list[str]:
        return list(as_text(self.model.classes).tolist())

    @cached_property
    def labels(self) -> np.ndarray:
        return as_text(self.images.labels)

    @cached_property
    def closest(self) -> np.ndarray:
        return as_text(self.column("closest"))

    @cached_property
    def rejected(self) -> np.ndarray:
        return np.array([answer.status is Status.UNKNOWN for answer in self.answers])

    @cached_property
    def answered(self) -> np.ndarray:
        """True for a readable image, and for one that was rejected unscored as far outside an instrument's scale."""
        return self.images.readable | np.array([answer.status is Status.UNKNOWN for answer in self.answers], bool)

    @cached_property
    def unknown_scores(self) -> np.ndarray:
        """Infinite for an image that has no score, so that every limit rejects it."""
        return np.array([np.inf if score is None else score for score in self.column("unknown_score")], float)

    @cached_property
    def known(self) -> np.ndarray:
        """True for an answered image of one of the model's classes."""
        return self.answered & np.isin(self.labels, self.classes)

    @cached_property
    def foreign(self) -> np.ndarray:
        """True for an answered image of a class that the model lacks."""
        return self.answered & ~self.known

    @cached_property
    def right(self) -> np.ndarray:
        """True for a known image that got its label, and for one of another class that was called unknown."""
        return np.where(self.known, ~self.rejected & (self.closest == self.labels), self.rejected)

    def column(self, name: str) -> np.ndarray:
        """One field of every answer."""
        return objects(getattr(answer, name) for answer in self.answers)

    def share(self, outcomes: np.ndarray, among: np.ndarray) -> Share:
        """The share of the images in `among` whose outcome is true."""
        return Share.of(outcomes[among], self.groups[among])

    def part(self, rows: np.ndarray) -> Self:
        """The run of these rows alone."""
        part = replace(self, images=self.images[rows], answers=[self.answers[row] for row in rows])
        vars(part)["groups"] = self.groups[rows]  # Finding them again among fewer images would give other groups.
        return part

    def split_by(self, values: Iterable[Any]) -> dict[str, Self]:
        """A run for each distinct value, of which there is one an image. The values are compared as text."""
        texts = np.char.strip(as_text(objects(values)))
        if len(texts) != len(self.answers):
            raise InputError(f"There are {len(self.answers):,} images but {len(texts):,} values: give one an image.")
        distinct = np.unique(texts[self.answered]).tolist()
        return {value: self.part(np.flatnonzero(texts == value)) for value in distinct}

    @cached_property
    def groups(self) -> np.ndarray:
        """Numbers that are equal for identical images and for shots of one object."""
        if self.group_rule == NO_GROUPS:
            return np.arange(len(self.images))
        copies = np.unique(self.images.embeddings, axis=0, return_inverse=True)[1]
        unscored = ~self.images.readable  # These all have the same empty vector, so their content tells them apart.
        copies[unscored] = len(copies) + np.unique(self.images.hashes[unscored], return_inverse=True)[1]
        return united(number_by_appearance(copies), grouping_of(self.images, self.group_rule).group)

    @cached_property
    def copies(self) -> np.ndarray:
        """True for an image that is one of the model's examples."""
        hashes = set(self.model.examples.hashes) - {""}
        return self.images.readable & np.array([content_hash in hashes for content_hash in self.images.hashes])

    @cached_property
    def leaked(self) -> np.ndarray:
        """True for another shot of an object that one of the model's examples shows."""
        return self.images.readable & ~self.copies & shows_an_example(self.images, self.model)

    def leakage_warnings(self) -> list[str]:
        """Warnings that the model has seen some of these images, or the objects in them."""
        kinds = {
            ("one of the model's own examples", "the model's own examples"): self.copies.sum(),
            ("another shot of an example's object", "other shots of objects that its examples show"): self.leaked.sum(),
        }
        return [
            f"{count:,} of these images {f'is {one}' if count == 1 else f'are {several}'}, which flatters the figures."
            for (one, several), count in kinds.items()
            if count
        ]


def as_text(labels: np.ndarray) -> np.ndarray:
    return np.array([one_spelling(str(label)) for label in labels.tolist()], str)


def shows_an_example(images: ExampleTable, model: Model) -> np.ndarray:
    """True where an image has an example's stated group, or matches an example by capture time or by appearance."""
    examples, group = model.examples[model.examples.readable], model.audit.group[model.examples.readable]
    stated = set(examples.groups) - {""}
    shared = np.array([name in stated for name in images.groups], bool)
    if not (any(examples.signatures) and any(images.signatures)):
        return shared
    known = examples.embeddings, signature_matrix(examples), group
    return shared | (find_leaks(images.embeddings, signature_matrix(images), *known) >= 0)


def find_tests(model: Model, source: StoredExamples, options: FitOptions) -> Source:
    """The labelled images of a folder or a table, as `evaluate` reads it."""
    return replace(source, known_classes=as_text(model.classes).tolist()).find(options, "test")


def run_test(model: Model, source: GivenExamples, progress: Progress = silent, rule: str | None = None) -> TestRun:
    """`rule` says which of these images show one object, as `--groups` does for examples."""
    options, is_asked = model.options, rule is not None
    if rule is not None:
        check_groups(rule)
        options = replace(options, groups=rule)
    elif options.groups == NO_GROUPS and source.groups is None:
        rule = NO_GROUPS
    else:  # The examples' folders and columns say nothing of these images' groups, but a pattern for their names may.
        rule = options.groups if options.groups.startswith("name:") else AUTO_GROUPS
    found = None
    if isinstance(source, ListedExamples):
        listed = source
    else:
        found = find_tests(model, source, options)
        listed = ListedExamples(found.paths, np.array(found.labels))
    answers = []

    def answered() -> Iterator[Features]:
        encode = partial(model.query_featurizer.features_of_all, signed=rule != NO_GROUPS)
        for file in counting(
            answer_files(model, listed.images, encode=encode), "Classifying", len(listed.images), progress
        ):
            answers.append(file.prediction)
            yield file.features

    table = ExampleTable.of(answered(), listed.labels, sum(model.featurizer.spaces), with_patches=False)
    if all(answer.status is Status.ERROR for answer in answers):
        raise InputError(f"No image could be read ({answers[0].path}: {answers[0].error}): check the paths.")
    table, notes = described_by(found, source.groups, table, rule)
    if is_asked or rule == NO_GROUPS:
        return TestRun(model, table, answers, notes, rule)
    return TestRun(model, table, answers, found.notes if found else [])
