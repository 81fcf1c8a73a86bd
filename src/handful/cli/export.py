from pathlib import Path
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.output import check_targets, note


def export(
    model_file: options.ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    encoder: options.EncoderFolder = None,
) -> None:
    """Write one ONNX file with the encoder, the head and the rejection rule."""
    from handful.model.export import export_model
    from handful.model.model_file import load_model

    check_targets([output], [model_file])
    export_model(load_model(model_file, encoder), output)
    note(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB), after checking it against the model.")
