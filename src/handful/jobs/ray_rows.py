"""The rows of `handful predict`, worked out on Ray Data. Call this while connected to a cluster."""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow
import ray
import ray.data

from handful.errors import EncoderError, HandfulError, InputError
from handful.graphs.runtime import CPU
from handful.model.embedding import embed_image
from handful.model.model import Model
from handful.model.setup import Setup

ROUND = 1_000_000  # paths that the driver holds at a time
SMALLEST_BLOCK, LARGEST_BLOCK = 8, 512  # images that a worker takes at a time, and that its death costs
BLOCKS_A_WORKER = 16
WORKERS_A_GPU = 4  # one alone cannot decode fast enough


def ray_rows(
    model: Model, paths: Iterable[Path], device: str = CPU, with_probabilities: bool = False
) -> Iterator[dict[str, Any]]:
    """Rows in the order of `paths`, which every node must be able to read."""
    workers, needs = _pool(device)
    # The graph travels with the model, so that no node downloads anything.
    shipped = ray.put(replace(model, setup=model.setup.self_contained()))
    _configure()
    names = map(os.fsencode, paths)
    while blocks := _blocks(list(islice(names, ROUND)), workers):
        size = min(workers, len(blocks))
        answers = ray.data.from_arrow(blocks).map_batches(
            _Worker,
            fn_constructor_args=([shipped], Path.cwd(), device, with_probabilities),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=size, max_size=size),
            **needs,
        )
        try:
            for batch in answers.iter_batches(batch_size=None, batch_format="pyarrow"):
                yield from map(_row, batch["row"].to_pylist())
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1].rstrip(".")
            raise HandfulError(f"The job failed on Ray ({cause}): mend that, and go on with --resume.") from error


class _Worker:
    """Holds the model for as long as it lives. It keeps no cache, which many workers would fight over."""

    def __init__(self, shipped: list[Any], folder: Path, device: str, with_probabilities: bool) -> None:
        self._model: Model = ray.get(shipped[0])
        self._folder, self._device, self._with_probabilities = folder, device, with_probabilities
        self._setup: Setup | None = None

    def __call__(self, block: pyarrow.Table) -> pyarrow.Table:
        try:
            self._setup = self._setup or self._model.setup.on(self._device)
            rows = [self._answer(self._setup, os.fsdecode(name)) for name in block["path"].to_pylist()]
        except EncoderError as error:  # raised here, it would reach the user inside a traceback
            rows = [{"failure": str(error)}]
        return pyarrow.table({"row": [json.dumps(row) for row in rows]})  # JSON keeps any name and any label

    def _answer(self, setup: Setup, name: str) -> dict[str, Any]:
        return self._model.row(embed_image(setup, self._folder / name), self._with_probabilities) | {"path": name}


def _row(text: str) -> dict[str, Any]:
    row: dict[str, Any] = json.loads(text)
    if "failure" in row:
        raise EncoderError(f"On a Ray worker: {row['failure']}")
    return row


def _pool(device: str) -> tuple[int, dict[str, Any]]:
    """How many workers fit the cluster, and what each asks for."""
    resources = ray.cluster_resources()
    cores, cards = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
    if device.lower().partition(":")[0] not in ("cuda", "tensorrt", "rocm", "migraphx"):
        return max(cores, 1), {"num_cpus": 1}  # an autoscaling cluster may have no core yet
    if not cards:
        raise InputError(f"The Ray cluster has no GPU: add a node with one, or leave out --device {device}.")
    return max(min(cores, WORKERS_A_GPU * cards), 1), {"num_cpus": 1, "num_gpus": 1 / WORKERS_A_GPU}


def _blocks(names: list[bytes], workers: int) -> list[pyarrow.Table]:
    size = min(max(len(names) // (BLOCKS_A_WORKER * workers), SMALLEST_BLOCK), LARGEST_BLOCK)
    return [pyarrow.table({"path": names[start : start + size]}) for start in range(0, len(names), size)]


def _configure() -> None:
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
