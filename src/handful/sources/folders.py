"""Read a folder that holds one folder for each class."""

from pathlib import Path

from handful.image_files import is_image
from handful.sources.source import Source, check_limits, listing, one_spelling
from handful.sources.walking import folders_and_files, walk_entries


def read_class_folders(root: Path, folders: list[Path], loose: list[Path], limited: bool) -> Source:
    """List the images in each of the root's `folders`, labelled with that folder's name. There may be none."""
    source = Source(root, [], [], [], [], origin=root, unlabelled=list(filter(is_image, loose)))
    unlisted: list[str] = []
    empty, skipped, classes = [], [], set()
    for folder in folders:
        label, found_before = one_spelling(folder.name), len(source.paths) + len(unlisted)
        for path, was_folder in walk_entries(folder, inside=root):
            name = one_spelling(path.relative_to(root).as_posix())
            if was_folder:
                unlisted.append(name)
            elif is_image(path):
                source.paths.append(path)
                source.names.append(name)
                source.labels.append(label)
                classes.add(label)
                if limited:
                    check_limits(len(source.paths), len(classes))
            else:
                skipped.append(name)
        if len(source.paths) + len(unlisted) == found_before:
            empty.append(folder.name)
    left_out = {
        "class folders that hold no images": empty,
        "folders that cannot be opened": unlisted,
        "files that are not images in a supported format": skipped,
        "files that are in no class folder": [file.name for file in loose] if classes else [],
    }
    source.notes.extend(f"Left out {what}: {listing(names)}." for what, names in left_out.items() if names)
    if len(classes) == 1 and holds_only_folders(only := root / source.paths[0].relative_to(root).parts[0]):
        source.notes.append(f"All images form the one class {only.name!r}. If its folders are the classes, use {only}.")
    return source


def holds_only_folders(folder: Path) -> bool:
    """Whether a folder has folders in it, and no image beside them."""
    try:
        folders, files = folders_and_files(folder)
    except OSError:
        return False
    return bool(folders) and not any(map(is_image, files))
