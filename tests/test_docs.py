"""The manual's commands and snippets run, and its links lead somewhere."""

import re
import shlex
import shutil
from hashlib import sha256
from pathlib import Path

import httpx
import numpy as np
import pytest
import typer

from handful.cli.app import app
from handful.demo.counting import write_counting_demo
from handful.demo.drawing import KNOWN, draw, write_demo
from handful.demo.inspection import write_parts
from handful.model.decisions import FILE_NAME, Decision, Decisions
from handful.sources import find_images
from tests.web.driving import running

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", *MANUAL]
USERS_PAGES = [page for page in PAGES if not page.stem.startswith("research") and page.stem != "head"]
COMMANDS = typer.main.get_command(app).commands


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def commands_on(page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    return [words[1:] for words in lines if words[:1] == ["handful"]]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """All that the pages call the reader's own files."""
    root = tmp_path_factory.mktemp("reader")
    write_demo(root)
    write_parts(root / "plates")
    write_counting_demo(root / "counting")
    (root / "counting" / "examples").rename(root / "trays")
    (root / "counting" / "new").rename(root / "trays-new")
    (root / "examples").rename(root / "photos")
    (root / "plates" / "examples").rename(root / "line")
    (root / "plates" / "new").rename(root / "line-new")
    shutil.copytree(root / "new", root / "test-photos")
    shutil.copytree(root / "new", root / "card")
    shutil.copytree(root / "new" / "key", root / "kept" / "unknown")
    shutil.copytree(root / "new" / "gear", root / "more-photos" / "gear")
    shutil.copytree(root / "new" / "key", root / "rust")
    shutil.copy(root / "new" / "nut" / "1.png", root / "new.jpg")
    (root / "pile").mkdir()
    random = np.random.default_rng(1)
    for kind in KNOWN:
        for number in range(6):
            draw(kind, random).save(root / "pile" / f"{kind}-{number}.png")
    for table, folder in (("farms.csv", "photos"), ("test.csv", "test-photos")):
        files = [file.relative_to(root) for file in find_images([root / folder]) if file.parent.name != folder]
        rows = (f"{file.as_posix()},{file.parent.name},{at % 3},{at % 2}" for at, file in enumerate(files))
        (root / table).write_text("\n".join(["path,label,farm,camera", *rows]))
    return root


def name_half_of_the_pile():
    """What the reader does on the page."""
    files = list(find_images([Path("pile")]))[::2]
    named = {sha256(f.read_bytes()).hexdigest(): Decision(f.stem.split("-")[0], ("",), f.name) for f in files}
    Decisions(named).write(Path("pile", FILE_NAME))


@pytest.mark.parametrize("page", [page for page in USERS_PAGES if "```" in text_of(page)], ids=lambda page: page.stem)
def test_the_commands_and_snippets_run(page, folders, run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folders, tmp_path / "work"))
    name_half_of_the_pile()
    if page.stem in ("deploy", "evaluate", "export", "large-jobs"):
        run("fit", "photos", "-o", "parts.handful")
    for words in commands_on(page):
        if words[0] == "serve" or (words[0] == "review" and "--export" not in words):
            with running(*words) as server:
                assert httpx.get(server.url, trust_env=False).is_success
        elif not {"--ray", "--watch"} & set(words):  # One names the reader's cluster, and the other never ends.
            run(*words)
    for snippet in blocks(page, "python"):
        exec(snippet, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_has_only_flags_that_exist(page):
    for name, *words in commands_on(page):
        flags = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
        assert {word for word in words if re.match("--?[a-z]", word)} <= flags


def test_the_reference_lists_every_flag():
    sections = dict(re.findall(r"## (\S+)\n(.*?)(?=\n## |\Z)", text_of(ROOT / "docs" / "commands.md"), re.DOTALL))
    assert list(sections) == list(COMMANDS)
    for name, command in COMMANDS.items():
        listed = set(
            re.findall(r"--?[a-z][a-z-]*", " ".join(re.findall(r"^\| `(-.*?)`", sections[name], re.MULTILINE)))
        )
        assert {flag for one in command.params for flag in one.opts if flag.startswith("-")} <= listed


@pytest.mark.parametrize("page", [*PAGES, ROOT / "checkpoints" / "README.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.+?)\)", text_of(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], file
