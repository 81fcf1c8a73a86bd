"""The images in a request, however the client packed them, and the workers that go through them."""

import asyncio
import base64
import io
import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import HTTPException, Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from handful.graphs.runtime import available_cores
from handful.image_files import SIGNATURE_BYTES, clip_container, identify

MOST_FILES = 1000
LONGEST_NAME = 4096  # as for a path; a name is repeated in the answer and in the log
MOST_VALUES = 100_000  # in a JSON body or a form; parsing millions would take gigabytes
MEMORY_BYTES = 100_000_000  # for the waiting uploads of all requests; the rest lies in temporary files
IMAGE_FIELDS = frozenset({"image", "images", "file", "files"})  # what these hold is meant as an image
NAME_FIELDS = ("name", "filename")
DATA_URL = re.compile(r"\s*data:[^,]{0,200};base64,", re.IGNORECASE)
ADDRESS = re.compile(r"\s*[a-z][a-z0-9+.-]{1,20}://", re.IGNORECASE)
WHAT_TO_SEND = 'Send an image as the body, as multipart file parts, or as JSON such as {"image": "BASE64"}.'

Result = TypeVar("Result")


@dataclass
class Upload:
    """One image of a request: its name, which may be "", and where it lies in the request's spool."""

    name: str
    spool: "_Spool"
    start: int
    size: int = 0

    def read(self, most: int | None = None) -> bytes:
        return self.spool.read(self.start, self.size if most is None else min(most, self.size))


class UploadWorkers:
    """Shared by all requests. None has more files waiting than there are cores, so a long one starves no short one."""

    def __init__(self) -> None:
        self._cores = available_cores()
        self._pool = ThreadPoolExecutor(self._cores)
        self._bytes_in_memory = 0

    @asynccontextmanager
    async def received(self, request: Request, name: str = "") -> AsyncIterator[list[Upload]]:
        """The request's images in order, at least one. `name` is for an image that comes without its own."""
        spool, counted = _Spool(), 0
        kind, parameters = parse_options_header(request.headers.get("content-type"))
        form = _Form(spool, parameters.get(b"boundary")) if kind.lower().startswith(b"multipart/") else None
        try:
            async for chunk in request.stream():
                if self._bytes_in_memory + len(chunk) > MEMORY_BYTES:
                    spool.move_to_disk()
                if not spool.is_on_disk:
                    self._bytes_in_memory, counted = self._bytes_in_memory + len(chunk), counted + len(chunk)
                (form or spool).write(chunk)
            body = Upload("", spool, 0, spool.size)
            if form and not form.fields:
                uploads = form.images()
            elif not form and _starts_as_image(body.read(SIGNATURE_BYTES)):
                uploads = [body]
            else:  # text must be parsed, which takes a while
                uploads = await self._run(form.images) if form else await self._run(_images_in_body, body, kind.lower())
            if not uploads:
                raise HTTPException(422, f"The request holds no image. {WHAT_TO_SEND}")
            for upload in uploads:
                upload.name = (upload.name or name)[:LONGEST_NAME]
            yield uploads
        finally:
            self._bytes_in_memory -= counted
            spool.close()

    async def map(
        self, work: Callable[[str, bytes], Result], uploads: Sequence[Upload], request: Request
    ) -> list[Result]:
        """`work(name, content)` for each image, in order. It stops if the client has gone."""
        results: dict[int, Result] = {}
        waiting = enumerate(uploads)

        def read_and_work(upload: Upload) -> Result:
            return work(upload.name, upload.read())

        async def take_turns() -> None:
            for index, upload in waiting:
                if await request.is_disconnected():
                    raise HTTPException(400, "The client has gone.")
                results[index] = await self._run(read_and_work, upload)

        turns = (take_turns() for _ in range(min(self._cores, len(uploads))))
        for outcome in await asyncio.gather(*turns, return_exceptions=True):  # the spool is not closed while in use
            if outcome is not None:
                raise outcome
        return [results[index] for index in range(len(uploads))]

    async def _run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self._pool.submit(work, *arguments))


class _Spool:
    """The bytes of one request. One thread appends to it; afterwards any thread may read."""

    def __init__(self) -> None:
        self.size = 0
        self.is_on_disk = False
        self._file = SpooledTemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._lock = Lock()

    def write(self, content: bytes) -> None:
        self._file.seek(self.size)
        self._file.write(content)
        self.size += len(content)

    def add(self, name: str, content: bytes) -> Upload:
        upload = Upload(name, self, self.size, len(content))
        self.write(content)
        return upload

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def move_to_disk(self) -> None:
        self.is_on_disk = True
        self._file.rollover()

    def close(self) -> None:
        with self._lock, suppress(OSError):  # a full disk refuses what is still buffered
            self._file.close()


class _Form:
    """A multipart body, which is parsed as it arrives.

    Starlette's parser will not do: it turns a part without a file name into text, and cameras send images so.

    Attributes:
        fields: The places of the parts that are not declared to be files.
    """

    def __init__(self, spool: _Spool, boundary: bytes | None) -> None:
        if not boundary:
            raise HTTPException(400, "The Content-Type names no boundary: let your HTTP library set that header.")
        self.fields: set[int] = set()
        self._spool, self._is_whole = spool, False
        self._parts: list[Upload] = []
        self._headers: dict[bytes, bytes] = {}
        self._name, self._value = bytearray(), bytearray()
        with _malformed_refused():
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": lambda data, start, end: self._name.extend(data[start:end]),
                    "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                    "on_header_end": self._end_header,
                    "on_headers_finished": self._begin_content,
                    "on_part_data": self._add_content,
                    "on_end": lambda: setattr(self, "_is_whole", True),
                },
            )

    def write(self, chunk: bytes) -> None:
        with _malformed_refused():
            self._parser.write(chunk)

    def images(self) -> list[Upload]:
        """Every file, and every other part that holds an image."""
        if not self._is_whole:
            raise HTTPException(400, "The multipart body is malformed, or cut off before its closing boundary.")
        uploads = []
        for place, part in enumerate(self._parts):
            if place not in self.fields or _starts_as_image(part.read(SIGNATURE_BYTES)):
                uploads.append(part)
            elif _is_encoded_image(text := part.read().decode(errors="replace")):
                uploads.append(self._spool.add("", _decoded(text)))
        _check_count(len(uploads))
        return uploads

    def _end_header(self) -> None:
        self._headers[bytes(self._name).lower()] = bytes(self._value)
        self._name.clear()
        self._value.clear()

    def _begin_content(self) -> None:
        disposition = parse_options_header(self._headers.get(b"content-disposition"))[1]
        if b"filename" not in disposition and not self._headers.get(b"content-type", b"").lower().startswith(b"image/"):
            self.fields.add(len(self._parts))
        self._parts.append(Upload(_text(disposition.get(b"filename", b"")), self._spool, self._spool.size))
        self._headers.clear()
        _check_count(max(len(self._parts) - len(self.fields), len(self.fields)))

    def _add_content(self, data: bytes, start: int, end: int) -> None:
        self._spool.write(data[start:end])
        self._parts[-1].size += end - start


@contextmanager
def _malformed_refused() -> Iterator[None]:
    try:
        yield
    except FormParserError:
        raise HTTPException(400, f"The multipart body is malformed. {WHAT_TO_SEND}") from None


def _images_in_body(body: Upload, kind: bytes) -> list[Upload]:
    """Of a body that does not start as an image. Its content decides, since clients send any Content-Type."""
    content = body.read()
    start = content[:1000].removeprefix(b"\xef\xbb\xbf").lstrip()
    values: Any = None
    if start.startswith((b"{", b"[", b'"')) or (kind.endswith(b"json") and not _is_encoded_image(_text(start))):
        values = _parsed_json(content)
    elif _is_encoded_image(_text(start)):
        values = _text(content)
    elif kind.endswith(b"urlencoded") and re.match(rb"[\w%.\[\]-]+=", start):
        _check_values(content.count(b"&"))
        values = {}
        for field, value in parse_qsl(_text(content)):
            values.setdefault(field, []).append(value)
    elif content and not kind.startswith(b"text/"):
        return [body]  # it will be answered as an unreadable file
    try:
        images = _encoded_images(values)
    except RecursionError:
        raise HTTPException(400, f"The JSON is nested too deeply. {WHAT_TO_SEND}") from None
    _check_count(len(images))
    if not any(text for _, text in images) and re.search(rb"https?(:|%3A)", content[:10_000]):
        raise _address_refused()
    return [body.spool.add(name, _decoded(text)) for name, text in images]


def _parsed_json(content: bytes) -> Any:
    _check_values(sum(map(content.count, (b",", b"[", b"{"))))
    try:
        return json.loads(content, strict=False)  # `base64` breaks its lines, and shell scripts paste them in
    except (ValueError, RecursionError):
        raise HTTPException(400, f"The JSON is malformed. {WHAT_TO_SEND}") from None


def _encoded_images(
    value: Any, name: str = "", is_meant: bool = True, is_listed: bool = False
) -> list[tuple[str, str]]:
    """The name and text of each image in parsed JSON, at any depth.

    No answer may slip into another image's place, so each item of a list of images gives one, if only an empty one.
    """
    if isinstance(value, str):
        images = [(name, value)] if is_meant or _is_encoded_image(value) else []
    elif isinstance(value, list):
        images = [image for item in value for image in _encoded_images(item, name, is_meant, True)]
    elif isinstance(value, dict):
        name = next((value[field] for field in NAME_FIELDS if isinstance(value.get(field), str)), name)
        images = [
            image for field, inner in value.items() for image in _encoded_images(inner, name, field in IMAGE_FIELDS)
        ]
    else:
        images = []
    return images or ([(name, "")] if is_meant and is_listed else [])


def _is_encoded_image(text: str) -> bool:
    if DATA_URL.match(text):
        return True
    try:
        return _starts_as_image(_from_base64(re.sub(r"[\r\n]", "", text[: 4 * SIGNATURE_BYTES])[: 2 * SIGNATURE_BYTES]))
    except ValueError:
        return False


def _decoded(text: str) -> bytes:
    if ADDRESS.match(text):
        raise _address_refused()
    try:
        return _from_base64(text[prefix.end() :] if (prefix := DATA_URL.match(text)) else text)
    except ValueError:
        raise HTTPException(422, f"An image is neither base64 nor a data URL. {WHAT_TO_SEND}") from None


def _from_base64(text: str) -> bytes:
    """Either alphabet, with or without padding and line breaks. A form that was not escaped has spaces for "+"."""
    letters = text.strip().encode("ascii").translate(bytes.maketrans(b"-_ ", b"+/+"), b"\r\n").rstrip(b"=")
    return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)


def _starts_as_image(start: bytes) -> bool:
    return identify(io.BytesIO(start)) is not None or clip_container(start) is not None


def _text(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("latin-1")


def _address_refused() -> HTTPException:
    return HTTPException(422, f"This server never fetches an address. {WHAT_TO_SEND}")


def _check_count(files: int) -> None:
    if files > MOST_FILES:
        raise HTTPException(400, f"The request has over {MOST_FILES} files or fields: send fewer at once.")


def _check_values(count: int) -> None:
    if count > MOST_VALUES:
        raise HTTPException(400, f"The request has over {MOST_VALUES:,} values. {WHAT_TO_SEND}")
