import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from handful.cli.findings import fit_and_note, summarise, tell_findings, tested
from handful.cli.output import say, write_rows
from handful.errors import EncoderError, InputError
from handful.model.options import NO_GROUPS, TASK_FOR_BOXES, FitOptions

WRITTEN = ("examples", "new", "demo.handful", "report.html", "inspection", "counting")


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Keep the images, the model and a report here.")
    ] = None,
    encoder: Annotated[list[str] | None, typer.Option(metavar="NAME|PATH", help="As for handful fit.")] = None,
) -> None:
    """Run the whole job on drawn images with planted errors."""
    options = FitOptions(encoder=encoder or FitOptions.encoder, groups=NO_GROUPS)
    if output is None:
        with tempfile.TemporaryDirectory() as folder:
            _run(Path(folder), options, with_report=False)
            _inspect(Path(folder, "inspection"), options)
            _count(Path(folder, "counting"), options)
        say("To keep the images, the model and a report with pictures: handful demo -o handful-demo")
        return
    if any((output / name).exists() for name in WRITTEN):
        raise InputError(f"{output} already holds files that the demo would write: give a new folder.")
    _run(output, options, with_report=True)
    _inspect(output / "inspection", options)
    _count(output / "counting", options)
    say(f"Open {output / 'report.html'}. Beside it lie the images, demo.handful, heat maps and drawn boxes.")


def _run(root: Path, options: FitOptions, with_report: bool) -> None:
    from handful.demo.drawing import KNOWN, PLANTED, write_demo
    from handful.model.model_file import load_model, save_model
    from handful.model.pipeline import Pipeline
    from handful.report.audit_page import write_audit_page
    from handful.report.findings import reason

    Pipeline.of(options).featurizer.network.start()  # so that a failed download leaves no half demo behind
    drawn = write_demo(root)
    say(f"The demo draws its own pictures of small hardware, and plants {len(PLANTED)} bad examples among them.")
    say(f"Each shows another part, which --groups {NO_GROUPS} tells Handful.")
    say()
    say("1. What handful fit says")
    model, notes = fit_and_note(root / "examples", options)
    paths = model.examples.paths
    save_model(model := tested(model), root / "demo.handful")
    summary = summarise(model)
    if with_report:
        write_audit_page(root / "report.html", "The demo's examples", model, summary, notes)
    tell_findings(model, summary)

    say()
    say("2. What was planted, and what was found")
    shows, audit, rows = {image.path: image.shows for image in drawn}, model.audit, []
    planted = [shows[path] != label for path, label in zip(paths, audit.label, strict=True)]
    for index, path in enumerate(paths):
        if planted[index] or audit.suspect[index]:
            what = f"a {shows[path]}" + ("" if shows[path] in KNOWN else " (junk)") if planted[index] else "nothing"
            found = f"{audit.verdict[index]}: {reason(model, index)}"
            rows.append({"example": audit.path[index], "planted": what, "found": found})
    write_rows(("example", "planted", "found"), rows)
    caught = int((audit.suspect & planted).sum())
    say(f"Found {caught} of {sum(planted)}; good examples flagged: {audit.suspect.sum() - caught}.")

    say()
    say("3. New images, two kinds of which the model has never seen")
    answers: dict[str, list[str]] = {}
    new = [image for image in drawn if image.label is None]
    saved = load_model(root / "demo.handful").with_featurizer(model.featurizer)  # The weights may lie in a folder.
    for image, answer in zip(new, saved.classify(image.path for image in new), strict=True):
        answers.setdefault(image.shows, []).append(answer.label or answer.status)
    write_rows(("shows", "answers"), ({"shows": kind, "answers": ", ".join(said)} for kind, said in answers.items()))
    say()


def _left_out(part: str, options: FitOptions) -> bool:
    """Whether the encoder cannot serve this part of the demo, which the reader is then told."""
    from handful.model.pipeline import Pipeline

    try:
        Pipeline.of(options)
    except EncoderError as error:
        say(f"The part on {part} is left out. {error}")
        return True
    return False


def _inspect(root: Path, options: FitOptions) -> None:
    from handful.demo.inspection import GOOD, write_parts
    from handful.jobs.heatmaps import with_heatmaps
    from handful.jobs.rows import answer_rows
    from handful.model.model_file import save_model

    options = replace(options, good=GOOD)
    if _left_out("inspection", options):
        return
    say(f"4. Inspection, with --good {GOOD}: one scratched plate lies among the good examples, and none is stained")
    new = [part for part in write_parts(root) if part.label is None]
    model = fit_and_note(root / "examples", options)[0]
    save_model(model, root / "plates.handful")
    tell_findings(model, summarise(model))
    say()
    answers = answer_rows(model, [part.path for part in new], detailed=True)
    rows = zip(new, with_heatmaps(root / "heatmaps", answers, model), strict=True)
    shown = (row | {"shows": part.shows, "label": row["label"] or row["status"]} for part, row in rows)
    write_rows(("shows", "decision", "label", "defect_score", "x", "y"), shown)
    say("A part for review goes to a person. Few good examples make the pass limit cautious; see --review-rate.")
    say()


def _count(root: Path, options: FitOptions) -> None:
    from handful.demo.counting import write_counting_demo
    from handful.jobs.heatmaps import with_heatmaps
    from handful.jobs.rows import answer_rows
    from handful.model.model_file import save_model

    options = replace(options, task=TASK_FOR_BOXES)
    if _left_out("counting", options):
        return
    say("5. Counting, from a table of boxes: the first tray has a wrong label, and the second lacks a box")
    new = write_counting_demo(root)
    model = fit_and_note(root / "examples", options)[0]
    save_model(model, root / "trays.handful")
    tell_findings(model, summarise(model))
    say()
    answers = with_heatmaps(
        root / "drawn", answer_rows(model, [root / "new" / name for name in new], detailed=True), model
    )
    totals = [row for row in model.task.count_listing(model, answers)[1] if row["label"] is None]
    truth = {name: len(parts) for name, parts in new.items()} | {"all": sum(map(len, new.values()))}
    shown = ({"tray": name, "holds": parts, **row} for (name, parts), row in zip(truth.items(), totals, strict=True))
    write_rows(("tray", "holds", "counted", "low", "high"), shown)
    say()
