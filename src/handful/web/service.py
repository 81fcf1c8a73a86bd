"""What `handful serve` does apart from HTTP: it answers, keeps account of its answers, and follows the model file."""

import gc
import hashlib
import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image

from handful.errors import HandfulError
from handful.features.samples import Sample
from handful.images.thumbnails import as_jpeg, data_address, small_picture
from handful.metrics.description import describe
from handful.metrics.drift import RecentDrift
from handful.model.clips import COLUMNS as CLIP_COLUMNS
from handful.model.clips import answer_file
from handful.model.model import Model
from handful.model.rule import Prediction
from handful.report.listing import rounded
from handful.web.guards import Outcome
from handful.web.keeping import KeptImages, reason_to_keep
from handful.web.monitoring import AnswerLog, Metrics

PICTURE_SIDE = 640
POLL_SECONDS = 0.2
RETRY_SECONDS = 60  # after a model file was refused, since the cause may lie elsewhere, such as in a download

Record = dict[str, Any]

logger = logging.getLogger(__name__)


class ReadyModel:
    """A model that has answered a trial image, with what belongs to it alone.

    Attributes:
        file_hash: The SHA-256 of its file. Unlike the fingerprint, it also changes with the options and the rate.
    """

    def __init__(self, model: Model, file_hash: str | None = None) -> None:
        self.model, self.file_hash = model, file_hash
        self.description = describe(model)
        self.fingerprint: str = self.description["fingerprint"]
        self.drift = RecentDrift(model)
        model.query_featurizer.start()
        self.predict(as_jpeg(Image.radial_gradient("L").convert("RGB")))

    def predict(self, content: bytes) -> Prediction:
        """No cache is used, so nothing of the image stays."""
        return self.model.predict(self.model.query_featurizer.features_of(content))

    def pictures(self, sample: Sample, prediction: Prediction, shown: Sequence[str]) -> Record:
        """Data URLs of the `picture` as the model saw it, and of the task's `drawing` over it, or None."""
        model, pictures = self.model, {}
        if shown and not prediction.error:
            image = sample.decoded.picture if sample.decoded else sample.image
            pictures["picture"] = small_picture(image, PICTURE_SIDE, model.featurizer.reading)
            if model.task.drawn and "drawing" in shown:
                pictures["drawing"] = model.task.draw(model, prediction.outputs, pictures["picture"].copy())
        return {name: data_address(as_jpeg(pictures[name])) if name in pictures else None for name in shown}


class Service:
    """Any thread may answer. A failure of the log or of the kept images is reported, and never costs an answer.

    Attributes:
        current: A request reads this once, so that one model answers all of its images.
    """

    def __init__(self, current: ReadyModel, log: AnswerLog | None = None, kept: KeptImages | None = None) -> None:
        self.metrics = Metrics()
        self._log, self._kept = log, kept
        self._lock = threading.Lock()
        self._tally: Counter[str] = Counter()
        self._problems: dict[str, str] = {}
        self._use(current)
        self.metrics.drift.set_function(lambda: self.current.drift.drifted)
        self.metrics.unknown_share.set_function(lambda: self.status()["drift"]["unknown_share"])
        self.metrics.kept_bytes.set_function(lambda: kept.size if kept else 0)

    # Answers

    def answer(self, ready: ReadyModel, shown: Sequence[str], name: str, content: bytes) -> list[Record]:
        """One image's records, which share an id. The first has the pictures that `shown` names."""
        started = time.perf_counter()
        model, found = ready.model, answer_file(ready.model, content)
        row = found.row | {"path": name}
        columns = [*model.columns, *(CLIP_COLUMNS if "moment" in row else ())]
        answer = {"id": secrets.token_hex(12), "fingerprint": ready.fingerprint}
        records = [rounded(one, columns) | answer for one in model.task.records(row)]
        pictures = ready.pictures(found.features.sample, found.prediction, shown)
        self._account_for(
            ready, row, records, content, "" if "moment" in row else found.features.key, time.perf_counter() - started
        )
        return [records[0] | pictures, *records[1:]]

    def _account_for(
        self, ready: ReadyModel, row: Record, records: list[Record], content: bytes, key: str, seconds: float
    ) -> None:
        task = ready.model.task
        with self._lock:
            self._tally[task.outcomes[task.outcome(row)]] += 1
            had_drifted = ready.drift.drifted
            ready.drift.add(row)
            news = ready.drift.result() if ready.drift.drifted != had_drifted else None
        if news:
            logger.warning(news.reason if news.drifted else "The recent images are like the examples again.")
        key = key or hashlib.sha256(content).hexdigest()
        more = {"image_sha256": key, "model_sha256": ready.file_hash, "seconds": round(seconds, 4)}
        if self._kept:
            reason = next(filter(None, map(reason_to_keep, records)), None)
            more["kept"] = self._keep(self._kept, content, key, reason)
        for record in records:
            self.metrics.count_answer(record)
        self._write("answer", *(record | more for record in records))

    def observe(self, outcome: Outcome) -> None:
        self.metrics.count_request(outcome.code)
        if outcome.code < 400:
            self.metrics.latency.observe(outcome.seconds)
        else:
            self._write("error", {"code": outcome.code, "detail": outcome.detail})

    def status(self) -> Record:
        with self._lock:
            ready = self.current
            tally = dict.fromkeys(ready.model.task.outcomes.values(), 0) | self._tally
            state = {"fingerprint": ready.fingerprint, "answers": tally, "drift": asdict(ready.drift.result())}
            return state | {"problems": dict(self._problems), "keeps_images": self._kept is not None}

    # The model

    def switch_to(self, ready: ReadyModel) -> None:
        self._use(ready)
        self.metrics.reloads.labels("switched").inc()
        self._report("model", None)
        logger.info("The model file was replaced: now serving %s.", ready.fingerprint)

    def refuse_model(self, cause: str) -> None:
        self.metrics.reloads.labels("refused").inc()
        detail = f"The new model file was refused, and {self.current.fingerprint} goes on answering. {cause}"
        self._report("model", detail)
        self._write("error", {"code": None, "detail": detail})

    def _use(self, ready: ReadyModel) -> None:
        self.current = ready
        self.metrics.model.clear()
        self.metrics.model.labels(ready.fingerprint).set(1)

    # Files

    def _keep(self, kept: KeptImages, content: bytes, key: str, reason: str | None) -> str | None:
        try:
            file = kept.offer(content, key, reason)
        except (OSError, HandfulError) as error:
            self.metrics.lost.labels("keep").inc()
            self._report("keep", f"Images are not being kept: {_cause(error)}.")
            return None
        if file is None:
            return None
        self._report("keep", None)
        return file.relative_to(kept.path).as_posix()

    def _write(self, event: str, *lines: Record) -> None:
        if self._log is None:
            return
        try:
            self._log.append(event, lines)
        except OSError as error:
            self.metrics.lost.labels("log").inc(len(lines))
            self._report("log", f"Answers are not being logged: {_cause(error)}.")
        else:
            self._report("log", None)

    def _report(self, part: str, problem: str | None) -> None:
        """A problem is printed when it begins and when it ends, and shows in the status and the metrics in between."""
        if problem is None and not self._problems:
            return
        with self._lock:
            if self._problems.get(part) == problem:
                return
            self._problems.pop(part, None)
            self._problems |= {part: problem} if problem else {}
            self.metrics.failing.labels(part).set(problem is not None)
        if problem:
            logger.error(problem)
        elif part != "model":
            logger.info("--%s works again.", part)


class ModelFollower:
    """Loads a model file, and again whenever it has been replaced.

    It polls, because that also sees a changed link and a file on a network drive.
    """

    def __init__(self, path: Path, load: Callable[[Path], Model]) -> None:
        self._path, self._load = path, load
        self._loaded: object = None

    def load(self) -> ReadyModel:
        """Raises whatever makes the file unusable."""
        while True:
            self._loaded = self._stamp()
            model = self._load(self._path)
            with self._path.open("rb") as file:
                file_hash = hashlib.file_digest(file, "sha256").hexdigest()
            if self._stamp() == self._loaded:  # Otherwise the hash may be that of the next file.
                return ReadyModel(model, file_hash)

    @contextmanager
    def following(self, service: Service) -> Iterator[None]:
        stop = threading.Event()
        threading.Thread(target=self._follow, args=(service, stop), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _follow(self, service: Service, stop: threading.Event) -> None:
        seen, retry_at = self._loaded, None
        while not stop.wait(POLL_SECONDS):
            before, seen = seen, self._stamp()
            is_retry = seen == self._loaded
            if seen != before or (is_retry and not (retry_at and time.monotonic() > retry_at)):
                continue  # It is still being written, or there is nothing new.
            try:
                service.switch_to(self.load())
                retry_at = None
            except Exception as error:  # Whatever is wrong with the new model, the old one must go on.
                retry_at = time.monotonic() + RETRY_SECONDS
                if not is_retry and self._stamp() == self._loaded:
                    service.refuse_model(str(error) or type(error).__name__)
            gc.collect()  # The old model's encoder holds hundreds of megabytes.

    def _stamp(self) -> object:
        try:
            status = self._path.stat()
        except OSError:
            return "missing"
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _cause(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).removesuffix(".")
