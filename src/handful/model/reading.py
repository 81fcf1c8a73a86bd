"""From a folder, a table or a list of images to the example table, and to the unlabelled set beside it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import InputError
from handful.features.featurizer import Featurizer
from handful.features.samples import Features
from handful.heads.unlabelled import MOST_IMAGES
from handful.images import ImageInput, describe_reading
from handful.model.backgrounds import with_backgrounds_tested
from handful.model.clip_examples import with_frames_of_clips
from handful.model.decisions import NO_LABEL, Decisions
from handful.model.exported_options import with_exported_options
from handful.model.groups import group_texts, with_stated_groups
from handful.model.listing import GivenExamples, ListedExamples, find_source, labelled_in_review
from handful.model.model import MOST_REFERENCE
from handful.model.options import NO_GROUPS
from handful.model.pipeline import Pipeline, no_vectors
from handful.model.sites import with_sites
from handful.model.table import ExampleTable, LabelledBy, check_size, is_grave_loss
from handful.progress import Progress, counting, silent
from handful.sources import LeftOut, Source, find_images

MOST_LISTED = 1_000_000  # unlabelled images
UNLABELLED, OTHERS = "unlabelled", "other"
SUGGESTED_COLUMNS = ("reason", "closest")  # A table that has these was written by `suggest`.
MOST_NAMED = 20  # of those that cannot be read


@dataclass(frozen=True)
class UnlabelledSet:
    """Readable unlabelled images: their vectors (images, dimensions), and for each its file or else its place."""

    vectors: np.ndarray
    images: Sequence[Path | int]


@dataclass(frozen=True)
class ReadSource:
    """A source's examples as it labels them, followed by those added in review. No decision is applied yet.

    Attributes:
        pipeline: With its featurizer fitted to the examples, and with their classes' names if those count.
        found: The source as it was listed, unless the images were given one by one.
    """

    table: ExampleTable
    pipeline: Pipeline
    notes: list[str]
    decisions: Decisions
    decisions_file: Path | None
    found: Source | None
    unlabelled: UnlabelledSet | None = None


def read_source(
    source: GivenExamples, pipeline: Pipeline, progress: Progress = silent, adding: bool = False
) -> ReadSource:
    """Find and embed the examples. When `adding` to a model, images are read as its own examples were."""
    if isinstance(source, ListedExamples):
        found, decisions, decisions_file, reviewed = None, Decisions(), None, []
        listed, measured = source, source.images
    else:
        found, decisions, decisions_file = find_source(source, pipeline.options)
        reviewed = labelled_in_review(found, decisions, decisions_file)
        paths = found.paths + [path for _, path, _ in reviewed]
        listed = ListedExamples(paths, np.array(found.labels + [label for _, _, label in reviewed], str))
        measured = found.paths or found.unlabelled  # what review adds must not change how all images are read
    check_size(listed.labels)
    pipeline, is_settled = with_exported_options(pipeline, found) if found and not adding else (pipeline, adding)
    were_there = [isinstance(image, str | os.PathLike) and os.path.lexists(image) for image in listed.images]
    if not adding:
        labels = listed.labels[listed.labels != NO_LABEL]
        if len(labels) and not decisions.images:  # A decision may bring a class that the source lacks.
            pipeline.task.check_labels(labels, pipeline.options)
        featurizer = pipeline.featurizer if is_settled else pipeline.task.fit_featurizer(pipeline, measured)
        pipeline = replace(pipeline, featurizer=featurizer).with_names(labels.tolist())
    table = embed_examples(listed, pipeline, progress)
    if not is_settled and (better := pipeline.task.better_featurizer(pipeline, listed.images, table, progress)):
        pipeline = replace(pipeline, featurizer=better)
        table = embed_examples(listed, pipeline, progress)
    _check_still_there(listed, were_there, table)
    table, notes = described_by(found, source.groups, table, pipeline.options.groups)
    table.names[len(table) - len(reviewed) :] = [name for name, _, _ in reviewed]
    table, missed = with_sites(table, listed.images, source.sites, pipeline.options.sites, found, adding)
    notes += missed
    table, samples, warnings = with_frames_of_clips(table, listed.images, pipeline, progress)
    listed, notes = ListedExamples(samples, table.labels), notes + warnings
    if adding:
        return ReadSource(table, pipeline, notes, decisions, decisions_file, found)
    unlabelled, left_out = _read_unlabelled(pipeline.options.unlabelled, pipeline.featurizer, progress)
    if pipeline.task.probes_backgrounds:
        tested, pipeline = with_backgrounds_tested(decisions.edit(table), pipeline, listed.images, progress)
        table = replace(table, studies=tested.studies)
    if unlabelled and pipeline.head.against_backgrounds:
        left_out = ["The unlabelled images were not learned from: they would teach the backgrounds again."]
    others, others_left_out = _read_unlabelled(pipeline.options.others, pipeline.featurizer, progress, OTHERS)
    if others:
        pipeline = replace(pipeline, head=replace(pipeline.head, others=others.vectors))
    notes += describe_reading(pipeline.featurizer.reading) + left_out + others_left_out
    return ReadSource(table, pipeline, notes, decisions, decisions_file, found, unlabelled)


def _check_still_there(listed: ListedExamples, were_there: list[bool], table: ExampleTable) -> None:
    """Refuse a source that went while it was read, as when a drive is unplugged. Its model would be a ruin."""
    paths: list[Any] = list(listed.images)
    vanished = np.array(were_there, bool) & ~table.readable
    vanished[vanished] = [not os.path.lexists(paths[row]) for row in np.flatnonzero(vanished)]
    if is_grave_loss(table.labels, vanished):
        raise InputError(
            f"{vanished.sum():,} of the {len(table):,} files vanished while they were being read, such as "
            f"{paths[vanished.argmax()]}: check the drive or the share, and try again."
        )


def described_by(found: Source | None, groups: Any, table: ExampleTable, rule: str) -> tuple[ExampleTable, list[str]]:
    """The table with what its source says of each row, and notes on the source. Rows past the source's are left."""
    own = len(found.paths) if found else len(table)
    if found:
        table.names[:own] = found.names
        table.confirmed[:own] = found.confirmed or False
        table.labelled_by[:own] = found.labelled_by or LabelledBy.SOURCE.value
    notes = list(found.notes) if found else []
    if groups is not None:
        table.groups[:own] = group_texts(groups, own)
        return table, notes
    table, missed = with_stated_groups(table, rule, found)
    return table, notes + missed


def embed_examples(examples: ListedExamples, pipeline: Pipeline, progress: Progress = silent) -> ExampleTable:
    features = pipeline.example_featurizer.features_of_all(examples.images, signed=pipeline.options.groups != NO_GROUPS)
    counted = counting(features, "Reading examples", len(examples.images), progress)
    return pipeline.task.example_table(pipeline, counted, examples.labels, progress)


def sample_unlabelled(
    given: Any, featurizer: Featurizer, most: int, progress: Progress, left_out: LeftOut, kind: str = UNLABELLED
) -> tuple[dict[int, Features], int]:
    """A folder's or a list's images by their place in it, and how many it has. Of over `most`, a seeded sample."""
    is_location = isinstance(given, str | os.PathLike)
    if is_location and not os.path.lexists(given):
        raise InputError(f"There is no folder of {kind} images at {given}: check the path.")
    listed: Iterable[ImageInput] = find_images([given], left_out) if is_location else given
    images = list(islice(listed, MOST_LISTED + 1))
    if not images:
        raise InputError(f"There are no {kind} images{f' in {given}' if is_location else ''}: give at least one.")
    if len(images) > MOST_LISTED:
        raise InputError(f"There are over {MOST_LISTED:,} {kind} images, which is the limit: give a part of them.")
    places = sorted(np.random.default_rng(0).permutation(len(images))[:most].tolist())
    features = featurizer.features_of_all(images[place] for place in places)
    counted = counting(features, f"Reading {kind} images", len(places), progress)
    return dict(zip(places, counted, strict=True)), len(images)


def reference_vectors(read: ReadSource, progress: Progress = silent) -> np.ndarray:
    """The embeddings of images like those that the model will meet, where the source or the options show any.

    These are the unlabelled images of the options. Without those, they are the images from which review or `suggest`
    chose the examples, and which are therefore in the cache.
    """
    if read.unlabelled:
        return read.unlabelled.vectors
    found, candidates = read.found, []
    if found and read.decisions.loose():
        candidates = found.unlabelled
    elif found and set(SUGGESTED_COLUMNS) <= found.columns.keys():
        folders = sorted({path.parent for path in found.paths if path.parent.is_dir()})
        candidates = list(dict.fromkeys(islice(find_images(folders, LeftOut()), MOST_LISTED)))
    if not candidates:
        return no_vectors()
    sample, _ = sample_unlabelled(candidates, read.pipeline.featurizer, MOST_REFERENCE, progress, LeftOut())
    return np.array([features.vector for features in sample.values() if features.vector is not None])


def _read_unlabelled(
    given: Any, featurizer: Featurizer, progress: Progress, kind: str = UNLABELLED
) -> tuple[UnlabelledSet | None, list[str]]:
    """The images that an option names, and notes on those that were left out. `kind` is what messages call them."""
    if given is None:
        return None, []
    left_out = LeftOut()
    sample, total = sample_unlabelled(given, featurizer, MOST_IMAGES, progress, left_out, kind)
    vectors, images, causes = [], [], []
    for place, features in sample.items():
        image = features.sample.file or place
        if features.vector is None:
            causes.append(f"{image}: {features.error}")
        else:
            vectors.append(features.vector)
            images.append(image)
    if not vectors:
        raise InputError(f"No {kind} image can be read ({causes[0]}): check them, or leave the option out.")
    notes = [f"Left out the {kind} image {cause}" for cause in causes[:MOST_NAMED]]
    if len(causes) > MOST_NAMED:
        notes.append(f"Left out {len(causes) - MOST_NAMED:,} more {kind} images that cannot be read.")
    if len(sample) < total:
        notes.append(f"Used a seeded sample of {len(sample):,} of the {total:,} {kind} images; more do not help.")
    return UnlabelledSet(np.array(vectors), images), notes + left_out.notes("predict")
