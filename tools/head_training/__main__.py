"""The command that trains the `calibrated` head again."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import torch
import typer
from safetensors.torch import load_file, save

from handful.errors import HandfulError
from handful.files import write_whole
from tools.head_training.ablation import ablate
from tools.head_training.embedding import embed_sets, jobs_with
from tools.head_training.sources import read_sources
from tools.head_training.space_weights import train_space_weights
from tools.head_training.training import train_networks

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, help=__doc__)
Work = Annotated[Path, typer.Argument(help="The folder for embeddings, checkpoints, logs and the weights.")]


@app.command()
def train(
    work: Work,
    images: Annotated[Path | None, typer.Option(help="First embed IMAGES/<set>/<class>/ into WORK.")] = None,
    conv4: Annotated[Path | None, typer.Option(help="A Conv-4 run of handful train, as one more encoder.")] = None,
    steps: Annotated[int, typer.Option(min=1)] = 7400,
) -> None:
    """Embed, train, and write WORK/weights.safetensors. Run it again to go on after a stop."""
    torch.set_num_threads(1)  # the matrices are too small to gain from more
    if images:
        embed_sets(images, work, jobs_with(conv4))
    weights = train_networks(read_sources(work / "train", synthetic_seed=0), steps, work / "networks.safetensors")
    weights |= train_space_weights(work / "train", weights, -(-steps // 20), work / "spaces.safetensors")
    write_whole(work / "weights.safetensors", save(weights, {"format": "1", "steps": str(steps)}))


@app.command()
def ablation(work: Work, steps: Annotated[int, typer.Option(min=2)] = 400) -> None:
    """After training, compare scorers with other inputs on the validation classes, and print CSV."""
    torch.set_num_threads(1)
    sources = read_sources(work / "train", synthetic_seed=0), read_sources(work / "validate", synthetic_seed=1)
    rows = list(ablate(load_file(work / "weights.safetensors"), *sources, steps, work / "ablation"))
    writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    try:
        app()
    except (HandfulError, FileNotFoundError) as error:
        sys.exit(str(error))
