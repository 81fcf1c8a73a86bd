"""Read JSON and JSON Lines as rows: flat records as Hugging Face writes them, Label Studio's tasks, or a mapping."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from handful.errors import InputError
from handful.sources.headers import names_image
from handful.sources.sheets import MAX_COLUMNS, Row, Sheet, sheet_of
from handful.sources.workbooks import value_text

Record = dict[str, Any]

_START = re.compile(r"\s*(?:(?://|```).*\s*)?(?=\{\s*\"|\[\s*[{\[])")
# What stands between the values of JSON Lines, with the slips of hand editing: commas, comments and a code fence.
_BETWEEN = re.compile(r"(?:[\s,]+|(?://|```)[^\r\n]*)*")


def is_json(text: str) -> bool:
    """Whether a text starts like a list of records or a mapping."""
    return bool(_START.match(text[:1000]))


def json_sheet(text: str) -> Sheet:
    values = list(_values(text))
    items = list(_items(values[0])) if len(values) == 1 else values
    sheet = records_sheet([record for item in items for record in _records(item)])
    tasks = [item for item in items if isinstance(item, dict) and _is_task(item)]
    annotations = [entry for task in tasks for entry in _dictionaries(task["annotations"])]
    return sheet._replace(answers=frozenset(name for entry in annotations for name in _answers(entry)))


def records_sheet(records: list[Record]) -> Sheet:
    """Records under a header of their fields. The header is row 0, so that rows are numbered like records."""
    fields = list(dict.fromkeys(field for record in records for field in record))
    if len(fields) > MAX_COLUMNS:
        raise InputError(f"its records have over {MAX_COLUMNS:,} fields, which is the limit.")

    def rows() -> Iterator[Row]:
        yield 0, fields
        for number, record in enumerate(records, 1):
            yield number, [_cell(record.get(field)) for field in fields]

    return sheet_of(rows)


def _values(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while (between := _BETWEEN.match(text, position)) and between.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, between.end())
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno} is not JSON ({error.msg}).") from error
        except (RecursionError, ValueError) as error:
            raise InputError("its JSON is nested too deeply, or holds an overlong number.") from error
        yield value


def _items(value: Any) -> Iterable[Any]:
    """The entries of a file that is one JSON value: a list, `{file: label}`, `{label: [files]}`, or one wrapped."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else []
    if any(map(names_image, value)):
        return [({"path": path} | about) if isinstance(about, dict) else [path, about] for path, about in value.items()]
    lists = {key: entry for key, entry in value.items() if isinstance(entry, list) and entry}
    if lists and all(isinstance(paths[0], str) and names_image(paths[0]) for paths in lists.values()):
        return [[path, label] for label, paths in lists.items() for path in paths]
    nested = [entries for entries in lists.values() if isinstance(entries[0], dict | list)]
    return nested[0] if len(nested) == 1 and not _is_task(value) else [value]


def _records(item: Any) -> list[Record]:
    if isinstance(item, list) and len(item) == 2:
        return [{"path": item[0], "label": item[1]}]
    if not isinstance(item, dict):
        raise InputError(f"it holds {_cell(item)[:80]!r} where a record with a file and a label should be.")
    return _task_records(item) if _is_task(item) else [item]


def _is_task(item: Record) -> bool:
    return isinstance(item.get("data"), dict) and isinstance(item.get("annotations"), list)


def _task_records(task: Record) -> list[Record]:
    """A Label Studio task as its CSV export has it: a row for each annotation, a column for each question."""
    annotations = [entry for entry in _dictionaries(task["annotations"]) if not entry.get("was_cancelled")]
    rows = []
    for annotation in [entry for entry in annotations if entry.get("ground_truth")] or annotations:
        if (answers := _answers(annotation)) not in rows:
            rows.append(answers)
    return [task["data"] | {"annotation_id": ""} | answers for answers in rows or [{}]]


def _answers(annotation: Record) -> Record:
    """By question, the classes that an annotator chose for the whole image, or else the boxes that they drew."""
    results = [result for result in _dictionaries(annotation.get("result")) if isinstance(result.get("value"), dict)]
    values = {str(result.get("from_name", "choice")): result["value"] for result in results}
    chosen = {name: value.get("choices") or value.get("taxonomy") for name, value in values.items() if "x" not in value}
    drawn = {name: value for name, value in values.items() if {"rectanglelabels", "polygonlabels"} & set(value)}
    return {name: classes for name, classes in chosen.items() if classes} or drawn


def _dictionaries(value: Any) -> list[Record]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _cell(value: Any) -> str:
    if isinstance(value, dict) and isinstance(value.get("path"), str):  # Hugging Face's record of an image
        return value["path"]
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if isinstance(value, float) and math.isnan(value) else value_text(value)
