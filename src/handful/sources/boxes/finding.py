"""Find the annotation files in what a user points at, and the images that they are about."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from handful.boxes import Box
from handful.errors import InputError
from handful.image_files import SUFFIXES, read_bytes
from handful.sources.box_detection import NoBoxes
from handful.sources.boxes.formats import Annotation, Parsed, parse_json, parse_xml, parse_yolo
from handful.sources.boxes.placing import AnnotatedFrame, Located, place
from handful.sources.boxes.tables import parse_table
from handful.sources.left_out import LeftOut
from handful.sources.locating import Places, locate, relative_name
from handful.sources.options import Request
from handful.sources.rows import Entry
from handful.sources.searching import MAX_SEARCHED, folded, images_under
from handful.sources.source import Source, check_limits, listing
from handful.sources.splits import is_storage, split_in
from handful.sources.tables import TABLE_SUFFIXES
from handful.sources.text_tables import to_text
from handful.sources.walking import find_images, is_folder, walk

MAX_FRAMES = 500  # of a model
MAX_ANNOTATION_BYTES = 200_000_000  # of one file
FORMATS = ("COCO", "Pascal VOC", "CVAT", "LabelMe", "Label Studio", "YOLO", "a table", "MegaDetector")
"""Where a folder holds several, the first is read."""
UNANNOTATED = "images that nobody annotated"

_SPLITS = {"train": ("train", None, "val", "test"), "val": ("val", None), "test": ("test", "val", None, "train")}
_CLASS_LISTS = re.compile(r".*\.(ya?ml|names)|(classes|labels|_darknet)\.(txt|labels)", re.IGNORECASE)
_YOLO_LINE = re.compile(rb"^\W*\d+(\.0*)?([ \t]+[-+.,\deE]+){3,}\s*$", re.MULTILINE)


def read_boxes(source: Path, request: Request) -> Source:
    """Read an annotation file, a YOLO data set's YAML file, or a folder with annotation files at any depth.

    Raises:
        InputError: If there are no boxes, or a file is malformed. The message names the file.
    """
    notes: list[str] = []
    if not os.path.lexists(source):
        raise InputError(f"There is no folder or file at {source}: check the path.")
    is_whole = is_folder(source) or source.suffix.lower() in (".yaml", ".yml")
    folder = source if is_folder(source) else source.parent
    root, images = _images_near(folder, request)
    files = _split_of(list(islice(walk(folder), MAX_SEARCHED)), folder, request, notes) if is_whole else [source]
    parsed = list(_parse_all(files, folder, request))
    is_bare = request.allow_unlabelled and is_folder(source) and not any(file.annotations for file in parsed)
    if is_bare and (bare := _without_annotations(source)).unlabelled:
        return bare
    parsed = _one_format(source, parsed, notes)
    found = list(_locate(parsed, root, images, request, notes))
    if repeated := [image for image, count in Counter(located.image for located in found).items() if count > 1]:
        names = listing([str(located.file) for located in found if located.image == repeated[0]])
        raise InputError(f"The image {repeated[0]} is annotated more than once, in {names}. Keep one of them.")
    if request.limited:
        _check_limits(found)
    unannotated = _unannotated(images, found)
    if parsed[0].format == "YOLO" and _is_finished_export(folder):
        # In a data set that is ready for training, an image without a file of labels is a picture of the background.
        found += [Located(Annotation(image.name), source, image) for image in unannotated]
        unannotated = []
    left_out = LeftOut()
    left_out.add(UNANNOTATED, *(relative_name(image, root) for image in unannotated))
    frames = place(sorted(found, key=lambda located: located.image.parts), notes, left_out)
    if not frames:
        raise InputError(" ".join([f"None of the images that {source} annotates can be read.", *left_out.notes()]))
    layout = f"boxes in {parsed[0].format}"
    return _rows_of(frames, Source(root, [], [], [], notes, layout, source, left_out, unannotated))


def _without_annotations(folder: Path) -> Source:
    """A folder in which nobody has drawn a box yet."""
    images, left_out = list(islice(find_images([folder]), MAX_SEARCHED)), LeftOut()
    left_out.add(UNANNOTATED, *(relative_name(image, folder) for image in images))
    return Source(folder, [], [], [], [], "images without boxes", folder, left_out, images, boxes=[])


def _rows_of(frames: Sequence[AnnotatedFrame], source: Source) -> Source:
    boxes: list[Box | None] = []
    for frame in frames:
        labels = frame.labels or [""]
        source.paths.extend([frame.path] * len(labels))
        source.names.extend([relative_name(frame.path, source.root)] * len(labels))
        source.labels.extend(labels)
        boxes += map(tuple, frame.boxes.tolist()) if frame.labels else [None]
    return replace(source, boxes=boxes)


def _check_limits(found: Sequence[Located]) -> None:
    if len(found) > MAX_FRAMES:
        raise InputError(f"There are {len(found):,} annotated images, and a model takes up to {MAX_FRAMES}. Use fewer.")
    labels = [label for located in found for label, _ in located.annotation.boxes]
    check_limits(len(labels), len(set(labels)))


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot take boxes from {file}: {str(error).removesuffix('.')}.") from error


# Which files count


def _images_near(folder: Path, request: Request) -> tuple[Path, list[Path]]:
    """The images in a folder. One that holds only annotations has its images beside it."""
    images = [path for path in images_under(folder, request.options.images) if path.suffix]
    if not images and folder != request.unpacked:
        folder = Path(os.path.normpath(folder / ".."))
        images = [path for path in images_under(folder, None) if path.suffix]
    return folder, images


def _split_name(file: Path, folder: Path) -> str | None:
    """The part of a data set that a file belongs to, by its folders or, for a list of many images, by its name."""
    *folders, name = file.relative_to(folder).parts
    named = [part for part in folders if is_storage(part) or part.startswith("obj_")]
    return next(filter(None, map(split_in, named + [name] * _lists_many(file))), None)


def _lists_many(file: Path) -> bool:
    is_document = file.suffix.lower() in (TABLE_SUFFIXES | {".xml"}) - {".txt"}
    return is_document and not re.search(r"\d$", re.sub(r"20\d\d$", "", file.stem))  # `test_07.xml` is of one image.


def _split_of(files: list[Path], folder: Path, request: Request, notes: list[str]) -> list[Path]:
    """The files that may be annotations of the wanted part of a data set."""
    listed: dict[str, str] = {}  # Pascal VOC names the images of each part in a list.
    for name in ("train", "val", "test"):
        if (names := folder / "ImageSets" / "Main" / f"{name}.txt").is_file():
            listed |= dict.fromkeys(names.read_text("utf-8", "replace").split(), name)
    parts = defaultdict(list)
    for file in files:
        if file.suffix.lower() in TABLE_SUFFIXES | {".xml"} and not _CLASS_LISTS.fullmatch(file.name):
            parts[listed.get(file.stem) or _split_name(file, folder)].append(file)
    if request.split == "all":
        return [file for part in parts.values() for file in part]
    for part in _SPLITS[request.split or "train"]:
        if any(_parse_all(parts.get(part, []), folder, request)):
            if others := sorted(other for other in parts if other and other != part):
                notes.append(f"Read the part {part or 'without a name'!r} of the data set, and not {listing(others)}.")
            return parts[part]
    return []


def _parse_all(files: Sequence[Path], folder: Path, request: Request) -> Iterator[Parsed]:
    """Parse those files that are annotations. Text files are YOLO's if any of them has a line of numbers."""
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    yolo_folders = {file.parent for file in texts if _YOLO_LINE.search(_content(file)[:1000].replace(b"\0", b""))}
    names = _class_names(sorted(yolo_folders), folder, request) if yolo_folders else {}
    for file in files:
        with _naming(file):
            suffix, parsed = file.suffix.lower(), None
            if suffix == ".txt" and file.parent in yolo_folders:
                is_prose = re.match("readme|licen[cs]e|(train|val|valid|test)$", file.stem, re.IGNORECASE)
                parsed = None if is_prose else parse_yolo(file, _content(file), names)
            elif suffix in (".json", ".xml"):
                parsed = (parse_json if suffix == ".json" else parse_xml)(file, _content(file))
            elif suffix != ".txt" or len(files) == 1:
                parsed = parse_table(file, request) if _content(file) else None
        if parsed:
            yield parsed


def _content(file: Path) -> bytes:
    size = file.stat().st_size if file.is_file() else None
    if size and size > MAX_ANNOTATION_BYTES:
        raise InputError(f"it is over the limit of {MAX_ANNOTATION_BYTES // 10**6} MB")
    return b"" if size == 0 else read_bytes(file)


def _one_format(source: Path, parsed: list[Parsed], notes: list[str]) -> list[Parsed]:
    formats = sorted({file.format for file in parsed if file.annotations}, key=FORMATS.index)
    if not formats:
        raise NoBoxes(f"{source} holds no boxes in a format that Handful reads: {', '.join(FORMATS)}.")
    for other in formats[1:]:
        example = next(file.file for file in parsed if file.format == other)
        notes.append(f"Read the boxes in {formats[0]}. To use those in {other}, give {example} or its folder.")
    chosen = [file for file in parsed if file.format == formats[0]]
    notes.extend(dict.fromkeys(remark for file in chosen for remark in file.remarks))
    return chosen


def _class_lists(folders: Sequence[Path], top: Path, request: Request) -> Iterator[Path]:
    """The files that may name YOLO's classes, the nearest first. They may lie up to two folders above the source."""
    above = [top.resolve(), *top.resolve().parents[:2]]
    above = [place for place in above if not request.unpacked or place.is_relative_to(request.unpacked.resolve())]
    inside = [place for folder in folders for place in (folder, *folder.parents) if top in place.parents]
    for place_ in dict.fromkeys([*inside, *above]):
        yield from sorted(file for file in place_.glob("*") if _CLASS_LISTS.fullmatch(file.name) and file.is_file())


def _class_names(folders: Sequence[Path], top: Path, request: Request) -> dict[int, str]:
    import yaml

    for file in _class_lists(folders, top, request):
        with _naming(file):
            text = to_text(_content(file), request.options.encoding, [])
            if file.suffix.lower() not in (".yaml", ".yml"):
                return dict(enumerate(line.strip() for line in text.strip().splitlines()))
            if not re.search(r"^\W*names\W*:", text, re.MULTILINE):
                continue
            try:
                names = yaml.load(text, yaml.BaseLoader)["names"]  # It reads all as text, so `no` is not False.
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): name.strip() for number, name in pairs}
            except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                raise InputError("its `names` are not a list of classes in valid YAML") from error
    return {}


def _is_finished_export(folder: Path) -> bool:
    """Whether a YOLO folder has a trainer's settings. Without them it is work in progress, as LabelImg leaves it."""
    return any(file.is_file() for place in (folder, folder / "..") for file in place.glob("data*.y*ml"))


# Which images they are about


def _locate(
    parsed: Sequence[Parsed], root: Path, images: list[Path], request: Request, notes: list[str]
) -> Iterator[Located]:
    by_stem = defaultdict(list)
    for image in images:
        by_stem[folded(image.stem)].append(image)
    missing = []
    for file in parsed:
        with _naming(file.file):
            if file.beside:
                paths = [_image_beside(file.file, annotation.image, by_stem) for annotation in file.annotations]
            else:
                entries = [Entry(0, str(annotation.image), "", []) for annotation in file.annotations]
                split = _split_name(file.file, root) if file.file.is_relative_to(root) else None
                paths = list(locate(entries, Places(file.file.parent, root, split), request, []))
        for annotation, path in zip(file.annotations, paths, strict=True):
            if path:
                yield Located(annotation, file.file, Path(os.path.normpath(path)))
            else:
                missing.append(file.file.name)
    if len(missing) == len(parsed):
        raise InputError(f"Found no image for {parsed[0].file} or those like it. Give their folder with --images.")
    if missing:
        notes.append(f"Left out {len(missing):,} annotation files whose image is missing: {listing(missing, 3)}.")


def _image_beside(file: Path, written: str, by_stem: dict[str, list[Path]]) -> Path | None:
    """The nearest image that is named like the annotation file. The name inside is often stale, and comes second."""
    name = folded(written.replace("\\", "/").rpartition("/")[2])
    stems = [Path(text).stem if Path(text).suffix in SUFFIXES else text for text in (folded(file.stem), name)]
    nearness = {
        image: (-len(set(image.parent.parts) ^ set(file.parent.parts)), folded(image.name) == name)
        for image in by_stem.get(stems[0]) or by_stem.get(stems[1], [])
        if len({_own_split(image), _own_split(file)} - {None}) < 2
    }
    best = [image for image in nearness if nearness[image] == max(nearness.values())]
    if len(best) > 1:
        raise InputError(f"it could be about any of {listing(list(map(str, best)))}. Say which with --images")
    return best[0] if best else None


def _own_split(file: Path) -> str | None:
    return next((split_in(part) for part in file.parent.parts[:-3:-1] if is_storage(part) and split_in(part)), None)


def _unannotated(images: Sequence[Path], found: Sequence[Located]) -> list[Path]:
    """The other images in the folders of the annotated ones."""
    annotated = {located.image for located in found}
    folders = {image.parent for image in annotated}
    images = [Path(os.path.normpath(image)) for image in images]
    return [image for image in images if image.parent in folders and image not in annotated]
