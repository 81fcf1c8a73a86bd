"""The rows of `handful predict`, worked out by Ray's tasks. Call this while connected to a cluster."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import ray

from handful.errors import EncoderError, HandfulError, InputError
from handful.graphs.runtime import CPU
from handful.jobs.rows import error_row
from handful.model.clips import answer_file
from handful.model.model import Model

SMALLEST_BLOCK, LARGEST_BLOCK = 8, 512  # images that a worker takes at a time, and that its death costs
BLOCKS_A_WORKER = 4  # in hand at once. The blocks that wait are what makes an autoscaling cluster grow.
WORKERS_A_GPU = 4  # one alone cannot decode fast enough
RETRIES = 1  # of a whole block whose worker or node died, before it is split
MOST_CRASHES = 5  # images in a row that each end their worker, before the fault is taken to be the cluster's
CRASHES = (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError, ray.exceptions.OutOfMemoryError)

Row = dict[str, Any]


def ray_rows(
    model: Model, paths: Iterable[Path], device: str = CPU, detailed: bool = False, with_frames: bool = False
) -> Iterator[Row]:
    """Rows in the order of `paths`, which every node must be able to read."""
    # Ray prints its notices, such as of a worker's death, to standard output, where they would spoil the list.
    with redirect_stdout(sys.stderr):
        yield from _rows(model, paths, device, detailed, with_frames)


def _rows(model: Model, paths: Iterable[Path], device: str, detailed: bool, with_frames: bool) -> Iterator[Row]:
    tasks, names = _Tasks(model, device, detailed, with_frames), map(os.fspath, paths)
    waiting: deque[tuple[list[str], Any]] = deque()
    sent = 0
    try:
        while True:
            in_hand = BLOCKS_A_WORKER * tasks.workers()  # asked each time, since nodes come and go
            # Blocks grow as the job proves long, so that a short job still spreads over all the workers.
            size = min(max(sent // (BLOCKS_A_WORKER * in_hand), SMALLEST_BLOCK), LARGEST_BLOCK)
            while len(waiting) < in_hand and (block := list(islice(names, size))):
                waiting.append((block, tasks.submit(block, RETRIES)))
                sent += len(block)
            if not waiting:
                return
            yield from tasks.rows(*waiting.popleft())
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1].rstrip(".")
        raise HandfulError(f"The job failed on Ray ({cause}): mend that, and go on with --resume.") from error


class _Tasks:
    """Sends blocks of images to the workers, and finds the image to blame when a block keeps ending its worker."""

    def __init__(self, model: Model, device: str, detailed: bool, with_frames: bool) -> None:
        self._model, self._detailed = model, detailed
        self._on_gpu = device.lower().partition(":")[0] in ("cuda", "tensorrt", "rocm", "migraphx")
        if self._on_gpu and not ray.cluster_resources().get("GPU"):
            raise InputError(f"The Ray cluster has no GPU: add a node with one, or leave out --device {device}.")
        # The graph travels with the model, so that no node downloads anything. Inside a list, Ray leaves the
        # reference as it is, and so a worker fetches the model only once.
        shipped = [ray.put(model.self_contained())]
        self._arguments = (shipped, device, Path.cwd(), detailed, with_frames)
        needs = {"num_cpus": 1, "num_gpus": self._on_gpu / WORKERS_A_GPU}
        self._remote = ray.remote(max_calls=0, **needs)(_answer_block)  # 0: a worker with a GPU is used again too
        self._crashes = 0

    def workers(self) -> int:
        """How many fit the cluster now. An autoscaling one may have no core yet."""
        resources = ray.cluster_resources()
        cores, cards = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
        return max(min(cores, WORKERS_A_GPU * cards) if self._on_gpu else cores, 1)

    def submit(self, block: list[str], retries: int) -> Any:
        return self._remote.options(max_retries=retries).remote(block, *self._arguments)

    def rows(self, block: list[str], task: Any) -> list[Row]:
        try:
            answer: list[Row] | EncoderError = ray.get(task)
        except CRASHES:
            return self._after_crash(block)
        if isinstance(answer, EncoderError):
            raise EncoderError(f"On a Ray worker: {answer}")
        self._crashes = 0
        return answer

    def _after_crash(self, block: list[str]) -> list[Row]:
        """Bisect the block. An image that ends two workers on its own gets an error row."""
        if len(block) > 1:
            halves = block[: len(block) // 2], block[len(block) // 2 :]
            tasks = [self.submit(half, retries=int(len(half) == 1)) for half in halves]
            return [row for half, task in zip(halves, tasks, strict=True) for row in self.rows(half, task)]
        self._crashes += 1
        if self._crashes > MOST_CRASHES:
            raise HandfulError(
                f"Ray's workers die on every image, lately on {block[0]}: see their logs, and go on with --resume."
            )
        cause = "it crashed the worker that read it, or took all its memory"
        return [error_row(self._model, block[0], cause, self._detailed)]


def _answer_block(
    block: list[str], shipped: list[Any], device: str, folder: Path, detailed: bool, with_frames: bool
) -> list[Row] | EncoderError:
    """Runs on a worker. It keeps no cache of embeddings, which many workers would fight over."""
    try:
        model = _model_on(shipped[0], device)
        return [answer_file(model, folder / name, detailed, with_frames).row | {"path": name} for name in block]
    except EncoderError as error:  # raised here, it would reach the user inside a traceback
        return error


@lru_cache(maxsize=1)
def _model_on(shipped: Any, device: str) -> Model:
    model: Model = ray.get(shipped)
    return model.with_featurizer(model.featurizer.on(device))
