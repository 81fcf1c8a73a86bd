from pathlib import Path
from typing import Annotated

import typer

from handful.cli.output import note, progress_bars, say

PRESETS_HELP = (
    "smoke, laptop, laptop-84, laptop-resnet, resnet12-64, resnet18-64, covariance, covariance-84, h100, paper "
    "or a TOML file."
)
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Default: a GPU if there is one.")]
Precision = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the training. Default: mixed on a GPU, else 32-true.")
]
RecipeName = Annotated[
    str,
    typer.Option(metavar="NAME|FILE", help=PRESETS_HELP),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value; handful methods NAME lists them."),
]


def train(
    methods: Annotated[
        list[str], typer.Argument(metavar="METHOD...", help="Names from handful methods, or .py files.")
    ],
    recipe: RecipeName = "laptop",
    data: Annotated[str | None, typer.Option(metavar="NAME|FOLDER", help="Default: cifar_fs.")] = None,
    backbone: Annotated[str | None, typer.Option(metavar="NAME", help="conv4, resnet12, resnet18 and others.")] = None,
    overrides: Overrides = None,
    runs: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: runs/DATA-BACKBONE-RECIPE.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard these methods' runs and start again.")] = False,
    device: Device = "auto",
    processes: Annotated[int, typer.Option(min=1, help="GPUs, or CPU processes, on each machine.")] = 1,
    machines: Annotated[int, typer.Option(min=1, help="Set MASTER_ADDR, MASTER_PORT and NODE_RANK on each.")] = 1,
    precision: Precision = None,
    feat_weights: Annotated[
        Path | None, typer.Option(metavar="FILE.pth", help="Train nothing, and import this checkpoint of FEAT's.")
    ] = None,
) -> None:
    """Research: train methods, and first whatever they start from. Run it again to resume."""
    from handful.research.method_files import method_name
    from handful.research.runs import default_runs, folder_name
    from handful.research.training.feat_checkpoints import FeatCheckpoint
    from handful.research.training.recipe_files import load_recipe, parse_overrides
    from handful.research.training.trainer import Trainer, start_fabric

    if feat_weights and (overrides or backbone or recipe not in ("laptop", "paper")):
        raise typer.BadParameter("--feat-weights decides the recipe and the backbone, and takes no --set")
    changes, imported = parse_overrides(overrides or []), FeatCheckpoint(feat_weights) if feat_weights else None
    recipes = [
        imported.recipe(name, data) if imported else load_recipe(name, recipe, changes, data=data, backbone=backbone)
        for name in map(method_name, methods)
    ]
    fabric = start_fabric(device, processes, machines, precision)
    with progress_bars(hidden=not fabric.is_global_zero) as progress:
        for each in recipes:
            folder = runs or default_runs(each.data, each.backbone, each.name)
            trainer = Trainer(folder, fabric, progress=progress, note=note)
            trainer.train(each, restart=restart, initialise=imported.load_into if imported else None)
            if fabric.is_global_zero:
                say(str(folder / folder_name(each.method)))
