"""Bursts in capture times: runs of one camera's photos that are set apart by much longer pauses.

Time is evidence and not proof. A whole class may be photographed in one sitting, a conveyor brings a new part every
second, and some programs stamp all files alike. None of those has a pause around each thing, so none makes a burst.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

GAP_LIMITS = (0.25, 0.5, 1, 2, 3, 5, 8, 15)  # seconds; runs are sought at each of these paces
QUICK = 3  # seconds: too few to put one thing down and frame the next
PAUSE = 3  # times a run's longest gap, before and after it
MOST_OF_CLASS = 0.8  # a quick run that holds more of its class is a sitting
MOST_OF_CLASS_IF_SLOW = 0.5
LONGEST_SLOW_RUN = 12  # photos
ONE_LABEL = 2 / 3  # of a run must share a label: one shot may be misfiled, but a mixture is a tray of things


def bursts(records: np.ndarray, units: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each burst, in order of time. One burst may lie within another."""
    class_sizes = np.bincount(labels)
    for run, longest_gap in runs(records):
        label = np.bincount(labels[run]).argmax()
        held = np.count_nonzero(labels[run] == label)
        if held < ONE_LABEL * len(run):
            continue
        if longest_gap <= QUICK:
            is_burst = held <= MOST_OF_CLASS * class_sizes[label]
        else:
            is_short = held <= min(MOST_OF_CLASS_IF_SLOW * class_sizes[label], LONGEST_SLOW_RUN)
            classmates = np.setdiff1d(np.flatnonzero(labels == label), run)
            is_burst = is_short and _more_alike_than_classmates(units[run], units[classmates])
        if is_burst:
            yield run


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
