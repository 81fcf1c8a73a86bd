"""The HTTP API of `handful serve`."""

from typing import Any, get_type_hints

from fastapi import Depends, FastAPI, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field, create_model

from handful.images.thumbnails import as_jpeg, data_address, small_picture
from handful.metrics.description import describe
from handful.model.model import Model
from handful.model.rule import Prediction
from handful.report.listing import rounded
from handful.web.application import Json, new_app, serve_page
from handful.web.guards import DEFAULT_QUEUE, MAX_REQUEST_BYTES, PAGES, Queue
from handful.web.listening import Access
from handful.web.uploads import UploadWorkers

PICTURE_SIDE = 640
REFUSALS = {
    400: "The multipart body is malformed, or has over 1,000 files.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin header is foreign.",
    408: "The upload stalled.",
    413: f"The request is over {MAX_REQUEST_BYTES / 1e6:g} MB.",
    422: "The request holds no image.",
    503: "The queue is full; see Retry-After.",
}


class Refusal(BaseModel):
    detail: str = Field(description="The cause and the cure.")


def _record(model: Model, name: str, prediction: Prediction) -> dict[str, Any]:
    return rounded(model.row(prediction) | {"path": name}, model.columns)


def _pictures(model: Model, content: bytes, prediction: Prediction) -> dict[str, str]:
    """The image as the model saw it and, where the task draws, under its heat map."""
    if prediction.error:
        return {"picture": ""}
    pictures = {"picture": small_picture(content, PICTURE_SIDE, model.featurizer.reading)}
    if model.task.drawn:
        pictures["heatmap"] = model.task.draw(model, prediction.outputs, pictures["picture"])
    return {name: data_address(as_jpeg(picture)) for name, picture in pictures.items()}


def _answer_type(model: Model) -> Any:
    """What `POST /predict` answers, for the OpenAPI description."""
    types = get_type_hints(model.task.prediction)
    columns: dict[str, Any] = {name: (types[name], ...) for name in model.columns}
    return list[create_model(model.task.prediction.__name__, **columns)]  # type: ignore[misc]


def create_api(model: Model, access: Access, queue: int = DEFAULT_QUEUE) -> FastAPI:
    encoder = model.featurizer.network
    description, workers = describe(model), UploadWorkers()
    encoder.start()
    app = new_app(access, Queue(queue), summary="Classifies images, and says when one is of no known class.")
    token = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # for OpenAPI; the guard checks it

    def record(name: str, content: bytes) -> dict[str, Any]:
        return _record(model, name, model.predict(model.featurizer.features_of(content)))

    def record_with_picture(name: str, content: bytes) -> dict[str, Any]:
        prediction = model.predict(model.featurizer.features_of(content))
        return _record(model, name, prediction) | _pictures(model, content, prediction)

    @app.post(
        "/predict",
        operation_id="predict",
        response_model=_answer_type(model),
        responses={status: {"model": Refusal, "description": text} for status, text in REFUSALS.items()},
        dependencies=token,
    )
    async def predict(request: Request, name: str = "") -> Json:
        """One record a file, in order. An unreadable file gets a record with the status `error`."""
        async with workers.received(request, name) as files:
            return Json(await workers.map(record, files, request))

    @app.get("/model", operation_id="model", response_model=dict[str, Any], dependencies=token)
    async def describe_model() -> Json:
        """The classes and the settings, as from `handful info --format json`."""
        return Json(description)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, however full the queue is. It needs no token."""
        return {"status": "ok"}

    @app.post("/look", include_in_schema=False)
    async def look(request: Request) -> Json:
        """For the page alone: a browser cannot show every format, or turn every image as the model does."""
        async with workers.received(request) as files:
            return Json(await workers.map(record_with_picture, files, request))

    serve_page(app, "bench", *PAGES)
    return app
