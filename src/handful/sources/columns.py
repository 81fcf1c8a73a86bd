"""Tell which of a table's columns hold the files, and which the classes."""

import re
from collections import Counter
from dataclasses import dataclass

from handful.errors import InputError
from handful.sources.box_detection import BoxesFound, has_box_cells, has_box_columns
from handful.sources.exports import LABEL_STUDIO, TIMELAPSE, Export
from handful.sources.headers import RARER, USUAL, Header, columns_named, is_ruler, names_image, no_columns
from handful.sources.options import Request
from handful.sources.sheets import MAX_COLUMNS, filled, used_width
from handful.sources.source import header_key, listing
from handful.sources.splits import split_named

YES = frozenset({"1", "1.0", "true", "yes", "x"})
NO = frozenset({"0", "0.0", "false", "no", ""})

_FOLDER_HEADERS = (re.compile("relativepath"), re.compile("(image|img|file|sub)?(path|folder|dir|directory)(name)?"))
_SPLIT_HEADER = re.compile("(data|image|traintest)?(split|set|subset|partition|phase|stage|usage)(name)?")
_SPLIT_FLAG = re.compile("is(train|training|val|valid|validation|test)(set|image)?")  # as in fastai and CUB
_SURELY_LABELS = frozenset({"label", "labels", "class", "category", "target", "y"})
# What Handful, Label Studio, Timelapse and data frames write beside the labels.
_BOOKKEEPING = re.compile(
    r"|group(s|id)?|confirmed|labell?edby|reason|closest|split|set|fold|id|index|unnamed\d*|annotationid|annotator"
    r"|agreement|createdat|updatedat|leadtime|rootfolder|folder|date|time|datetime|deleteflag|notes?|comments?"
    r"|text|caption|width|height"
)


@dataclass(frozen=True)
class Columns:
    """Where a table keeps its examples. Each is the index of a column.

    Attributes:
        path: The files.
        folder: Their folders, where those have a column of their own.
        label: The classes, or None where each class has a column of its own.
        one_hot: Those columns.
        split: The part of the data set that each row belongs to, where a column gives it.
    """

    path: int
    folder: int | None
    label: int | None
    one_hot: list[int]
    split: int | None = None


def find_columns(header: Header, export: Export, request: Request, notes: list[str]) -> Columns:
    """Choose by the options, else by the rules of a known export, else by the headers and the first rows.

    Raises:
        BoxesFound: If the table is one of objects, and not of whole images.
    """
    values, options = _first_values(header, 2 if request.with_labels else 1), request.options
    path = _given(options.path_column, header, len(values))
    if path is None:
        path = 0 if export.all_columns_are_classes else _path_column(header, values, notes)
    label = _given(options.label_column, header, len(values))
    if request.with_labels and has_box_columns(header.cells, values) and (header.cells or label is None):
        raise BoxesFound("table")
    one_hot = _one_hot_columns(header, values, path, export) if label is None and header.cells else []
    taken = {path, label, *one_hot}
    folder, split = _folder_column(header, values, path, taken), _split_column(header, values, taken)
    if not request.with_labels:
        return Columns(path, folder, None, [], split)
    if one_hot:
        names = listing([header.cells[index].strip() for index in one_hot])
        notes.append(f"Took the columns {names} as classes, and each row's class from the one that is marked.")
    elif label is None:
        others = [index for index in range(len(values)) if index not in (path, folder, split) and any(values[index])]
        try:
            label = _label_column(header, values, path, others, export, notes)
        except InputError:
            if any(map(has_box_cells, values)):
                raise BoxesFound(export.name or "table") from None
            raise
    if label is not None and label < len(values) and has_box_cells(values[label]):
        raise BoxesFound(export.name or "table")
    return Columns(path, folder, label, one_hot, split)


def names_splits(header: str) -> bool:
    """Whether a header is like `split`, `subset` or `is_valid`."""
    return bool(_SPLIT_HEADER.fullmatch(header_key(header)) or _SPLIT_FLAG.fullmatch(header_key(header)))


def split_of(cell: str, header: str) -> str | None:
    """The split that a cell of the column of splits names, or that it marks under a header such as `is_valid`."""
    flag = _SPLIT_FLAG.fullmatch(header_key(header))
    if not flag:
        return split_named(cell.strip())
    marked = split_named(flag[1])
    return marked if cell.strip().lower() in YES else "test" if marked == "train" else "train"


def _first_values(header: Header, least: int) -> list[list[str]]:
    """By column, the cells of the first rows that have at `least` so many filled."""
    rows = [cells for number, cells in header.sheet.top if number > header.number and cells != header.cells]
    rows = [cells for cells in rows if len(filled(cells)) >= least and not is_ruler(cells)]
    if 2 * len(of_images := [cells for cells in rows if any(map(names_image, cells))]) > len(rows):
        rows = of_images  # without totals and units
    width = len(header.cells) or max(map(len, rows[:1]), default=2)
    width = min(width, max([2, *map(used_width, [header.cells, *rows])]))
    if width > MAX_COLUMNS:
        raise InputError(f"it has over {MAX_COLUMNS:,} columns, which is the limit.")
    return [[cells[index].strip() if index < len(cells) else "" for cells in rows] for index in range(width)]


def _given(column: str | None, header: Header, width: int) -> int | None:
    if column is None:
        return None
    column = str(column)
    keys = [header_key(cell) for cell in header.cells]
    if column in header.cells:
        return header.cells.index(column)
    if header_key(column) in keys:
        return keys.index(header_key(column))
    if re.fullmatch("[0-9]{1,5}", column) and 1 <= int(column) <= width:
        return int(column) - 1
    raise InputError(f"it has no column {column!r}, only {listing(header.cells, 12) or width}.")


def _path_column(header: Header, values: list[list[str]], notes: list[str]) -> int:
    with_images = [index for index, cells in enumerate(values) if 2 * sum(map(names_image, cells)) > len(filled(cells))]
    usual, rarer = columns_named(header.cells, USUAL["path"]), columns_named(header.cells, RARER["path"])
    if not header.cells:
        return (with_images or [0])[0]
    usual_with_images = [index for index in usual if index in with_images]
    candidates = usual_with_images or [index for index in usual if not with_images] or with_images or rarer
    if len(candidates) > 1 and len({_file_name(values[index][0]) for index in candidates if values[index]}) == 1:
        exact = [index for index in candidates if header_key(header.cells[index]) == "path"]
        return (exact or [max(candidates, key=lambda index: len(values[index][0]))])[0]  # a name, and its whole path
    if not candidates:
        raise no_columns(header.number, header.cells)
    return _choose(header, candidates, "path", notes)


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


def _folder_column(header: Header, values: list[list[str]], path: int, taken: set[int | None]) -> int | None:
    """The column of folders that goes with a column of bare file names, as in Timelapse's export."""
    if any(cell != _file_name(cell) for cell in values[path]):
        return None
    named = [index for pattern in _FOLDER_HEADERS for index in columns_named(header.cells, pattern)]
    return next((index for index in named if index not in taken and not any(map(names_image, values[index]))), None)


def _split_column(header: Header, values: list[list[str]], taken: set[int | None]) -> int | None:
    """A column that is named like one of splits and mostly names some, or else one that holds nothing but splits."""
    less_sure = []
    for index, cells in enumerate(values):
        key = header_key(header.cells[index]) if header.cells else ""
        if index in taken or USUAL["label"].fullmatch(key):
            continue
        splits = {cell: split_named(cell) for cell in set(filled(cells))}
        mostly_splits = 2 * sum(bool(splits.get(cell)) for cell in cells) >= len(filled(cells))
        is_named = mostly_splits if _SPLIT_HEADER.fullmatch(key) else _SPLIT_FLAG.fullmatch(key) and _are_marks(cells)
        if is_named and splits:
            return index
        # A named column may be blank in all of the first rows, and name a split further down.
        if is_named or (len(values) > 2 and all(splits.values()) and len(set(splits.values())) > 1):
            less_sure.append(index)
    return less_sure[0] if less_sure else None


def _are_marks(cells: list[str]) -> bool:
    """Whether a column holds yes and no. A stray `n/a` is left for its row's error, but a 2 makes it a count."""
    others = [cell for cell in cells if cell.lower() not in YES | NO]
    return 4 * len(others) <= len(filled(cells)) and not any(cell.isascii() and cell.isdigit() for cell in others)


def _named_for_labels(header: Header) -> list[int]:
    return columns_named(header.cells, USUAL["label"]) or columns_named(header.cells, RARER["label"])


def _one_hot_columns(header: Header, values: list[list[str]], path: int, export: Export) -> list[int]:
    """The columns that each stand for a class, if the table has such.

    A class may be called `label` or `date`. Its column is told from one of labels or dates by its marks, which fall in
    the very rows that the other classes leave unmarked.
    """
    keys = [header_key(cell) for cell in header.cells]
    used = [index for index, cells in enumerate(values) if index != path and any(cells)]
    marks = [index for index in used if header.cells[index].strip() and _are_marks(values[index])]
    if export.all_columns_are_classes and marks == used:
        return marks
    marks = [index for index in marks if not export.owns(keys[index]) and not _SPLIT_FLAG.fullmatch(keys[index])]
    named = _named_for_labels(header)
    if not set(named) <= set(marks):
        return []
    marked = {index: {row for row, cell in enumerate(values[index]) if cell.lower() in YES} for index in marks}
    classes = [index for index in marks if not _BOOKKEEPING.fullmatch(keys[index])]
    for index in [] if export is TIMELAPSE else sorted(set(marks) - set(classes)):
        if marked[index] and not any(marked[index] & marked[other] for other in classes) and keys[index] != "confirmed":
            classes = sorted([*classes, index])
    if len(classes) < 2 or not _SURELY_LABELS.intersection(keys[index] for index in named):
        return classes if len(classes) > 1 else []
    times_marked = Counter(row for index in classes for row in marked[index])
    once, in_use = list(times_marked.values()).count(1), sum(bool(marked[index]) for index in classes)
    if in_use < 2 or any(re.match(r"(is|has)[ _]", header.cells[index].strip().lower()) for index in classes):
        return []
    if len(classes) == 2:  # labels of 0 and 1 beside one flag look the same, unless every row has just one mark
        return classes if once == len(values[path]) else []
    return classes if once >= 0.9 * len(times_marked) and 4 * once >= 3 * len(values[path]) else []


def _label_column(
    header: Header, values: list[list[str]], path: int, others: list[int], export: Export, notes: list[str]
) -> int:
    """The column of labels. `others` are the filled columns that are still in question."""
    if not header.cells:
        if len(others) > 1:
            raise InputError(
                f"it has no header and {len(values)} columns. Give the classes' number with --label-column."
            )
        notes.append(f"The table has no header: column {path + 1} was taken as paths, the other as labels.")
        return others[0] if others else int(not path)
    if answers := [index for index, cell in enumerate(header.cells) if cell in header.sheet.answers]:
        named = [index for index in _named_for_labels(header) if index in answers]
        return _choose(header, named or answers, "label", notes)
    others = [index for index in others if not _BOOKKEEPING.fullmatch(header_key(header.cells[index]))]
    others = [index for index in others if not export.owns(header.cells[index])]
    if named := _named_for_labels(header):
        label = _choose(header, named, "label", notes)
        return _corrections(header, values, label, others, notes) if export is LABEL_STUDIO else label
    repeating = [index for index in others if len(set(filled(values[index]))) < len(filled(values[index]))]
    if len(others) == 1 and (repeating or export is LABEL_STUDIO):  # which names the column after the question
        notes.append(f"Took the labels from the column {header.cells[others[0]]!r}, the only one that could hold them.")
        return others[0]
    raise no_columns(header.number, header.cells)


def _corrections(header: Header, values: list[list[str]], label: int, others: list[int], notes: list[str]) -> int:
    """The annotators' column, where Label Studio has written it beside labels that were imported with the tasks.

    Its flat exports do not say which is which, but the question is usually called `choice`, and shares their classes.
    """
    classes = set(filled(values[label]))
    rivals = [index for index in others if index != label and not any(map(names_image, values[index]))]
    choices = [index for index in rivals if header_key(header.cells[index]) in ("choice", "choices")]
    alike = [index for index in rivals if len(classes) < 2 < len({*values[index], ""}) or classes & set(values[index])]
    alike = [index for index in alike if values[index] != values[label]]
    if len(choices) == 1 and choices[0] in alike:
        notes.append(f"Took the annotators' column {header.cells[choices[0]]!r}, not {header.cells[label]!r}.")
        return choices[0]
    if doubtful := [index for index in alike or choices if values[index] != values[label]]:
        names = listing([header.cells[index] for index in (label, *doubtful)])
        raise InputError(f"any of {names} could hold the annotators' answers. Name that column with --label-column.")
    return label


def _choose(header: Header, candidates: list[int], role: str, notes: list[str]) -> int:
    cells = header.cells
    best = [index for index in candidates if header_key(cells[index]) == role] or candidates
    if len(best) > 1:
        raise InputError(
            f"any of {listing([cells[index] for index in best])} could hold the {role}s. "
            f"Call exactly one column {role!r}, or name it with --{role}-column."
        )
    if others := [cells[index] for index in candidates if index != best[0]]:
        notes.append(f"Took the {role}s from the column {cells[best[0]]!r}, not from {listing(others)}.")
    elif not USUAL[role].fullmatch(header_key(cells[best[0]])):
        notes.append(f"Took the {role}s from the column {cells[best[0]]!r}.")
    return best[0]
