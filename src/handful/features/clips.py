"""A clip as several samples: the frames that are worth the encoder's time."""

from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from handful.errors import UnreadableImageError
from handful.features.samples import DecodedFrame, Sample
from handful.images.clips import CHANGED_SHARE, Clip, ClipInput, changed_share, open_clip

MOST_EXAMPLES = 8  # of one clip
MOST_CANDIDATES = 256  # frames from which those are chosen


def changing_frames(source: ClipInput, clip: Clip) -> Iterator[tuple[float, Sample | None]]:
    """Each sampled moment, with its sample if the frame differs from the last one that had a sample."""
    last = None
    for frame in clip.sampled():
        sketch = frame.sketch()
        if last is not None and changed_share(sketch, last) <= CHANGED_SHARE:
            yield frame.moment, None
            continue
        last = sketch
        yield frame.moment, Sample(source, time=frame.moment, decoded=DecodedFrame.of(frame, clip))


def frames_at(source: ClipInput, moments: Collection[float]) -> Iterator[Sample]:
    """A sample for each of these sampled moments, in order, from one pass through the clip."""
    remaining = sorted(moments)
    with suppress(UnreadableImageError), open_clip(source) as clip:
        for frame in clip.sampled():
            if frame.moment == remaining[0]:
                yield Sample(source, time=remaining.pop(0), decoded=DecodedFrame.of(frame, clip))
            if not remaining:
                break
    yield from (Sample(source, time=moment) for moment in remaining)  # The file has changed: these will say how.


def example_moments(source: ClipInput) -> tuple[list[float], str | None]:
    """The moments of a few frames that differ most from each other, and the clip's warning.

    This is farthest-point sampling, so a view that lasts for most of the clip, such as its empty scene, counts once.
    """
    candidates: list[tuple[float, np.ndarray]] = []
    stride, changes, last = 1, 0, None
    with open_clip(source) as clip:
        for frame in clip.sampled():
            sketch = frame.sketch()
            if last is not None and changed_share(sketch, last) <= CHANGED_SHARE:
                continue
            if changes % stride == 0:
                candidates.append((frame.moment, sketch))
            last, changes = sketch, changes + 1
            if len(candidates) > MOST_CANDIDATES:
                candidates, stride = candidates[::2], 2 * stride
    sketches = np.array([sketch for _, sketch in candidates])
    chosen = [len(candidates) // 2]
    distance = changed_share(sketches, sketches[chosen[0]])
    while len(chosen) < MOST_EXAMPLES and distance.max() > CHANGED_SHARE:
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, changed_share(sketches, sketches[chosen[-1]]))
    return [candidates[index][0] for index in sorted(chosen)], clip.warning
