"""One answer for each file, be it an image or a clip. A clip's frames are encoded beside those of other files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from handful.errors import UnreadableImageError
from handful.features.clips import changing_frames
from handful.features.samples import Features, Sample
from handful.images import ImageInput
from handful.images.clips import open_clip
from handful.model.events import FOLDED, as_decided, joined
from handful.model.model import Model
from handful.model.rule import Prediction

Row = dict[str, Any]
Encode = Callable[[Iterator[Sample]], Iterator[Features]]

COLUMNS = ("moment", "warning")


class FileAnswer:
    """What a model makes of one file.

    Attributes:
        features: Of the image, or of the frame that decided a clip; `prediction` is its prediction.
        row: As `Model.row` gives it. A clip's also has the deciding `moment`, a `warning`, the `clip`'s frame rate and
            sampled moments, and if they were asked for, the rows of the `frames` that were encoded.
    """

    features: Features
    prediction: Prediction
    row: Row

    def __init__(self, model: Model, sample: Sample, detailed: bool, with_frames: bool) -> None:
        self._model, self._sample, self._detailed = model, sample, detailed
        self._is_clip = sample.clip is not None and sample.time is None
        self._about: Row = {"frames": []} if with_frames and self._is_clip else {}
        self._waiting, self._is_read = 0, False

    def samples(self) -> Iterator[Sample]:
        """Those to encode. Each one's features must be given to `add`."""
        if self._is_clip:
            yield from self._frames()
        else:
            self._waiting, self._is_read = 1, True
            yield self._sample

    def _frames(self) -> Iterator[Sample]:
        assert self._sample.clip is not None
        moments = []
        try:
            with open_clip(self._sample.clip) as clip:
                for moment, sample in changing_frames(self._sample.clip, clip):
                    moments.append(moment)
                    if sample:
                        self._waiting += 1
                        yield sample
            self._about["warning"] = clip.warning
        except UnreadableImageError as error:
            self._about["warning"] = str(error) if moments else None
            if not moments:
                self._waiting += 1
                self.add(Features(self._sample, "", error=str(error)))
        if moments:
            self._about["clip"] = {"frame_rate": clip.frame_rate, "moments": moments}
        self._is_read = True

    def add(self, features: Features) -> None:
        self._waiting -= 1
        prediction = self._model.predict(features)
        row = self._model.row(prediction, self._detailed)
        if self._is_clip:
            row["moment"] = features.sample.time
            self._about.get("frames", []).append(row)
            row = joined(self._model, self.row, row) if hasattr(self, "row") else row
        if row.get("moment", features.sample.time) == features.sample.time:
            self.features, self.prediction = features, prediction
        self.row = row

    @property
    def is_done(self) -> bool:
        return self._is_read and not self._waiting

    def finished(self) -> "FileAnswer":
        if len(self._about.get("clip", {}).get("moments", ())) > 1:  # If one frame stands for all, nothing has moved.
            self.row = joined(self._model, self.row, self.row)
        self.row = self.row | self._about
        if any(name in self.row for name in FOLDED):
            self.prediction = as_decided(self.prediction, self.row)
        return self


def answer_files(
    model: Model,
    files: Iterable[Sample | ImageInput],
    detailed: bool = False,
    with_frames: bool = False,
    encode: Encode | None = None,
) -> Iterator[FileAnswer]:
    """The answers in order. No clip is held in memory, however long it is.

    Args:
        encode: In place of the featurizer's `features_of_all`, which uses every core and the cache.
    """
    unfinished: deque[FileAnswer] = deque()
    owners: deque[FileAnswer] = deque()

    def samples() -> Iterator[Sample]:
        for file in files:
            unfinished.append(answer := FileAnswer(model, Sample.of(file), detailed, with_frames))
            for sample in answer.samples():
                owners.append(answer)
                yield sample

    for features in (encode or model.query_featurizer.features_of_all)(samples()):
        owners.popleft().add(features)
        while unfinished and unfinished[0].is_done:
            yield unfinished.popleft().finished()
    yield from (answer.finished() for answer in unfinished)


def answer_file(model: Model, file: ImageInput, detailed: bool = False, with_frames: bool = False) -> FileAnswer:
    """On the calling thread, and without the cache."""
    (answer,) = answer_files(
        model, [file], detailed, with_frames, lambda all: map(model.query_featurizer.features_of, all)
    )
    return answer


def frame_rows(row: Row) -> Iterator[Row]:
    """A row for each sampled frame of a clip, where an unchanged frame repeats the answer before it; or an image's."""
    if not row.get("clip"):
        yield row
        return
    encoded, latest = {frame["moment"]: frame for frame in row["frames"]}, row
    for moment in row["clip"]["moments"]:
        latest = encoded.get(moment, latest)
        yield row | latest | {"path": row["path"], "moment": moment}
