"""Signatures with keypoints at chosen positions, so that what a match must find can be counted beforehand."""

import numpy as np

from handful.groups.signatures import KEYPOINT, SIGNATURE

# An 8 by 8 grid, in 256ths of a square frame. Its points are farther apart than the matcher's cells and tolerance.
GRID = np.array([(x, y) for x in range(64, 193, 18) for y in range(64, 193, 18)])


def keypoints(seed):
    """One at each point of the grid, with random descriptors."""
    random, made = np.random.default_rng(seed), np.zeros(len(GRID), KEYPOINT)
    made["x"], made["y"] = GRID.T
    made["angle"] = random.integers(256, size=len(GRID))
    made["even"], made["odd"] = random.integers(2**32, size=(2, len(GRID)))
    return made


def moved(given, right=0, down=0):
    result = given.copy()
    result["x"], result["y"] = given["x"].astype(int) + right, given["y"].astype(int) + down
    return result


def mixed(given, kept, seed):
    """The keypoints at the rows `kept` stay, and all others get new descriptors."""
    result = keypoints(seed)
    result["x"], result["y"] = given["x"], given["y"]
    result[kept] = given[kept]
    return result


def signature(given=(), time=0, camera=0):
    record = np.zeros(1, SIGNATURE)
    record["time"], record["camera"], record["aspect"], record["count"] = time, camera, 1, len(given)
    record["keypoints"][0, : len(given)] = np.array(given, KEYPOINT) if len(given) else np.zeros(0, KEYPOINT)
    return record.view(np.uint8)
