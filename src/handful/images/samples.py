"""The numbers that an instrument stored, before a scale turns them into pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handful.errors import UnreadableImageError
from handful.images.formats import check_size

HUGE = 1e30  # floats this large mark missing pixels
USUAL_NO_DATA = (-999, -9999, -32767, -32768, -99999)
STRIP_VALUES = 1 << 20


@dataclass(frozen=True)
class Samples:
    """An image that has over 8 bits, or that is a stack.

    Attributes:
        values: (height, width, channels). Unless `is_stack`, there is one channel of grey, or three of colour.
        alpha: (height, width, 1) opacity, in a range of its own: 12-bit colour may come with 16-bit alpha.
        is_stack: Whether each channel has a scale and a colour of its own.
        has_slices: Whether each value is the brightest of several slices in depth.
        no_data: The value that the file declares to stand for a missing pixel.
        zero_is_white: Whether the picture is stored as its negative.
        orientation: The EXIF orientation that is still to be applied.
        info: Pillow's metadata, such as the colour profile.
    """

    values: np.ndarray
    alpha: np.ndarray | None = None
    is_stack: bool = False
    has_slices: bool = False
    no_data: float | None = None
    zero_is_white: bool = False
    orientation: int = 1
    info: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of_array(cls, values: np.ndarray, **details: Any) -> "Samples":
        """From values of shape (height, width) or (height, width, 1 to 4): grey or colour, with or without alpha."""
        if values.ndim == 2:
            values = values[..., None]
        if values.ndim != 3 or not 1 <= values.shape[2] <= 4:
            raise UnreadableImageError(
                f"an array of shape {values.shape} is not an image: use (height, width) or (height, width, channels)"
            )
        if values.dtype.kind not in "buif":
            raise UnreadableImageError(f"an array of {values.dtype} is not an image: use numbers")
        check_size(values.shape[1], values.shape[0])
        colours = 1 if values.shape[2] < 3 else 3
        return cls(values[..., :colours], values[..., colours:] if values.shape[2] > colours else None, **details)

    def channels(self) -> list["Channel"]:
        """The parts that each have one scale. The three colours of a photo share theirs."""
        count = self.values.shape[2]
        if self.is_stack and count > 1:
            parts = {f"channel {index + 1} of {count}": self.values[..., index, None] for index in range(count)}
        else:
            parts = {"grey" if count == 1 else "colour": self.values}
        return [Channel(name, values, _no_data_in(values, self.no_data)) for name, values in parts.items()]


@dataclass(frozen=True)
class Channel:
    """Values of shape (height, width, 1 or 3) that share a scale, under a name such as "channel 2 of 4"."""

    name: str
    values: np.ndarray
    no_data: float | None = None

    def strips(self, overlap: int = 0) -> Iterator[np.ndarray]:
        """A few rows at a time, since a float copy of a large image would take gigabytes."""
        return (self.values[rows] for rows in strips_of(self.values, overlap))

    def is_no_data(self, strip: np.ndarray) -> np.ndarray:
        if self.no_data is None:
            return np.zeros(strip.shape, bool)
        with np.errstate(over="ignore"):  # the file may declare a value that its own type cannot hold
            found: np.ndarray = strip == self.no_data
        return found

    def is_valid(self, strip: np.ndarray) -> np.ndarray:
        """Which of some of its values are measurements, and not NaN, infinite or the mark for no data."""
        valid = ~self.is_no_data(strip)
        if strip.dtype.kind == "f":
            valid &= np.abs(strip) < min(HUGE, float(np.finfo(strip.dtype).max))
        return valid


def strips_of(values: np.ndarray, overlap: int = 0) -> list[slice]:
    """Runs of rows that cover the array, each with `overlap` rows of the next."""
    rows = max(1, STRIP_VALUES // values[0].size)
    return [slice(top, top + rows + overlap) for top in range(0, max(1, len(values) - overlap), rows)]


def _no_data_in(values: np.ndarray, declared: float | None) -> float | None:
    """The declared mark for no data, or else a customary one that lies far below every other value."""
    if declared is not None or values.dtype.kind not in "if":
        return declared
    lowest = float(np.fmin.reduce(values, axis=None))
    if lowest not in USUAL_NO_DATA:
        return None
    strips = (values[rows] for rows in strips_of(values))
    return None if any(((strip > lowest) & (strip < lowest / 2)).any() for strip in strips) else lowest
