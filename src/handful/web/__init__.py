"""The HTTP API and the review page. They need the extra `web`."""

from handful.errors import require_extra


def require_web() -> None:
    require_extra("web", "fastapi", "prometheus_client", "python_multipart", "uvicorn")
