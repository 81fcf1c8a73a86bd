"""Writes a heat map for each row of `handful predict`."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from handful.errors import UnreadableImageError
from handful.features.samples import Sample
from handful.images import holding_memory
from handful.jobs.sorting import NumberedFiles
from handful.model.model import Model

MOST_NAME_BYTES = 200


def with_heatmaps(folder: Path, rows: Iterable[dict[str, Any]], model: Model) -> Iterator[dict[str, Any]]:
    """Pass the rows on, each with the file that was written in `heatmap` in place of its `drawn`."""
    files = NumberedFiles()
    for row in rows:
        outputs, target = row.pop("drawn", {}), None
        if not row["error"] and (content := _drawn(model, row | outputs, row["path"])):
            stem = Path(row["path"]).stem.encode(errors="replace")[:MOST_NAME_BYTES].decode(errors="ignore")
            target = str(files.write(folder / f"{stem}.png", content))
        yield row | {"heatmap": target}


@holding_memory()
def _drawn(model: Model, outputs: Any, path: str) -> bytes | None:
    """The heat map as a PNG, or None if the file has gone since it was answered."""
    try:
        picture = Sample(path, time=outputs.get("moment")).picture(None, model.featurizer.reading)
    except UnreadableImageError:
        return None
    content = io.BytesIO()
    model.task.draw(model, outputs, picture).save(content, "PNG", compress_level=1)
    return content.getvalue()
