"""Where each example was taken. A site, unlike a group, holds many objects of many classes."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from handful.errors import InputError, UnreadableImageError
from handful.features.samples import OpenSample, Sample
from handful.images import ImageInput
from handful.model.groups import group_texts
from handful.model.table import ExampleTable, objects
from handful.sources import Source


def with_sites(
    table: ExampleTable,
    images: Sequence[Sample | ImageInput],
    given: Any,
    rule: str | None,
    source: Source | None,
    adding: bool,
) -> tuple[ExampleTable, list[str]]:
    """The table with the sites that were `given` or that the rule of `--sites` reads, and a note on those it misses.

    A fit refuses a source without the rule's column. What is being added may lack it, as a plain folder does.
    """
    own, sites = len(source.paths) if source else len(table), table.sites.copy()  # What review added has no site.
    if given is not None:
        sites[:own] = group_texts(given, own, "site")
    elif rule == "camera":
        sites[:own] = objects(map(_camera, islice(images, own)))
    elif rule == "folder":
        sites[:own] = objects(map(_site_folder, table.names[:own], table.labels.tolist()))
    elif rule:
        with suppress(InputError) if adding else nullcontext():
            if source is None:
                raise InputError("A list of images has no columns: give fit one site an image, as sites=.")
            sites[:own] = objects(cell.strip() for cell in source.column(rule.removeprefix("column:")))
    missed = int((sites == "").sum()) if rule and given is None else 0
    note = f"--sites {rule} gives no site to {missed:,} of {len(table):,} examples, so its figure leaves those out."
    return replace(table, sites=sites), [note] * bool(missed)


def _site_folder(name: str, label: Any) -> str:
    """The first folder that is not the class's own, so that both site/class/ and class/site/ are understood."""
    return next((folder for folder in PurePosixPath(name).parent.parts if folder != str(label)), "")


def _camera(image: Sample | ImageInput) -> str:
    with suppress(UnreadableImageError):
        if capture := OpenSample(Sample.of(image), None, None).capture:
            return capture.camera
    return ""
