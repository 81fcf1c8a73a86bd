"""Finds the masks that lie beside defective images, and measures against them how well defects are located."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from handful.errors import UnreadableImageError
from handful.images import decode
from handful.tasks.inspection.rule import InspectedPart

NEAR = 0.06  # of the frame's width and height
SIDE = 256  # to which masks and maps are brought
LEVELS_UP = 3  # from an image, within which a folder of masks is looked for
MASK_FOLDER = re.compile(r"(.*[-_ ])?(masks?|gt|ground[-_ ]?truth)", re.IGNORECASE)
MASK_ENDINGS = ("_mask", "-mask", ".mask", "_gt", "_label")
SUFFIXES = (".png", ".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class Location:
    """One image's map beside its mask.

    Attributes:
        is_near: Whether the worst spot lies within 6% of the frame from the mask.
        auroc: The chance that a pixel of the defect scores above another pixel of the image. NaN if there is no other.
    """

    is_near: bool
    auroc: float


class MaskFinder:
    """Knows the layouts of MVTec AD and LOCO, VisA, and masks named after their images in the same folder."""

    def __init__(self) -> None:
        self._folders_in = lru_cache(maxsize=None)(_mask_folders)

    def locate(self, part: InspectedPart) -> Location | None:
        """None unless the part has a spot, and a readable mask that marks something."""
        if part.path is None or part.x is None or part.defect_map is None:
            return None
        mask = _read(next(filter(None, self._candidates(Path(part.path).absolute())), []))
        if not mask.any():
            return None
        places = (np.argwhere(mask)[:, ::-1] + 0.5) / SIDE
        scores = np.asarray(Image.fromarray(part.defect_map).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        others = np.sort(scores[~mask])
        below = np.mean([np.searchsorted(others, scores[mask], side) for side in ("left", "right")])
        is_near = np.linalg.norm(places - (part.x, part.y), axis=1).min() <= NEAR
        return Location(bool(is_near), float(below / len(others)) if len(others) else np.nan)

    def _candidates(self, image: Path) -> Iterator[list[Path]]:
        """The files of each place where the mask may be, from the nearest. LOCO has a folder of masks for an image."""
        yield _named_after(image.parent, image.stem, MASK_ENDINGS)
        for above in image.parents[:LEVELS_UP]:
            between = image.parent.relative_to(above).parts
            for masks in self._folders_in(above):
                # The folder of masks stands in for the first of those between, or lies beside it.
                for folder in dict.fromkeys([masks.joinpath(*between), masks.joinpath(*between[1:])]):
                    if folder != image.parent:
                        yield _named_after(folder, image.stem, (*MASK_ENDINGS, ""))
                        yield sorted(file for file in (folder / image.stem).glob("*") if file.suffix in SUFFIXES)


def located_share(parts: Iterable[InspectedPart]) -> float | None:
    """The share of those with a mask whose worst spot is near it, or None if none has one."""
    found = [location.is_near for location in map(MaskFinder().locate, parts) if location]
    return float(np.mean(found)) if found else None


def _mask_folders(parent: Path) -> list[Path]:
    return sorted(folder for folder in parent.glob("*") if MASK_FOLDER.fullmatch(folder.name) and folder.is_dir())


def _named_after(folder: Path, stem: str, endings: tuple[str, ...]) -> list[Path]:
    files = (folder / f"{stem}{ending}{suffix}" for ending in endings for suffix in SUFFIXES)
    return [file for file in files if file.is_file()][:1]


def _read(files: list[Path]) -> np.ndarray:
    """(SIDE, SIDE) True where any of the files is bright. A mask of 0 and 1 counts as one of 0 and 255 does."""
    mask = np.zeros((SIDE, SIDE), bool)
    for file in files:
        try:
            levels = np.asarray(decode(file, None, None)).max(2)
        except UnreadableImageError:
            continue
        marked = levels > (levels.max() / 2 if levels.max() > 127 else 0)
        mask |= np.asarray(Image.fromarray(marked.astype(np.float32)).resize((SIDE, SIDE), Image.Resampling.BOX)) > 0
    return mask
