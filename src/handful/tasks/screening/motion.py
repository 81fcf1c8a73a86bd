"""What comes or goes between the frames of a fixed camera.

An animal at the frame's edge may be no odder than a post. But the post stays as it is, and the animal does not. A scene
is the lowest and the highest oddness that each spot has had, so it takes the same room for any number of frames.
"""

from base64 import b64decode, b64encode

import numpy as np

from handful.tasks.screening.novelty import in_spots

Scene = list[str]
"""The shape of the grid, and then the two int8 maps in base64, since a row holds only plain JSON values."""

SIDE = 2  # patches of a spot. Less than for the novelty, since it is the smallest animals that only their motion shows.
STEP = 1 / 64  # of oddness


def scene_of(oddness: np.ndarray) -> Scene:
    """Of one frame's (rows, columns) patches. The median is taken off, since new light makes all spots odder."""
    spots = in_spots(oddness, SIDE).mean(1)
    levels = np.clip(np.rint((spots - np.median(spots)) / STEP), -128, 127).astype(np.int8)
    return [str(oddness.shape), *[_packed(levels)] * 2]


def joined_scenes(first: Scene, second: Scene) -> tuple[Scene, float]:
    """For frames of one shape: the scene of both, and the most by which any spot has changed."""
    maps = np.array([np.frombuffer(b64decode(text), np.int8) for text in (*first[1:], *second[1:])])
    return [first[0], _packed(maps.min(0)), _packed(maps.max(0))], STEP * int(np.ptp(maps.astype(int), axis=0).max())


def _packed(levels: np.ndarray) -> str:
    return b64encode(levels.tobytes()).decode()
