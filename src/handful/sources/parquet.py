"""Read a Parquet table, also one that holds the images themselves, as Hugging Face's data sets do."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from handful.errors import InputError, MissingExtraError, require_extra
from handful.image_files import open_file
from handful.sources.records import Record, records_sheet
from handful.sources.scratch import check_unpacked, scratch_folder
from handful.sources.sheets import Sheet
from handful.sources.workbooks import MAX_ROWS

BATCH_ROWS = 64  # few, since each may hold an image

# How the Hub, Spark and Dask number the files of one table: `train-00000-of-00003-9f2c`, `0000`, `part-00001`.
_SHARD = re.compile(r"(?:(?P<table>.*)-\d{5}-of-(?P<count>\d{5})(?:-[0-9a-f]+)?|\d{4,5}|part[-.]\d+.*)\.parquet")


def shards_by_first(files: Iterable[Path]) -> dict[Path, list[Path]]:
    """The files of each table, by the first of them. Most tables have just one."""
    tables = defaultdict(list)
    for file in files:
        match = _SHARD.fullmatch(file.name)
        tables[(file.parent, match["table"], match["count"]) if match else file].append(file)
    return {shards[0]: shards for shards in tables.values()}


def shard_count(file: Path) -> int | None:
    """How many files a table has, if the name of this one says so."""
    match = _SHARD.fullmatch(file.name)
    return int(match["count"]) if match and match["count"] else None


def parquet_sheet(shards: Sequence[Path]) -> tuple[Sheet, Path | None]:
    """The table in these files, and the temporary folder to which its images were written if it holds any."""
    try:
        require_extra("parquet", "pyarrow")
    except MissingExtraError as error:
        raise InputError(f"it is a Parquet table. {error}") from error
    from pyarrow.parquet import ParquetFile

    reader = _Reader(shards[0])
    for shard in shards:
        with open_file(shard) as stream:
            try:
                reader.read(ParquetFile(stream), shard.stat().st_size)
            except InputError:
                raise
            except Exception as error:  # Arrow raises many built-in types on damaged data
                which = "it" if shard == shards[0] else shard.name
                raise InputError(f"{which} is a Parquet table that is cut off or damaged.") from error
    return records_sheet(reader.records), reader.folder


class _Reader:
    """Gathers the records of a table's files, within one set of limits."""

    def __init__(self, table: Path) -> None:
        self.records: list[Record] = []
        self.folder: Path | None = None
        self._table = table
        self._images = self._packed = self._unpacked = 0

    def read(self, file: Any, size: int) -> None:
        if len(self.records) + file.metadata.num_rows > MAX_ROWS:
            raise InputError(f"it has over {MAX_ROWS:,} rows, which is the limit.")
        self._packed += size
        class_names = _class_names(file.schema_arrow.metadata or {})
        for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
            self._unpacked += batch.nbytes
            check_unpacked(self._images, self._unpacked, self._packed)
            for record in batch.to_pylist():
                for field, value in record.items():
                    if field in class_names and isinstance(value, int):  # -1 stands for a label that is withheld
                        record[field] = class_names[field][value] if value >= 0 else None
                    elif isinstance(value, dict) and isinstance(value.get("bytes"), bytes):
                        record[field] = self._write(value["bytes"], value.get("path") or "image")
                self.records.append(record)

    def _write(self, content: bytes, path: str) -> str:
        self.folder, self._images = self.folder or scratch_folder(self._table), self._images + 1
        name = f"{self._images}-" + re.sub(r"[^\w.]", "_", path)[-50:]
        (self.folder / name).write_bytes(content)
        return name


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """By column, the names that Hugging Face keeps for its class numbers."""
    with suppress(KeyError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {field: feature["names"] for field, feature in features.items() if "names" in feature}
    return {}
