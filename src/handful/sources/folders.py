"""Read a folder that holds one folder for each class, and work out which level of nested folders holds the classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from handful.errors import InputError
from handful.image_files import is_clip, is_image
from handful.sources.companions import find_companions
from handful.sources.left_out import NOT_IMAGES, listing
from handful.sources.options import Request
from handful.sources.source import Source, check_limits, one_spelling
from handful.sources.splits import OTHER_SPLITS, in_wanted_split, is_storage, split_named, splits_of_paths
from handful.sources.walking import folders_and_files, is_wanted, live_photo_clips, walk_entries, why_no_image

LOOSE = "files that are in no class folder"
FILES_AN_EXAMPLE = 4  # with its companions and its share of the other splits, at a generous guess

Folders = tuple[str, ...]  # those above an image, from the source's root down

# The words of folders that say when, where or how photos were taken, and not what they show. The nouns count only
# with a number or another such word, since `phone` and `plate` may well be classes.
_TIME = re.compile(
    r"(mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|(to|yester)day|morning|afternoon|evening"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|(nov|dec)(ember)?|dcim"
)
_CIRCUMSTANCE = re.compile("day|night|front|back|rear|left|right|top|bottom|side|old|new|more|extra|added|[a-z]")
_NOUN = re.compile(
    r"site|station|location|cam|camera|phone|iphone|card|batch|lot|shift|line|run|session|round|take|visit|trip|week"
    r"|part|piece|item|object|sample|specimen|unit|patient|subject|slide|plate|video|clip|frames|burst|scan|shot|view"
    r"|folder|untitled|copy"
)
_CAMERA_FOLDER = re.compile(r"\d{3}[A-Z0-9_]{5}")  # as in DCIM/100CANON
_DATE = re.compile(r"(19|20)\d\d([-_. ]?\d\d){1,2}(?!\d)")


def read_class_folders(root: Path, folders: list[Path], loose: list[Path], request: Request) -> Source:
    """List the images in the root's `folders`, each labelled with the name of its class's folder. There may be none."""
    source = Source(root, [], [], [], [], origin=root)
    images = _images_in(source, folders, request) + [file for file in loose if is_wanted(file, request.with_clips)]
    companions = find_companions([path for path in images if not is_clip(path)], root) | live_photo_clips(images)
    for path, reason in companions.items():
        source.left_out.add(reason, _name(path, root))
    above = {path: tuple(_name(path, root).split("/")[:-1]) for path in images if path not in companions}
    above = _in_one_split(source, above, request)
    level = request.options.class_level or _class_level(root, list(above.values()), request, source.notes)
    for path, names in above.items():
        known = [] if request.options.class_level else [name for name in names if name in request.known_classes]
        if label := known[0] if known else _label(names, level):
            source.paths.append(path)
            source.names.append(_name(path, root))
            source.labels.append(label)
        else:
            source.unlabelled.append(path)
    if request.limited:
        check_limits(len(source.paths), len(set(source.labels)))
    if source.paths:
        source.left_out.add(LOOSE, *(_name(path, root) for path in source.unlabelled))
    for file in sorted(set(loose) - set(images)):
        reason = why_no_image(file)
        source.left_out.add(LOOSE if source.paths and reason == NOT_IMAGES else reason, _name(file, root))
    return source


def _images_in(source: Source, folders: list[Path], request: Request) -> list[Path]:
    """The images at any depth. What else there is goes into the source's account."""
    images: list[Path] = []
    for folder in folders:
        found_before, is_listed = len(images), True
        others = []
        for path, was_folder in walk_entries(folder, inside=source.root):
            if was_folder:
                others.append(("folders that cannot be opened", path))
                is_listed = False
            elif is_wanted(path, request.with_clips):
                images.append(path)
                if request.limited:  # so that a huge source is refused quickly
                    check_limits(len(images) // FILES_AN_EXAMPLE, 0)
            else:
                others.append((why_no_image(path), path))
        if is_listed and len(images) == found_before:
            others.insert(0, ("class folders that hold no images", folder))
        for reason, path in others:
            source.left_out.add(reason, _name(path, source.root))
    return images


def _name(path: Path, root: Path) -> str:
    return one_spelling("/".join(path.parts[len(root.parts) :]))


def _in_one_split(source: Source, above: dict[Path, Folders], request: Request) -> dict[Path, Folders]:
    """Of folders such as `cat/train` and `cat/test`, the wanted split's images, as if those folders were not there."""
    first = 0 if request.split == "all" else 1
    splits = splits_of_paths([names[first:] for names in above.values()])
    if splits is None:
        return above
    kept = {}
    for (path, names), is_in_split in zip(above.items(), in_wanted_split(splits, splits, request.split), strict=True):
        if is_in_split or not names:
            kept[path] = (*names[:first], *(name for name in names[first:] if not split_named(name)))
        else:
            source.left_out.add(OTHER_SPLITS, _name(path, source.root))
    return kept


def _label(names: Folders, level: str) -> str:
    """An image's class by the option `class_level`, or "" if it has none. Level "0" gives none to any."""
    if level.isdecimal():
        return "".join(names[: int(level)][-1:])
    named = [name for name in names if not is_storage(name)] or list(names[:1])
    return "/".join(named if level == "all" else named[-1:])


def _class_level(root: Path, above: list[Folders], request: Request, notes: list[str]) -> str:
    """The level of folders that holds the classes. The first does, unless the folders' names speak against it."""
    inside: dict[str, Counter[str]] = defaultdict(Counter)  # by top folder, the images in each of its own folders
    for names in filter(None, above):
        inside[names[0]][names[1] if len(names) > 1 else ""] += 1
    hits = Counter(hit for names in set(above) for hit in enumerate(names, 1) if hit[1] in request.known_classes)
    if levels := Counter(level for level, _ in hits):
        return str(max(sorted(levels), key=levels.__getitem__))
    nested = [top for top, counts in inside.items() if 10 * counts[""] <= counts.total()]
    headings = [top for top in inside if _look_like_classes([name for name, n in inside[top].items() if n > 1])]
    if len(inside) == 1:
        ((top, counts),) = inside.items()
        if 2 * counts.total() < above.count(()) or (is_storage(top) and not nested):
            notes.append(f"The images in {top!r} were taken as unlabelled. If it is a class, give --class-level 1.")
            return "0"
        if nested and sum(name.isdecimal() for name in counts) > 1:
            headings = [top]
    elif all(map(is_occasion, inside)) and {name for top in nested for name in inside[top]} == {"0", "1"}:
        headings = nested  # as in `patient 7/0` and `patient 7/1`
    if not headings or request.folders_are_groups:
        return "1"
    top = headings[0]
    inner = [name for name in inside[top] if name]
    if 2 * len(nested) <= len(inside):
        notes.append(
            f"Took {top!r} as one class. If its folders {listing(inner)} are classes, give --class-level last."
        )
        return "1"
    repeat = any(count > 1 for count in Counter(name for counts in inside.values() for name in counts if name).values())
    if all(map(is_occasion, inside)) and (repeat or len(inside) == 1):
        below = _class_level(root, [names[1:] for names in above if len(names) > 1], request, notes)
        notes.append(f"Took the classes from the folders inside {listing(list(inside))}. --class-level 1 would not.")
        return str(int(below) + 1)
    raise InputError(
        f"{root} has folders within folders, and either could be the classes. Give --class-level 1 for "
        f"{listing(list(inside), 3)}, --class-level 2 for {listing(inner, 3)}, or --class-level all for "
        f"classes such as {listing([f'{top}/{inner[0]}'])}."
    )


def _look_like_classes(names: Sequence[str]) -> bool:
    """Whether several folders are named with words of their own, and not with numbers, codes or occasions."""
    stems = {re.sub(r"^[\W\d_]+|[\W\d_]+$", "", name.lower()) for name in names if not is_occasion(name)}
    return len([stem for stem in stems if stem and not (re.search(r"\d", stem) or _CIRCUMSTANCE.fullmatch(stem))]) > 1


def is_occasion(name: str) -> bool:
    """Whether a folder is named like `monday`, `site 2`, `2024-05-01` or `images`, and so surely not like a class."""
    if is_storage(name) or _DATE.search(name) or _CAMERA_FOLDER.fullmatch(name):
        return True
    words = re.findall(r"[^\W\d_]+|\d+", name.lower())
    are_known = all(
        word.isdigit() or any(kind.fullmatch(word) for kind in (_TIME, _CIRCUMSTANCE, _NOUN)) for word in words
    )
    has_noun = len(words) > 1 and any(_NOUN.fullmatch(word) or word == "day" for word in words)
    return are_known and (has_noun or any(map(_TIME.fullmatch, words)))


def wraps_classes(folder: Path) -> bool:
    """Whether a source's only folder is no class itself, but holds the class folders."""
    inner = [path.name for path in folders_and_files(folder)[0]] if holds_only_folders(folder) else []
    return _look_like_classes(inner)


def holds_only_folders(folder: Path) -> bool:
    """Whether a folder has folders in it, and no image beside them."""
    try:
        folders, files = folders_and_files(folder)
    except OSError:
        return False
    return bool(folders) and not any(map(is_image, files))
