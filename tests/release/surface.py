"""Observes the public surface, one section of `surface.json` a function, and says what it has lost.

Each observer takes the `run` fixture and an empty folder, and returns lists of words by name.
"""

import json
import re
import shutil
from contextlib import chdir

import onnx

import handful
from tests.making import pattern
from tests.release import names, runs
from tests.release.models import MODELS
from tests.release.using import HERE, STORED, served

FILE = HERE / "surface.json"
MODEL, NEW, SOURCE = MODELS["decided"], STORED / "new", STORED / "reviewed"
QUICK = ("--encoder", "acme-carried", "--head", "ideal")
OPTION = re.compile(r"(?P<flags>-[\w-]+(?:, -[\w-]+)*)(?: (?P<value>\S+))?")


def python_names(run, folder):
    model = handful.load(MODEL)
    results = {"Audit": model.audit_, "Prediction": model.classify([NEW / "0.png"])[0], "Changes": model.remove([0])}
    pages = (HERE.parents[1] / "docs" / f"{page}.md" for page in ("python", "classify"))
    documented = set(re.findall(r"`(\w+)[`(]", "".join(page.read_text("utf-8") for page in pages)))
    found = {kind: [name for name in dir(value) if name in documented] for kind, value in results.items()}
    fitted = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    return {"import": names.import_paths(), "a fitted estimator": fitted} | found


def _entries(text, heading):
    """The entries under a heading of `--help`, each with its further lines."""
    block = re.search(rf"^{heading}:\n(.*?)(?:\n\n|\Z)", text, re.MULTILINE | re.DOTALL)
    return [entry.strip() for entry in re.split(r"\n(?=  \S)", block[1])] if block else []


def _calls(text):
    """What a help text says that a call may hold."""
    facts = []
    for entry in _entries(text, "Options"):
        option, described = OPTION.match(entry), " ".join(entry.split())
        flags, value = option["flags"].split(", "), option["value"] or ""
        facts += [f"{flag} VALUE" if value else flag for flag in flags]
        if choices := re.fullmatch(r"[<\[]([\w-]+(?:\|[\w-]+)+)[>\]]", value):
            facts += [f"{flags[-1]} {choice}" for choice in choices[1].split("|")]
        facts += [f"{flags[-1]} defaults to {number}" for number in re.findall(r"\[default: ([\d.]+)", described)]
        facts += [f"{flags[-1]} from ${name}" for name in re.findall(r"env var: (\w+)", described)]
    needed = sum("required]" in entry for entry in _entries(text, "Options"))
    facts += [f"needs at most {count} options" for count in range(needed, 2)]
    arguments = _entries(text, "Arguments")
    fewest = sum("required]" in entry for entry in arguments)
    most = len(arguments) + ("..." in text.splitlines()[0] and bool(arguments))
    return facts + [f"takes {count} arguments" for count in range(fewest, most + 1)]


def commands(run, folder):
    overview = run("--help").out
    found = [entry.split()[0] for entry in _entries(overview, "Commands")]
    return {"handful": _calls(overview)} | {name: _calls(run(name, "--help").out) for name in found}


def columns(run, folder):
    """The order counts. JSON rows must have the keys of the CSV header."""
    run("data", runs.DATA, runs.draw_data(folder / "data"), "--size", 32)
    listings = {
        "audit": ("audit", SOURCE, *QUICK),
        "predict": ("predict", MODEL, NEW),
        "predict --group-unknown": ("predict", MODEL, NEW, "--group-unknown"),
        "evaluate": ("evaluate", MODEL, SOURCE),
        "info --examples": ("info", MODEL, "--examples"),
        "data": ("data",),
        "methods": ("methods",),
        "methods NAME": ("methods", "protonet"),
        "bench": ("bench", STORED / "runs" / "snatcher-l", "--episodes", 2),
    }
    found = {"info": run("info", MODEL, "--format", "csv").out.splitlines()[0].split(",")}
    for name, call in listings.items():
        found[name] = run(*call, "--format", "csv").out.splitlines()[0].split(",")
        found[f"{name} as JSON"] = list(json.loads(run(*call, "--format", "json").out)[0])
    with chdir(folder):
        run("review", shutil.copytree(SOURCE, "source"), *QUICK, "--export", "corrected.csv")
    found["review --export"] = (folder / "corrected.csv").read_text("utf-8-sig").splitlines()[0].split(",")
    return found


def _keys(value, prefix=""):
    """The keys at every depth, such as `encoder.name`."""
    if isinstance(value, list):
        return _keys(value[0], prefix) if value else []
    if not isinstance(value, dict):
        return []
    return [found for key, inner in value.items() for found in (prefix + key, *_keys(inner, f"{prefix}{key}."))]


def json_keys(run, folder):
    measures = json.loads(run("evaluate", MODEL, _with_stranger(folder), "--format", "json").out)
    return {
        "info": _keys(json.loads(run("info", MODEL, "--format", "json").out)),
        "evaluate's measures": sorted({row["measure"] for row in measures}),
    }


def _with_stranger(folder):
    source = shutil.copytree(SOURCE, folder / "source")
    (source / "stranger").mkdir()
    pattern(30, 0).save(source / "stranger" / "0.png")
    return source


def routes(run, folder):
    with served(MODEL) as client:
        described = client.get("/openapi.json").json()["paths"]
        found = [f"{method.upper()} {path}" for path, methods in described.items() for method in methods]
        found += [f"GET {path}" for path in ("/", "/docs", "/openapi.json") if client.get(path).is_success]
        image = ("0.png", (NEW / "0.png").read_bytes())
        refused = client.post("/predict", data={"other": "no image"})
        return {
            "serve": found,
            "POST /predict": _keys(client.post("/predict", files={"files": image}).json()),
            "POST /predict without files": [f"status {refused.status_code}", *_keys(refused.json())],
            "GET /model": _keys(client.get("/model").json()),
            "GET /health": [f"{key}={value}" for key, value in client.get("/health").json().items()],
        }


def export(run, folder):
    """The order counts, since programs unpack the outputs."""

    def described(value):
        tensor = value.type.tensor_type
        sides = [side.dim_value or "any" for side in tensor.shape.dim]
        shape = ", ".join(map(str, [1 if sides[0] == "any" else sides[0], *sides[1:]]))  # any batch allows one image
        return f"{value.name}: {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)} ({shape})"

    run("export", MODEL, "-o", folder / "m.onnx")
    exported = onnx.load(folder / "m.onnx")
    return {
        "inputs": [", ".join(map(described, exported.graph.input))],  # a further input would break every caller
        "outputs": [described(value) for value in exported.graph.output],
    } | {f"metadata {entry.key}": [] for entry in exported.metadata_props}


def entry_point_groups(run, folder):
    """The names in each group. Those that start with `acme` come from `third_party/entry_points.txt`."""

    def offered(*call):
        return re.findall(r"[\w+-]+", run(*call, status=1).err.partition("choose from")[2])

    methods = json.loads(run("methods", "--format", "json").out)
    data_sets = json.loads(run("data", "--format", "json").out)
    return {
        "handful.heads": offered("audit", SOURCE, "--encoder", "acme-carried", "--head", "absent"),
        "handful.encoders": re.findall(r"\w+[-:][\w-]+", run("audit", SOURCE, "--encoder", "absent", status=1).err),
        "handful.methods": [row["name"] for row in methods],
        "the methods' variants": [f"{row['name']}/{name}" for row in methods for name in row["variants"].split()],
        "handful.backbones": offered("train", "protonet", "--backbone", "absent", "--runs", folder),
        "handful.datasets": [row["name"] for row in data_sets if row["name"] != runs.DATA],
        "handful.suites": offered("bench", "--suite", "absent", "--plan"),
    }


def has_all(pinned, found):
    return set(pinned) <= set(found)


def starts_with(pinned, found):
    return found[: len(pinned)] == pinned


SECTIONS = {
    "python names": (python_names, has_all),
    "signatures": (lambda run, folder: names.signatures(), names.call_still_works),
    "commands": (commands, has_all),
    "columns": (columns, starts_with),
    "json keys": (json_keys, has_all),
    "routes": (routes, has_all),
    "export": (export, starts_with),
    "entry-point groups": (entry_point_groups, has_all),
}


def losses(section, pinned, found):
    """One sentence for each pinned entry of a section that no longer holds."""
    holds, lost = SECTIONS[section][1], []
    for name, words in pinned.items():
        if name not in found:
            lost.append(f"{name} has gone")
        elif not holds(words, found[name]):
            missing = [word for word in words if word not in found[name]]
            lost.append(f"{name} has lost {missing}" if missing else f"{name} was {words} and is {found[name]}")
    return lost


def grown(section, pinned, found):
    """The section with its new entries. It refuses to record a loss."""
    if lost := losses(section, pinned, found):
        raise SystemExit(f"Nothing was recorded, since the surface may only grow: {'; '.join(lost)}.")
    return pinned | found
