"""What is kept of an image in order to recognise other shots of the same thing: 3 kB, and no pixels."""

import zlib

import numpy as np
from PIL import Image

from handful.groups.keypoints import KEYPOINT, MOST_KEYPOINTS, find_keypoints
from handful.images.capture import Capture

SIGNATURE_VERSION = 1  # model files store signatures: raise it with any change to this layout or to the keypoints
SIGNATURE = np.dtype(
    [
        ("time", "<f8"),  # 0 if unknown
        ("camera", "<u4"),  # a checksum of its name
        ("aspect", "<f4"),  # width over height
        ("count", "<u2"),  # of the keypoints in use
        ("keypoints", KEYPOINT, MOST_KEYPOINTS),
    ]
)
SIGNATURE_BYTES = SIGNATURE.itemsize


def signature_of(picture: Image.Image, capture: Capture | None = None) -> np.ndarray:
    """uint8 (SIGNATURE_BYTES,) for an upright picture. All zeros stands for an image of which nothing is known."""
    keypoints = find_keypoints(picture)
    record = np.zeros(1, SIGNATURE)
    record["aspect"] = picture.width / picture.height
    record["count"] = len(keypoints)
    record["keypoints"][0, : len(keypoints)] = keypoints
    if capture and capture.time:
        record["time"] = capture.time
        record["camera"] = zlib.crc32(capture.camera.encode(errors="replace"))
    return record.view(np.uint8)


def records_of(signatures: np.ndarray) -> np.ndarray:
    """uint8 (images, SIGNATURE_BYTES) as (images,) records of `SIGNATURE`."""
    return np.ascontiguousarray(signatures, np.uint8).view(SIGNATURE)[:, 0]
