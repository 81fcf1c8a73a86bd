"""The HTTP API of `handful serve`."""

from functools import partial
from itertools import chain
from typing import Annotated, Any, Literal, get_type_hints

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import generate_latest
from pydantic import BaseModel, Field, create_model

from handful.metrics.drift import WINDOW, Drift
from handful.model.model import Model
from handful.web.application import Json, new_app, serve_page
from handful.web.guards import DEFAULT_QUEUE, MAX_REQUEST_BYTES, PAGES, Queue
from handful.web.listening import Access
from handful.web.service import ReadyModel, Service
from handful.web.uploads import MOST_FILES, UploadWorkers

PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
REFUSALS = {
    400: f"The body is malformed or cut off, or has over {MOST_FILES:,} files.",
    401: "The token is missing or wrong.",
    403: "The Host or Origin header is foreign, or a proxy forwarded the request to a server without a token.",
    408: "The upload stalled or was too slow.",
    413: f"The request is over {MAX_REQUEST_BYTES / 1e6:g} MB.",
    422: "The request holds no image, gives an address in place of one, or has a wrong parameter.",
    500: "The server failed, and has logged why.",
    503: "The queue is full, or the server is stopping; see Retry-After.",
}

BINARY = {"type": "string", "format": "binary"}
ENCODED = {"type": "string", "description": "An image file as base64, or as a data URL."}
NAMED = {"type": "object", "properties": {"image": ENCODED, "name": {"type": "string"}}, "required": ["image"]}
SEVERAL = {
    "type": "object",
    "properties": {"images": {"type": "array", "items": {"oneOf": [ENCODED, NAMED]}}},
    "required": ["images"],
}
FORM = {
    "type": "object",
    "properties": {"files": {"type": "array", "items": BINARY}},
    "description": "File parts of any other name count too.",
}
BODIES = {
    "multipart/form-data": FORM,
    "application/json": {"anyOf": [NAMED, SEVERAL]},
    "application/x-www-form-urlencoded": {"type": "object", "properties": {"image": ENCODED}},
    "application/octet-stream": BINARY,
    "image/*": BINARY,
}
Shown = Literal["drawing", "picture"]


class Refusal(BaseModel):
    detail: str = Field(description="The cause and the cure.")


class Pictures(BaseModel):
    """Those that `show` asks for, as data URLs of small JPEGs. One that does not exist is null."""

    drawing: str | None = Field(None, description="The image under its heat map or its boxes.")
    picture: str | None = Field(None, description="The image as the model saw it.")


class ServerStatus(BaseModel):
    fingerprint: str = Field(description="Of the model that is answering.")
    answers: dict[str, int] = Field(description="How many answers of each kind were given since the start.")
    drift: Drift = Field(description=f"Over this model's latest {WINDOW} images.")
    problems: dict[str, str] = Field(description="What is wrong with the `model` file, the `log` or `keep`.")
    keeps_images: bool


def create_api(served: Service | Model, access: Access, queue: int = DEFAULT_QUEUE) -> FastAPI:
    """A bare model is served without a log, and keeps no images."""
    service = served if isinstance(served, Service) else Service(ReadyModel(served))
    places, workers = Queue(queue), UploadWorkers()
    service.metrics.queue.set_function(lambda: places.taken)
    service.metrics.queue_size.set(queue)
    app = new_app(access, places, service.observe, summary="Answers images with one Handful model.")
    token = [Depends(HTTPBearer(auto_error=False))] if access.token else []  # for OpenAPI; the guard checks it

    def guarded(*codes: int) -> dict[str, Any]:
        responses = {code: {"model": Refusal, "description": REFUSALS[code]} for code in codes or (401, 403)}
        return {"dependencies": token, "responses": responses}

    body = {"required": True, "content": {kind: {"schema": schema} for kind, schema in BODIES.items()}}

    @app.post("/predict", operation_id="predict", openapi_extra={"requestBody": body}, **guarded(*REFUSALS))
    async def predict(
        request: Request,
        name: Annotated[str, Query(description="The `path` of an image that is sent without a name.")] = "",
        show: Annotated[tuple[Shown, ...], Query(description="Pictures to add to each record.")] = (),
    ) -> Json:
        """The records of `handful predict`, in order. An unreadable image gets one with the status `error`."""
        async with workers.received(request, name) as uploads:
            answers = await workers.map(partial(service.answer, service.current, show), uploads, request)
        return Json(list(chain.from_iterable(answers)))

    @app.get("/model", operation_id="model", response_model=dict[str, Any], **guarded())
    async def describe_model() -> Json:
        """The classes and the settings, as from `handful info --format json`."""
        return Json(service.current.description)

    @app.get("/status", operation_id="status", response_model=ServerStatus, **guarded())
    async def status() -> Json:
        """The running tally, whether the images have drifted, and anything that is going wrong."""
        return Json(service.status())

    @app.get("/metrics", operation_id="metrics", response_class=PlainTextResponse, **guarded())
    async def metrics() -> Response:
        """Counters and gauges in Prometheus' text format."""
        return Response(generate_latest(service.metrics.registry), media_type=PROMETHEUS_TEXT)

    @app.head("/health", include_in_schema=False)
    @app.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, however full the queue is. It needs no token."""
        return {"status": "ok"}

    app.openapi = lambda: _openapi(app, service.current.model)  # type: ignore[method-assign]
    serve_page(app, "bench", *PAGES)
    return app


def _openapi(app: FastAPI, model: Model) -> dict[str, Any]:
    """It is made for each request, since a new model may answer with other columns."""
    described = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    types = get_type_hints(model.task.prediction)
    fields: dict[str, Any] = {name: (types[name], ...) for name in model.columns} | {
        "id": (str, Field(description="Names this image's answer, here and in the log.")),
        "fingerprint": (str, Field(description="Of the model that gave the answer.")),
    }
    title, reference = model.task.prediction.__name__, "#/components/schemas/{model}"
    record = create_model(title, **fields).model_json_schema(ref_template=reference)
    described["components"]["schemas"] |= record.pop("$defs", {}) | {
        title: record,
        "Pictures": Pictures.model_json_schema(),
    }
    records = {
        "type": "array",
        "items": {"allOf": [{"$ref": reference.format(model=name)} for name in (title, "Pictures")]},
    }
    described["paths"]["/predict"]["post"]["responses"]["200"]["content"] = {"application/json": {"schema": records}}
    return described
