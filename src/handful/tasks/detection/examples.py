"""From a source with boxes to the example table, which has a row for each box, and from there to the head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from handful.boxes import Box, areas, iou, match
from handful.errors import InputError, UnreadableImageError
from handful.features.pyramid import Pyramid, PyramidFeaturizer
from handful.features.samples import Sample
from handful.heads import Fit
from handful.heads.base import NO_CLASS
from handful.heads.examples import number_by_appearance
from handful.heads.objects.head import BoxedExamples
from handful.heads.spaces import unit
from handful.images import ImageInput, decode, describe_reading, find_reading
from handful.images.shapes import measure
from handful.model.audit import Audit, Verdict
from handful.model.decisions import Decisions
from handful.model.exported_options import with_exported_options
from handful.model.groups import Merged, group_texts, with_stated_groups
from handful.model.listing import GivenExamples, ListedExamples
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.reading import ReadSource
from handful.model.table import ExampleTable, check_size, objects, portable_name
from handful.progress import Progress, counting
from handful.sources import Source

NO_OBJECT = ""  # the label of an empty frame's row, and of a region's
CORNERS = ("x0", "y0", "x1", "y1")
MAX_EXAMPLE_PATCHES = 1_000_000  # of all frames' finest levels; the model file keeps 340 bytes for each
AUGMENTED_PATCHES = 60_000  # With more, mirrored and smaller views cost much time and add little.
SAME_SCENE, SAME_PLACES = 0.9, 0.8  # the cosine of two frames' vectors, and the share of their boxes that match


@dataclass(frozen=True)
class Annotated:
    """Frames, and rows as in a `Source` with boxes. `frame` is each row's place in `images`."""

    images: list[ImageInput]
    frame: np.ndarray
    labels: np.ndarray
    boxes: list[Box | None]
    found: Source | None

    @classmethod
    def of(cls, source: GivenExamples, options: FitOptions, split: str) -> "Annotated":
        if isinstance(source, ListedExamples):
            found, samples, labels = None, list(map(Sample.of, source.images)), source.labels
            keys: Sequence[object] = [sample.path or id(sample.image) for sample in samples]
            if any(sample.box is None and label != NO_OBJECT for sample, label in zip(samples, labels, strict=True)):
                raise InputError("A detector learns from boxes, and these images have none: give a source with boxes.")
        else:
            found = source.find(options, split, with_boxes=True)
            samples, labels, keys = (
                list(map(Sample, found.paths, found.boxes or [])),
                np.array(found.labels),
                found.paths,
            )
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        images = list({key: sample.image for key, sample in zip(keys, samples, strict=True)}.values())
        return cls(images, np.array([numbers[key] for key in keys]), labels, [one.box for one in samples], found)

    @property
    def corners(self) -> np.ndarray:
        return corners_of(self.boxes)

    @property
    def names(self) -> list[str]:
        """Each frame's. One in memory is known by its place."""
        if self.found:
            return list(dict(zip(self.frame.tolist(), self.found.names, strict=True)).values())
        files = (Sample(image).file for image in self.images)
        return [portable_name(file) if file else f"#{number}" for number, file in enumerate(files)]


def corners_of(boxes: Sequence[Box | None] | np.ndarray) -> np.ndarray:
    """(rows, 4), with NaN where there is no box."""
    return np.array([box or [np.nan] * 4 for box in boxes], np.float64).reshape(-1, 4)


def read_examples(source: GivenExamples, pipeline: Pipeline, progress: Progress, adding: bool) -> ReadSource:
    given = Annotated.of(source, pipeline.options, "train")
    check_size(given.labels)
    if given.found and not adding:
        pipeline = with_exported_options(pipeline, given.found)[0]
    featurizer, notes = pipeline.featurizer, list(given.found.notes if given.found else [])
    assert isinstance(featurizer, PyramidFeaturizer)
    sizes = _frame_sizes(given)
    if not adding:
        featurizer = _fitted(featurizer, given, sizes)
        notes += describe_reading(featurizer.reading)
    patches = _checked_patches(featurizer.pyramid, sizes)
    reader = replace(featurizer, for_examples=bool(patches <= AUGMENTED_PATCHES))
    frames = list(counting(reader.features_of_all(given.images), "Reading examples", len(given.images), progress))
    table = ExampleTable.of(frames, np.zeros(len(frames)), sum(featurizer.spaces), with_patches=False)
    table.names[:] = given.names
    table.patches[:] = objects(None if frame.tokens is None else frame.tokens.tobytes() for frame in frames)
    missed: list[str] = []
    if source.groups is None:
        table, missed = with_stated_groups(table, pipeline.options.groups, given.found)
    else:
        table.groups[:] = group_texts(source.groups, len(table))
    table = replace(table[given.frame], labels=given.labels, boxes=objects(given.boxes))
    if given.found and given.found.confirmed and given.found.labelled_by:  # It has been reviewed.
        table.confirmed[:], table.labelled_by[:] = given.found.confirmed, given.found.labelled_by
    return ReadSource(table, replace(pipeline, featurizer=featurizer), notes + missed, Decisions(), None, given.found)


def _frame_sizes(given: Annotated) -> np.ndarray:
    """(frames, 2) widths and heights. A source has been checked already, but a caller's own lists have not."""
    sizes = np.zeros((len(given.images), 2), int)
    for number, (image, name) in enumerate(zip(given.images, given.names, strict=True)):
        try:
            sizes[number] = measure(file)[:2] if (file := Sample(image).file) else decode(image).size
        except UnreadableImageError as error:
            raise UnreadableImageError(f"The image {name} cannot be read: {error}") from error
    corners = given.corners
    outside = areas(corners.clip(0, np.tile(sizes, 2)[given.frame])) < areas(corners) / 2
    for row in np.flatnonzero(outside)[:1]:
        raise InputError(f"The box {given.boxes[row]} lies outside the image {given.names[given.frame[row]]}.")
    return sizes


def _fitted(featurizer: PyramidFeaturizer, given: Annotated, sizes: np.ndarray) -> PyramidFeaturizer:
    is_object, corners = given.labels != NO_OBJECT, given.corners
    with_objects = np.unique(given.frame[is_object])
    check_enough(len(with_objects))
    pyramid = Pyramid.choose(sizes[given.frame[is_object]], corners[is_object], given.labels[is_object])
    _checked_patches(pyramid, sizes)
    reading = find_reading(given.images)
    pictures = [partial(decode, given.images[frame], None, reading) for frame in with_objects]
    boxes = [corners[is_object & (given.frame == frame)] for frame in with_objects]
    return replace(featurizer, reading=reading, pyramid=pyramid).projecting(pictures, boxes)


def _checked_patches(pyramid: Pyramid, sizes: np.ndarray) -> float:
    patches = float(pyramid.patches_of(sizes.prod(1)).sum())
    if patches > MAX_EXAMPLE_PATCHES:
        most = int(len(sizes) * MAX_EXAMPLE_PATCHES / patches)
        raise InputError(f"For objects this small a model takes up to {most} such images, not {len(sizes)}. Use fewer.")
    return patches


def check_enough(frames_with_objects: int) -> None:
    if frames_with_objects < 2:
        raise InputError(
            "A detector needs boxes on at least two different images, so that it can test itself on each in turn. "
            "Annotate another, or cut a large image in two."
        )


def frames_of(table: ExampleTable) -> np.ndarray:
    """(rows,) the number of each row's frame."""
    return number_by_appearance(
        np.array([f"{key} {name}" for key, name in zip(table.hashes, table.names, strict=True)])
    )


def frame_groups(table: ExampleTable, find: bool) -> np.ndarray:
    """(rows,) numbers that are equal for copies, for frames of one stated group and, if `find`, for shots of a scene.

    Two frames are shots of one scene if they look alike and have their objects in the same places.
    """
    frame = frames_of(table)
    first = table[np.unique(frame, return_index=True)[1]]
    given = (first.hashes[:, None] == first.hashes) | ((first.groups[:, None] == first.groups) & (first.groups != ""))
    corners, is_object, linked = corners_of(table.boxes), table.labels != NO_OBJECT, given.copy()
    boxes, vectors = [corners[is_object & (frame == number)] for number in range(len(first))], unit(first.embeddings)
    for one, other in np.argwhere(np.triu(vectors @ vectors.T > SAME_SCENE, 1) & find):
        counts = len(boxes[one]), len(boxes[other])
        if min(counts) > SAME_PLACES * max(counts):
            linked[one, other] |= (match(iou(boxes[one], boxes[other]), 0.7) >= 0).sum() > SAME_PLACES * max(counts)
    groups = [scipy.sparse.csgraph.connected_components(links, directed=False)[1][frame] for links in (linked, given)]
    # Where a fixture holds the parts, every frame has its objects in the same places, and yet each shows new ones.
    return np.asarray(groups[len(np.unique(groups[0][is_object])) < 3])


def merge(table: ExampleTable, groups: np.ndarray) -> Merged:
    readable, groups = table[table.readable], groups[table.readable]
    is_object = readable.labels != NO_OBJECT
    check_enough(len(np.unique(groups[is_object])))
    classes = np.unique(readable.labels[is_object])
    labels = np.where(is_object, np.searchsorted(classes, readable.labels), NO_CLASS)
    examples = BoxedExamples(
        readable.embeddings,
        labels,
        readable.confirmed,
        frames_of(readable),
        groups,
        patches=readable.patches,
        boxes=corners_of(readable.boxes),
    )
    return Merged(examples, classes, np.where(table.readable, table.readable.cumsum() - 1, -1))


def audit_boxes(table: ExampleTable, merged: Merged, fit: Fit) -> Audit:
    """A box that is stray or badly drawn is an outlier. The details say which, and where the box is."""
    row, readable = merged.row, table.readable
    labels, believed = merged.examples.labels[row], fit.believed[row]
    verdicts = {
        Verdict.UNREADABLE: ~readable,
        Verdict.OUTLIER: (believed == NO_CLASS) & (labels != NO_CLASS),
        Verdict.MISLABELLED: believed != labels,
        Verdict.UNCHECKED: ~fit.checked[row],
    }
    verdict = np.select(list(verdicts.values()), list(verdicts), Verdict.OK)
    suggested = merged.classes.astype(object)[believed]
    suggested[verdict != Verdict.MISLABELLED] = None
    details = dict(zip(CORNERS, corners_of(table.boxes).T, strict=True))
    details |= {name: np.where(readable, values[row], np.nan) for name, values in fit.details.items()}
    suspicion, group = (
        np.where(readable, fit.suspicion[row], 1.0),
        np.where(readable, merged.examples.group_ids[row], -1),
    )
    return Audit(
        table.names, table.labels, verdict, suggested, suspicion, np.full(len(table), -1), group, None, details
    )
