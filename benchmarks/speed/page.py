"""Puts a table into a page of the docs, between the comments that bear its name. Other machines' tables stay."""

import re
from pathlib import Path

from handful.files import write_whole
from handful.graphs.runtime import available_cores

DOCS = Path(__file__).parents[2] / "docs"

Table = list[dict[str, str]]


def publish(document: str, name: str, table: Table) -> None:
    lines = [table[0].keys(), ["---", *["--:"] * (len(table[0]) - 1)], *(row.values() for row in table)]
    caption = f"On {machine()}:\n\n"
    text = caption + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    print(text, flush=True)
    before, rest = (DOCS / document).read_text().split(opening := f"<!-- {name} -->\n")
    inside, after = rest.split(closing := f"<!-- /{name} -->")
    tables = dict(re.findall(r"(On .*:\n\n)((?:\|.*\n)+)", inside)) | {caption: text.removeprefix(caption)}
    inside = "".join(f"{heading}{rows}\n" for heading, rows in tables.items())
    write_whole(DOCS / document, (before + opening + inside + closing + after).encode())


def machine() -> str:
    facts = dict(re.findall(r"(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    widest = next((flag for flag in ("avx512_vnni", "avx512f", "avx2") if flag in facts.get("flags", "").split()), "")
    details = f"family {facts.get('cpu family')}, {float(facts.get('cpu MHz', 0)) / 1000:.1f} GHz, {widest.upper()}"
    return f"{available_cores()} cores of {facts.get('model name', 'an unnamed processor')} ({details})"
