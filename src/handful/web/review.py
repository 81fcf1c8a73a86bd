"""The review server. Its routes serve the page that ships with them, and are no public interface."""

import secrets
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, cast, get_args

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from handful.errors import InputError
from handful.images.thumbnails import as_jpeg, small_picture, thumbnail
from handful.review.actions import GONE, Action, Sent
from handful.review.boxes.actions import BoxAction
from handful.review.boxes.exporting import BoxFormat, data_set
from handful.review.boxes.session import BoxSession
from handful.review.details import details_of, predicted
from handful.review.exporting import write_archive, write_corrected_archive, write_corrected_table
from handful.review.following import View
from handful.review.library import Snapshot
from handful.review.refitting import Refitter
from handful.review.session import Session
from handful.review.sorting import look_alikes_of
from handful.web.application import Json, new_app, serve_page
from handful.web.listening import Access
from handful.web.uploads import UploadWorkers

WAIT_SECONDS = 2  # for news, before the page must ask again
SMALL_SIDE, LARGE_SIDE = 256, 1600
SIDES = {"small": SMALL_SIDE, "large": LARGE_SIDE, "full": 6400}  # the last is for zooming in on boxes
LASTING = {"Cache-Control": "private, max-age=86400, immutable"}  # an id follows the content


@dataclass(frozen=True)
class About:
    """The source: its name, notes on what was left out, and whether its files vanish with the server."""

    name: str
    notes: list[str]
    is_unpacked: bool = False


def create_review(session: Session, about: About, secret: str) -> FastAPI:
    ledger, pipeline = session.ledger, session.ledger.library.pipeline

    def write_table(file: Path) -> None:
        if about.is_unpacked:
            raise InputError("A table cannot name images that lie in an archive: export the images.")
        write_corrected_table(ledger.snapshot, pipeline, file, absolute=True)

    def write_images(file: Path) -> None:
        write_corrected_archive(ledger.snapshot, pipeline, file)

    task = pipeline.task
    asks = {"decisions": task.decisions, "maps": bool(task.drawn), "new_class": task.new_class_words}
    kind = {"loose": not ledger.began_with_labels, "task": asks, "opens": session.first_screen}
    exports = _exports({"corrected.csv": write_table, "corrected.zip": write_images})
    state = _state(session, Action, about, kind)
    return _application(secret, state, _new_images(session), _images(session.refitter), exports)


def create_box_review(session: BoxSession, about: About, secret: str) -> FastAPI:
    def write(format: BoxFormat, file: Path) -> None:
        write_archive(data_set(session.ledger.snapshot, session.ledger.pipeline.options, format), file)

    exports = _exports({f"{format}.zip": partial(write, format) for format in get_args(BoxFormat)})
    state = _state(session, BoxAction, about, {"boxes": True, "task": {"new_class": ""}, "opens": "draw"})
    return _application(secret, state, _frames(session), exports)


def _application(secret: str, *routers: APIRouter) -> FastAPI:
    app = new_app(Access(secret=secret), openapi_url=None)
    for router in routers:
        app.include_router(router, prefix="/api")
    serve_page(app, "review", "/")
    return app


def _state(session: Session | BoxSession, action_type: type[Sent], about: About, kind: View) -> APIRouter:
    """`kind` tells the page which screens to show. `after` is the version of the state that the page has."""
    router, refitter, feed = APIRouter(), session.refitter, session.feed

    @router.get("/about")
    def describe() -> Json:
        files = {"decisions": str(session.ledger.file), "output": refitter.output and str(refitter.output.path)}
        return Json({"review": feed.review, "name": about.name, "notes": about.notes} | files | kind)

    @router.get("/state")
    def state(after: int = 0) -> Json:
        refitter.wait(after, WAIT_SECONDS)
        return Json(feed.since(after))

    @router.post("/actions")
    def act(action: action_type, after: int = 0) -> Json:  # type: ignore[valid-type]
        if cast(Sent, action).review not in (None, feed.review):
            raise InputError("This address now serves the review of another source: reload the page.")
        said = session.act(action)
        return Json(feed.since(after) | {"said": said})

    @router.post("/model/replace")
    def replace_model(after: int = 0) -> Json:
        refitter.replace_output()
        return Json(feed.since(after))

    return router


def _new_images(session: Session) -> APIRouter:
    router, workers = APIRouter(), UploadWorkers()
    inbox, refitter, feed = session.inbox, session.refitter, session.feed

    @router.post("/new")
    async def upload(request: Request) -> Json:
        async with workers.received(request) as files:
            images = await workers.map(inbox.embed, files, request)
        causes = await run_in_threadpool(inbox.take, [file.name for file in files], images)
        return Json({"causes": causes, "version": refitter.version})

    @router.get("/new/left-out")
    def left_out() -> Json:
        return Json([{"name": name, "cause": cause} for name, cause in inbox.left_out])

    @router.post("/new/clear")
    def clear(after: int = 0) -> Json:
        inbox.forget_dropped()
        return Json(feed.since(after))

    return router


def _images(refitter: Refitter) -> APIRouter:
    """No route takes a path: files are reached only through the ids of the images."""
    router, pipeline = APIRouter(), refitter.ledger.library.pipeline

    def find(id: str) -> tuple[Snapshot, int]:
        snapshot = refitter.ledger.snapshot
        if id not in snapshot.images.row_of:
            raise HTTPException(404, GONE)
        return snapshot, snapshot.images.row_of[id]

    @lru_cache(maxsize=4_000)
    def small(id: str, path: Path) -> bytes:
        return thumbnail(path, SMALL_SIDE, pipeline.featurizer.reading)

    @router.get("/images/{id}")
    def details(id: str) -> Json:
        return Json(details_of(*find(id), refitter))

    @router.get("/images/{id}/look-alikes")
    def look_alikes(id: str) -> Json:
        return Json(look_alikes_of(*find(id), pipeline.featurizer.spaces))

    @router.get("/pictures/{id}")
    def picture(id: str, size: Literal["small", "large"] = "small") -> Response:
        snapshot, row = find(id)
        path = snapshot.table.paths[row]
        content = small(id, path) if size == "small" else thumbnail(path, LARGE_SIDE, pipeline.featurizer.reading)
        return Response(content, headers=LASTING, media_type="image/jpeg")

    @router.get("/heatmaps/{id}")
    def heatmap(id: str) -> Response:
        snapshot, row = find(id)
        model = refitter.newest().model
        if not (model and model.task.drawn):
            raise HTTPException(404, "Only a model that inspects parts has heat maps.")
        path = snapshot.table.paths[row]
        drawn = model.task.draw(
            model, predicted(model, snapshot, row).outputs, small_picture(path, LARGE_SIDE, pipeline.featurizer.reading)
        )
        return Response(as_jpeg(drawn), media_type="image/jpeg")

    return router


def _frames(session: BoxSession) -> APIRouter:
    """As for whole images, no route takes a path."""
    router, frames = APIRouter(), session.ledger.frames

    def find(id: str) -> int:
        if id not in frames.place_of:
            raise HTTPException(404, GONE)
        return frames.place_of[id]

    @router.get("/proposals/{id}")
    def proposals(id: str) -> Json:
        return Json(session.refitter.proposals(find(id)))

    @router.get("/pictures/{id}")
    def picture(id: str, size: Literal["small", "large", "full"] = "small") -> Response:
        content = thumbnail(frames.listed[find(id)].path, SIDES[size])
        return Response(content, headers=LASTING, media_type="image/jpeg")

    return router


def _exports(writers: Mapping[str, Callable[[Path], None]]) -> APIRouter:
    """An export is made whole and then fetched, because once a download has begun no error can be told."""
    router, scratch = APIRouter(), tempfile.TemporaryDirectory(prefix="handful-export-", ignore_cleanup_errors=True)
    ready: dict[tuple[str, str], Path] = {}

    @router.post("/exports/{name}")
    def make(name: str) -> Json:
        if name not in writers:
            raise HTTPException(404, "There is no such export.")
        token = secrets.token_hex(8)
        try:
            writers[name](file := Path(scratch.name, token))
        except OSError as error:
            raise InputError(f"It could not be written ({error.strerror}): use handful review --export.") from error
        ready[token, name] = file
        return Json({"url": f"api/exports/{token}/{name}"})

    @router.get("/exports/{token}/{name}")
    def fetch(token: str, name: str) -> Response:
        if (token, name) not in ready:
            raise HTTPException(404, "That export has been fetched already: export again.")
        file = ready.pop((token, name))
        return FileResponse(file, filename=name, background=BackgroundTask(file.unlink))

    return router
