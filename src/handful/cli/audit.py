from handful.cli import options
from handful.cli.fitting import Choices, fit_source
from handful.cli.output import check_targets, chosen_format, note, write_rows


def audit(
    source: options.Source,
    format: options.FormatOption = None,
    output: options.Output = None,
    report: options.Report = None,
    encoder: options.EncoderChoice = None,
    speed: options.SpeedOption = options.Speed.BALANCED,
    device: options.Device = "cpu",
    head: options.HeadName = None,
    crop: options.Crop = False,
    checkpoint: options.Checkpoint = None,
    decisions: options.DecisionsFile = None,
    encoding: options.Encoding = None,
) -> None:
    """List every example with its verdict. Paths are relative to SOURCE."""
    from handful.model.audit import COLUMNS
    from handful.report.findings import audit_summary, needing_attention, reason

    check_targets([output, report], [source, decisions])
    choices = Choices(encoder, head, checkpoint, crop, speed, device)
    model, paths = fit_source(source, choices, None, decisions, encoding)
    rows = model.audit.rows()
    if chosen_format(format, output) is options.Format.TABLE:
        rows.sort(key=lambda row: -row["suspicion"])
    write_rows(COLUMNS, rows, format, output)
    for index in needing_attention(model):
        if model.audit.conflict[index] or not model.examples.readable[index]:
            note(f"{model.audit.path[index]}: {reason(model, index)}")
    note(audit_summary(model))
    if report:
        from handful.report.page import write_audit_page

        write_audit_page(report, f"The examples in {source.resolve().name}", model, paths, [audit_summary(model)])
        note(f"Wrote {report}")
