"""Pictures of where a classifier looked."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from handful.errors import UnreadableImageError
from handful.images import decode, holding_memory
from handful.images.thumbnails import as_jpeg, data_address
from handful.metrics.occlusion import occlusion_map
from handful.metrics.testing import TestRun
from handful.model.model import Model
from handful.report.page import Picture, Section

DIMMEST = 0.25  # the brightness of a part that does not matter
MOST_SHOWN = 4  # in a report; each costs as much as 17 images
SIDE = 320  # pixels, in a report


def spotlight(model: Model, picture: Image.Image) -> Image.Image:
    """The upright picture, dark and grey except for the parts on which the answer rests."""
    picture = picture.convert("RGB")
    size = (min(picture.size),) * 2 if model.featurizer.network.spec.crop else picture.size
    cells = Image.fromarray((255 * occlusion_map(model, picture)).astype(np.uint8))
    light = Image.new("L", picture.size)
    corner = (picture.width - size[0]) // 2, (picture.height - size[1]) // 2
    light.paste(cells.resize(size, Image.Resampling.BICUBIC), corner)
    dimmed = picture.convert("L").point(lambda value: DIMMEST * value).convert("RGB")
    return Image.composite(picture, dimmed, light)


def at_examples(model: Model) -> Section:
    """For the report of `fit`: a trusted example of each of the first few classes."""
    examples = model.examples[model.examples.readable & ~model.audit.suspect]
    firsts = examples[np.unique(examples.labels, return_index=True)[1][:MOST_SHOWN]]
    return _section(model, zip(firsts.paths, firsts.names, map(str, firsts.labels.tolist()), strict=True))


def at_tests(run: TestRun) -> Section:
    """For the report of `evaluate`: a few accepted images, the wrong ones first."""
    accepted = np.flatnonzero(run.images.readable & ~run.rejected)
    rows = accepted[np.argsort(run.right[accepted], kind="stable")][:MOST_SHOWN]
    captions = [f"{run.labels[row]}, called {run.closest[row]}" for row in rows]
    return _section(run.model, zip(run.images.paths[rows], run.images.names[rows], captions, strict=True))


def _section(model: Model, images: Iterable[tuple[Path | None, str, str]]) -> Section:
    """Each image is its file, its name and a caption. One that is not at hand is left out."""
    addresses = ((_address(model, path), name, caption) for path, name, caption in images if path)
    pictures = [Picture(address, name, caption, large=True) for address, name, caption in addresses if address]
    lines = [
        "The bright parts are those on which the answer rests. If they are not the object, the model may have learned "
        "something beside it. handful predict --heatmaps draws this for any image."
    ]
    return Section("Where the model looks", lines if pictures else [], galleries=[("", pictures)] * bool(pictures))


@holding_memory()
def _address(model: Model, path: Path) -> str:
    try:
        drawn = spotlight(model, decode(path, model.featurizer.least_jpeg_side, model.featurizer.reading))
    except UnreadableImageError:
        return ""
    drawn.thumbnail((SIDE, SIDE))
    return data_address(as_jpeg(drawn))
