from pathlib import Path
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.findings import tell_changes
from handful.cli.output import check_kind, check_targets, note, progress_bars
from handful.files import locked
from handful.image_files import is_clip, is_image
from handful.sources.options import SourceOptions


@options.with_source_options
def add(
    model_file: options.ModelFile,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...",
            help="A source as for fit; with --label, files and folders.",
            callback=options.with_wildcards_expanded,
        ),
    ],
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The class, known or new, of all the images.")
    ] = None,
    output: options.NewModel = None,
    overwrite: options.Overwrite = False,
    encoder: options.EncoderFolder = None,
    device: options.Device = "cpu",
    *,
    source_options: SourceOptions,
) -> None:
    """Add examples or classes to a model. Its original images are not needed."""
    import numpy as np

    from handful.model.editing import add_source
    from handful.model.listing import ListedExamples, StoredExamples
    from handful.model.model_file import load_model, save_model
    from handful.model.replacing import save_edited
    from handful.sources import LeftOut, find_of_one_class

    if label == "" or (label is None and (len(paths) > 1 or _only_images(paths[0]))):
        raise typer.BadParameter("name the class of these images with --label, or give one folder of class folders")
    check_targets([output or model_file], paths, room=model_file.stat().st_size if model_file.is_file() else 0)
    source: StoredExamples | ListedExamples = StoredExamples(paths[0], options=source_options)
    left_out = LeftOut()
    if label is not None:
        images = find_of_one_class(paths, left_out, source_options)
        source = ListedExamples(images, np.array([label] * len(images)))
    check_kind(output, "a model")
    with locked(output or model_file), progress_bars() as progress:
        model = load_model(model_file, encoder, device)
        changed, changes, notes = add_source(model, source, progress)
        changed = changed.task.tested(changed, progress)
        if output and not overwrite:
            save_edited(changed, model, output, "add --overwrite")
        else:
            save_model(changed, output or model_file)
    for line in [*left_out.notes("predict"), *notes]:
        note(f"Note: {line}")
    tell_changes(model, changed, changes, output or model_file)


def _only_images(path: Path) -> bool:
    if path.is_dir():
        return all(is_image(child) or is_clip(child) for child in path.iterdir() if not child.name.startswith("."))
    return is_image(path) or is_clip(path)
