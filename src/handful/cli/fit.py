from pathlib import Path
from typing import Annotated

import typer

from handful.cli import options
from handful.cli.fitting import Choices, fit_source, tell_findings
from handful.cli.output import check_targets, note


def fit(
    source: options.Source,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    report: options.Report = None,
    false_reject_rate: options.Rate = None,
    encoder: options.EncoderChoice = None,
    speed: options.SpeedOption = options.Speed.BALANCED,
    device: options.Device = "cpu",
    head: options.HeadName = None,
    crop: options.Crop = False,
    checkpoint: options.Checkpoint = None,
    decisions: options.DecisionsFile = None,
    encoding: options.Encoding = None,
) -> None:
    """Build a model, and say which examples look bad and how accurate it is."""
    from handful.model.model_file import save_model

    check_targets([output, report], [source, decisions])
    choices = Choices(encoder, head, checkpoint, crop, speed, device)
    model, paths = fit_source(source, choices, false_reject_rate, decisions, encoding)
    save_model(model, output)
    note(f"Wrote {output}")
    summary = tell_findings(model)
    if report:
        from handful.report.page import write_audit_page

        write_audit_page(report, f"The examples in {source.resolve().name}", model, paths, summary)
        note(f"Wrote {report}")
