"""Writes a heat map for each row of `handful predict`."""

import io
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import UnreadableImageError
from handful.files import write_whole
from handful.images import decode
from handful.model.inspection.model import InspectionModel
from handful.model.inspection.pictures import heatmap

MOST_NAME_BYTES = 200


def with_heatmaps(folder: Path, rows: Iterable[dict[str, Any]], model: InspectionModel) -> Iterator[dict[str, Any]]:
    """Pass the rows on, each with the file that was written in `heatmap` in place of its `defect_map`."""
    for row in rows:
        defect_map, target = row.pop("defect_map", None), None
        try:
            picture = decode(row["path"], None, model.setup.reading) if defect_map else None
        except UnreadableImageError:  # it has gone since it was answered
            picture = None
        if picture:
            content = io.BytesIO()
            heatmap(picture, np.array(defect_map), model.limits).save(content, "PNG", compress_level=1)
            target = str(_write(folder, Path(row["path"]).stem, content.getvalue()))
        yield row | {"heatmap": target}


def _write(folder: Path, stem: str, content: bytes) -> Path:
    """Under the image's name, or a numbered one if another picture has that. Nothing is overwritten."""
    stem = stem.encode(errors="replace")[:MOST_NAME_BYTES].decode(errors="ignore")
    targets = (folder / (f"{stem}.png" if number == 1 else f"{stem} ({number}).png") for number in count(1))
    target = next(target for target in targets if not target.exists() or target.read_bytes() == content)
    write_whole(target, content)
    return target
