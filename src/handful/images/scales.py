"""The scale from black to white that turns measurements into pixels.

A model finds one scale from its examples and reads every image on it, so that a warmer or brighter image stays
brighter. An image far outside that scale is refused, since clipping would make it look like the examples.
"""

import colorsys
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from PIL import Image, ImageChops

from handful.errors import OutOfScaleError, UnreadableImageError
from handful.images.samples import Channel, Samples, strips_of

USUAL_WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16, 24, 31, 32)]
DIMMEST_PEAK = 1 / 8  # of white; a dimmer image that is seen alone is stretched
STUCK_SHARE = 0.001  # of the values may sit at the type's maximum and count as stuck pixels

# A span is the distance from black to white.
EXTREME_SHARE = 0.1  # of the examples at each end may be strays from another instrument
STRAY_SPANS = 3  # an example that reaches this many spans beyond the others is a stray
LEAST_FILL = 1 / 4  # data that spans this much of a usual range, such as 12 bits, keeps that range
LEAST_NOISE_SPANS = 32  # a channel is stretched no further than leaves its noise faint
FEW_COUNTS = 256  # among values below this, 0 is a measurement too
LEAST_SPAN = 1e-300  # Dividing by less would overflow a float64.
STEPS = 64  # black and white are rounded to about this part of the span, so that one more example seldom moves them
MOST_MEDIAN_VALUES = 1 << 24  # a median of more values is taken over some of the rows

SPOT_SIDE = 3  # pixels; anything thinner may be a sensor's faulty pixels or lines
# An image is out of scale if its spots that lie over this many spans outside cover more than this share of it.
FAR_OUTSIDE = ((1, 0.002), (STRAY_SPANS, 0.0))


class Reading(TypedDict, total=False):
    """How a model reads images, as plain JSON. It is empty for a model whose examples are all ordinary pictures.

    Attributes:
        levels: The values that show as black and as white, for each kind of sample among the examples, such as
            "integer grey" or "float channel 2 of 4".
        reach: The lowest and highest value that several examples reach, for the kinds where that is far outside
            `levels`. Queries may go as far.
        layouts: The channels and slices that the examples have, such as "3 channels" or "grey in slices". Models from
            before this was recorded lack it.
        pages: Set if the grey pages of a TIFF that does not describe them are slices, however few they are.
        alpha: What the examples' TIFFs hold in the sample that they call alpha, if they have one.
        met: Which of "stack" and "raw" are among the examples.
    """

    levels: dict[str, list[float]]
    reach: dict[str, list[float]]
    layouts: list[str]
    pages: Literal["slices"]
    alpha: Literal["channel", "transparency"]
    met: list[str]


# From samples to pixels.


def to_picture(samples: Samples, reading: Reading | None, checked: bool) -> Image.Image:
    """An 8-bit image of mode L, LA, RGB or RGBA. If `checked`, samples far outside the scale are refused."""
    levels = [_eight_bits(channel, reading or {}, checked) for channel in samples.channels()]
    if samples.is_stack:
        levels = [_mixed(levels)]
    if samples.alpha is not None:
        levels.append(_eight_bits(Channel("alpha", samples.alpha), {}, checked=False))
    pixels = levels[0] if len(levels) == 1 else np.concatenate(levels, axis=2)
    del levels  # a large image cannot afford a third copy
    image = Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    if samples.zero_is_white and (samples.is_stack or image.mode == "L"):
        image = ImageChops.invert(image)
    image.info = dict(samples.info)
    return image


def _eight_bits(channel: Channel, reading: Reading, checked: bool) -> np.ndarray:
    """Black becomes 0 and white 255, and what lies beyond is clipped. Missing pixels are black."""
    if channel.values.dtype == np.uint8:
        return channel.values
    black, white = alone = own_range(channel)
    if kind := _scale_for(channel, alone, reading.get("levels", {})):
        black, white = reading["levels"][kind]
        if checked:
            _check_scale(channel, black, white, reading.get("reach", {}).get(kind, (black, white)))
    # The examples of a model without `layouts` were read with the mark for no data as one more value.
    blackens = channel.no_data is not None and (kind is None or "layouts" in reading)
    gain = 255 / (white - black) if white - black > LEAST_SPAN else 0.0
    pixels = np.empty(channel.values.shape, np.uint8)
    for rows in strips_of(pixels):
        strip = np.nan_to_num(channel.values[rows].astype(np.float64), nan=black).clip(black, white)
        if blackens:
            strip[channel.is_no_data(channel.values[rows])] = black
        pixels[rows] = np.rint((strip - black) * gain)
    return pixels


def _mixed(levels: Sequence[np.ndarray]) -> np.ndarray:
    """Show 8-bit channels as microscopists do, each in a colour of its own. All at full level make white.

    Two are magenta and green, three are red, green and blue, and more have hues at equal steps.
    """
    count = len(levels)
    if count <= 2:
        colours = np.array([[1, 1, 1]] if count == 1 else [[1, 0, 1], [0, 1, 0]], np.float32)
    else:
        hues = np.array([colorsys.hsv_to_rgb(index / count, 1, 1) for index in range(count)], np.float32)
        colours = hues / hues.sum(axis=0)
    pixels = np.empty((*levels[0].shape[:2], 3), np.uint8)
    for rows in strips_of(pixels):
        pixels[rows] = np.rint(sum(level[rows] * colour for level, colour in zip(levels, colours, strict=True)))
    return pixels


def own_range(channel: Channel) -> tuple[float, float]:
    """The values to show as black and as white, for an image that is seen alone.

    A file's type says little, since cameras keep 10 or 12 bits in 16. White is the top of the smallest usual range
    that holds the data. Unlike stretching every image, that keeps a darker image darker.
    """
    low, peak = _valid_range(channel)
    if _is_widened(channel):
        return 0, 65535  # so it is dark only where it is meant to be
    whites = [1, *USUAL_WHITES] if channel.values.dtype.kind == "f" else USUAL_WHITES
    white = next((white for white in whites if white >= peak), peak)
    return min(low, 0), white if peak >= white * DIMMEST_PEAK else peak


def _valid_range(channel: Channel) -> tuple[float, float]:
    """The lowest and the highest value, apart from missing pixels and a sensor's few stuck ones."""
    top = np.iinfo(channel.values.dtype).max if channel.values.dtype.kind in "iu" else math.inf
    extremes, stuck = [], 0
    for strip in channel.strips():
        valid = channel.is_valid(strip)
        at_top = valid & (strip == top)
        stuck += int(np.count_nonzero(at_top))
        valid &= ~at_top
        if valid.any():
            rest = strip if valid.all() else strip[valid]
            extremes += [float(rest.min()), float(rest.max())]
    if stuck > STUCK_SHARE * channel.values.size or (stuck and not any(extremes)):
        extremes.append(float(top))
    if not extremes:
        raise UnreadableImageError("every pixel is NaN, infinite or marked as no data")
    return min(extremes), max(extremes)


def _is_widened(channel: Channel) -> bool:
    """Whether 16-bit samples were made from 8-bit ones."""
    kind = channel.values.dtype
    return kind.kind == "u" and kind.itemsize == 2 and not any((strip % 257).any() for strip in channel.strips())


def kind_of(channel: Channel) -> str | None:
    """Its key in `Reading.levels`, or None if it holds the levels of a picture and no measurements."""
    values = channel.values
    if values.dtype in (np.bool_, np.uint8) or (_is_widened(channel) and values.min() != values.max()):
        return None
    return f"{'float' if values.dtype.kind == 'f' else 'integer'} {channel.name}"


def is_picture_scale(black: float, white: float) -> bool:
    """Whether a scale is about a whole usual range, so that the same picture in 8 bits would look alike."""
    return abs(black) <= white / 8 and any(0.75 <= white / usual <= 1.02 for usual in (1, *USUAL_WHITES))


def _scale_for(channel: Channel, alone: tuple[float, float], levels: Mapping[str, Sequence[float]]) -> str | None:
    """The key of the model's scale for these values, or None if they are to be scaled by themselves."""
    kind = kind_of(channel) if levels else None
    if kind is None or kind in levels:
        return kind
    other = next((key for key in (f"integer {channel.name}", f"float {channel.name}") if key in levels), None)
    if other is None:
        return None
    # Another type holds the same counts, as after `astype(float)`, except that pictures also come as floats up to 1.
    black, white = levels[other]
    is_fractions = (alone[1] if channel.values.dtype.kind == "f" else white) <= 1.02
    return None if is_fractions and is_picture_scale(black, white) else other


def _check_scale(channel: Channel, black: float, white: float, reach: Sequence[float]) -> None:
    least, most = float(np.fmin.reduce(channel.values, axis=None)), float(np.fmax.reduce(channel.values, axis=None))
    for spans, share in FAR_OUTSIDE:
        lowest, highest = reach[0] - spans * (white - black), reach[1] + spans * (white - black)
        if lowest <= least and most <= highest:
            return
        below = above = counted = 0
        for strip in channel.strips(overlap=SPOT_SIDE - 1):
            numbers = _measurements(channel, strip)
            counted += int(np.count_nonzero(~np.isnan(numbers)))
            below += int(np.count_nonzero(_over_blocks(np.logical_and, numbers < lowest, SPOT_SIDE)))
            above += int(np.count_nonzero(_over_blocks(np.logical_and, numbers > highest, SPOT_SIDE)))
        if not counted:  # nothing but the zeros of a dead sensor
            below = int(lowest > 0)
        if below + above > share * counted:
            raise OutOfScaleError(
                f"its values lie far {'above' if above > below else 'below'} the scale of the examples, "
                f"which for {channel.name} runs from {black:.7g} to {white:.7g}"
            )


def _measurements(channel: Channel, strip: np.ndarray) -> np.ndarray:
    """As floats, with NaN for missing pixels and for the type's bottom, which fills the corners of a turned frame."""
    valid = channel.is_valid(strip)
    if strip.dtype.kind != "f":
        valid &= strip > np.iinfo(strip.dtype).min
    return np.where(valid, strip.astype(np.float64), np.nan)


def _over_blocks(combine: Callable[[np.ndarray, np.ndarray], np.ndarray], values: np.ndarray, side: int) -> np.ndarray:
    """Combine the values of every square of `side` pixels, such as with `np.minimum`."""
    for _ in range(2):
        count = max(1, len(values) - side + 1)
        values = reduce(combine, (values[start : start + count] for start in range(len(values) - count + 1)))
        values = values.swapaxes(0, 1)
    return values


# From a model's examples to its scale.


class Measure(NamedTuple):
    """One channel of one example.

    Attributes:
        low: The darkest value that a block of 2 by 2 pixels reaches, so that dead pixels and lines set no range.
        high: The brightest, likewise. Saturated pixels do not count.
        spots: The darkest and the brightest value as `_check_scale` sees them, saturated ones included.
        noise: The usual difference between neighbouring pixels.
        alone: Black and white for the image alone.
    """

    low: float
    high: float
    spots: tuple[float, float]
    noise: float
    alone: tuple[float, float]


def measure(channel: Channel) -> Measure | None:
    """None if the channel holds no measurement."""
    alone, values = own_range(channel), channel.values
    some_rows = values[:: math.ceil(values.size / MOST_MEDIAN_VALUES)]

    def unsaturated(strip: np.ndarray, with_zeros: bool) -> np.ndarray:
        numbers = _measurements(channel, strip)
        if strip.dtype.kind != "f":
            numbers[strip == np.iinfo(strip.dtype).max] = np.nan
        if with_zeros:
            numbers[(strip == 0) & channel.is_valid(strip)] = 0
        return numbers

    with_zeros = values.dtype.kind == "u" and _median(unsaturated(some_rows, False)) < FEW_COUNTS
    blocks = [_extremes(unsaturated(strip, with_zeros), 2) for strip in channel.strips(overlap=1)]
    low, high = sorted(_widest(blocks))
    if math.isnan(low) or min(values.shape[:2]) < 2:
        return None
    if low == high:  # only single pixels stand out, as in a count of photons
        high = _widest([_extremes(unsaturated(strip, with_zeros), 1) for strip in channel.strips()])[1]
    spots = [_extremes(_measurements(channel, strip), SPOT_SIDE) for strip in channel.strips(overlap=SPOT_SIDE - 1)]
    noise = _median(np.abs(np.diff(unsaturated(some_rows, with_zeros), axis=1)))
    return Measure(low, high, _widest([(low, high), *spots]), noise, alone)


def _extremes(numbers: np.ndarray, side: int) -> tuple[float, float]:
    """The darkest and the brightest value that a whole square of `side` pixels reaches. NaN if none is complete."""
    brightest, darkest = _over_blocks(np.maximum, numbers, side), _over_blocks(np.minimum, numbers, side)
    return float(np.fmin.reduce(brightest, axis=None)), float(np.fmax.reduce(darkest, axis=None))


def _widest(ranges: Sequence[tuple[float, float]]) -> tuple[float, float]:
    lows, highs = np.array(ranges).T
    return float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))


def _median(numbers: np.ndarray) -> float:
    present = numbers[~np.isnan(numbers)]
    return float(np.median(present)) if present.size else math.nan


def find_levels(measures: Mapping[str, Sequence[Measure]]) -> dict[str, list[float]]:
    """Black and white for each kind of sample. Each channel has its own, since one dye can be far fainter."""
    spans = {kind: _without_strays(measured) for kind, measured in sorted(measures.items())}
    widest = max((high - low for kind, (low, high) in spans.items() if "channel" in kind), default=0)
    levels = {}
    for kind, (low, high) in spans.items():
        (black, white), *others = {measure.alone for measure in measures[kind]}
        if not others and high - low >= LEAST_FILL * (white - black) and "channel" not in kind:
            levels[kind] = [float(black), float(white)]
            continue
        if "channel" in kind:
            noise = float(np.median([measure.noise for measure in measures[kind]]))
            high = max(high, low + min(LEAST_NOISE_SPANS * noise, widest))
        if LEAST_SPAN < high - low < math.inf:
            step = 2.0 ** math.floor(math.log2(high - low) - math.log2(STEPS))
            levels[kind] = [math.floor(low / step) * step, math.ceil(high / step) * step]
    return levels


def _without_strays(measures: Sequence[Measure]) -> tuple[float, float]:
    """From the darkest to the brightest value of all examples but the strays."""
    lows, highs = np.array([(measure.low, measure.high) for measure in measures]).T
    low, high = np.quantile(lows, EXTREME_SHARE, method="lower"), np.quantile(highs, 1 - EXTREME_SHARE, method="higher")
    reach = STRAY_SPANS * (high - low) if high > low else np.inf
    return float(lows[lows >= low - reach].min()), float(highs[highs <= high + reach].max())


def find_reach(measures: Mapping[str, Sequence[Measure]], levels: Mapping[str, list[float]]) -> dict[str, list[float]]:
    """How far outside the scale the examples go, as a rare hot class or a saturated spot does.

    That keeps such examples, and queries like them, from being refused. One example alone does not count, so that a
    file from another instrument cannot turn the check off.
    """
    reach = {}
    for kind, (black, white) in levels.items():
        lows, highs = np.sort([measure.spots for measure in measures[kind]], axis=0).T
        margin, has_two = (white - black) / 2, len(lows) > 1
        low, high = (lows[1], highs[-2]) if has_two else (lows[0], highs[0])
        if low < black - margin or high > white + margin:  # then the most extreme example is one of several
            lowest = lows[0] if low < black - margin else black
            reach[kind] = [float(lowest), float(highs[-1] if high > white + margin else white)]
    return reach
