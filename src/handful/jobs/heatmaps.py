"""Writes a heat map for each row of `handful predict`."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from handful.errors import UnreadableImageError
from handful.images import decode
from handful.jobs.sorting import NumberedFiles
from handful.model.inspection.model import InspectionModel
from handful.model.inspection.pictures import heatmap

MOST_NAME_BYTES = 200


def with_heatmaps(folder: Path, rows: Iterable[dict[str, Any]], model: InspectionModel) -> Iterator[dict[str, Any]]:
    """Pass the rows on, each with the file that was written in `heatmap` in place of its `defect_map`."""
    files = NumberedFiles()
    for row in rows:
        defect_map, target = row.pop("defect_map", None), None
        try:
            picture = decode(row["path"], None, model.setup.reading) if defect_map else None
        except UnreadableImageError:  # it has gone since it was answered
            picture = None
        if picture:
            content = io.BytesIO()
            heatmap(picture, np.array(defect_map), model.limits).save(content, "PNG", compress_level=1)
            stem = Path(row["path"]).stem.encode(errors="replace")[:MOST_NAME_BYTES].decode(errors="ignore")
            target = str(files.write(folder / f"{stem}.png", content.getvalue()))
        yield row | {"heatmap": target}
