import re
from pathlib import Path
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.output import check_kind, check_targets, note


def export(
    model_file: options.ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    portable: Annotated[
        bool, typer.Option("--portable", help="For OpenCV, OpenVINO and browsers: float32, and one size of image.")
    ] = False,
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="With --portable. Default: the encoder's square, or the examples' frame."),
    ] = None,
    encoder: options.EncoderFolder = None,
) -> None:
    """Write one ONNX file with the encoder, the head and the rejection rule."""
    from handful.model.export import export_model, is_rounded
    from handful.model.model_file import load_model

    sides = re.fullmatch(r"([0-9]+)[xX×]([0-9]+)", size or "")
    if size is not None and not (sides and portable):
        raise typer.BadParameter("--size goes with --portable, and is a width and a height such as 1280x960")
    check_targets([output], [model_file])
    check_kind(output, "an export", ".onnx")
    model, given = load_model(model_file, encoder), (int(sides[1]), int(sides[2])) if sides else None
    export_model(model, output, portable, given)
    note(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB), after checking it against the model.")
    if portable and (taken := given or model.featurizer.input_size):
        note(f"It takes one RGB image of {taken[0]}×{taken[1]} pixels, as float32 planes from 0 to 255.")
    if portable and is_rounded(model):
        note(
            "This model rounds to 8 bits, which no two runtimes do alike, so an image close to a limit can get another "
            "answer there. For the same answers everywhere, fit with --speed exact."
        )
