"""What capture times say: which photos form a burst, and which were taken too far apart to be shots of one object.

A burst is a run of one camera's photos that is set apart by much longer pauses. Nearness in time is no proof by itself.
A whole class may be photographed in one session, a conveyor brings a new part every second, and some programs stamp
all files alike. None of those has a pause around each object, so none makes a burst.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

GAP_LIMITS = (0.25, 0.5, 1, 2, 3, 5, 8, 15)  # seconds; runs are sought at each of these paces
QUICK = 3  # seconds: too few to put one object down and frame the next
PAUSE = 3  # times a run's longest gap, before and after it
MOST_OF_CLASS = 0.8  # a quick run that holds more of its class is a session
MOST_OF_CLASS_IF_SLOW = 0.5
LONGEST_SHORT_RUN = 12  # photos; a longer run is a burst only if its photos also look unusually alike
LONGEST_TRIGGER = 5  # photos; so few, a second apart at most, come from one trigger, whatever their labels
ONE_LABEL = 2 / 3  # of a run must share a label: one shot may be misfiled, but a mixture is a tray of objects
LONGEST_PAUSE = 600  # seconds between two shots of one object
LONGEST_PAUSE_IF_STILL = 60  # the same for a camera that has not moved, which matches its own background at any time

Periods = dict[int, tuple[float, float]]
"""For each camera, the first and the last capture time of some photos."""


def bursts(records: np.ndarray, units: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each burst, in order of time. One burst may lie within another."""
    class_sizes = np.bincount(labels)
    for run, longest_gap in runs(records):
        label = np.bincount(labels[run]).argmax()
        held = np.count_nonzero(labels[run] == label)
        is_one_trigger = len(run) <= LONGEST_TRIGGER and 0 < np.ptp(records["time"][run]) < len(run)
        if is_one_trigger:
            yield run
        elif held >= ONE_LABEL * len(run):
            is_quick, is_short = longest_gap <= QUICK, len(run) <= LONGEST_SHORT_RUN
            if held > (MOST_OF_CLASS if is_quick else MOST_OF_CLASS_IF_SLOW) * class_sizes[label]:
                continue
            classmates = np.setdiff1d(np.flatnonzero(labels == label), run)
            if (is_quick and is_short) or (
                (is_quick or is_short) and _more_alike_than_classmates(units[run], units[classmates])
            ):
                yield run


def periods_of(records: np.ndarray) -> list[Periods]:
    """Each photo's own moment, or nothing if it has no capture time."""
    stamps = zip(records["camera"].tolist(), records["time"].tolist(), strict=True)
    return [{camera: (time, time)} if time else {} for camera, time in stamps]


def joined_periods(first: Periods, second: Periods) -> Periods:
    both = first | second
    for camera in first.keys() & second.keys():
        both[camera] = min(first[camera][0], second[camera][0]), max(first[camera][1], second[camera][1])
    return both


def too_far_apart(first: Periods, second: Periods, still: bool = False) -> bool:
    """Whether a camera paused too long between two sets of photos. Different cameras' clocks cannot be compared."""
    if not (first and second):
        return False
    pauses = (
        max(first[camera][0] - second[camera][1], second[camera][0] - first[camera][1])
        for camera in first.keys() & second.keys()
    )
    return max(pauses, default=0) > (LONGEST_PAUSE_IF_STILL if still else LONGEST_PAUSE)


def quick_successions(records: np.ndarray, labels: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of classmates that one camera took within moments of each other, in a burst or not."""
    pairs = []
    for rows in _by_camera(records):
        gaps = np.diff(records["time"][rows])
        quick = (gaps > 0) & (gaps <= QUICK) & (labels[rows[:-1]] == labels[rows[1:]])
        pairs += list(zip(rows[:-1][quick].tolist(), rows[1:][quick].tolist(), strict=True))
    return pairs


def runs(records: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Each run of two or more photos that pauses set apart, as its rows and its longest gap in seconds."""
    for rows in _by_camera(records):
        times = records["time"][rows]
        tick = 0.01 if (times % 1).any() else 1.0  # of the clock; photos with one time may be this far apart
        gaps = np.diff(times, prepend=-np.inf, append=np.inf).clip(min=tick)  # before each photo, and after the last
        spans: set[tuple[int, int]] = set()
        for limit in GAP_LIMITS:
            cuts = np.flatnonzero(gaps > limit).tolist()
            spans.update(pairwise(cuts))
        for start, stop in sorted(spans):
            if stop - start > 1 and min(gaps[start], gaps[stop]) >= PAUSE * (longest := gaps[start + 1 : stop].max()):
                yield rows[start:stop], float(longest)


def _by_camera(records: np.ndarray) -> list[np.ndarray]:
    """Each camera's rows, in order of time."""
    rows = np.lexsort((records["time"], records["camera"]))
    rows = rows[records["time"][rows] != 0]
    return np.split(rows, np.flatnonzero(np.diff(records["camera"][rows])) + 1)


def _more_alike_than_classmates(run: np.ndarray, classmates: np.ndarray) -> bool:
    """Whether the run's photos are nearer to each other than to three quarters of the rest of their class."""
    within = (run @ run.T)[np.triu_indices(len(run), 1)]
    return bool(np.median(within) > np.quantile(run @ classmates.T, 0.75))
