from typing import Annotated

import typer

from handful.cli import options
from handful.cli.findings import tell_changes, tested
from handful.cli.output import check_kind, check_targets
from handful.files import locked


def remove(
    model_file: options.ModelFile,
    examples: Annotated[
        list[str] | None,
        typer.Argument(metavar="[EXAMPLE]...", help="As in handful info --examples, or the file itself."),
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option("--class", "--label", metavar="NAME", help="A whole class. May be repeated.")
    ] = None,
    output: options.NewModel = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Take examples or classes out of a model. No image is touched or needed."""
    from handful.model.editing import identify, remove_examples
    from handful.model.model_file import load_model, save_model
    from handful.model.replacing import save_edited
    from handful.sources import one_spelling

    if not examples and not classes:
        raise typer.BadParameter("name the examples to remove, or a class with --class")
    check_targets([output or model_file])
    check_kind(output, "a model")
    with locked(output or model_file):
        model = load_model(model_file)
        labels = {one_spelling(str(label)): label for label in model.examples.labels.tolist()}
        chosen = [labels.get(one_spelling(name), name) for name in classes or []]
        changed, changes = remove_examples(model, [identify(model, given) for given in examples or []], chosen)
        changed = tested(changed)
        if output and not overwrite:
            save_edited(changed, model, output, "add --overwrite")
        else:
            save_model(changed, output or model_file)
    tell_changes(model, changed, changes, output or model_file)
