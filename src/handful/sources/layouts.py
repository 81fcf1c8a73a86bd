"""Work out what gives a folder's images their classes: a table in it, one of its splits, or its class folders."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from handful.errors import InputError
from handful.image_files import is_image
from handful.sources.box_detection import BoxesFound
from handful.sources.folders import holds_only_folders, read_class_folders, wraps_classes
from handful.sources.locating import relative_name
from handful.sources.options import Request
from handful.sources.parquet import shards_by_first
from handful.sources.source import Source, listing
from handful.sources.splits import best_for, is_storage, split_folders, split_in
from handful.sources.tables import TABLE_SUFFIXES, read_table
from handful.sources.walking import folders_and_files, is_wanted, walk, walk_entries, why_no_image

MOST_TABLES = 20  # more than this in one folder are notes on single images, and no list of examples

# The names by which Hugging Face, Handful, Roboflow and Timelapse mark a table as the folder's labels.
_OFFICIAL_TABLE = re.compile(r"metadata\.(csv|jsonl|parquet)|_classes\.csv|timelapsedata\.csv", re.IGNORECASE)
_NOT_LABELS = re.compile("submission|readme|licen[cs]e", re.IGNORECASE)


def read_layout(root: Path, request: Request) -> Source:
    """List the examples in a folder."""
    try:
        folders, files = folders_and_files(root)
    except OSError as error:
        raise InputError(f"Cannot list the folder {root}: {error.strerror}.") from error
    with_images = [
        folder
        for folder in folders
        if any(is_wanted(path, request.with_clips) for path, _ in walk_entries(folder, root))
    ]
    classes = [folder for folder in with_images if not is_storage(folder.name)]
    classes = sorted(set(classes) - set(split_folders(with_images)))
    failures: list[InputError] = []
    tables = _likely_tables(folders, files, classes, request)
    if not (tables or with_images) and (packed := _folder_of_parquet(folders, request)):
        return _read_inner(packed, request, "")
    is_metadata = any(table.stem.lower() == "metadata" for table in tables)
    found = _from_tables(root, tables, _by_label(request) if is_metadata and len(classes) > 1 else request, failures)
    is_official = any(_OFFICIAL_TABLE.fullmatch(table.name) for table in tables)
    if found and not _folders_say_it_better(found, classes, is_official):
        return _in_folder_order(found) if classes else found
    if len(classes) < 2 and (boxes := [failure for failure in failures if isinstance(failure, BoxesFound)]):
        raise boxes[0]
    if is_official and failures and not is_metadata:  # which may hold only captions
        raise failures[0]
    causes = [str(failure) for failure in failures[:2]]
    try:
        source = _from_folders(root, folders, with_images, files, request)
    except BoxesFound:
        raise
    except InputError as error:
        raise InputError(" ".join([str(error), *causes])) from error
    if source.root == root:
        unread = [table for table in tables_among(files) if table not in tables and table.suffix != ".txt"]
        source.notes.extend(f"If {table} holds the right labels, give that file as the source." for table in unread[:1])
    if is_official or not classes:
        source.notes.extend(causes)
    return source


def _by_label(request: Request) -> Request:
    """Metadata overrules class folders only by a column `label`. Its others say other things about the images."""
    return replace(request, options=replace(request.options, label_column=request.options.label_column or "label"))


def tables_among(files: list[Path]) -> list[Path]:
    """The files that may list examples. A table in several files is given by the first."""
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES and not _NOT_LABELS.search(file.name)]
    tables = list(shards_by_first(tables))
    return tables if len(tables) <= MOST_TABLES else [table for table in tables if table.suffix.lower() == ".csv"][:1]


def _tables_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        return tables_among(folders_and_files(folder)[1])
    return []


def _folder_of_parquet(folders: list[Path], request: Request) -> Path | None:
    """Of folders without images, the one with a Hub data set's files: a configuration's, or the wanted split's."""
    full = [folder for folder in folders if any(path.suffix == ".parquet" for path in walk(folder))]
    chosen = best_for(request.split, full) if len(full) > 1 and split_folders(full) == full else full
    if len(chosen) > 1 or (len(full) > 1 and (not request.split or _is_poor_stand_in(chosen[0], full, request.split))):
        raise InputError(f"There are tables in {listing([path.name for path in full])}. Give one, such as {chosen[0]}.")
    return chosen[0] if chosen else None


def _likely_tables(folders: list[Path], files: list[Path], classes: list[Path], request: Request) -> list[Path]:
    """The tables to try. Beside class folders, a table counts only if its name or an option says that it should."""
    if official := [file for file in files if _OFFICIAL_TABLE.fullmatch(file.name)]:
        return official
    if len(classes) > 1 and not (request.options.path_column or request.options.label_column):
        return []
    stores = [folder for folder in folders if is_storage(folder.name) and not split_in(folder.name) and not classes]
    return tables_among(files) + [table for folder in stores for table in _tables_in(folder)]


def _from_tables(root: Path, tables: list[Path], request: Request, failures: list[InputError]) -> Source | None:
    """Read the one table that lists examples, if there is one. Why the others do not is added to `failures`."""
    read: dict[Path, Source] = {}
    untried = list(tables)
    while untried and not read:
        for table in best_for(request.split, untried):
            untried.remove(table)
            try:
                read[table] = read_table(table, request, root, _shards_of(table))
            except InputError as error:
                failures.append(error)
    if not read:
        return None
    (table, source), *rivals = read.items()
    is_wrong_split = bool(failures) and _is_poor_stand_in(table, tables, request.split)
    if rivals or is_wrong_split or (untried and request.split is None and split_in(table.name)):
        names = listing([other.name for other in tables])
        advice = f"{root} holds the tables {names}. Give one of them, such as {table}."
        raise InputError(" ".join([advice, *map(str, failures)]))
    failures.clear()
    more = len(_shards_of(table)) - 1
    source.notes.insert(0, f"Took the examples from the table {table}{f' and its {more} other files' if more else ''}.")
    _account_for_unlisted(source, root, tables)
    return source


def _shards_of(table: Path) -> list[Path]:
    return shards_by_first(folders_and_files(table.parent)[1]).get(table, [table])


def _account_for_unlisted(source: Source, root: Path, tables: list[Path]) -> None:
    """Add the folder's files that its table does not list. Those of rows that were left out are named already."""
    listed = {os.path.normpath(path) for path in (*source.paths, *source.unlabelled)}
    listed |= {os.path.normpath(shard) for table in tables for shard in _shards_of(table)}
    passed_over = {PureWindowsPath(name).stem for name, _ in source.left_out}
    files = [path for path in walk(root) if os.path.normpath(path) not in listed and path.stem not in passed_over]
    for path in files:
        reason = "images that the table does not list" if is_image(path) else why_no_image(path)
        source.left_out.add(reason, relative_name(path, source.origin.parent))


def _is_poor_stand_in(chosen: Path, all_parts: list[Path], split: str | None) -> bool:
    """Whether a part would stand in for another that has no usable labels. Only validation may, for the test part."""
    if split == "val":
        return split_in(chosen.name) != "val" and len(all_parts) > 1
    if split == "test":
        return split_in(chosen.name) == "train" and len(all_parts) > 1
    return split_in(chosen.name) != "train" and (
        split_in(chosen.name) is not None or any(split_in(part.name) == "train" for part in all_parts)
    )


def _folders_say_it_better(table: Source, classes: list[Path], is_official: bool) -> bool:
    """Whether a table only gives numbers to the class folders, or is a mere listing of the one class folder."""
    pairs = {(name.split("/")[0], label) for name, label in zip(table.names, table.labels, strict=True)}
    labels = set(table.labels)
    if table.labelled_by is not None or table.confirmed is not None or not classes:
        return False
    if len(classes) == 1 and not is_official:
        return len(labels) == 1 or any(folder == label for folder, label in pairs)
    mirrors_folders = len(pairs) == len(labels) == len({folder for folder, _ in pairs})
    return mirrors_folders and all(map(str.isdigit, labels))


def _in_folder_order(source: Source) -> Source:
    """Sort a table that adds nothing to the class folders, so that it gives exactly their model."""
    if source.columns or any(not name.startswith(f"{source.labels[i]}/") for i, name in enumerate(source.names)):
        return source
    order = sorted(range(len(source.names)), key=lambda index: source.names[index].split("/"))
    paths, names, labels = source.paths, source.names, source.labels
    return replace(
        source, paths=[paths[i] for i in order], names=[names[i] for i in order], labels=[labels[i] for i in order]
    )


def _from_folders(root: Path, folders: list[Path], full: list[Path], files: list[Path], request: Request) -> Source:
    """Read a split, the folder that an archive wraps its content in, or the class folders. `full` hold images."""
    splits = _splits(folders) or _splits(full)
    if splits and request.split == "all" and len(splits) > 1:
        folders = splits
    elif splits and not (request.options.class_level == "1" and not any(map(_has_labels, splits))):
        chosen = best_for(request.split, [folder for folder in splits if _has_labels(folder)] or splits)
        is_only_table = len(splits) == 1 and bool(_tables_in(splits[0]))
        is_usable = _has_labels(chosen[0]) and not _is_poor_stand_in(chosen[0], splits, request.split)
        if len(chosen) > 1 or not (is_only_table or (request.split and is_usable)):
            raise InputError(
                f"{root} holds {listing([folder.name for folder in splits])}, which look like parts of a data set and "
                f"not like classes. You probably meant {chosen[0]}. If they are classes, use a table."
            )
        others = [folder.name for folder in full if folder != chosen[0]]
        return _read_inner(chosen[0], request, f", and not {listing(others)}" if others else "")
    if len(full) == 1 and not any(map(is_image, files)) and _is_wrapper(full[0], request):
        return _read_inner(full[0], request, "")
    source = read_class_folders(root, folders, files, request)
    if not source.paths and not (request.allow_unlabelled and source.unlabelled):
        raise InputError(" ".join([_why_empty(source, files), *source.notes, *source.left_out.notes()]))
    return source if source.paths else replace(source, layout="loose images")


def _is_wrapper(folder: Path, request: Request) -> bool:
    """Whether a source's only folder is no class, but a data set of its own."""
    if folder.name in request.known_classes or not _has_labels(folder):
        return False
    if request.unpacked or (split_in(folder.parent.name) and folder.name == folder.parent.name):
        return True
    has_splits = any(map(_has_labels, _splits(folders_and_files(folder)[0])))
    has_official_table = any(_OFFICIAL_TABLE.fullmatch(table.name) for table in _tables_in(folder))
    is_data_set = has_splits or has_official_table or is_storage(folder.name) or wraps_classes(folder)
    return is_data_set and not request.options.class_level


def _read_inner(folder: Path, request: Request, remark: str) -> Source:
    source = read_layout(folder, request)
    source.notes.insert(0, f"Read the folder {folder}{remark}.")
    return source


def _splits(folders: list[Path]) -> list[Path]:
    """A data set's train and test folders, but not a class of trains beside one of buses."""
    splits = split_folders(folders)
    labelled, nothing_else = any(map(_has_labels, splits)), len(splits) == len(folders)
    several = len({split_in(folder.name) for folder in splits}) > 1
    only_one = len(splits) == len(folders) == 1
    return splits if (several and (labelled or nothing_else)) or (labelled and only_one) else []


def _has_labels(folder: Path) -> bool:
    return holds_only_folders(folder) or any(table.suffix.lower() != ".txt" for table in _tables_in(folder))


def _why_empty(source: Source, files: list[Path]) -> str:
    root = source.root
    if tables := [table for table in tables_among(files) if table.suffix.lower() != ".txt"]:
        return f"{root} has no class folders with images. If {tables[0]} lists the examples, use that table."
    if source.unlabelled:
        return (
            f"The images in {root} are in no class folder: put them in one folder for each class, even for one class."
        )
    return f"{root} has no images: it should hold one folder of images for each class."
