"""Wrote `stored/` with release 0.1.0 (commit 4cda65c), and runs only with that code.

    PYTHONPATH=RELEASE/src python -m tests.release.write_stored

What it wrote stands for users' files, so it is never written again. A later release adds files of its own.
"""

import hashlib
import json
import shutil
from contextlib import chdir, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

from handful import EmbeddingClassifier
from handful.jobs import journal
from handful.model.decisions import Decision, Decisions
from handful.research.training.trainer import Trainer, start_fabric
from tests.making import pattern, write_patterns, write_tiny_encoder
from tests.release import models, runs
from tests.release.tasks import OTHER_HEADS, TASKS
from tests.release.using import STORED, run, scratch_folder, third_party_installed, write_json

KINDS = {"ant": 0, "bee": 1, "cat": 2}


def write_new_images():
    (STORED / "new").mkdir()
    for kind in range(5):
        pattern(kind, 70).save(STORED / "new" / f"{kind}.png")
    (STORED / "new" / "0-broken.png").write_text("no image")
    pattern(2, 71, (331, 250)).rotate(7).save(STORED / "new" / "large.jpg", quality=60)


def write_reviewed_folder():
    """Decisions go by the files' bytes, so the images are stored too."""
    root = write_patterns(STORED / "reviewed", KINDS, range(4))
    added = ".handful-decisions-images/added.png"
    drawn = {"ant/wrong.png": (1, 50), "bee/junk.png": (9, 0), "cat/odd.png": (8, 0), "bee/twin.png": (2, 51)}
    for name, (kind, variant) in (drawn | {"cat/twin.png": (2, 51), added: (4, 0)}).items():
        (root / name).parent.mkdir(exist_ok=True)
        pattern(kind, variant).save(root / name)
    (root / "cat" / "empty.png").touch()

    def key(name):
        return hashlib.sha256((root / name).read_bytes()).hexdigest()

    kept_as = f".handful-decisions-images/{key(added)[:24]}.png"
    images = {
        key("ant/wrong.png"): Decision("bee", ("ant",), "ant/wrong.png"),
        key("bee/junk.png"): Decision(None, ("bee",), "bee/junk.png"),
        key("cat/odd.png"): Decision("cat", ("cat",), "cat/odd.png"),
        key("bee/twin.png"): Decision("cat", ("bee", "cat"), "bee/twin.png"),
        key("ant/0.png"): Decision(None, ("cat",), "cat/0.png"),  # the folder has moved it since, and so wins
        "name:cat/empty.png": Decision(None, ("cat",), "cat/empty.png"),
        key(added): Decision("élan", (), "IMG_7.png", kept_as),
    }
    (root / added).rename(root / kept_as)
    Decisions(images, 0.2).write(root / "handful-decisions.json")


def write_runs(scratch):
    """Returns what each run answers: an unfinished one, when it is trained without a break."""
    folder, cpu = STORED / "runs", start_fabric("cpu")
    run("data", runs.DATA, runs.draw_data(scratch / "data"), "--size", 32)
    run(
        "train", *runs.FINISHED, "--recipe", "smoke", "--data", runs.DATA, "--backbone", runs.BACKBONE, "--runs", folder
    )
    run("bench", *runs.FINISHED, "--runs", folder, *runs.BENCH, "-o", STORED / "results.csv")
    unbroken = shutil.copytree(folder, scratch / "unbroken")

    def interrupt(task, done, total):
        if done == 3 and task.startswith(runs.UNFINISHED):
            raise KeyboardInterrupt

    for method in runs.UNFINISHED:
        Trainer(unbroken, cpu, export=False).train(runs.unfinished_recipe(method))
        with suppress(KeyboardInterrupt):
            Trainer(folder, cpu, progress=interrupt).train(runs.unfinished_recipe(method))
    return {method: runs.run_answers(unbroken / method) for method in runs.FINISHED + runs.UNFINISHED}


def write_models(scratch):
    tiny, source = write_tiny_encoder(scratch / "tiny.onnx"), write_patterns(scratch / "source", KINDS, range(7))
    pattern(1, 50).save(source / "ant" / "wrong.png")
    (source / "bee" / "broken.png").write_text("no image")
    shutil.copy(source / "cat" / "0.png", source / "cat" / "copy.png")
    prototype = ("--encoder", tiny, "--head", "prototype", "--speed")
    options = {
        "prototype-exact": (*prototype, "exact"),
        "prototype-balanced": (*prototype, "balanced"),
        "prototype-fast": (*prototype, "fast", "--crop", "--false-reject-rate", 0.1),
        "third-party": ("--encoder", "acme-named", "--head", "acme-positional"),
    } | {f"checkpoint-{method}": ("--checkpoint", STORED / "runs" / method) for method in runs.FINISHED}
    for name, chosen in options.items():
        run("fit", source, *chosen, "-o", models.MODELS[name])
    run("fit", STORED / "reviewed", "--encoder", tiny, "--head", "ideal", "-o", models.MODELS["decided"])
    vectors, numbers, _ = models.VECTORS.draw()
    model = EmbeddingClassifier(spaces=models.VECTORS.spaces).fit(vectors, np.array([-1, 3, 70])[numbers])
    model.save(models.MODELS["integer-labels"])


def write_job():
    """Returns the rows of the whole job, and leaves one that was interrupted after three rows."""
    append, lines = journal._append, []

    def interrupted(file, row):
        if len(lines) == 1 + 3:
            raise KeyboardInterrupt
        lines.append(append(file, row))

    with chdir(STORED):
        rows = json.loads(run("predict", "decided.handful", "new", "--format", "json").out)
        with patch.object(journal, "_append", interrupted):
            run("predict", "decided.handful", "new", "-o", "answers.json", status=130)
    return {Path(row["path"]).name: row for row in rows}


def main():
    STORED.mkdir()
    (STORED / ".gitattributes").write_text("* -text\n")
    with scratch_folder() as scratch, third_party_installed():
        write_new_images()
        write_reviewed_folder()
        pinned = {"runs": write_runs(scratch)}
        write_models(scratch)
        pinned["job"] = write_job()
        pinned["models"] = {name: models.stored_answers(file) for name, file in models.MODELS.items()}
        edited = [name for name in models.EDITED if not models.uses_default_head(name)]
        pinned["edited"] = {name: models.edited_answers(models.MODELS[name]) for name in edited}
        pinned["fits"] = {f"{head}: {task}": TASKS[task].answers(head=head) for head, task in OTHER_HEADS}
    write_json(STORED / "pinned.json", pinned)


if __name__ == "__main__":
    main()
