"""Which images on the page form an event, as for `predict --per event`, and which frame answers for each."""

from collections import Counter, defaultdict
from functools import lru_cache, partial, reduce
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from handful.groups.signatures import records_of
from handful.images.clips import split_frame_name
from handful.model.decisions import NO_LABEL
from handful.model.events import Taken, camera_folder, find_events, joined
from handful.model.groups import signature_matrix
from handful.model.model import Model
from handful.review.library import Images, Snapshot
from handful.review.sorting import Sorted

View = dict[str, Any]


class Events:
    """Times come from the signatures. A photo without a time is in no event, and a clip without one stands alone.

    Attributes:
        members: The ids of each event's images, in order of time.
        views: By id: its event's `title`, its `place` among all images in order of event and time, its `second` in the
            event, and whether that is `oneClip`.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        source, ids = snapshot.source, snapshot.images.ids
        records = records_of(signature_matrix(source))
        times, cameras = records["time"].tolist(), records["camera"].tolist()
        frames: dict[tuple[str, int], list[tuple[float, int]]] = defaultdict(list)
        for row in np.flatnonzero(source.readable).tolist():
            name, moment = split_frame_name(snapshot.title(row))
            if times[row] or moment is not None:
                frames[name, row if moment is None else -1].append((times[row] or moment or 0.0, row))

        def taken(name: str, own: list[tuple[float, int]]) -> Taken:
            (start, row), (end, _) = min(own), max(own)
            was = NO_LABEL if row >= snapshot.images.copies.start else str(source.labels[row])
            camera = str(cameras[row] or "")  # a checksum of its name
            return Taken(times[row] or None, end - start, camera_folder(name, was), camera)

        names, rows = list(frames), list(frames.values())
        files = [taken(name, own) for (name, _), own in frames.items()]
        self.members: list[list[str]] = []
        self.views: dict[str, View] = {}
        titles: Counter[str] = Counter()
        for event in find_events(files):
            first, (name, photo) = files[event[0]], names[event[0]]
            is_one_clip = len(event) == 1 and photo < 0
            place = name if is_one_clip else first.folder.strip(".")
            title = " · ".join(filter(None, [first.clock(), place]))
            titles[title] += 1  # Two cameras in one folder may fire in the same second.
            title += f" ({titles[title]})" * (titles[title] > 1)
            moments = sorted(frame for index in event for frame in rows[index])
            self.members.append([ids[row] for _, row in moments])
            start = moments[0][0] - (split_frame_name(snapshot.title(moments[0][1]))[1] or 0)
            for time, row in moments:
                view = {"title": title, "place": len(self.views), "second": round(time - start, 1)}
                self.views[ids[row]] = view | {"oneClip": is_one_clip}


_events: WeakKeyDictionary[Images, Events] = WeakKeyDictionary()


def event_views(snapshot: Snapshot, model: Model | None, answered: Sorted) -> dict[str, View]:
    """What the tiles of images in an event say of it. The frame that `leads` has the event's answer."""
    if snapshot.images not in _events:
        _events[snapshot.images] = Events(snapshot)
    return _views(_events[snapshot.images], model, answered)


@lru_cache(maxsize=1)
def _views(events: Events, model: Model | None, answered: Sorted) -> dict[str, View]:
    views: dict[str, View] = {id: {"event": view} for id, view in events.views.items()}
    if model is None:
        return views
    for members in events.members:
        rows = [model.row(answered.answers[id]) | {"id": id} for id in members if id in answered.answers]
        if rows:
            views[reduce(partial(joined, model), rows)["id"]]["leads"] = True
    return views
