"""The jobs that are timed. Each function runs some of them on one workload."""

import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import httpx

import handful
from benchmarks.everything.stopwatch import Stopwatch, command, empty_cache
from benchmarks.everything.workloads import Workload
from handful.graphs.runtime import available_cores
from handful.model.model_file import load_model
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline

MOST_MEASURED = 50  # images, for the encoder's own time
REQUESTS = 2  # times the size
SERVING = "`serve`: to the first answer", f"`serve`: {REQUESTS} new images, or ten times as many"
REVIEWING = "`review`: to the first findings", "`review`: a decision saved", "`review`: its model and estimate saved"


def _flags(load: Workload) -> list[str]:
    return [word for name, value in load.options.items() for word in (f"--{name}", value)]


def _build_graph(load: Workload) -> None:
    """That happens once on a machine, and so is no part of any job."""
    task = "detection" if load.estimator is handful.ObjectDetector else None
    Pipeline.of(FitOptions(task=task, **load.options)).featurizer.network.start()


def _measure_encoding(load: Workload, watch: Stopwatch) -> None:
    """Once for each task, on copies of the examples."""
    if not watch.encoding:
        featurizer, files = load_model(load.folder / "model").featurizer, load.files("examples")[:MOST_MEASURED]
        copies = [_changed_copy(file, load.folder / f"copy-{number}") for number, file in enumerate(files)]
        featurizer.network.start()
        watch.encoding = watch.seconds_of(lambda: list(featurizer.features_of_all(copies))) / len(copies)


def _time_predictions(load: Workload, watch: Stopwatch, new_images: int) -> None:
    predict = partial(command, "predict", load.folder / "model", load.folder / "tests", "-o", load.folder / "out.csv")
    watch.time("`predict`, new images", predict, new_images, is_needed=True)
    watch.time("`predict`", predict)
    for number, flag in enumerate(load.flags):
        words = [load.folder / f"made-{number}" if word == "DIR" else word for word in flag.split()]
        watch.time(f"`predict {flag.removesuffix(' DIR')}`", partial(predict, *words))


def time_commands(load: Workload, watch: Stopwatch) -> None:
    folder, examples, tests = load.folder, load.source("examples"), load.source("tests")
    model, other, first = folder / "model", folder / "other", _changed_copy(load.files("tests")[0], folder / "lone")
    fit = partial(command, "fit", examples, *_flags(load), "--overwrite", "-o")
    _build_graph(load)
    empty_cache()
    watch.time("`fit`, new images", partial(fit, model), len(load.files("examples")), is_needed=True)
    _measure_encoding(load, watch)
    watch.time("`fit`", partial(fit, model))
    watch.time("`audit --report`", partial(command, "audit", examples, *_flags(load), "--report", folder / "a.html"))
    watch.time("`files`", partial(command, "files", examples))
    watch.time("`info`", partial(command, "info", model))
    watch.time("`export`", partial(command, "export", model, "-o", folder / "model.onnx"))
    watch.time("`predict`, one new image", partial(command, "predict", model, first), 1)
    _time_predictions(load, watch, len(load.files("tests")))
    watch.time("`evaluate`", partial(command, "evaluate", model, tests))
    add = partial(command, "add", model, load.source("more"), "-o", other)
    watch.time("`add`, one new image", add, 1, is_needed=watch.wants("`remove`, one image", "`compare`"))
    watch.time("`remove`, one image", partial(command, "remove", other, *load.files("more"), "-o", folder / "less"))
    if load.estimator is handful.ImageClassifier:
        watch.time("`compare`", partial(command, "compare", model, other, tests))
    if "--group-unknown" in load.flags:  # Both need a model of whole images.
        watch.time("`suggest --model`", partial(command, "suggest", tests, "--model", model))


def _post(client: httpx.Client, file: Path) -> None:
    client.post("/predict", content=file.read_bytes()).raise_for_status()


def _state(client: httpx.Client, after: int = 0) -> dict[str, Any]:
    return dict(client.get("/api/state", params={"after": after}).raise_for_status().json())


def _settle(client: httpx.Client, state: dict[str, Any]) -> None:
    while state["pending"]:
        if state["problem"]:
            raise SystemExit(state["problem"])
        state = state | _state(client, state["version"])  # An answer without news has only the version.


def time_servers(load: Workload, watch: Stopwatch) -> None:
    files, clients = load.files("tests")[: REQUESTS * load.size], []
    with ExitStack() as running:

        def start(*arguments: object) -> httpx.Client:
            clients.append(running.enter_context(watch.serving(*arguments)))
            return clients[-1]

        if watch.wants(*SERVING):
            watch.note(SERVING[0], watch.seconds_of(lambda: _post(start("serve", load.folder / "model"), files[0])), 1)
            with ThreadPoolExecutor(available_cores()) as pool:
                watch.time(SERVING[1], lambda: list(pool.map(partial(_post, clients[0]), files)), len(files))
        if watch.wants(*REVIEWING):
            decisions = ["--decisions", load.folder / "decisions.json", "-o", load.folder / "reviewed"]
            review = partial(start, "review", load.source("examples"), *_flags(load), *decisions)
            watch.note(REVIEWING[0], watch.seconds_of(lambda: _state(review())))
            client = clients[-1]
            _settle(client, state := _state(client))
            action = {"kind": "exclude", "ids": [state["images"][0]["id"]]}
            post = partial(client.post, "/api/actions", json=action, params={"after": _state(client)["version"]})
            watch.note(REVIEWING[1], watch.seconds_of(lambda: post().raise_for_status()))
            watch.note(REVIEWING[2], watch.seconds_of(lambda: _settle(client, _state(client))))


def time_methods(load: Workload, watch: Stopwatch) -> None:
    warnings.simplefilter("ignore")  # They are notes on the images.
    folder, tests, files = load.folder, load.source("tests"), load.files("tests")
    model, finds_objects = handful.load(folder / "model"), load.estimator is handful.ObjectDetector
    answer = model.detect if finds_objects else model.classify
    answer([_changed_copy(files[0], folder / "first")])
    lone = _changed_copy(files[1], folder / "second")
    watch.time(f"`{answer.__name__}()`, one new image", partial(answer, [lone]), 1)
    watch.time("`load()`", partial(handful.load, folder / "model"))
    watch.time("`fit()`", partial(load.estimator(**load.options).fit, load.source("examples")))
    names = ["detect"] if finds_objects else ["classify", "predict", "predict_proba", "is_unknown", "transform"]
    for name in [*names, "check", *["count"] * ("--counts" in load.flags)]:
        watch.time(f"`{name}()`", partial(getattr(model, name), files))
    watch.time("`evaluate()`", partial(model.evaluate, tests))
    if not finds_objects:
        watch.time("`heatmap()`, one image", partial(model.heatmap, files[0]))
    watch.time("`estimate()`", model.estimate)
    watch.time("`summary()`", model.summary)
    watch.time("`add()`, one image", partial(model.add, load.source("more")))
    watch.time("`save()` after that", partial(model.save, folder / "saved"))


def _changed_copy(file: Path, name: Path) -> Path:
    """Its name, written after the picture's end, makes it new to the cache."""
    with Path(shutil.copy(file, name.with_suffix(file.suffix))).open("ab") as copy:
        copy.write(name.name.encode())
    return Path(copy.name)


def time_clips(load: Workload, watch: Stopwatch) -> None:
    folder, model, files = load.folder, load.folder / "model", load.files("tests")
    command("fit", load.source("examples"), "-o", model)
    loaded = handful.load(model)
    frames = len(loaded.classify(files[:1], per="frame")) * len(files)
    _measure_encoding(load, watch)
    empty_cache()
    _time_predictions(load, watch, frames)
    watch.time("`evaluate`", partial(command, "evaluate", model, load.source("tests")))
    watch.time("`add`", partial(command, "add", model, load.source("tests"), "-o", folder / "other"))
    watch.time("`classify()`", partial(loaded.classify, files))
