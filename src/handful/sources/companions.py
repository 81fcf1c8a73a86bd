"""Tell the images that only accompany another one: its mask, its thumbnail, its depth map or a marked-up copy.

A name alone proves little, since `7_label.jpg` may be a photo of a label and `mask/` a class of faces. So files are
sorted into kinds by how their names relate to another image's, and a few of each kind are opened to see what they hold.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from handful.image_files import open_file

MASKS = "masks of other images"
OTHERS = "thumbnails, depth maps and marked-up copies of other images"

SAMPLED = 7  # files of each kind that are opened
MOST_PIXELS = 50_000_000  # of a file that is opened
MOST_REGIONS = 32  # values in a mask of several classes

_MASK = re.compile(
    r"(binary|defect|pixel|instance|semantic)?(mask|label|gt|groundtruth|seg|segmentation|anno|annotation|trimap|matte)"
    r"s?(class|object|ids|map|maps|images)?"
)
_MAY_BE_A_CLASS = re.compile("mask|labels?")
_THUMBNAIL = re.compile("(thumb|thumbnail|preview)s?")
_DEPTH = re.compile("(depth|disparity)(maps?|crop)?")
_MARKED_UP = re.compile("(overlay|heatmap|annotated|gradcam)s?")
_PHOTO_ENDING = re.compile(r"[-_. ](image|img|rgb|colou?r|sat|raw|orig|original)$")
_AFFIXES = (
    re.compile(r"(?P<base>.+)[-_. ](?P<word>[a-z]+)[-_ ]?\d{0,3}"),
    re.compile(r"(?P<base>.+)[-_. ](?P<word>[a-z]+[-_ ][a-z]+)"),
    re.compile(r"(?P<word>[a-z]+)[-_. ](?P<base>.+)"),
)
_FORMATS = ("PNG", "BMP", "GIF", "TIFF", "JPEG", "PPM", "WEBP")


class _Kind(NamedTuple):
    """How some files' names differ from those of the images that they may accompany.

    Attributes:
        word: What their name or their folder's name adds, in letters alone. It is empty if only the ending differs.
    """

    word: str
    is_folder: bool
    ending: str


class _Content(NamedTuple):
    """What an image holds, as far as it matters here.

    Attributes:
        is_flat: Whether it has just a few values on black, or hardly any but black and white.
        is_nearly_flat: The same, allowing for the noise of JPEG.
    """

    pixels: int
    is_grey: bool
    is_flat: bool
    is_nearly_flat: bool


def find_companions(paths: Sequence[Path], root: Path) -> dict[Path, str]:
    """Those of the images under `root` that accompany another, each with the reason for leaving it out."""
    kinds: dict[_Kind, dict[Path, Path]] = defaultdict(dict)
    for kind, path, partner in _candidates(paths, root):
        kinds[kind].setdefault(path, partner)
    companions: dict[Path, str] = {}
    for kind, partners in kinds.items():
        pairs = list(partners.items())
        sample = pairs[:: -(-len(pairs) // SAMPLED)]
        if 2 * sum(_accompanies(kind, *pair) for pair in sample) > len(sample):
            is_mask = kind.ending != ".thm" and (_MASK.fullmatch(kind.word) or not _is_known(kind.word))
            companions |= dict.fromkeys(partners, MASKS if is_mask else OTHERS)
    return companions


def _candidates(paths: Sequence[Path], root: Path) -> Iterator[tuple[_Kind, Path, Path]]:
    """Each file whose name suggests that it accompanies another image, with its kind and that image."""
    folders = [path.parts[len(root.parts) : -1] for path in paths]
    folder_words = {folder: _folder_word(folder) for folder in set(folders)}
    beside, elsewhere = defaultdict(list), dict[str, Path]()
    for path, folder in zip(paths, folders, strict=True):
        stem = path.stem.lower()
        for base in {stem, _PHOTO_ENDING.sub("", stem), path.name.lower()}:
            beside[folder, base].append(path)
            if not folder_words[folder]:
                elsewhere.setdefault(base, path)
    for path, folder in zip(paths, folders, strict=True):
        stem, ending = path.stem.lower(), path.suffix.lower()
        if ending == ".thm":  # a camera's thumbnail of a clip or a raw file
            yield _Kind("", False, ending), path, path
        affixes = [match for affix in _AFFIXES if (match := affix.fullmatch(stem))]
        for base, word in [(stem, ""), *((match["base"], _letters(match["word"])) for match in affixes)]:
            partner = next((other for other in beside.get((folder, base), []) if other is not path), None)
            if partner and (_is_known(word) or ending not in (".jpg", ".jpeg")):
                yield _Kind(word, False, ending), path, partner
        if word := folder_words[folder]:
            partners = [elsewhere[base] for base in (stem, *(match["base"] for match in affixes)) if base in elsewhere]
            if _MASK.fullmatch(word) and not _MAY_BE_A_CLASS.fullmatch(word) and elsewhere:
                partners.append(next(iter(elsewhere.values())))  # such a folder's masks may have names of their own
            if partners:
                yield _Kind(word, True, ending), path, partners[0]


def _folder_word(folder: tuple[str, ...]) -> str:
    """The word by which a folder, or one above it, says that it holds companions; otherwise ""."""
    words = (re.sub("^(train|test|val)", "", _letters(name)) for name in folder)
    return next(filter(_is_known, words), "")


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())


def _is_known(word: str) -> bool:
    return any(pattern.fullmatch(word) for pattern in (_MASK, _THUMBNAIL, _DEPTH, _MARKED_UP))


def _accompanies(kind: _Kind, path: Path, partner: Path) -> bool:
    if kind.ending == ".thm" or (_MARKED_UP.fullmatch(kind.word) and not kind.is_folder):
        return True
    own = _content(path)
    if own is None:
        return False
    other = _content(partner) or _Content(MOST_PIXELS, is_grey=False, is_flat=False, is_nearly_flat=False)
    if _THUMBNAIL.fullmatch(kind.word):
        return 2 * own.pixels < other.pixels
    if _DEPTH.fullmatch(kind.word):
        return own.is_grey and not other.is_grey
    if not _MASK.fullmatch(kind.word):
        return own.is_flat and not other.is_nearly_flat
    if kind.is_folder:
        return own.is_nearly_flat and not other.is_nearly_flat
    return own.is_nearly_flat or (own.is_grey and not other.is_grey)


def _content(path: Path) -> _Content | None:
    """None if it cannot be told cheaply."""
    import numpy as np  # here, because `handful --help` imports this package and must stay quick
    from PIL import Image

    try:
        with open_file(path) as stream, Image.open(stream, formats=_FORMATS) as image:
            pixels = image.width * image.height
            if pixels > MOST_PIXELS:
                return None
            sample = np.asarray(image.resize((96, 96), Image.Resampling.NEAREST), float)
    except Exception:  # Pillow has no common error, and a damaged example is reported when it is read
        return None
    values = np.nan_to_num(sample.reshape(96 * 96, -1)[:, :3])
    regions = np.unique(values, axis=0)
    has_few_values = len(regions) <= MOST_REGIONS and (not regions[0].any() or regions.max() <= MOST_REGIONS)
    distance = np.minimum(np.abs(values), np.abs(values - 255))
    is_flat = bool(has_few_values or (distance == 0).mean() >= 0.95)
    is_grey = values.shape[1] < 3 or bool((values == values[:, :1]).all())
    return _Content(pixels, is_grey, is_flat, is_flat or bool((distance < 16).mean() >= 0.97))
