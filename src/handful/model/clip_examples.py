"""Clips among the examples: each becomes a few of its frames, which form one group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.errors import UnreadableImageError
from handful.features.clips import example_moments, frames_at
from handful.features.samples import Sample
from handful.images import ImageInput
from handful.images.clips import PREVIEW_SIDE, FrameInClip, frame_name
from handful.images.thumbnails import thumbnail
from handful.model.decisions import NO_LABEL
from handful.model.options import NO_GROUPS
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable, check_size, objects
from handful.progress import Progress, counting

FROM_PIXELS = ("embeddings", "hashes", "errors", "signatures", "coarse", "patches", "studies")
"""The columns that a frame has for itself. It takes the others from its clip's row."""


def with_frames_of_clips(
    table: ExampleTable, images: Sequence[Sample | ImageInput], pipeline: Pipeline, progress: Progress
) -> tuple[ExampleTable, Sequence[Any], list[str]]:
    """Put frames in the place of each clip.

    Returns:
        The table and its `images`, which run in step, and notes for the user.
    """
    samples = enumerate(map(Sample.of, images))
    clips = {row: sample.clip for row, sample in samples if sample.clip is not None and sample.time is None}
    frames: dict[int, list[Sample]] = {}
    notes = []
    for row, clip in counting(clips.items(), "Reading clips", len(clips), progress) if clips else ():
        try:
            moments, warning = example_moments(clip)
        except UnreadableImageError as error:
            table.errors[row] = str(error)
            continue
        frames[row] = [Sample(clip, time=moment) for moment in moments]
        notes += [f"{table.names[row] or f'Example {row}'}: {warning}."] if warning else []
    if not frames:
        return table, images, notes

    origins = np.repeat(np.arange(len(table)), [len(frames.get(row, [None])) for row in range(len(table))])
    table, is_frame = table[origins], np.isin(origins, list(frames))
    check_size(table.labels[table.labels != NO_LABEL])
    chosen = [sample for own in frames.values() for sample in own]
    places: list[FrameInClip] = []

    def decoded() -> Iterator[Sample]:
        for row, own in frames.items():
            for sample in frames_at(clips[row], [sample.time or 0 for sample in own]):
                preview = thumbnail(sample.decoded.picture, PREVIEW_SIDE) if sample.decoded else b""
                places.append(FrameInClip(clips[row], sample.time or 0, preview))
                yield sample

    features = pipeline.example_featurizer.features_of_all(decoded(), signed=pipeline.options.groups != NO_GROUPS)
    counted = counting(features, "Reading frames", len(chosen), progress)
    own = pipeline.task.example_table(pipeline, counted, table.labels[is_frame], progress)
    for column in FROM_PIXELS:
        getattr(table, column)[is_frame] = getattr(own, column)
    names, groups = table.names.copy(), table.groups.copy()
    for row, sample in zip(np.flatnonzero(is_frame).tolist(), chosen, strict=True):
        names[row] = names[row] and frame_name(names[row], sample.time or 0)
        groups[row] = groups[row] or f"clip {table.hashes[np.searchsorted(origins, origins[row])][:12]}"
    table.paths[is_frame] = objects(places)
    listed = [sample for row, image in enumerate(images) for sample in frames.get(row, [image])]
    return replace(table, names=names, groups=groups), listed, notes
